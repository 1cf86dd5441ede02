"""The student: word vectors, and a few convolutions over each sentence. It runs without torch."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from tokenizers import Tokenizer

from nextspan.core import Array, look_up, offsets_of
from nextspan.models.batch import Batch
from nextspan.models.crf import features

DILATIONS = (1, 2, 1, 3)  # by convolution, how far away the neighbours are that it reads
_LONGEST_WORD = 60  # characters that are cut into word pieces
_TOKENS_AT_ONCE = 1024  # which stay in the processor's cache
_WEIGHTS = "student.npz"
_TOKENIZER = "student-tokenizer.json"


class WordInputs(NamedTuple):
    """What the student knows of a batch's distinct words."""

    pieces: sparse.csr_matrix  # words x the encoder's word pieces; each row sums to 1
    feature_ids: Array
    features: sparse.csr_matrix  # words x features

    @classmethod
    def of(cls, batch: Batch, tokenizer: Tokenizer) -> "WordInputs":
        _, first_uses = np.unique(batch.distinct[1], return_index=True)
        spaced = [
            " " + word[:_LONGEST_WORD].encode("utf-8", "replace").decode()
            for word in batch.words_at(first_uses)
        ]
        ids = [tokenizer.encode(word, add_special_tokens=False).ids for word in spaced]
        counts = np.array(list(map(len, ids)), np.int64)
        shares = np.repeat(1 / np.maximum(counts, 1), counts).astype(np.float32)
        columns = np.array([id for of_word in ids for id in of_word], np.int64)
        shape = len(ids), tokenizer.get_vocab_size()
        pieces = sparse.csr_matrix((shares, columns, offsets_of(counts)), shape)
        return cls(pieces, *batch.word_features(features.dense))


class StudentWeights(NamedTuple):
    of_pieces: Array  # word pieces x the network's width
    feature_ids: Array  # sorted
    of_features: Array
    filters: Array  # convolutions x three times the width x the width
    biases: Array
    to_scores: Array  # from a token's state to the scores of all the CRFs' tags, side by side
    to_vectors: Array  # from a token's state to its likely vector in the encoder


@dataclass(frozen=True)
class Student:
    tokenizer: Tokenizer
    weights: StudentWeights

    def states(self, batch: Batch) -> Array:
        """Each token's state. It depends on the token's sentence alone."""
        weights = self.weights
        words = WordInputs.of(batch, self.tokenizer)
        rows, known = look_up(weights.feature_ids, words.feature_ids)
        vectors = words.pieces @ weights.of_pieces
        vectors += words.features[:, known] @ weights.of_features[rows[known]]
        states = np.empty((len(batch.words), len(weights.to_scores)), np.float32)
        for edges in _in_groups(batch.sentences):
            tokens = slice(edges[0], edges[-1])
            inputs = vectors[batch.distinct[1][tokens]]
            states[tokens] = convolved(inputs, edges - edges[0], weights.filters, weights.biases)
        return states

    def save(self, folder: Path) -> None:
        arrays = self.weights._asdict()
        for name in ("of_pieces", "of_features"):
            arrays[name] = arrays[name].astype(np.float16)
        np.savez(folder / _WEIGHTS, allow_pickle=False, **arrays)
        self.tokenizer.save(str(folder / _TOKENIZER), pretty=False)

    @classmethod
    def load(cls, folder: Path) -> "Student":
        with np.load(folder / _WEIGHTS) as stored:
            arrays = (stored[name] for name in StudentWeights._fields)
            weights = StudentWeights(
                *(
                    array.astype(np.float32) if array.dtype.kind == "f" else array
                    for array in arrays
                )
            )
        content = (folder / _TOKENIZER).read_bytes()
        return cls(Tokenizer.from_buffer(content), weights)


def convolved(
    inputs: Any,
    sentences: Array,
    filters: Any,
    biases: Any,
    library: Any = np,
    dropout: Callable[[Any], Any] = lambda values: values,
) -> Any:
    """Tokens' states, from their word vectors. `library` is NumPy, or in training torch.

    A state's last element is 1, so that a linear function of it needs no intercept.
    """
    states = inputs
    tokens = np.arange(sentences[-1])
    lengths = np.diff(sentences)
    first = np.repeat(sentences[:-1], lengths)
    stop = np.repeat(sentences[1:], lengths)
    for distance, weights, bias in zip(DILATIONS, filters, biases, strict=True):
        normed = dropout(_normed(states))
        padded = library.vstack([normed, 0 * normed[:1]])  # what lies beyond a sentence
        before = np.where(tokens - distance >= first, tokens - distance, len(tokens))
        after = np.where(tokens + distance < stop, tokens + distance, len(tokens))
        windows = library.hstack([padded[before], normed, padded[after]])
        states = states + (windows @ weights + bias).clip(min=0)
    states = dropout(_normed(states))
    return library.hstack([states, library.ones_like(states[:, :1])])


def _normed(states: Any) -> Any:
    centred = states - states.mean(1)[:, None]
    return centred * ((centred * centred).mean(1)[:, None] + 1e-5) ** -0.5


def _in_groups(sentences: Array) -> list[Array]:
    """The token offsets of some sentences at a time."""
    marks = np.arange(0, sentences[-1], _TOKENS_AT_ONCE)
    cuts = np.unique([*sentences.searchsorted(marks), len(sentences) - 1])
    return [sentences[first : last + 1] for first, last in pairwise(cuts)]
