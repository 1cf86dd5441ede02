"""A user's terms, as a feature whose weight follows how often the annotators agreed with each."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from weakref import WeakKeyDictionary

import numpy as np
import regex

from nextspan.core import DEFAULT_SEGMENTER, Array, Document, ranges, tags
from nextspan.core.patterns import Pattern, Term, TooSlowError, matches
from nextspan.models.batch import Batch
from nextspan.models.crf.boundaries import Affixes

WEIGHT = 12  # of a term that nobody has disputed
_INVISIBLE = regex.compile(r"\p{Cf}")  # soft hyphens, joiners and direction marks
_TYPOGRAPHIC = str.maketrans("‘’ʼ“”‐‑–", "'''\"\"---")
_TURKISH = str.maketrans("İı", "ii")
_WORDS = 20_000  # whose stems are remembered

_ByLabel = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Terms:
    listed: Sequence[Sequence[str]] = ()  # by label, in the tagger's order
    trust: Mapping[str, float] = field(default_factory=dict)  # by spelling, once it was labelled
    label_trust: Sequence[float] = ()  # for a label's other terms
    affixes: Sequence[Sequence[int]] = Affixes()  # with which a term is found inside a word
    patterns: Sequence[Sequence[str]] = ()  # by label. Each is weighed as one term is

    @classmethod
    def of(
        cls,
        by_label: Mapping[str, Sequence[Term]],
        labels: Sequence[str],
        affixes: Affixes | None = None,
    ) -> "Terms":
        of_labels = [by_label.get(label, []) for label in labels]
        if not any(of_labels):
            return cls()
        return cls(
            listed=[[term for term in terms if isinstance(term, str)] for terms in of_labels],
            label_trust=[1.0] * len(labels),
            affixes=affixes or Affixes(),
            patterns=[[t.regex for t in terms if isinstance(t, Pattern)] for terms in of_labels],
        )

    def __bool__(self) -> bool:
        return bool(self.listed)

    @property
    def slow_patterns(self) -> set[str]:
        return self._index.slow_patterns if any(self.patterns) else set()

    def record(self, labelled: Batch, allowed: Array) -> tuple[Array, Array, Array]:
        """Each term's label, its uses in the labelled tasks, and those that people agreed with."""
        index = self._index
        first, stop, term = index.matches(labelled).T
        fits = tags.by_class(allowed.astype(np.int8))[:, 1:] > 0
        refused = np.concatenate([np.zeros((1, len(self.listed)), int), np.cumsum(~fits, axis=0)])
        agreed = refused[stop, index.labels[term]] == refused[first, index.labels[term]]
        size = len(index.labels)
        return index.labels, np.bincount(term, minlength=size), np.bincount(term, agreed, size)

    def written(self, term: int) -> str:
        return self._index.written[self._index.spellings[term]]

    def judged(self, labelled: Batch, allowed: Array) -> "Terms":
        """Weigh terms by the labels. Each starts at its label's rate; one refusal cancels it."""
        if not self:
            return self
        labels, seen, agreed = self.record(labelled, allowed)
        met = np.flatnonzero(seen)
        labels = labels[met]
        seen = seen[met]
        agreed = agreed[met]
        right, tried = (np.bincount(labels, x, len(self.listed)) for x in (agreed / seen, None))
        by_label = (right + 2) / (tried + 2)
        precisions = ((agreed + by_label[labels]) / (seen + 1)).tolist()
        trust = dict(zip((self._index.spellings[term] for term in met), precisions, strict=True))
        return replace(self, trust=trust, label_trust=by_label.tolist())

    def vote(self, batch: Batch, emissions: Array) -> None:
        if not self:
            return
        first, stop, term = self._index.matches(batch).T
        label = self._index.labels[term]
        weight = self._weights[term]
        lengths = stop - first
        # The edges stay the tagger's to choose: a term may be part of a longer span.
        emissions[first, tags.begin(label)] += weight
        inside = ranges(first, lengths), np.repeat(tags.inside(label), lengths)
        emissions[inside] += np.repeat(weight, lengths)

    @cached_property
    def _weights(self) -> Array:
        trust = np.array(self.label_trust)[self._index.labels]
        for spelling, weight in self.trust.items():
            term = self._index.number_of(spelling)
            if term is not None:
                trust[term] = weight
        return WEIGHT * np.maximum(2 * trust - 1, 0)

    @cached_property
    def _index(self) -> "_Index":
        listed = tuple(map(tuple, self.listed))
        patterns = tuple(map(tuple, self.patterns))
        return _index_of(listed, patterns, Affixes(*map(tuple, self.affixes)))


