"""Spans to tags and back.

Tags are numbers: 0 is `O`, and label `k` has `B` at 2k + 1 and `I` at 2k + 2. What is known about a
document is a mask of the tags allowed at each token, so that a token can be unknown.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextspan.arrays import Array
from nextspan.text.document import Document


class Span(NamedTuple):
    start: int
    end: int
    label: str
    score: float = 1.0


@dataclass(frozen=True)
class Example:
    """A labelled document."""

    document: Document
    spans: Sequence[Span]
    unseen_labels: Collection[str] = ()  # added after it was labelled


def are_offsets(*values: object) -> bool:
    """Whole numbers. JSON that has been through a data frame writes 11 as 11.0."""
    return all(isinstance(value, int | float) and value % 1 == 0 for value in values)


def legal_transitions(n_tags: int) -> Array:
    """Zero where a tag may follow another, or begin a sentence (last row); else minus infinity."""
    scores = np.zeros((n_tags + 1, n_tags))
    for inside in range(2, n_tags, 2):
        scores[:, inside] = -np.inf
        scores[inside - 1 : inside + 1, inside] = 0
    return scores


def allowed_tags(example: Example, labels: Sequence[str]) -> tuple[Array, Counter[str]]:
    """The tokens x tags mask, and how many spans each rule in docs/labels.md adjusted."""
    document = example.document
    begin = {label: 2 * k + 1 for k, label in enumerate(labels)}
    allowed = np.zeros((len(document), 2 * len(labels) + 1), bool)
    allowed[:, 0] = True
    for label in begin.keys() & set(example.unseen_labels):
        allowed[:, begin[label] : begin[label] + 2] = True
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
        elif not names <= begin.keys():
            adjusted["unknown_label"] += 1
            allowed[first:stop] = True
        elif sentence[0] != sentence[1]:
            adjusted["across_sentences"] += 1
            allowed[first:stop] = True
        else:
            adjusted["several_labels"] += len(names) > 1
            tags = np.array([begin[name] for name in names])
            allowed[first:stop] = False
            allowed[first, tags] = True
            allowed[first + 1 : stop, tags + 1] = True
        reach = stop
    return allowed, +adjusted


def aligned(example: Example) -> list[Span]:
    """The example's spans, trimmed or widened to whole tokens."""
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


def entities(tags: Array, sentences: Array) -> Array:
    """Rows of first token, token after the last, and label number.

    An `I` that continues nothing begins an entity, as in the CoNLL scorer.
    """
    label = (tags - 1) // 2
    continues = np.zeros(len(tags) + 1, bool)
    continues[1:-1] = (tags[1:] % 2 == 0) & (label[1:] == label[:-1])
    continues[sentences] = False
    firsts = np.flatnonzero((tags > 0) & ~continues[:-1])
    lasts = np.flatnonzero((tags > 0) & ~continues[1:])
    return np.stack([firsts, lasts + 1, label[firsts]], axis=1)


def labels_in(examples: Iterable[Example]) -> list[str]:
    return sorted({span.label for example in examples for span in example.spans})


def known_tags(examples: Iterable[Example], labels: Sequence[str]) -> tuple[Array, Counter[str]]:
    """`allowed_tags` for several documents in a row."""
    masks = [np.zeros((0, 2 * len(labels) + 1), bool)]
    adjusted: Counter[str] = Counter()
    for example in examples:
        mask, counts = allowed_tags(example, labels)
        masks.append(mask)
        adjusted.update(counts)
    return np.concatenate(masks), adjusted
