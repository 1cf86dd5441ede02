"""The tagger's spans where people's labels leave something open, and how often they are wrong.

A task is partly labelled if it predates a label, or if a range of it is unknown. A tagger that was
not trained on the task fills in the rest. To learn how well that works, the same is done to the
fully labelled tasks, with their spans of the later labels hidden.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nextspan.core import Example, Labels, Span, overlap
from nextspan.core.labels import Examples
from nextspan.core.layers import columns, known_tags
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.evaluation.error_estimate import CheckedPrediction
from nextspan.evaluation.held_out import HeldOutPrediction, from_decodings
from nextspan.models import Batch, Tagger


class Completion(NamedTuple):
    filled: dict[int, HeldOutPrediction]  # by place of a partly labelled task: what the tagger adds
    checks: list[CheckedPrediction]  # the trials on the others


def complete(folds: CrossValidation, examples: Examples) -> Completion:
    """Fill in the partly labelled tasks. `examples` are all labelled ones, keyed by place."""
    found = Completion({}, [])
    if not any(each.labels.is_partial for each in examples.values()):
        return found
    later = {label for each in examples.values() for label in each.labels.unseen_labels}
    for tagger, held in folds.taggers(folds.dataset.labelled):
        whole = [examples[place] for place in held.tolist()]
        shown = [
            each
            if each.labels.is_partial
            else replace(each, labels=Labels(_of(each, later, False), later))
            for each in whole
        ]
        filled = _filled(tagger, folds.dataset.tasks.take(held), shown)
        for place, example, added in zip(held.tolist(), whole, filled, strict=True):
            hidden = example.with_spans(_of(example, later, True))
            if example.labels.is_partial:
                found.filled[place] = added
            elif check := CheckedPrediction.of(added, hidden, drawn=False):
                found.checks.append(check)
    return found


def settled_spans(example: Example) -> list[Span]:
    """People's spans, but for those whose label was split: the tagger has to choose for them."""
    labels_on, unknown = Counter(span.offsets for span in example.spans), {*example.labels.unknown}
    return [s for s in example.spans if labels_on[s.offsets] == 1 or s.offsets not in unknown]


def _of(example: Example, labels: set[str], wanted: bool) -> list[Span]:
    return [span for span in example.spans if (span.label in labels) == wanted]


def _filled(tagger: Tagger, batch: Batch, examples: Sequence[Example]) -> list[HeldOutPrediction]:
    masks = columns(known_tags(examples, tagger.layers)[0], tagger.layers)
    decodings = [c.decode(batch, mask) for c, mask in zip(tagger.crfs, masks, strict=True)]
    tag_of = {label: layer.labels for layer in tagger.layers for label in layer.labels}
    found = []
    for example, (spans, cells, _) in zip(
        examples, from_decodings(batch, decodings, 1), strict=True
    ):
        people, added = settled_spans(example), []
        for number, span in enumerate(spans):
            own = tag_of[span.label]
            rivals = (each for each in people if tag_of.get(each.label, own) == own)
            is_open = span.label in example.labels.unseen_labels
            is_open |= any(overlap(span, each) for each in example.labels.unknown)
            if is_open and not any(overlap(span, each) for each in rivals):
                added.append(number)
        kept = bytes(cells[number] for number in added) + cells[len(spans) :]
        found.append(HeldOutPrediction([spans[number] for number in added], kept, 1))
    return found
