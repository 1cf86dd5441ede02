"""The spans and pairs of spans that a classifier is asked about, and the features of each."""

import zlib
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nextspan.core import Array, FactType, Span, offsets_of, ranges
from nextspan.models.batch import Batch

FEATURES = 4096  # hashed
# The value of a feature of each kind.
_SHAPE = 0.35
_WORD = 0.2

_FADING = 4  # tokens, over which a word's weight falls to a third
_NEAR = 4  # tokens beside a span that are features
_AROUND = 100  # tokens on either side that count as a span's sentence, at most
_FOLLOWING = 40  # spans after a span, with which it may be paired


class Mention(NamedTuple):
    """A span in a batch. Its tokens and sentences are counted through the whole batch."""

    task: int
    span: Span
    first: int
    stop: int
    sentence: int


class Candidates(NamedTuple):
    """Each candidate's spans, the runs of tokens whose mean vectors it has, and its features."""

    mentions: Sequence[tuple[Mention, ...]]  # one, or a pair in the text's order
    windows: Sequence[sparse.csr_matrix]  # each is candidates x tokens
    features: sparse.csr_matrix  # candidates x FEATURES

    def take(self, rows: Array) -> "Candidates":
        mentions = [self.mentions[row] for row in rows.tolist()]
        return Candidates(mentions, [window[rows] for window in self.windows], self.features[rows])


class Reach(NamedTuple):
    """Which pairs of spans may be related: their labels in the text's order, and how far apart."""

    labels: Collection[tuple[str, str]] = ()
    tokens: int = 0
    sentences: int = 0


def mentions_in(batch: Batch, spans: Sequence[Sequence[Span]]) -> list[list[Mention]]:
    """Each document's spans in order. Of those on one range, the first stands for all."""
    mentions = []
    for task, (document, of_document) in enumerate(zip(batch.documents, spans, strict=True)):
        distinct = sorted({span.offsets: span for span in reversed(of_document)}.values())
        if not distinct:
            mentions.append(list[Mention]())
            continue
        base = int(batch.offsets[task])
        firsts = base + document.ends.searchsorted([span.start for span in distinct], "right")
        stops = base + document.starts.searchsorted([span.end for span in distinct])
        sentences = batch.sentences.searchsorted(firsts, "right") - 1
        rows = zip(distinct, firsts.tolist(), stops.tolist(), sentences.tolist(), strict=True)
        mentions.append([Mention(task, *row) for row in rows if row[1] < row[2]])
    return mentions


def of_spans(batch: Batch, mentions: Sequence[Sequence[Mention]], type: FactType) -> Candidates:
    """An attribute's candidates. Each has its span, its sentence, and what is near on each side."""
    asked = [one for mention in mentions for one in mention if type.is_asked_of(one.span.label)]
    first, stop, sentence = np.array([mention[2:] for mention in asked], np.int64).reshape(-1, 3).T
    begin, end = _around(batch, first, stop, sentence, sentence)
    windows = [
        0.5 * _mean(batch, first, stop),
        _mean(batch, begin, end),
        0.7 * _fading(batch, begin, first, first),
        0.7 * _fading(batch, stop, end, stop - 1),
    ]
    rows = []
    for candidate, left, right in zip(asked, begin.tolist(), end.tolist(), strict=True):
        before = _words(batch, candidate.task, max(candidate.first - _NEAR, left), candidate.first)
        after = _words(batch, candidate.task, candidate.stop, min(candidate.stop + _NEAR, right))
        words = [f"<{word}" for word in before] + [f">{word}" for word in after]
        words += _words(batch, candidate.task, candidate.first, candidate.stop)
        rows.append(
            (["", candidate.span.label], [*words, f"just<{before[-1:]}", f"just>{after[:1]}"])
        )
    return Candidates([(mention,) for mention in asked], windows, _hashed(rows))


def pairs_in(mentions: Sequence[Mention], reach: Reach) -> Iterator[tuple[int, int]]:
    """Yield the numbers of a document's spans that may be related, a few for each span."""
    for number, left in enumerate(mentions):
        for other, right in enumerate(mentions[number + 1 : number + 1 + _FOLLOWING], number + 1):
            if (
                right.first - left.stop > reach.tokens
                or right.sentence - left.sentence > reach.sentences
            ):
                break
            if (left.span.label, right.span.label) in reach.labels:
                yield number, other


