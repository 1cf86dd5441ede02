"""Logistic regression on candidates: on the means of their tokens' vectors, and their features."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax

from nextspan.core import Array
from nextspan.models.batch import Batch
from nextspan.models.facts.candidates import FEATURES, Candidates
from nextspan.models.lbfgs import minimise

_L2 = 0.08
_HELD = 0.003  # what each earlier example adds to that, in an update
_AT_ONCE = 1000  # candidates whose vectors are held


class Regression(NamedTuple):
    mean: Array  # of the tokens' vectors; empty if the tagger has no encoder
    scale: Array
    weights: Array  # the windows' dimensions and then the features, x the answers

    @classmethod
    def blank(cls, tasks: Batch, windows: int, answers: int) -> "Regression":
        """One that knows nothing yet, scaled so that a token's vector has a length of about one."""
        mean = scale = np.zeros(0, np.float32)
        if tasks.vectors:
            sample = tasks.vectors.sample(2000, np.random.default_rng(0)).matrix()
            mean = sample.mean(axis=0)
            spread = sample.std(axis=0)
            scale = 1 / (np.maximum(spread, 0.1 * spread.mean() or 1) * len(spread) ** 0.5)
        return cls(mean, scale, np.zeros((windows * len(mean) + FEATURES, answers), np.float32))

    def scores(self, batch: Batch, candidates: Candidates) -> Array:
        """The logits, as candidates x answers."""
        dense = self.weights[:-FEATURES]
        of_words = candidates.features @ self.weights[-FEATURES:]
        for start in range(0, len(of_words), _AT_ONCE):
            rows = slice(start, start + _AT_ONCE)
            of_words[rows] += self._vectors(batch, candidates, rows) @ dense
        return of_words

    def trained(
        self,
        batch: Batch,
        candidates: Candidates,
        targets: Array,
        trust: Array,
        *,
        related: Array | None,
        held: int = 0,
    ) -> "Regression":
        """Learn a change to these weights, which rest on `held` examples. NaN is an unknown target.

        Each answer is a yes or no, and shares weight as `related` says. Without that, one is right.
        """
        vectors = self._vectors(batch, candidates, slice(None))
        features = candidates.features
        known = ~np.isnan(targets)
        width = targets.shape[1]
        wanted = np.nan_to_num(targets)
        weight = (known * trust[:, None]).astype(np.float32)
        values, axes = np.linalg.eigh(np.eye(width) if related is None else related)
        mixing = (axes * np.sqrt(values) @ axes.T).astype(np.float32)
        l2 = _L2 + _HELD * held

        def weights_at(point: Array) -> Array:
            return self.weights + point.reshape(-1, width) @ mixing

        def objective(point: Array) -> tuple[float, Array]:
            weights = weights_at(point)
            scores = vectors @ weights[:-FEATURES] + features @ weights[-FEATURES:]
            if related is None:
                logs = log_softmax(scores, axis=1)
                losses = -wanted * logs
                chances = np.exp(logs)
            else:
                losses = np.logaddexp(0, scores) - wanted * scores
                chances = expit(scores)
            errors = (chances - wanted) * weight
            gradient = np.vstack([(errors.T @ vectors).T, features.T @ errors]) @ mixing
            loss = float((losses * weight).sum()) + l2 * float(point @ point) / 2
            return loss, gradient.ravel() + l2 * point

        start = np.zeros(self.weights.size, np.float32)
        optimum = minimise(objective, start, start + 1, iterations=40, tolerance=0.02)
        return self._replace(weights=weights_at(optimum))

    def _vectors(self, batch: Batch, candidates: Candidates, rows: slice) -> Array:
        windows = [window[rows] for window in candidates.windows]
        if not len(self.mean):
            return np.zeros((windows[0].shape[0], 0), np.float32)
        tokens = np.unique(np.concatenate([window.indices for window in windows]))
        matrix = batch.encoded.take(tokens).matrix()
        matrix -= self.mean
        matrix *= self.scale
        return np.hstack([window[:, tokens] @ matrix for window in windows])
