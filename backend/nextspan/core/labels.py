"""Spans, the labels of a text, and labelled documents."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from nextspan.core import files
from nextspan.core.document import Document
from nextspan.core.facts import Fact, Range, moved
from nextspan.core.segmenter import DEFAULT_SEGMENTER, Segmenter

_NUMBER = re.compile(r"\s*[0-9]{1,12}(\.0+)?\s*")


class Span(NamedTuple):
    """A labelled range of a text, in code points."""

    start: int
    end: int
    label: str
    score: float = 1.0

    @property
    def offsets(self) -> Range:
        return self.start, self.end

    @property
    def key(self) -> tuple[int, int, str]:
        """What must be equal for two spans to count as the same."""
        return self.start, self.end, self.label

    def as_json(self) -> files.Json:
        return self._asdict()


class Unseen(NamedTuple):
    """What today's config has, and was not on offer when some labels were made."""

    labels: Collection[str] = ()  # of spans
    types: Collection[str] = ()  # of fact
    values: Collection[tuple[str, str]] = ()  # each with its type of fact


class Reading(NamedTuple):
    """A range of a text that people read by itself, with what they were not asked there."""

    start: int
    end: int
    unseen: Unseen


@dataclass(frozen=True, slots=True)
class Labels:
    """All that one source, a person or a model, says of one text."""

    spans: Sequence[Span] = ()
    unseen_labels: Collection[str] = ()  # names that were added to the config afterwards
    unknown: Sequence[Range] = ()  # ranges that may or may not hold a span
    facts: Sequence[Fact] = ()
    unseen_values: Collection[tuple[str, str]] = ()  # each with its type, as `unseen_labels`
    unseen_types: Collection[str] = ()  # whole types of fact, likewise
    readings: Sequence[Reading] | None = None  # if the text was read in passages, and not at once

    @property
    def unseen(self) -> Unseen:
        return Unseen(self.unseen_labels, self.unseen_types, self.unseen_values)

    def with_unseen(self, unseen: Unseen) -> "Labels":
        return replace(
            self,
            unseen_labels=unseen.labels,
            unseen_types=unseen.types,
            unseen_values=unseen.values,
        )

    def with_added(self, spans: Sequence[Span]) -> "Labels":
        """These labels with more spans, all in the text's order."""
        if not spans:
            return self
        return replace(self, spans=sorted([*self.spans, *spans], key=lambda span: span.start))

    def readings_of(self, text: str) -> Sequence[Reading]:
        """The ranges of the text that were each read at once."""
        return [Reading(0, len(text), self.unseen)] if self.readings is None else self.readings

    @property
    def is_partial(self) -> bool:
        """Whether something is left open, so that these labels cannot score a tagger."""
        return bool(self.unknown or self.unseen_labels)

    def as_json(self) -> files.Json:
        """The stored form. What was unseen follows from the config's history, so it is left out."""
        optional = {"unknown": self.unknown, "facts": self.facts}
        return {"spans": self.spans} | {name: value for name, value in optional.items() if value}

    @classmethod
    def from_json(cls, stored: files.Json) -> "Labels":
        unknown = tuple((start, end) for start, end in stored.get("unknown", ()))
        facts = tuple(
            Fact(type, (span[0], span[1]), value, target and (target[0], target[1]), score)
            for type, span, value, target, score in stored.get("facts", ())
        )
        return cls([Span(*span) for span in stored["spans"]], unknown=unknown, facts=facts)

    def predates(self, type: str) -> bool:
        """Whether these labels were made before a type of fact was asked for at all."""
        return type in self.unseen_types

    def has_unchecked(self, type: str) -> bool:
        """Whether a model pre-filled a fact of this type, which nobody is known to have seen."""
        return any(fact.type == type and fact.score is not None for fact in self.facts)


class Layer(NamedTuple):
    """Spans that do not overlap, which one model learns."""

    labels: tuple[str, ...]
    # The parts of a task's text in which it has spans. Empty means all.
    parts: tuple[int, ...] = ()
    crosses: bool = False  # whether a span may go on in the next sentence
    depth: int = 0  # the nesting level that this CRF tags: 0 for the outermost spans
    nests: bool = False  # whether its tag's spans often hold others
    is_long: bool = False  # whether it has one label, whose spans are whole sentences
    runs_on: bool = False  # whether two such sentences in a row are one span


Predicted = Mapping[str, Labels]  # other models' predictions for one text, by model version


