"""Aligning spans with tokens, and the mask of tags that they allow at each token."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from nextspan.core import tags
from nextspan.core.arrays import Array
from nextspan.core.labels import Example, Span


def allowed_tags(
    example: Example, labels: Sequence[str], *, crosses: bool = False
) -> tuple[Array, Counter[str]]:
    """The tokens x tags mask, and how many spans each rule in docs/labels.md adjusted."""
    document = example.document
    numbers = {label: k for k, label in enumerate(labels)}
    allowed = np.zeros((len(document), tags.count(len(labels))), bool)
    allowed[:, tags.OUTSIDE] = True
    for label in numbers.keys() & set(example.labels.unseen_labels):
        allowed[:, tags.both(numbers[label])] = True
    for start, end in example.labels.unknown:
        allowed[document.within(start, end)] = True
    adjusted: Counter[str] = Counter()
    covered = _token_ranges(example, adjusted)
    reach = 0
    for first, stop in sorted(covered, key=lambda edges: (edges[0], -edges[1])):
        names = covered[first, stop]
        if stop <= reach:
            adjusted["nested"] += 1
            continue
        sentence = np.searchsorted(document.sentences, [first, stop - 1], side="right")
        if first < reach:
            adjusted["overlapping"] += 1
            rival = min(start for start, end in covered if end == reach)
            allowed[rival:stop] = True
        elif not names <= numbers.keys():
            adjusted["unknown_label"] += 1
            allowed[first:stop] = True
        elif sentence[0] != sentence[1] and not crosses:
            adjusted["across_sentences"] += 1
            allowed[first:stop] = True
        else:
            adjusted["several_labels"] += len(names) > 1
            chosen = np.array([numbers[name] for name in names])
            allowed[first:stop] = False
            allowed[first, tags.begin(chosen)] = True
            allowed[first + 1 : stop, tags.inside(chosen)] = True
        reach = stop
    return allowed, +adjusted


def trimmed(example: Example) -> list[Span]:
    """The example's spans without the spaces around them. Every score is taken against these."""
    text, found = example.document.text, dict[Span, None]()
    for span in example.spans:
        start, end, label = span.key
        if 0 <= start < end <= len(text) and (words := (covered := text[start:end]).strip()):
            start += len(covered) - len(covered.lstrip())
            found[Span(start, start + len(words), label)] = None
    return [*found]


def aligned(example: Example) -> list[Span]:
    """The example's spans, trimmed or widened to whole tokens, as a tagger learns them."""
    starts, ends = example.document.starts, example.document.ends
    return [
        Span(int(starts[first]), int(ends[stop - 1]), label)
        for (first, stop), labels in _token_ranges(example, Counter()).items()
        for label in sorted(labels)
    ]


def _token_ranges(example: Example, adjusted: Counter[str]) -> dict[tuple[int, int], set[str]]:
    """The labels on each range of whole tokens."""
    starts, ends = example.document.starts, example.document.ends
    covered: dict[tuple[int, int], set[str]] = {}
    for span in example.spans:
        first = int(np.searchsorted(ends, span.start, side="right"))
        stop = int(np.searchsorted(starts, span.end))
        if first >= stop or not 0 <= span.start < span.end <= len(example.document.text):
            adjusted["empty"] += 1
            continue
        if starts[first] < span.start or ends[stop - 1] > span.end:
            adjusted["widened"] += 1
        elif starts[first] > span.start or ends[stop - 1] < span.end:
            adjusted["trimmed"] += 1
        covered.setdefault((first, stop), set()).add(span.label)
    return covered
