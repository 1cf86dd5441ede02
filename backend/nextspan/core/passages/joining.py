"""Moving labels between a document and its passages."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from nextspan.core.document import Document
from nextspan.core.facts import Fact, Range, moved
from nextspan.core.labels import Example, Labels, Reading, Span, overlap

LabelledPassage = tuple[int, Example]  # with the offset at which it starts in its document


def labels_within(labels: Labels, start: int, end: int) -> Labels:
    """A document's labels on a passage's offsets. Of a span that an edge cuts, a part is left."""

    def inside(offsets: Range) -> Range | None:
        return range_within(offsets, start, end)

    spans = [
        Span(*offsets, span.label, span.score)
        for span in labels.spans
        if (offsets := inside(span.offsets))
    ]
    unknown = tuple(filter(None, map(inside, labels.unknown)))
    return replace(labels, spans=spans, unknown=unknown, facts=moved(labels.facts, inside))


def range_within(offsets: Range, start: int, end: int) -> Range | None:
    """The part of a document's range that lies in a passage, on the passage's offsets."""
    if not overlap(offsets, (start, end)):
        return None
    return max(offsets[0], start) - start, min(offsets[1], end) - start


def example_within(example: Example, start: int, end: int) -> Example:
    """A passage of a labelled document."""
    return Example(
        document=example.document.passage(start, end),
        labels=labels_within(example.labels, start, end),
        answers=[
            answer._replace(labels=labels_within(answer.labels, start, end))
            for answer in example.answers
        ],
        predicted={
            version: labels_within(labels, start, end)
            for version, labels in example.predicted.items()
        },
        layers=example.layers,
    )


def join(document: Document, passages: Sequence[LabelledPassage]) -> Example:
    """A document with its passages' labels. What nobody has read is unknown."""
    spans: list[Span] = []
    facts: list[Fact] = []
    unknown: list[Range] = []
    readings: list[Reading] = []
    for start, passage in sorted(passages, key=lambda labelled: labelled[0]):
        labels = passage.labels
        spans += shifted_spans(labels.spans, start)
        facts += shifted_facts(labels.facts, start)
        unknown += ((start + first, start + end) for first, end in labels.unknown)
        readings.append(Reading(start, start + len(passage.document.text), labels.unseen))
    edges = [0, *chain.from_iterable(ranges_read(document.text, readings)), len(document.text)]
    gaps = zip(edges[::2], edges[1::2], strict=True)
    unread = [gap for gap in gaps if document.within(*gap).any()]
    labels = Labels(
        spans=spans,
        unknown=tuple(sorted([*unknown, *unread])),
        facts=facts,
        unseen_labels={label for reading in readings for label in reading.unseen.labels},
        unseen_types={type for reading in readings for type in reading.unseen.types},
        unseen_values={value for reading in readings for value in reading.unseen.values},
        readings=readings,
    )
    return Example(document, labels)


def ranges_read(text: str, readings: Iterable[Reading | Range]) -> list[Range]:
    """The ranges that were read, in order. Two that only white space parts are joined."""
    ranges: list[Range] = []
    for start, end in sorted((reading[0], reading[1]) for reading in readings):
        if ranges and not text[ranges[-1][1] : start].strip():
            start, _ = ranges.pop()
        ranges.append((start, end))
    return ranges


def is_all_read(text: str, readings: Iterable[Reading | Range]) -> bool:
    """Whether these ranges leave only white space unread."""
    return [text[start:end].strip() for start, end in ranges_read(text, readings)] == [text.strip()]


def shifted_spans(spans: Iterable[Span], by: int) -> list[Span]:
    return [span._replace(start=span.start + by, end=span.end + by) for span in spans]


def shifted_facts(facts: Iterable[Fact], by: int) -> list[Fact]:
    return moved(facts, lambda offsets: (offsets[0] + by, offsets[1] + by))