class Answer(NamedTuple):
    """One annotator's labels for a document."""

    source: str
    labels: Labels
    is_truth: bool = False

    def on(self, document: Document, unseen_too: Collection[str] = ()) -> "Example":
        unseen = {*self.labels.unseen_labels, *unseen_too}
        return Example(document, replace(self.labels, unseen_labels=unseen))


@dataclass(frozen=True)
class Example:
    """A labelled document."""

    document: Document
    labels: Labels
    answers: Sequence[Answer] = ()  # where the sources are known; at most one of them `is_truth`
    predicted: Predicted = field(default_factory=dict)
    layers: Sequence[Layer] = ()  # the outer ones, where its file tells of several tags
    record: Mapping[str, Any] = field(default_factory=dict, compare=False)  # its row in a file

    @property
    def spans(self) -> Sequence[Span]:
        return self.labels.spans

    def with_spans(self, spans: Sequence[Span]) -> "Example":
        return replace(self, labels=replace(self.labels, spans=spans))

    def segmented(self, segmenter: Segmenter) -> "Example":
        document = self.document.segmented(segmenter)
        return self if document is self.document else replace(self, document=document)

    @cached_property
    def trimmed(self) -> Labels:
        """The labels without the spaces around their spans. Every score is taken against these."""
        trimmed = partial(trim, self.document.text)
        spans = {Span(*now, s.label): None for s in self.spans if (now := trimmed(s.offsets))}
        marked = {span.offsets for span in spans}
        facts = [fact for fact in moved(self.labels.facts, trimmed) if marked.issuperset(fact.ends)]
        return replace(self.labels, spans=[*spans], facts=facts)

    @cached_property
    def crossing_labels(self) -> set[str]:
        """The labels of the spans that go on past what was taken for a sentence's end."""
        document = self.document
        inner = self.document.sentences[1:-1]
        if not len(inner):
            return set()
        ends, starts = document.ends[inner - 1], document.starts[inner]  # on either side of a gap
        return {
            span.label
            for span in self.spans
            if ends.searchsorted(span.start, "right") < starts.searchsorted(span.end)
        }

    @cached_property
    def answers_key(self) -> str:
        """A hash of the text and all its answers. It stays when the project's language changes."""
        answers = [(a.source, a.labels.spans, a.is_truth, *a.labels.facts) for a in self.answers]
        return files.digest(self.document.segmented(DEFAULT_SEGMENTER).key, answers)[:12]


def trim(text: str, offsets: Range) -> Range | None:
    """A range without the spaces at its ends, unless it has nothing else or is not in the text."""
    start, end = offsets
    if not (0 <= start < end <= len(text) and (words := (covered := text[start:end]).strip())):
        return None
    start += len(covered) - len(covered.lstrip())
    return start, start + len(words)


def spellings(labels: Sequence[str]) -> Callable[[str], str | None]:
    """A function from another model's label to ours, ignoring letter case."""
    known = {label.lower(): label for label in labels} | {label: label for label in labels}
    return lambda name: known.get(name) or known.get(name.lower())


def are_offsets(*values: object) -> bool:
    """Whether all are whole numbers. JSON that has been through a data frame has 11.0 for 11."""
    return all(isinstance(value, int | float) and value % 1 == 0 for value in values)


def as_offsets(start: object, end: object) -> tuple[int, int] | None:
    """A span's start and end, which a table or a form may have saved as text."""
    both: list[Any] = [
        float(offset) if isinstance(offset, str) and _NUMBER.fullmatch(offset) else offset
        for offset in (start, end)
    ]
    return (int(both[0]), int(both[1])) if are_offsets(*both) else None


def overlap(one: Sequence[Any], other: Sequence[Any]) -> bool:
    """Whether two spans, or pairs of start and end, share a character."""
    return bool(one[0] < other[1] and other[0] < one[1])


def labels_in(examples: Iterable[Example]) -> list[str]:
    lists = (
        [example.spans, *(answer.labels.spans for answer in example.answers)]
        for example in examples
    )
    return sorted({span.label for of_example in lists for spans in of_example for span in spans})


def labels_without_examples(labels: Iterable[str], examples: Iterable[Example]) -> list[str]:
    """Those of some labels that no example has a span of."""
    missing = dict.fromkeys(labels)
    for span in (span for example in examples for span in example.spans):
        missing.pop(span.label, None)
        if not missing:
            break
    return list(missing)


Examples = Mapping[int, Example]  # by task
