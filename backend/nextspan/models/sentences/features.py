"""A batch's full sentences, with their word features and mean vectors."""

import zlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from nextspan.core import Array, Document, join, offsets_of, tags
from nextspan.core.sentences import after_numbering, full_sentences, has_a_full_stop
from nextspan.encoders import Vectors
from nextspan.models.batch import Batch

FEATURES = 2**20  # hashed
_STEM = 6  # a word's first letters
# The length of the vector that each kind of feature forms, chosen on CUAD's development split.
_WORDS = 0.7
_PAIRS = 0.7
_HEADING = 0.2
_PREVIOUS = 0.15
_SIZE = 0.3
_SIZES = (9, 16, 121)  # tokens, from which a sentence is of the next size
_LONGEST_HEADING = 8  # tokens
_HEADING_REACH = 4  # sentences


class _OfDocument(NamedTuple):
    """One document's sentences. Tokens are counted in that document."""

    lengths: Array
    numbering: Array  # the tokens of each one's number, such as "(b)"
    has_full_stop: Array
    sizes: Array  # its number of features
    columns: Array
    values: Array


_by_document: WeakKeyDictionary[Document, _OfDocument] = WeakKeyDictionary()
_by_batch: "WeakKeyDictionary[Batch, Sentences]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Sentences:
    edges: Array  # token offsets
    firsts: Array  # each one's first token after its number
    has_full_stop: Array
    features: sparse.csr_matrix  # sentences x FEATURES
    vectors: Vectors | None  # by token

    @staticmethod
    def of(batch: Batch) -> "Sentences":
        """A batch's sentences. The layers of all long labels share them."""
        if batch not in _by_batch:
            _by_batch[batch] = _of_batch(batch)
        return _by_batch[batch]

    def __len__(self) -> int:
        return len(self.firsts)

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.edges)

    @cached_property
    def means(self) -> Array:
        """Each sentence's mean vector. It has no dimensions if the tagger has no encoder."""
        if not self.vectors:
            return np.zeros((len(self), 0), np.float32)
        return self.vectors.means(self.by_token(np.arange(len(self))), self.lengths)

    def by_token(self, values: Array) -> Array:
        return np.repeat(values, self.lengths, axis=0)

    def averaged(self, by_token: Array) -> Array:
        """The mean over each sentence's tokens."""
        if not len(self):
            return np.zeros(0)
        return np.add.reduceat(by_token.astype(np.float64), self.edges[:-1]) / self.lengths

    def shares_known(self, allowed: Array) -> tuple[Array, Array]:
        """The share of each sentence that a label's mask puts inside a span, and outside."""
        may_be_inside = allowed[:, tags.begin(0)] | allowed[:, tags.inside(0)]
        return self.averaged(~allowed[:, tags.OUTSIDE]), self.averaged(~may_be_inside)


def stems(words: list[str]) -> list[str]:
    """The beginnings of the words in lower case, without the signs between them."""
    return [word[:_STEM].lower() for word in words if word[0].isalnum()]


def hashed(kinds: list[tuple[str, set[str], float]]) -> tuple[list[int], list[float]]:
    """The columns and values of some kinds of feature, each with its name and its length."""
    columns: list[int] = []
    values: list[float] = []
    for kind, names, length in kinds:
        columns += (column_of(kind + name) for name in sorted(names))
        values += [length / max(len(names), 1) ** 0.5] * len(names)
    return columns, values


def word_pairs(words: list[str]) -> set[str]:
    return set(map(" ".join, pairwise(words)))


@lru_cache(maxsize=100_000)
def column_of(name: str) -> int:
    return zlib.crc32(name.encode("utf-8", "replace")) % FEATURES


def _of_batch(batch: Batch) -> Sentences:
    for document in batch.documents:
        if document not in _by_document:
            _by_document[document] = _of_document(document)
    parts = [_by_document[document] for document in batch.documents]
    edges = offsets_of(join(part.lengths for part in parts))
    matrix = (
        join((part.values for part in parts), np.float32),
        join((part.columns for part in parts), np.int32),
        offsets_of(join(part.sizes for part in parts)),
    )
    return Sentences(
        edges=edges,
        firsts=edges[:-1] + join(part.numbering for part in parts),
        has_full_stop=join((part.has_full_stop for part in parts), bool),
        features=sparse.csr_matrix(matrix, shape=(len(edges) - 1, FEATURES)),
        vectors=batch.vectors,
    )


def _of_document(document: Document) -> _OfDocument:
    """A passage's features are read in its document, so they are the same wherever it is cut."""
    edges = full_sentences(document)
    in_whole = full_sentences(document.whole).searchsorted(
        edges[:-1] + document.first_token, "right"
    )
    rows = [_features(document.whole, number - 1) for number in in_whole.tolist()]
    ranges = list(pairwise(edges.tolist()))
    return _OfDocument(
        lengths=np.diff(edges),
        numbering=np.array([after_numbering(document, a, b) - a for a, b in ranges], np.int64),
        has_full_stop=np.array([has_a_full_stop(document, stop) for _, stop in ranges], bool),
        sizes=np.array([len(columns) for columns, _ in rows], np.int64),
        columns=np.array([column for columns, _ in rows for column in columns], np.int32),
        values=np.array([value for _, values in rows for value in values], np.float32),
    )


def _features(document: Document, number: int) -> tuple[list[int], list[float]]:
    edges = full_sentences(document)[max(number - _HEADING_REACH, 0) : number + 2].tolist()
    *before, words = (document.words[first:stop] for first, stop in pairwise(edges))
    heading = next(filter(_is_a_heading, reversed(before)), [])
    own = stems(words)
    return hashed(
        [
            ("word ", set(own), _WORDS),
            ("pair ", word_pairs(own), _PAIRS),
            ("heading ", set(stems(heading)), _HEADING),
            ("previous ", set(stems(before[-1] if before else [])), _PREVIOUS),
            ("size ", {str(sum(len(words) >= size for size in _SIZES))}, _SIZE),
        ]
    )


def _is_a_heading(words: list[str]) -> bool:
    return len(words) <= _LONGEST_HEADING and any(len(word) > 3 for word in words)
