"""A simulated annotator, who knows the true labels and does not always give them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextspan.core import Example, Span, overlap, trimmed
from nextspan.core.differences import Difference, differences, with_second_side


class Annotator(NamedTuple):
    labels: Sequence[str]
    accept: float = 0  # the share of the wrong places in a pre-fill that are left as they are
    slip: float = 0  # the share of the other true spans on which they err

    def label(self, truth: Example, prefill: Sequence[Span] | None, seed: Sequence[int]) -> Example:
        """Label a text, from a pre-fill or unaided. The same `seed` gives the same errors."""
        if not self.accept and not self.slip:
            return truth
        rng = np.random.default_rng(seed)
        true_spans = trimmed(truth)
        wrong_places = [] if prefill is None else differences(true_spans, prefill)
        kept = [place for place in wrong_places if rng.random() < self.accept]
        spans = with_second_side(true_spans, kept)
        for span in [span for span in spans if span in true_spans]:
            if rng.random() < self.slip:
                spans.remove(span)
                spans += self._slipped(truth, span, spans, rng)
        return with_spans(truth, spans)

    def _slipped(
        self, truth: Example, span: Span, others: Sequence[Span], rng: np.random.Generator
    ) -> list[Span]:
        """What is marked in place of a span: nothing, another start, or another label."""
        mistakes: list[list[Span]] = [[]]
        tokens = np.flatnonzero(truth.document.within(*span.offsets))
        if len(tokens) > 1 or tokens.any():
            first = tokens[1] if len(tokens) > 1 else tokens[0] - 1
            moved = span._replace(start=int(truth.document.starts[first]))
            if not any(overlap(moved, other) for other in others):
                mistakes.append([moved])
        if labels := [label for label in self.labels if label != span.label]:
            mistakes.append([span._replace(label=labels[rng.integers(len(labels))])])
        return mistakes[rng.integers(len(mistakes))]


def is_second_right(place: Difference, truth: Example) -> bool:
    """The lead's ruling on a difference: whether the second side has fewer errors."""
    true_spans = set(trimmed(truth))
    first, second = (sum(1 if span in true_spans else -1 for span in side) for side in place)
    return second > first


def with_spans(truth: Example, spans: Sequence[Span]) -> Example:
    """The example as one person labelled it. The facts of a span that they lack go too."""
    if set(spans) == set(trimmed(truth)):
        return truth
    marked = {span.offsets for span in spans}
    facts = [fact for fact in truth.trimmed.facts if marked.issuperset(fact.ends)]
    labels = replace(truth.labels, spans=sorted(spans), facts=facts)
    return replace(truth, labels=labels, answers=())
