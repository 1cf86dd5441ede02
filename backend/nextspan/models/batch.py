"""Many documents as flat arrays."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import islice, repeat
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from nextspan.core import Array, Document, Layer, Predicted, join, offsets_of, ranges
from nextspan.core.chunks import first_chunk
from nextspan.encoders import Cache, Vectors, open_cache
from nextspan.encoders.encoding import Encoding

Word = tuple[str, str]  # as written, and its part of speech or ""
FeatureSet = Callable[[Word], list[str]]


class Features(NamedTuple):
    ids: Array  # sorted hashes of the features' names
    matrix: sparse.csr_matrix  # words x features


class Vocabulary:
    """Numbers the words that it meets. Features are worked out once a word, not once a token.

    It only grows, so rounds can share one, in any thread. No result depends on what else it holds.
    """

    def __init__(self) -> None:
        self._numbers: dict[Word, int] = {}
        self._by_document: WeakKeyDictionary[Document, Array] = WeakKeyDictionary()
        self._hashes: dict[FeatureSet, tuple[Array, Array]] = {}  # all in a row, and offsets
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._numbers)

    def numbers(self, documents: Iterable[Document]) -> Array:
        """Each token's word number."""
        with self._lock:
            known = self._by_document.get
            return join(self._add(d) if (cached := known(d)) is None else cached for d in documents)

    def hashes(self, feature_set: FeatureSet, words: Array) -> tuple[Array, Array]:
        """These words' features in a row, and how many each word has."""
        with self._lock:
            flat, offsets = self._hashes.get(feature_set) or (join([]), offsets_of([]))
            if len(offsets) <= len(self):
                new = islice(self._numbers, len(offsets) - 1, None)
                rows = [_hashes(feature_set, word) for word in new]
                offsets = np.append(offsets, offsets_of(map(len, rows))[1:] // 8 + len(flat))
                flat = np.append(flat, np.frombuffer(b"".join(rows), "<i8"))
                self._hashes[feature_set] = flat, offsets
        counts = offsets[words + 1] - offsets[words]
        return flat[ranges(offsets[words], counts)], counts

    def _add(self, document: Document) -> Array:
        numbers = self._numbers
        words = zip(document.words, document.pos or repeat(""), strict=False)
        numbered = np.array([numbers.setdefault(word, len(numbers)) for word in words], np.int32)
        self._by_document[document] = numbered
        return numbered


@lru_cache(maxsize=50_000)
def _hashes(feature_set: FeatureSet, word: Word) -> bytes:
    names = (name.encode("utf-8", "surrogatepass") for name in feature_set(word))
    return b"".join(blake2b(name, digest_size=8).digest() for name in names)


@dataclass(frozen=True, eq=False)
class Batch:
    documents: Sequence[Document]
    vocabulary: Vocabulary
    words: Array  # by token, its place in the vocabulary
    sentences: Array  # token offsets
    tasks: Array  # sentence offsets
    vectors: Vectors | None
    predicted: Sequence[Predicted] = ()  # by document, if any has a prediction
    # By layer, the tokens x tags scores that a fast tagger has in place of the CRF's own.
    scores: Mapping[Layer, Array] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        documents: Sequence[Document],
        vectors: Vectors | None = None,
        vocabulary: Vocabulary | None = None,
    ) -> "Batch":
        vocabulary = Vocabulary() if vocabulary is None else vocabulary
        words = vocabulary.numbers(documents)
        edges = join(document.sentences for document in documents)
        lengths = np.diff(edges)
        sentences = offsets_of(lengths[lengths > 0])
        tasks = offsets_of(len(document.sentences) - 1 for document in documents)
        return cls(documents, vocabulary, words, sentences, tasks, vectors)

    @classmethod
    def cached(cls, documents: Sequence[Document], cache: Cache | None) -> "Batch":
        """A batch with vectors from a cache, which encodes the documents that it lacks."""
        return cls.of(documents, cache.vectors(documents) if cache else None)

    def with_predictions(self, predicted: Iterable[Predicted]) -> "Batch":
        """This batch with other models' predictions for each document."""
        listed = list(predicted)
        return replace(self, predicted=listed if any(listed) else ())

    def __len__(self) -> int:
        return len(self.documents)

    @cached_property
    def offsets(self) -> Array:
        """The documents' token offsets."""
        return self.sentences[self.tasks]

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def keys(self) -> Array:
        """Each document's `key`, as a number."""
        return np.fromiter((document.number for document in self.documents), np.int64, len(self))

    @cached_property
    def distinct(self) -> tuple[Array, Array]:
        """The words that occur, and each token's place among them."""
        occurs = np.bincount(self.words) > 0
        return np.flatnonzero(occurs), (np.cumsum(occurs) - 1)[self.words]

    @property
    def encoded(self) -> Vectors:
        assert self.vectors is not None, "this batch was made for a tagger that has no encoder"
        return self.vectors

    def breaks(self, layer: Layer) -> Array:
        """The token offsets at which a span must end."""
        return self.offsets if layer.crosses else self.sentences

    def beyond(self, layer: Layer) -> Array:
        """The tokens in which the layer has no span, since its tag is of other texts."""
        parts = (
            (document.in_parts(layer.parts) for document in self.documents) if layer.parts else ()
        )
        return np.flatnonzero(~join(parts, bool))

    def words_at(self, tokens: Array) -> list[str]:
        tasks = self.offsets.searchsorted(tokens, "right") - 1
        places = zip(tasks.tolist(), (tokens - self.offsets[tasks]).tolist(), strict=True)
        return [self.documents[task].words[token] for task, token in places]

    def tokens_of(self, tasks: Array) -> Array:
        return ranges(self.offsets[tasks], self.lengths[tasks])

    def first_of(self, tasks: Array, tokens: int) -> Array:
        """The first of these tasks, up to the one that brings them to so many tokens."""
        return np.array(first_chunk(tasks, tokens, self.lengths.item), np.int64)

    def split(self, by_token: Array) -> list[Array]:
        return np.split(by_token, self.offsets[1:-1])

    def take(self, tasks: Array) -> "Batch":
        tokens = self.tokens_of(tasks)
        counts = np.diff(self.tasks)[tasks]
        return replace(
            self,
            documents=[self.documents[task] for task in tasks.tolist()],
            words=self.words[tokens],
            sentences=offsets_of(np.diff(self.sentences)[ranges(self.tasks[tasks], counts)]),
            tasks=offsets_of(counts),
            vectors=None if self.vectors is None else self.vectors.take(tokens),
            predicted=self.predicted and [self.predicted[task] for task in tasks.tolist()],
            scores={layer: scores[tokens] for layer, scores in self.scores.items()},
        )

    def word_features(self, feature_set: FeatureSet) -> Features:
        """A sparse matrix of the `distinct` words x the features that they have."""
        hashes, counts = self.vocabulary.hashes(feature_set, self.distinct[0])
        ids, columns = np.unique(hashes, return_inverse=True)
        parts = np.ones(len(columns), np.float32), columns, offsets_of(counts)
        return Features(ids, sparse.csr_matrix(parts, shape=(len(counts), len(ids))))

    def features(self, feature_set: FeatureSet) -> Features:
        """A sparse matrix of tokens x the features that occur."""
        ids, by_word = self.word_features(feature_set)
        return Features(ids, by_word[self.distinct[1]])

    @cached_property
    def folded(self) -> tuple[Array, Array]:
        """Sorted hashes of the words in lower case; and by token, its place among them."""
        ids, by_word = self.word_features(_in_lower_case)
        return ids, by_word.indices[self.distinct[1]]


def _in_lower_case(word: Word) -> list[str]:
    return [word[0].lower()]


def encoded_batch(documents: Sequence[Document], encoding: Encoding | None, root: Path) -> Batch:
    return Batch.cached(documents, open_cache(root, encoding) if encoding else None)
