"""Moving labels between a document and its passages."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from nextspan.core.document import PART_MARK, Document
from nextspan.core.facts import Fact, Range, moved
from nextspan.core.labels import Example, Labels, Layer, Reading, Span, overlap
from nextspan.core.passages.cutting import is_opening
from nextspan.core.sentences import after_numbering, has_a_full_stop

LabelledPassage = tuple[int, Example]  # with the offset at which it starts in its document


class OpenEnd(NamedTuple):
    """A long span's start or end at an edge of its passage."""

    span: Span
    token: int  # in the document, the first after the edge
    has_full_stop: bool


def labels_within(labels: Labels, text: str, start: int, end: int) -> Labels:
    """A text's labels on a passage's offsets. Of a span that an edge cuts, a part is left.

    Only the first passage has the choices.
    """

    def inside(offsets: Range) -> Range | None:
        return range_within(offsets, start, end)

    spans = [
        Span(*offsets, span.label, span.score)
        for span in labels.spans
        if (offsets := inside(span.offsets))
    ]
    unknown = tuple(filter(None, map(inside, labels.unknown)))
    facts = [fact for fact in labels.facts if not fact.is_choice or is_opening(text, start)]
    return replace(labels, spans=spans, unknown=unknown, facts=moved(facts, inside))


def range_within(offsets: Range, start: int, end: int) -> Range | None:
    """The part of a document's range that lies in a passage, on the passage's offsets."""
    if not overlap(offsets, (start, end)):
        return None
    return max(offsets[0], start) - start, min(offsets[1], end) - start


def example_within(example: Example, start: int, end: int) -> Example:
    """A passage of a labelled document."""
    text = example.document.text
    return Example(
        document=example.document.passage(start, end),
        labels=labels_within(example.labels, text, start, end),
        answers=[
            answer._replace(labels=labels_within(answer.labels, text, start, end))
            for answer in example.answers
        ],
        predicted={
            version: labels_within(labels, text, start, end)
            for version, labels in example.predicted.items()
        },
        layers=example.layers,
    )


def open_ends(passage: Document, spans: Iterable[Span], layers: Iterable[Layer]) -> list[OpenEnd]:
    """The ends of a passage's long spans that lie at its edges, and at which they may go on."""
    whole = passage.whole
    first = passage.first_token
    stop = first + len(passage)
    runs_on = {layer.labels[0]: layer.runs_on for layer in layers if layer.is_long}
    ends = []
    for span in (span for span in spans if span.label in runs_on and len(passage)):
        if first and span.start <= passage.starts[after_numbering(passage, 0, len(passage))]:
            ends.append(OpenEnd(span, first, has_a_full_stop(whole, first)))
        if stop < len(whole) and span.end >= passage.ends[-1]:
            ends.append(OpenEnd(span, stop, has_a_full_stop(whole, stop)))
    return [
        end
        for end in ends
        if (runs_on[end.span.label] or not end.has_full_stop)
        and PART_MARK not in whole.text[whole.ends[end.token - 1] : whole.starts[end.token]]
    ]


def join(
    document: Document, passages: Sequence[LabelledPassage], layers: Sequence[Layer] = ()
) -> Example:
    """A document with its passages' labels. What nobody has read is unknown.

    The pieces of a long span, of one of the `layers`, are one span again.
    """
    spans: list[Span] = []
    facts: list[Fact] = []
    unknown: list[Range] = []
    readings: list[Reading] = []
    for start, passage in sorted(passages, key=lambda labelled: labelled[0]):
        labels = passage.labels
        spans += shifted_spans(labels.spans, start)
        answered = {fact.type for fact in facts if fact.is_choice}
        facts += shifted_facts((fact for fact in labels.facts if fact.type not in answered), start)
        unknown += ((start + first, start + end) for first, end in labels.unknown)
        readings.append(Reading(start, start + len(passage.document.text), labels.unseen))
    if mended := _mended(passages, layers):
        spans = list(dict.fromkeys(mended.get(span, span) for span in spans))
        offsets = {piece.offsets: whole.offsets for piece, whole in mended.items()}
        facts = _one_answer_each(moved(facts, lambda old: offsets.get(old, old)), facts)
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


def _mended(passages: Sequence[LabelledPassage], layers: Sequence[Layer]) -> dict[Span, Span]:
    """For each piece of a long span that an edge has cut, the whole span."""
    meeting = defaultdict[tuple[int, str], list[Span]](list)
    for start, passage in sorted(passages, key=lambda labelled: labelled[0]):
        for end in open_ends(passage.document, passage.spans, layers):
            meeting[end.token, end.span.label] += shifted_spans([end.span], start)
    runs: dict[Span, list[Span]] = {}
    for left, *_, right in (meeting[edge] for edge in sorted(meeting) if len(meeting[edge]) > 1):
        if left.end <= right.start:
            runs[right] = runs.setdefault(left, [left])
            runs[right].append(right)
    return {piece: run[0]._replace(end=run[-1].end) for piece, run in runs.items()}


def _one_answer_each(joined: Sequence[Fact], of_pieces: Sequence[Fact]) -> list[Fact]:
    """The facts of spans that were mended. Where pieces answer one question, the first counts."""
    first_piece: dict[object, object] = {}
    facts = []
    for fact, of_piece in zip(joined, of_pieces, strict=True):
        if first_piece.setdefault(fact.question, of_piece.question) == of_piece.question:
            facts.append(fact)
    return facts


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