def of_pairs(batch: Batch, mentions: Sequence[Sequence[Mention]], reach: Reach) -> Candidates:
    """Relations' candidates. Each has its spans, its sentences, and what is between and beside."""
    pairs = []
    rows = []
    for mention in mentions:
        for number, other in pairs_in(mention, reach):
            pairs.append((mention[number], mention[other]))
            rows.append(
                _pair_features(batch, mention[number], mention[number + 1 : other], mention[other])
            )
    edges = [(*a[2:], *b[2:]) for a, b in pairs]
    first, stop, one, second, last, another = np.array(edges, np.int64).reshape(-1, 6).T
    begin, end = _around(batch, first, last, one, another)
    windows = [_mean(batch, *run) for run in ((first, stop), (second, last), (stop, second))]
    sides = (
        (begin, first, first),
        (stop, second, stop - 1),
        (stop, second, second),
        (last, end, last - 1),
    )
    windows += [2 * _mean(batch, begin, end), *(_fading(batch, *side) for side in sides)]
    return Candidates(pairs, windows, _hashed(rows))


def _pair_features(
    batch: Batch, left: Mention, between: Sequence[Mention], right: Mention
) -> tuple[list[str], list[str]]:
    one = left.span.label
    other = right.span.label
    inner = [mention.span.label for mention in between]
    pair = f"{one} {other}"
    gap = right.first - left.stop
    distance = int(1.5 * np.log2(gap + 1)) if gap >= 0 else -1
    shape = [
        "",
        pair,
        f"distance {distance}",
        f"distance {distance} {pair}",
        f"spans {min(len(inner), 4)}",
        f"spans {min(len(inner), 3)} {pair}",
        f"like the left {min(inner.count(one), 2)}",
        f"like the right {min(inner.count(other), 2)}",
        f"rivals {one in inner} {other in inner} {pair}",
        f"sentences {min(right.sentence - left.sentence, 3)}",
    ]
    words = _words(batch, left.task, left.stop, right.first)
    whole = " ".join(words) if len(words) < 4 else "…"
    return shape, [f"first {words[:1]}", f"last {words[-1:]}", f"{pair} {whole}", *{*words[:30]}]


def _around(
    batch: Batch, first: Array, stop: Array, one: Array, other: Array
) -> tuple[Array, Array]:
    """The tokens of the sentences from `one` to `other`, as far as they are near the spans."""
    begin = batch.sentences[one]
    end = np.maximum(batch.sentences[other + 1], stop)
    return np.maximum(begin, first - _AROUND), np.minimum(end, stop + _AROUND)


def _words(batch: Batch, task: int, first: int, stop: int) -> list[str]:
    base = int(batch.offsets[task])
    return [word.lower() for word in batch.documents[task].words[first - base : stop - base]]


def _mean(batch: Batch, first: Array, stop: Array) -> sparse.csr_matrix:
    lengths = np.maximum(stop - first, 0)
    return _window(batch, first, lengths, np.repeat(1 / np.maximum(lengths, 1), lengths))


def _fading(batch: Batch, first: Array, stop: Array, centre: Array) -> sparse.csr_matrix:
    """A mean in which a token counts for less the further it is from `centre`."""
    lengths = np.maximum(stop - first, 0)
    weights = np.exp(-np.abs(ranges(first, lengths) - np.repeat(centre, lengths)) / _FADING)
    owners = np.repeat(np.arange(len(first)), lengths)
    return _window(batch, first, lengths, weights / (np.bincount(owners, weights)[owners] + 0.5))


def _window(batch: Batch, first: Array, lengths: Array, weights: Array) -> sparse.csr_matrix:
    parts = weights.astype(np.float32), ranges(first, lengths), offsets_of(lengths)
    return sparse.csr_matrix(parts, shape=(len(first), len(batch.words)))


def _hashed(rows: Sequence[tuple[list[str], list[str]]]) -> sparse.csr_matrix:
    columns = [_column(name) for row in rows for names in row for name in names]
    counts = np.array([[*map(len, row)] for row in rows], np.int64).reshape(-1, 2)
    values = np.repeat(np.tile(np.array([_SHAPE, _WORD], np.float32), len(rows)), counts.ravel())
    parts = values, np.array(columns, np.int64), offsets_of(counts.sum(axis=1))
    return sparse.csr_matrix(parts, shape=(len(rows), FEATURES))


@lru_cache(maxsize=100_000)
def _column(name: str) -> int:
    return zlib.crc32(name.encode("utf-8", "replace")) % FEATURES
