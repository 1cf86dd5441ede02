"""Training a long label's logistic regression on sentences."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.special import expit

from nextspan.core import Array, look_up
from nextspan.models.batch import Batch
from nextspan.models.lbfgs import minimise
from nextspan.models.sentences.features import Sentences

# All chosen on CUAD's development split.
_L2 = 0.03
_VECTORS = 0.7  # the length of a sentence's vector
_AXES = 64  # the principal axes that are whitened
_WHITENED = 0.002  # an axis is shrunk if it has more than about this share of the variance
_USUAL_ODDS = -4  # in logarithms, that a sentence has a label
_INTERCEPT_SCALE = 3
# An example weighs as much as so many other sentences, over the root of the number of examples.
_EXAMPLE_WEIGHT = 50
# The weight of the examples makes unlikely sentences seem likelier. This factor undoes that.
_STEEPER = 1.4
_MOST_OTHERS = 4000  # sentences without the label that are learned
_SAMPLE = 2000  # sentences, to which the whitening is fitted
_STORED = ("dense", "feature_ids", "sparse")


class Whitening(NamedTuple):
    """A scaling of sentences' vectors, so that their commonest differences do not drown others."""

    mean: Array
    scale: Array
    axes: Array  # dimensions x axes
    shrinking: Array  # by axis, the share that is taken off

    @classmethod
    def fitted(cls, batch: Batch) -> "Whitening":
        from sklearn.utils.extmath import randomized_svd

        order = np.random.default_rng(0).permutation(len(batch))
        sentences = np.cumsum(np.diff(batch.tasks)[order])
        means = Sentences.of(batch.take(order[: sentences.searchsorted(_SAMPLE) + 1])).means
        if not means.size:
            nothing = np.zeros(0, np.float32)
            return cls(nothing, nothing, nothing.reshape(0, 0), nothing)
        spread = means.std(axis=0)
        scale = 1 / np.maximum(spread, 0.1 * spread.mean() or 1)
        scaled = _of_unit_length((means - means.mean(axis=0)) * scale)
        _, values, axes = randomized_svd(scaled, min(_AXES, *scaled.shape), random_state=0)
        shrinking = 1 - (_WHITENED / (values**2 / len(scaled) + _WHITENED)) ** 0.5
        return cls(means.mean(axis=0), scale, axes.T, shrinking.astype(np.float32))

    def of(self, sentences: Sentences) -> Array:
        """The whitened vectors. The layers of all long labels share them."""
        whitening, vectors = _whitened.get(sentences, (None, None))
        if whitening is not self or vectors is None:
            vectors = np.zeros((len(sentences), len(self.mean)), np.float32)
            if vectors.size:
                vectors = (sentences.means - self.mean) * self.scale
                vectors -= (vectors @ self.axes * self.shrinking) @ self.axes.T
                vectors = _VECTORS * _of_unit_length(vectors)
            _whitened[sentences] = self, vectors
        return vectors


_whitened: WeakKeyDictionary[Sentences, tuple[Whitening, Array]] = WeakKeyDictionary()


class SentenceWeights(NamedTuple):
    whitening: Whitening
    dense: Array  # by dimension
    feature_ids: Array  # sorted
    sparse: Array  # by feature
    intercept: float

    def log_odds(self, sentences: Sentences) -> Array:
        by_feature = np.zeros(sentences.features.shape[1], np.float32)
        by_feature[self.feature_ids] = self.sparse
        by_vector = self.whitening.of(sentences) @ self.dense
        odds = (sentences.features @ by_feature + by_vector).astype(np.float64) + self.intercept
        return np.where(odds < 0, _STEEPER * odds, odds)


def train(batch: Batch, allowed: Array, whitening: Whitening) -> SentenceWeights:
    """Learn from one label's mask of tags. A sentence has it if half of its tokens do."""
    sentences = Sentences.of(batch)
    inside, outside = sentences.shares_known(allowed)
    examples = np.flatnonzero(inside >= 0.5)
    others = np.flatnonzero((outside > 0.5) & (inside == 0))
    some_others = np.random.default_rng(0).permutation(others)[:_MOST_OTHERS]
    rows = np.append(examples, some_others)
    vectors = whitening.of(sentences)[rows]
    features = sentences.features[rows]
    targets = (np.arange(len(vectors)) < len(examples)).astype(np.float32)
    of_an_example = max(_EXAMPLE_WEIGHT / max(len(examples), 1) ** 0.5, 1)
    of_another = len(others) / max(len(some_others), 1)
    sample_weights = np.where(targets, of_an_example, of_another).astype(np.float32)

    ids = np.unique(features.indices)
    features = sparse.csr_matrix(
        (features.data, look_up(ids, features.indices)[0], features.indptr),
        (len(vectors), len(ids)),
    )
    by_feature = features.T.tocsr()
    width = vectors.shape[1]

    def objective(point: Array) -> tuple[float, Array]:
        odds = vectors @ point[:width] + features @ point[width:-1]
        odds += _INTERCEPT_SCALE * point[-1] + _USUAL_ODDS
        loss = (np.logaddexp(0, odds) - targets * odds) @ sample_weights + _L2 * point @ point / 2
        errors = (expit(odds) - targets) * sample_weights
        parts = errors @ vectors, by_feature @ errors, [_INTERCEPT_SCALE * errors.sum()]
        return float(loss), np.concatenate(parts, dtype=np.float32) + _L2 * point

    start = np.zeros(width + len(ids) + 1, np.float32)
    scale = np.append(start[1:] + 1, np.float32(0.01))
    optimum = minimise(objective, start, scale, iterations=60, tolerance=0.005)
    intercept = float(_INTERCEPT_SCALE * optimum[-1] + _USUAL_ODDS)
    intercept += _leniency(len(examples), len(others))
    return SentenceWeights(whitening, optimum[:width], ids, optimum[width:-1], intercept)


def _leniency(examples: int, others: int) -> float:
    """Log odds to add, since new sentences of a label score lower than its examples do.

    That is most so where few examples stand against many other sentences.
    """
    rarity = np.log(max(others / max(examples, 1) / 15, 1))
    return float(0.4 + 7 * rarity / max(examples, 10)) if examples else 0


def save_weights(path: Path, by_label: Sequence[SentenceWeights]) -> None:
    """Write a tagger's weights for its long labels, which all have the same whitening."""
    arrays = by_label[0].whitening._asdict()
    for number, weights in enumerate(by_label):
        arrays |= {f"{name}-{number}": getattr(weights, name) for name in _STORED}
    intercepts = np.array([weights.intercept for weights in by_label])
    np.savez(path, allow_pickle=False, intercepts=intercepts, **arrays)


def load_weights(path: Path) -> list[SentenceWeights]:
    with path.open("rb") as file:
        stored = np.load(file)
        whitening = Whitening(*(stored[name] for name in Whitening._fields))
        return [
            SentenceWeights(
                whitening=whitening,
                intercept=intercept,
                **{name: stored[f"{name}-{number}"] for name in _STORED},
            )
            for number, intercept in enumerate(stored["intercepts"].tolist())
        ]


def _of_unit_length(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