class _Index:
    """A search index of terms. Each document is searched once, so a long list costs little.

    Letter case is ignored, except in a term that is all capitals. A spelling has no spaces, so
    that it matches however a corpus was tokenised, and is `_plain`, however it was typeset.
    """

    def __init__(self, listed: _ByLabel, patterns: _ByLabel, affixes: Affixes):
        self._without_prefix = lru_cache(_WORDS)(affixes.without_prefix)
        self._without_suffix = lru_cache(_WORDS)(affixes.without_suffix)
        labels: dict[str, int] = {}
        self.written: dict[str, str] = {}  # by spelling
        self._beginnings: set[str] = set()
        for label, terms in enumerate(listed):
            for listed_term in terms:
                term = _plain(listed_term) if listed_term.isupper() else _lower(_plain(listed_term))
                tokens = [term[start:end] for start, end in DEFAULT_SEGMENTER.token_ranges(term)]
                labels.setdefault(spelling := "".join(tokens), label)
                self.written.setdefault(spelling, listed_term)
                self._beginnings.update(map(_lower, accumulate(tokens)))
        self._patterns: dict[str, int] = {}  # each with its number as a term
        for label, of_label in enumerate(patterns):
            for pattern in of_label:
                if pattern not in self._patterns:
                    self._patterns[pattern] = len(labels)
                    spelling = f"regex {pattern}"  # no term's has a space
                    labels[spelling] = label
                    self.written[spelling] = pattern
        self.slow_patterns: set[str] = set()
        self.spellings = [*labels]
        self.labels = np.array([*labels.values()], np.int64)
        self.numbers = {spelling: number for number, spelling in enumerate(labels)}
        self._found: WeakKeyDictionary[Document, Array] = WeakKeyDictionary()

    def number_of(self, spelling: str) -> int | None:
        if spelling in self.numbers:
            return self.numbers[spelling]
        plain = _plain(spelling)
        return self.numbers.get(plain, self.numbers.get(_lower(plain)))

    def matches(self, batch: Batch) -> Array:
        """Rows of first token, the token after the last, and term."""
        by_document = [self._in(document) for document in batch.documents]
        rows = np.concatenate([np.zeros((0, 3), np.int64), *by_document])
        rows[:, :2] += np.repeat(batch.offsets[:-1], [*map(len, by_document)])[:, None]
        return rows

    def _in(self, document: Document) -> Array:
        cached = self._found.get(document)
        if cached is None:
            rows = [*self._search(document), *self._search_by_pattern(document)]
            cached = np.array(rows, np.int64).reshape(-1, 3)
            self._found[document] = cached
        return cached

    def _search(self, document: Document) -> Iterator[tuple[int, int, int]]:
        """Yield a document's matches, the longest at each place."""
        words = document.words
        for first, end in pairwise(document.sentences.tolist()):
            while first < end:
                stems = words[first], *self._without_prefix(words[first])
                longest = (self._longest(stem, document, first, end) for stem in stems)
                if match := next(filter(None, longest), None):
                    yield match
                first = match[1] if match else first + 1

    def _search_by_pattern(self, document: Document) -> Iterator[tuple[int, int, int]]:
        """Yield the patterns' matches, widened to tokens, and cut where a sentence ends."""
        for pattern, term in self._patterns.items():
            try:
                places = [] if pattern in self.slow_patterns else matches(pattern, document.text)
            except TooSlowError:
                self.slow_patterns.add(pattern)
                continue
            for start, end in places:
                first = int(document.ends.searchsorted(start, "right"))
                stop = int(document.starts.searchsorted(end))
                inner = document.sentences[
                    slice(*document.sentences.searchsorted([first + 1, stop]))
                ]
                if first < stop:
                    yield from ((*piece, term) for piece in pairwise([first, *inner, stop]))

    def _longest(
        self, stem: str, document: Document, first: int, end: int
    ) -> tuple[int, int, int] | None:
        """The longest term that begins with `stem`, which stands for the token `first`."""
        written = ""
        match = None
        for token in range(first, end):
            word = document.words[token] if written else stem
            is_line_end = word == "-" and document.text.startswith(
                ("\n", "\r"), document.ends[token]
            )
            if written and is_line_end and _lower(_plain(written + word)) not in self._beginnings:
                continue  # the hyphen only divides a word between two lines
            for kept in (*self._without_suffix(word), word):
                term = self.number_of(written + kept)
                match = match if term is None else (first, token + 1, term)
            written += word
            is_divided = document.text.startswith(("-\n", "-\r"), document.ends[token])
            if not is_divided and _lower(_plain(written)) not in self._beginnings:
                break
        return match


def _plain(text: str) -> str:
    """A text without ligatures, combining accents, invisible marks and typographic signs."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).translate(_TYPOGRAPHIC)


def _lower(text: str) -> str:
    """A text in lower case, in which Turkish's i with a dot and without are one letter."""
    return text.lower() if text.isascii() else text.translate(_TURKISH).lower()


_index_of = lru_cache(maxsize=8)(_Index)
