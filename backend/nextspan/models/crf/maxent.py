"""A maximum-entropy classifier over options that differ from question to question.

The first option always changes nothing. It stands for every label on which the classifier has not
proved itself by cross-validation, so that labels with only scattered slips teach nothing.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from nextspan.core import Array, look_up, offsets_of, ranges
from nextspan.encoders import Vectors
from nextspan.models.lbfgs import minimise

_L2 = 0.2
_VECTOR_SCALE = 2.5
_RANKS = 4  # a token's vector votes for the first option, the second, the third, or any later one
_FOLDS = 3
_LEAD = 2  # by which right changes must outnumber wrong ones
_MOST = 1000  # questions of one label that are learned


class Question(Protocol):
    """One instance to classify: a span's label, and the features of each option to choose from."""

    @property
    def label(self) -> int: ...

    @property
    def features(self) -> Array:
        """An options x features matrix of hashes."""


def hash_of(text: str) -> int:
    return zlib.crc32(text.encode("utf-8", "replace"))


def hashed(options: Iterable[Iterable[str]]) -> Array:
    """Hash each option's features. All options must have equally many."""
    return np.array([[*map(hash_of, option)] for option in options], np.uint32)


class Classifier(NamedTuple):
    trusted: Array  # by label, whether it may choose another option than the first
    unchanged: Array  # by label, the share of answers that were the first option
    feature_ids: Array = np.zeros(0, np.uint32)  # sorted
    sparse: Array = np.zeros(0, np.float32)
    dense: Array = np.zeros((0, _RANKS), np.float32)  # dimensions x ranks
    intercept: Array = np.zeros(_RANKS, np.float32)

    def choose(self, questions: Sequence[Question], vectors: Vectors | None) -> tuple[Array, Array]:
        """Each question's best option, and its probability. `vectors` has a row for each."""
        labels = np.array([question.label for question in questions], np.int64)
        chosen = np.zeros(len(labels), np.int64)
        chance = self.unchanged[labels]
        asked = np.flatnonzero(self.trusted[labels])
        if len(asked):
            options = _Options.of([questions[n] for n in asked.tolist()])
            rows, known = look_up(self.feature_ids, options.features.ravel())
            scores = (self.sparse[rows] * known).reshape(options.features.shape).sum(axis=1)
            if vectors is not None and len(self.dense):
                votes = vectors.take(asked).times(self.dense) + self.intercept
                scores += votes[options.question, options.rank]
            chosen[asked], chance[asked] = options.best(scores)
        return chosen, chance


def train(
    questions: Sequence[Question], answers: Array, vectors: Vectors | None, n_labels: int
) -> Classifier:
    """Learn which option each question takes, and for which labels that can be relied on."""
    labels = np.array([question.label for question in questions], np.int64)
    asked, changed = (np.bincount(labels, w, n_labels) for w in (None, answers > 0))
    plain = Classifier(np.zeros(n_labels, bool), 1 - changed / (asked + 1))
    if changed.sum() < _LEAD:
        return plain
    order = np.random.default_rng(0).permutation(len(labels))
    used = np.concatenate([order[labels[order] == n][:_MOST] for n in np.flatnonzero(changed)])
    labels = labels[used]
    answers = answers[used]
    problem = _Problem([questions[n] for n in used], answers, vectors and vectors.take(used))
    guessed = np.zeros(len(used), np.int64)
    folds = np.arange(len(used)) % _FOLDS
    for fold in range(_FOLDS):
        scores = problem.scores(problem.fit(folds != fold))
        guessed[folds == fold] = problem.options.best(scores)[0][folds == fold]
    gains = (guessed == answers).astype(int) - (answers == 0)
    is_usual = (changed >= _LEAD) & (2 * changed > asked)
    trusted = (np.bincount(labels, gains, n_labels) >= _LEAD) | is_usual
    if not trusted.any():
        return plain
    return Classifier(trusted, plain.unchanged, *problem.weights(problem.fit(trusted[labels])))


class _Options(NamedTuple):
    """Several questions' options, one after another."""

    features: Array
    offsets: Array
    question: Array  # by option
    rank: Array

    @classmethod
    def of(cls, questions: Sequence[Question]) -> "_Options":
        listed = [question.features for question in questions]
        counts = np.array([*map(len, listed)])
        question = np.repeat(np.arange(len(counts)), counts)
        place = ranges(0 * counts, counts)
        rank = np.minimum(place, _RANKS - 1)
        return cls(np.concatenate(listed), offsets_of(counts), question, rank)

    def log_softmax(self, scores: Array) -> Array:
        scores = scores - np.maximum.reduceat(scores, self.offsets[:-1])[self.question]
        return scores - np.log(np.add.reduceat(np.exp(scores), self.offsets[:-1]))[self.question]

    def best(self, scores: Array) -> tuple[Array, Array]:
        best = np.lexsort((-scores, self.question))[self.offsets[:-1]]
        return best - self.offsets[:-1], np.exp(self.log_softmax(scores)[best])


class _Problem:
    """Answered questions as matrices. A point holds the features' weights, then the vectors'."""

    def __init__(self, questions: Sequence[Question], answers: Array, vectors: Vectors | None):
        self.options = options = _Options.of(questions)
        self.right = options.offsets[:-1] + answers
        self.ids, columns = np.unique(options.features.ravel(), return_inverse=True)
        rows = np.arange(0, len(columns) + 1, options.features.shape[1])
        self.features = sparse.csr_matrix((np.ones(len(columns), np.float32), columns, rows))
        matrix = vectors.matrix() if vectors else np.zeros((len(questions), 0), np.float32)
        self.mean = matrix.mean(axis=0)
        spread = matrix.std(axis=0)
        self.scale = _VECTOR_SCALE / ((spread + 0.01) * len(spread) ** 0.5)
        self.vectors = (matrix - self.mean) * self.scale

    def scores(self, point: Array) -> Array:
        votes = self.vectors @ point[len(self.ids) :].reshape(-1, _RANKS)
        by_vector = votes[self.options.question, self.options.rank]
        return self.features @ point[: len(self.ids)] + by_vector

    def fit(self, learned: Array) -> Array:
        """Find the best point for the questions that the mask `learned` picks."""
        question = self.options.question
        rank = self.options.rank

        def objective(point: Array) -> tuple[float, Array]:
            logs = self.options.log_softmax(self.scores(point))
            errors = np.exp(np.maximum(logs, -30))  # denormal numbers are slow
            errors[self.right] -= 1
            errors *= learned[question]
            by_vote = np.bincount(question * _RANKS + rank, errors, len(learned) * _RANKS)
            by_vote = by_vote.reshape(-1, _RANKS).astype(np.float32)
            parts = errors @ self.features, (self.vectors.T @ by_vote).ravel()
            loss = _L2 * float(point @ point) / 2 - float(logs[self.right] @ learned)
            return loss, np.concatenate(parts, dtype=np.float32) + _L2 * point

        width = self.vectors.shape[1]
        by_dimension = np.full(width * _RANKS, learned.sum() * _VECTOR_SCALE**2 / max(width, 1))
        uses = np.concatenate([learned[question] @ self.features, by_dimension], dtype=np.float32)
        return minimise(objective, 0 * uses, 1 / (0.01 * uses + _L2), iterations=40, tolerance=0.01)

    def weights(self, point: Array) -> tuple[Array, Array, Array, Array]:
        dense = self.scale[:, None] * point[len(self.ids) :].reshape(-1, _RANKS)
        return self.ids, point[: len(self.ids)], dense, -self.mean @ dense
