"""Spans, and what they say of each token.

What is known about a document is a mask of the tags allowed at each token, so that a token can be
unknown.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from nextspan import files
from nextspan.arrays import Array
from nextspan.text import tags
from nextspan.text.document import Document

_NUMBER = re.compile(r"\s*[0-9]{1,12}(\.0+)?\s*")


class Span(NamedTuple):
    start: int
    end: int
    label: str
    score: float = 1.0


class Layer(NamedTuple):
    """Spans that do not overlap, which one CRF learns."""

    labels: tuple[str, ...]
    parts: tuple[int, ...] = ()  # of the text, unless it has spans in all
    crosses: bool = False  # whether a span may go on in the next sentence, as over turns
    depth: int = 0  # a span this near the top gives way to those within it
    nests: bool = False  # whether its tag's spans often hold others


Predicted = Mapping[str, Sequence[Span]]  # other models' spans on one text, by model version


class Answer(NamedTuple):
    """What one source, such as an annotator, says of a document. See `Example` for the fields."""

    source: str
    spans: Sequence[Span]
    unseen_labels: Collection[str] = ()
    unknown: Sequence[tuple[int, int]] = ()
    is_truth: bool = False

    def on(self, document: Document, unseen_too: Collection[str] = ()) -> "Example":
        return Example(document, self.spans, {*self.unseen_labels, *unseen_too}, self.unknown)


@dataclass(frozen=True)
class Example:
    """A labelled document."""

    document: Document
    spans: Sequence[Span]
    unseen_labels: Collection[str] = ()  # added after it was labelled
    unknown: Sequence[tuple[int, int]] = ()  # ranges of characters that may or may not hold a span
    answers: Sequence[Answer] = ()  # where the sources are known; at most one of them `is_truth`
    predicted: Predicted = field(default_factory=dict)
    layers: Sequence[Layer] = ()  # the outer ones, where its file tells of several tags

    @property
    def is_partial(self) -> bool:
        """Whether its labels leave something open, so that it cannot score a tagger."""
        return bool(self.unknown or self.unseen_labels)

    @cached_property
    def answers_key(self) -> str:
        """Changes when the text or an answer does."""
        answers = [(a.source, a.spans, a.is_truth) for a in self.answers]
        return files.digest(self.document.key, answers)[:12]


def spellings(labels: Sequence[str]) -> Callable[[str], str | None]:
    """Gives the label that another model means, whatever its letter case."""
    known = {label.lower(): label for label in labels} | {label: label for label in labels}
    return lambda name: known.get(name) or known.get(name.lower())


def are_offsets(*values: object) -> bool:
    """Whole numbers. JSON that has been through a data frame writes 11 as 11.0."""
    return all(isinstance(value, int | float) and value % 1 == 0 for value in values)


def as_offsets(start: object, end: object) -> tuple[int, int] | None:
    """A span's start and end, which a table or a form may have saved as text."""
    both: list[Any] = [
        float(each) if isinstance(each, str) and _NUMBER.fullmatch(each) else each
        for each in (start, end)
    ]
    return (int(both[0]), int(both[1])) if are_offsets(*both) else None


def allowed_tags(
    example: Example, labels: Sequence[str], *, crosses: bool = False
) -> tuple[Array, Counter[str]]:
    """The tokens x tags mask, and how many spans each rule in docs/labels.md adjusted."""
    document = example.document
    numbers = {label: k for k, label in enumerate(labels)}
    allowed = np.zeros((len(document), tags.count(len(labels))), bool)
    allowed[:, tags.OUTSIDE] = True
    for label in numbers.keys() & set(example.unseen_labels):
        allowed[:, tags.both(numbers[label])] = True
    for start, end in example.unknown:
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
    for start, end, label, _ in example.spans:
        if 0 <= start < end <= len(text) and (words := (covered := text[start:end]).strip()):
            start += len(covered) - len(covered.lstrip())
            found[Span(start, start + len(words), label)] = None
    return [*found]


def overlap(one: Sequence[Any], other: Sequence[Any]) -> bool:
    """Whether two spans, or pairs of start and end, share a character."""
    return bool(one[0] < other[1] and other[0] < one[1])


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


def labels_in(examples: Iterable[Example]) -> list[str]:
    lists = ([each.spans, *(answer.spans for answer in each.answers)] for each in examples)
    return sorted({span.label for own in lists for spans in own for span in spans})
