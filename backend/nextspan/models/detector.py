"""A logistic regression on a token's vector, which tells only whether the token lies in some span.

The CRF is trained to be right at its best guess, and ranks the unlikely words poorly. This model is
far more regularised and pools all labels, so together they tell better which words to hide.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logit

from nextspan.core import Array
from nextspan.encoders import Vectors
from nextspan.models.lbfgs import minimise

_MOST_TOKENS = 30_000  # that it learns from
_L2 = 300  # on standardised vectors
_ITERATIONS = 25
# The weights of the two models' log odds, chosen on development splits.
_OF_THE_CRF = 0.4
_OF_THE_DETECTOR = 1.2
_RULED_OUT = 1e-13  # a probability of the CRF's that only people's labels bring about


class Detector(NamedTuple):
    weights: list[float]  # by dimension
    intercept: float

    @classmethod
    def train(cls, vectors: Vectors, inside: Array, outside: Array) -> "Detector | None":
        """Learn from masks of the tokens that are known to lie in a span, and in none."""
        if not inside.any() or not outside.any():
            return None
        known = np.flatnonzero(inside | outside)
        tokens = np.sort(np.random.default_rng(0).permutation(known)[:_MOST_TOKENS])
        matrix = vectors.take(tokens).matrix()
        mean = matrix.mean(axis=0)
        spread = matrix.std(axis=0) + 1e-6
        matrix -= mean
        matrix /= spread
        targets = inside[tokens].astype(np.float32)

        def objective(parameters: Array) -> tuple[float, Array]:
            weights = parameters[:-1]
            odds = matrix @ weights + parameters[-1]
            loss = -log_expit(np.where(targets, odds, -odds)).sum() + _L2 * weights @ weights / 2
            errors = expit(odds) - targets
            return float(loss), np.append(errors @ matrix + _L2 * weights, errors.sum())

        start = np.zeros(len(mean) + 1, np.float32)
        scale = np.full(len(start), 1 / (_L2 + len(tokens)), np.float32)
        scale[-1] = 10 / len(tokens)  # the intercept has no penalty
        optimum = minimise(objective, start, scale, iterations=_ITERATIONS, tolerance=0.03)
        weights = optimum[:-1] / spread
        return cls(weights.tolist(), float(optimum[-1] - weights @ mean))

    def with_the_crf(self, vectors: Vectors, probabilities: Array) -> Array:
        """Each token's probability of lying in a span, given the CRF's."""
        own = vectors.times(np.array(self.weights, np.float32)[:, None])[:, 0] + self.intercept
        together = expit(_OF_THE_CRF * logit(probabilities) + _OF_THE_DETECTOR * own)
        return np.where(probabilities < _RULED_OUT, 0, together)
