"""Many documents as flat arrays."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import chain, count, repeat
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nextspan.arrays import Array, join, offsets_of, ranges
from nextspan.model.vectors import Vectors
from nextspan.text.document import Document
from nextspan.text.spans import Layer, Predicted

Word = tuple[str, str]  # as written, and its part of speech or ""
FeatureSet = Callable[[Word], list[str]]


class Features(NamedTuple):
    ids: Array  # sorted hashes of the features' names
    matrix: sparse.csr_matrix  # words x features


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The distinct words of a batch. Features are worked out once a word, not once a token."""

    words: list[Word]
    _features: dict[FeatureSet, Features] = field(default_factory=dict)

    def features(self, feature_set: FeatureSet) -> Features:
        if feature_set not in self._features:
            rows = [_hashes(feature_set, word) for word in self.words]
            ids, columns = np.unique(np.frombuffer(b"".join(rows), "<i8"), return_inverse=True)
            parts = np.ones(len(columns), np.float32), columns, offsets_of(map(len, rows)) // 8
            matrix = sparse.csr_matrix(parts, shape=(len(rows), len(ids)))
            self._features[feature_set] = Features(ids, matrix)
        return self._features[feature_set]

    @cached_property
    def folded(self) -> Array:
        """Equal numbers for words that are equal in lower case."""
        numbers: dict[str, int] = {}
        lower = (word[0].lower() for word in self.words)
        return np.fromiter((numbers.setdefault(word, len(numbers)) for word in lower), np.int64)


@lru_cache(maxsize=200_000)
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

    @classmethod
    def of(cls, documents: Sequence[Document], vectors: Vectors | None = None) -> "Batch":
        tokens = chain.from_iterable(
            zip(document.words, document.pos or repeat(""), strict=False) for document in documents
        )
        first_use: dict[Word, int] = {}
        uses = np.fromiter(map(first_use.setdefault, tokens, count()), np.int64)
        words = np.searchsorted(np.fromiter(first_use.values(), np.int64), uses)
        edges = join(document.sentences for document in documents)
        lengths = np.diff(edges)
        sentences = offsets_of(lengths[lengths > 0])
        tasks = offsets_of(len(document.sentences) - 1 for document in documents)
        return cls(documents, Vocabulary(list(first_use)), words, sentences, tasks, vectors)

    def hearing(self, predicted: Iterable[Predicted]) -> "Batch":
        """With what other models say of each document."""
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

    @property
    def encoded(self) -> Vectors:
        assert self.vectors is not None, "this batch was made for a tagger that has no encoder"
        return self.vectors

    def breaks(self, layer: Layer) -> Array:
        """The token offsets at which a span must end."""
        return self.offsets if layer.crosses else self.sentences

    def beyond(self, layer: Layer) -> Array:
        """The tokens in which the layer has no span, since its tag is of other texts."""
        own = (each.in_parts(layer.parts) for each in self.documents) if layer.parts else ()
        return np.flatnonzero(~join(own, bool))

    def tokens_of(self, tasks: Array) -> Array:
        return ranges(self.offsets[tasks], self.lengths[tasks])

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
        )

    def features(self, feature_set: FeatureSet) -> Features:
        """Tokens x the features that occur in this batch."""
        ids, by_word = self.vocabulary.features(feature_set)
        by_token = by_word[self.words]
        used = np.unique(by_token.indices)
        return Features(ids[used], by_token[:, used])
