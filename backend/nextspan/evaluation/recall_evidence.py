"""What cross-validation shows of the spans that a tagger leaves readable, at each threshold.

Words fall in **bins**, by the first threshold that covers them. A true span leaks at each one
before the bin of its least likely word. No text is kept, only counts.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextspan.core import Array, Example, Span, trimmed
from nextspan.models.thresholds import THRESHOLDS, Words

BINS = len(THRESHOLDS) + 1  # the last is of the words that no threshold covers
FEWEST_DOCUMENTS = 5

# What is assumed until leaks are seen: how many come together, and the leaks that this counts as.
_CLUSTERING = 2.0
_PRIOR_LEAKS = 6


@dataclass(frozen=True)
class WordCounts:
    """What a tagger makes of some texts. It needs no labels."""

    words: list[float]  # by bin
    spans: dict[str, float]  # the tagger's, by label

    @classmethod
    def of(cls, words: Words) -> "WordCounts":
        by_bin = np.bincount(words.bins[words.is_word], minlength=BINS)
        by_label = Counter(span.label for spans in words.spans for span in spans)
        return cls(by_bin.tolist(), dict(by_label))

    @classmethod
    def total(cls, parts: Iterable["WordCounts"]) -> "WordCounts":
        words = np.zeros(BINS)
        spans = Counter[str]()
        for part in parts:
            words += part.words
            spans.update(part.spans)
        return cls(words.tolist(), dict(spans))

    def times(self, factor: float) -> "WordCounts":
        spans = {label: factor * count for label, count in self.spans.items()}
        return WordCounts([factor * count for count in self.words], spans)


class SpanCount(NamedTuple):
    """The number of true spans that are alike. Both bins are 0 if the tagger's spans cover them."""

    label: str
    first_bin: int  # of the likeliest word that those leave readable
    last_bin: int  # of the least likely
    spans: int


@dataclass(frozen=True)
class Losses:
    """The spans that a fast tagger leaves readable, of those that the full one covers."""

    spans: int  # the full tagger's, in the texts on which the two were compared
    by_threshold: list[float]


@dataclass(frozen=True)
class RecallEvidence:
    """Counts from labelled texts, each tagged by a tagger that had seen nothing of its document."""

    documents: int
    counts: WordCounts
    other_words: list[int]  # by bin, those in no true span
    labels: list[str]
    true_spans: list[SpanCount]
    clustering: list[float]  # by threshold, the variance of the leaks over their number
    # Samples of the share of the leaks that people marked, and so of those that show here.
    noticed: list[float]
    is_audited: bool = False  # whether that was measured
    losses: Losses | None = None  # of a fast tagger. All else is then of its full tagger

    @property
    def spans(self) -> int:
        return sum(count.spans for count in self.true_spans)


class _TrueSpan(NamedTuple):
    label: str
    first_bin: int
    last_bin: int
    document: Hashable
    name: str


def gather(
    folds: Iterable[tuple[Words, Sequence[Example]]], labels: Collection[str], noticed: Array
) -> RecallEvidence:
    """Compare each fold's words with people's labels for them."""
    parts = []
    other_words = np.zeros(BINS, np.int64)
    true_spans: list[_TrueSpan] = []
    sizes = Counter[Hashable]()
    for words, examples in folds:
        parts.append(WordCounts.of(words))
        bins = words.batch.split(np.where(words.is_word, words.bins, -1))
        for example, of_tokens, spans in zip(examples, bins, words.spans, strict=True):
            is_other = of_tokens >= 0
            sizes[example.document.whole.key] += int(is_other.sum())
            for span in trimmed(example):
                is_other &= ~example.document.within(*span.offsets)
            other_words += np.bincount(of_tokens[is_other], minlength=BINS)
            true_spans += _true_spans(example, of_tokens, spans)

    alike = Counter((span.label, span.first_bin, span.last_bin) for span in true_spans)
    return RecallEvidence(
        documents=len(sizes),
        counts=WordCounts.total(parts),
        other_words=other_words.tolist(),
        labels=list(labels),
        true_spans=[SpanCount(*kind, count) for kind, count in sorted(alike.items())],
        clustering=[
            _clustering([span for span in true_spans if span.last_bin > step], sizes)
            for step in range(len(THRESHOLDS))
        ],
        noticed=noticed.round(3).tolist(),
    )


def lost_by(fast: Words, full: Words) -> Losses:
    """Compare two taggers on texts that need no labels.

    Each of the full tagger's spans counts as true, and each further word by its probability.
    """
    bins = np.where(fast.is_word, fast.bins, 0)
    by_document = zip(full.batch.documents, full.batch.split(bins), full.spans, strict=True)
    last_bins = np.array(
        [
            of_tokens[document.within(*span.offsets)].max(initial=0)
            for document, of_tokens, spans in by_document
            for span in spans
        ]
    )
    chances = np.where(full.bins > 0, full.probabilities, 0)
    lost = [
        float(np.sum(last_bins > step) + chances[(full.bins <= step) & (bins > step)].sum())
        for step in range(len(THRESHOLDS))
    ]
    return Losses(len(last_bins), lost)


def is_covered(text: str, span: Span, spans: Iterable[Span]) -> bool:
    """Whether each letter and digit of a span lies in one of the others."""
    readable = {place for place in range(span.start, span.end) if text[place].isalnum()}
    for other in spans:
        if other.start < span.end and span.start < other.end:
            readable.difference_update(range(other.start, other.end))
    return not readable


def _true_spans(example: Example, bins: Array, spans: Sequence[Span]) -> Iterator[_TrueSpan]:
    document = example.document
    found = {span.offsets for span in spans}
    for span in trimmed(example):
        if span.offsets in found or is_covered(document.text, span, spans):
            readable = [0]
        else:
            readable = [
                bin for bin in bins[document.within(*span.offsets)].tolist() if bin > 0
            ] or [1]
        name = document.text[span.start : span.end].casefold()
        yield _TrueSpan(span.label, min(readable), max(readable), document.whole.key, name)


def _clustering(leaks: Sequence[_TrueSpan], sizes: Mapping[Hashable, int]) -> float:
    """The design effect of leaks that share a document or a name, whichever is larger."""
    by_document = Counter(leak.document for leak in leaks)
    per_word = len(leaks) / max(sum(sizes.values()), 1)
    of_documents = sum((by_document[key] - per_word * size) ** 2 for key, size in sizes.items())
    of_documents *= len(sizes) / max(len(sizes) - 1, 1)
    of_names = sum(count**2 for count in Counter(leak.name for leak in leaks).values())
    squares = max(of_documents, of_names) + _PRIOR_LEAKS * _CLUSTERING
    return round(squares / (len(leaks) + _PRIOR_LEAKS), 3)
