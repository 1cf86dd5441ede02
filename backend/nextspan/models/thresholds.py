"""Trading precision for recall: the words outside a tagger's spans that may yet belong in one.

A span is **covered** if each of its letters and digits lies in some span, whatever the label. So
all that counts here is a word's probability of lying in any span.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextspan.core import Array, Span, join, offsets_of, tags
from nextspan.models.batch import Batch
from nextspan.models.crf.decoding import Decoding, spans_of
from nextspan.models.detector import Detector
from nextspan.models.tagger import Tagger

# The probabilities from which a word may be added, falling. At the first, none is.
THRESHOLDS = np.append(np.inf, [float(f"{10 ** (-step / 8):.2g}") for step in range(3, 33)])
# The threshold where too few labels tell which one is needed.
CAUTIOUS = 0.01

_WITHIN_A_SPAN = re.compile(r"[^\S\n\r\f]?|[^\w\s]{1,3}")


@dataclass(frozen=True)
class Words:
    """A batch's words, with the probability that each lies in a span."""

    batch: Batch
    decodings: Sequence[Decoding]
    spans: Sequence[Sequence[Span]]  # by document, all that it has already
    detector: Detector | None

    @classmethod
    def by(cls, tagger: Tagger, batch: Batch) -> "Words":
        decodings = tagger.decode(batch)
        return cls(batch, decodings, spans_of(batch, decodings), tagger.detector)

    @cached_property
    def is_word(self) -> Array:
        """By token, whether it has a letter or a digit."""
        _, firsts, numbers = np.unique(self.batch.words, return_index=True, return_inverse=True)
        return np.array(list(map(_has_a_letter, self.batch.words_at(firsts))), bool)[numbers]

    @cached_property
    def probabilities(self) -> Array:
        """By token. It is infinite where the spans cover the token, and 1 where they cut it."""
        probabilities = self._highest(of_long_labels=False)
        if self.detector and len(probabilities):
            probabilities = self.detector.with_the_crf(self.batch.encoded, probabilities)
        probabilities = np.maximum(probabilities, self._highest(of_long_labels=True))
        for decoding in self.decodings:
            probabilities[decoding.is_in_a_span] = 1
        covered_before = offsets_of(self._is_covered)
        starts, ends = self._token_offsets
        covered = covered_before[ends] - covered_before[starts]
        probabilities[covered > 0] = 1
        return np.where(covered == ends - starts, np.inf, probabilities)

    @cached_property
    def bins(self) -> Array:
        """By token, the place of the first of the `THRESHOLDS` at which it is covered."""
        return np.searchsorted(-THRESHOLDS, -self.probabilities)

    def uncertain(self, threshold: float = THRESHOLDS[-1]) -> list[list[Span]]:
        """Each document's words that no span covers, and that have at least this probability.

        A word's score is the highest of the `THRESHOLDS` that it reaches.
        """
        words: list[list[Span]] = [[] for _ in self.batch.documents]
        if threshold > 1:
            return words
        tokens = np.flatnonzero(self.is_word & (self.probabilities >= threshold) & (self.bins > 0))
        names = [label for decoding in self.decodings for label in decoding.layer.labels]
        by_label = [tags.by_class(decoding.marginals[tokens])[:, 1:] for decoding in self.decodings]
        labels = np.hstack(by_label).argmax(axis=1)
        documents = self.batch.offsets.searchsorted(tokens, "right") - 1
        starts, ends = self._token_offsets

        for token, label, number in zip(tokens, labels, documents, strict=True):
            base = int(self._text_offsets[number])
            for start, end in self._uncovered(int(starts[token]), int(ends[token])):
                score = float(THRESHOLDS[self.bins[token]])
                words[number].append(Span(start - base, end - base, names[label], score))
        return words

    def _highest(self, *, of_long_labels: bool) -> Array:
        """By token, its highest probability of lying in a span of one kind of layer."""
        by_layer = [
            decoding.marginals[:, 1:].sum(axis=1)
            for decoding in self.decodings
            if decoding.layer.is_long == of_long_labels
        ]
        return np.max([np.zeros(len(self.batch.words)), *by_layer], axis=0).clip(0, 1)

    def _uncovered(self, start: int, end: int) -> list[list[int]]:
        """The parts of a token that no span covers."""
        is_covered = self._is_covered[start:end]
        if not is_covered.any():
            return [[start, end]]
        edges = np.flatnonzero(np.diff(is_covered, prepend=True, append=True))
        return (start + edges.reshape(-1, 2)).tolist()

    @cached_property
    def _text_offsets(self) -> Array:
        return offsets_of(len(document.text) for document in self.batch.documents)

    @cached_property
    def _token_offsets(self) -> tuple[Array, Array]:
        """The tokens' starts and ends, with the batch's texts in a row."""
        bases = np.repeat(self._text_offsets[:-1], self.batch.lengths)
        starts = join(document.starts for document in self.batch.documents)
        ends = join(document.ends for document in self.batch.documents)
        return bases + starts, bases + ends

    @cached_property
    def _is_covered(self) -> Array:
        """By character of the texts in a row."""
        is_covered = np.zeros(self._text_offsets[-1], bool)
        for base, spans in zip(self._text_offsets[:-1].tolist(), self.spans, strict=True):
            for span in spans:
                is_covered[base + span.start : base + span.end] = True
        return is_covered


def added_spans(text: str, words: Iterable[Span], threshold: float) -> list[Span]:
    """The spans to add at a threshold. Neighbouring words become one, with the surest's label."""
    spans: list[Span] = []
    for word in (word for word in words if word.score >= threshold):
        if spans and _WITHIN_A_SPAN.fullmatch(text, spans[-1].end, word.start):
            surest = max(spans[-1], word, key=lambda span: span.score)
            spans[-1] = surest._replace(start=spans[-1].start, end=word.end)
        else:
            spans.append(word)
    return spans


def _has_a_letter(text: str) -> bool:
    """Whether a text has a letter or a digit."""
    return any(map(str.isalnum, text))
