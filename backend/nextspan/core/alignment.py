"""Aligning spans with tokens, and the mask of tags that they allow at each token."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nextspan.core import tags
from nextspan.core.arrays import Array
from nextspan.core.document import Document
from nextspan.core.labels import Example, Span


class TokenSpan(NamedTuple):
    """A span with the tokens that it touches. It may leave out a part of the first and the last."""

    first: int
    stop: int
    start: int  # in characters, without the spaces around it
    end: int
    label: str


def allowed_tags(
    example: Example, labels: Sequence[str], *, crosses: bool = False, removed: Collection[str] = ()
) -> tuple[Array, Counter[str]]:
    """The tokens x tags mask, and how many spans each rule in docs/reference.md adjusted.

    A span of a `removed` label has none of the labels that were on offer beside that one.
    """
    document = example.document
    numbers = {label: k for k, label in enumerate(labels)}
    allowed = np.zeros((len(document), tags.count(len(labels))), bool)
    allowed[:, tags.OUTSIDE] = True
    for label in numbers.keys() & set(example.labels.unseen_labels):
        allowed[:, tags.both(numbers[label])] = True
    later_or_outside = allowed[:1].copy()
    for start, end in example.labels.unknown:
        allowed[document.within(start, end)] = True
    token_spans = on_tokens(document, example.spans)
    exact = {(token_span.start, token_span.end, token_span.label) for token_span in token_spans}
    adjusted = Counter(empty=len(example.spans) - len(token_spans))
    adjusted["trimmed"] = sum(span.key not in exact for span in example.spans) - adjusted["empty"]
    # Tags cannot hold two spans in one word, so `models/crf/boundaries.py` learns the second.
    beside = {*neighbours(token_spans).values()}
    covered = _token_ranges(token_span for token_span in token_spans if token_span not in beside)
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
            is_removed = any(name in removed for name in names)
            allowed[first:stop] = later_or_outside if is_removed else True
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
    """The example's spans without the spaces around them."""
    return [*example.trimmed.spans]


def aligned(example: Example) -> list[Span]:
    """The example's spans, trimmed or widened to whole tokens, as tags can hold them."""
    starts = example.document.starts
    ends = example.document.ends
    covered = _token_ranges(on_tokens(example.document, example.spans))
    return [
        Span(int(starts[first]), int(ends[stop - 1]), label)
        for (first, stop), labels in covered.items()
        for label in sorted(labels)
    ]


def on_tokens(document: Document, spans: Iterable[Span]) -> list[TokenSpan]:
    """Find each span's tokens. One that has none is left out."""
    starts = document.starts
    ends = document.ends
    token_spans = []
    for start, end, label, _ in spans:
        first = int(ends.searchsorted(start, "right"))
        stop = int(starts.searchsorted(end))
        if first < stop and 0 <= start < end <= len(document.text):
            start = max(start, int(starts[first]))
            end = min(end, int(ends[stop - 1]))
            token_spans.append(TokenSpan(first, stop, start, end, label))
    return token_spans


def neighbours(spans: Iterable[TokenSpan]) -> dict[tuple[TokenSpan, bool], TokenSpan]:
    """The spans that lie in what another leaves of a token, as "mg" does beside "10" in "10mg".

    Each is keyed by that other span, and by whether it follows it.
    """
    adjacent: dict[tuple[TokenSpan, bool], TokenSpan] = {}
    taken = set[TokenSpan]()
    for one, other in pairwise(sorted(spans, key=lambda span: span[2:])):
        if one.stop - 1 == other.first and one.end <= other.start and one not in taken:
            if other.stop - other.first == 1:
                adjacent[one, True] = other
                taken.add(other)
            elif one.stop - one.first == 1:
                adjacent[other, False] = one
    return adjacent


def split_at_spans(example: Example) -> Example:
    """The example with each token split where a span begins or ends inside it."""
    document = example.document
    inner = sorted(
        {
            edge
            for span in on_tokens(document, example.spans)
            for edge, whole in (
                (span.start, document.starts[span.first]),
                (span.end, document.ends[span.stop - 1]),
            )
            if edge != whole
        }
    )
    if not inner:
        return example
    starts, ends = (np.union1d(edges, inner) for edges in (document.starts, document.ends))
    sentences = np.append(starts.searchsorted(document.starts), len(starts))[document.sentences]
    return replace(example, document=Document(document.text, starts, ends, sentences))


def _token_ranges(spans: Iterable[TokenSpan]) -> dict[tuple[int, int], set[str]]:
    """The labels on each range of whole tokens."""
    covered: dict[tuple[int, int], set[str]] = {}
    for span in spans:
        covered.setdefault((span.first, span.stop), set()).add(span.label)
    return covered
