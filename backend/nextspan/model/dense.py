"""Our own trainer: L-BFGS on the likelihood of all tag sequences that the labels allow."""

import numpy as np

from nextspan.arrays import Array, offsets_of, ranges
from nextspan.model import crf, features
from nextspan.model.basis import Basis
from nextspan.model.batch import Batch
from nextspan.model.lbfgs import minimise
from nextspan.model.weights import Weights, tally, untally
from nextspan.text.spans import legal_transitions

# Under one L2 penalty, a smaller scale means a stronger pull towards zero.
_L2 = 0.003
_NEIGHBOUR_SCALE = 0.3
_FEATURE_SCALE = 0.15
_TRANSITION_SCALE = 0.3


def train(batch: Batch, allowed: Array, basis: Basis) -> Weights:
    objective = Objective(batch, allowed, basis)
    start = np.zeros(objective.size, np.float32)
    return objective.weights(minimise(objective, start, iterations=60, tolerance=3e-3))


class Likelihood:
    """-log P(the sequence is an allowed one), with gradients by emissions and transitions."""

    def __init__(self, allowed: Array, sentences: Array):
        self.sentences = sentences
        lengths = np.diff(sentences)
        # Only sentences with an unknown token need a second forward-backward pass.
        partly = np.maximum.reduceat(allowed.sum(axis=1), sentences[:-1]) > 1
        self.open_tokens = ranges(sentences[:-1][partly], lengths[partly])
        self.open_sentences = offsets_of(lengths[partly])
        self.open_mask = np.where(allowed[self.open_tokens], 0, -np.inf)
        self.tokens = ranges(sentences[:-1][~partly], lengths[~partly])
        tags = allowed.argmax(axis=1)
        before = np.roll(tags, 1)
        before[sentences[:-1]] = allowed.shape[1]
        self.tags, self.before = tags[self.tokens], before[self.tokens]
        self.counts = np.zeros((allowed.shape[1] + 1, allowed.shape[1]))
        np.add.at(self.counts, (self.before, self.tags), 1)

    def __call__(self, emissions: Array, transitions: Array) -> tuple[float, Array, Array]:
        emissions = emissions.astype(np.float64)
        free = crf.posterior(emissions, transitions, self.sentences)
        masked = emissions[self.open_tokens] + self.open_mask
        held = crf.posterior(masked, transitions, self.open_sentences)
        gold = emissions[self.tokens, self.tags].sum() + transitions[self.before, self.tags].sum()
        loss = free.log_partition.sum() - held.log_partition.sum() - gold
        by_emission = free.marginals
        by_emission[self.open_tokens] -= held.marginals
        by_emission[self.tokens, self.tags] -= 1
        return loss, by_emission, free.transition_counts - held.transition_counts - self.counts


class Objective:
    """The penalised loss of one flat vector of parameters."""

    def __init__(self, batch: Batch, allowed: Array, basis: Basis):
        self.basis, self.sentences = basis, batch.sentences
        self.n_tags = allowed.shape[1]
        self.legal = legal_transitions(self.n_tags)
        self.likelihood = Likelihood(allowed, batch.sentences)
        self.vectors = basis.project(batch.encoded)
        self.feature_ids, matrix = batch.features(features.dense)
        self.features = matrix * np.float32(_FEATURE_SCALE)
        self.by_feature = self.features.T.tocsr()
        scales = np.array([1, _NEIGHBOUR_SCALE, _NEIGHBOUR_SCALE], np.float32)
        self.vote_scale = np.repeat(scales, self.n_tags)
        self.rows = self.vectors.shape[1] + len(self.feature_ids) + 2
        self.size = self.rows * 3 * self.n_tags + self.legal.size

    def __call__(self, point: Array) -> tuple[float, Array]:
        dense, sparse, intercept, edge, transitions = self._parts(point)
        votes = (self.vectors @ dense + self.features @ sparse + intercept) * self.vote_scale
        emissions = tally(votes, edge * self.vote_scale, self.sentences)
        loss, by_emission, by_transition = self.likelihood(emissions, transitions)
        # Denormal numbers would slow the matrix product a hundredfold.
        by_emission[np.abs(by_emission) < 1e-12] = 0
        by_vote, by_edge = untally(by_emission.astype(np.float32), self.sentences)
        by_vote *= self.vote_scale
        parts = (
            (by_vote.T @ self.vectors).T,
            self.by_feature @ by_vote,
            by_vote.sum(axis=0) * _TRANSITION_SCALE,
            by_edge * self.vote_scale,
            by_transition * _TRANSITION_SCALE,
        )
        gradient = np.concatenate([part.ravel() for part in parts], dtype=np.float32)
        gradient += _L2 * point
        return loss + _L2 / 2 * float(point @ point), gradient

    def weights(self, point: Array) -> Weights:
        dense, sparse, intercept, edge, transitions = self._parts(point)
        plain, shift = self.basis.fold(dense * self.vote_scale)
        return Weights(
            plain,
            shift + intercept * self.vote_scale,
            self.feature_ids,
            sparse * self.vote_scale * _FEATURE_SCALE,
            edge * self.vote_scale,
            transitions,
        )

    def _parts(self, point: Array) -> tuple[Array, Array, Array, Array, Array]:
        table = point[: -self.legal.size].reshape(self.rows, -1)
        width = self.vectors.shape[1]
        transitions = point[-self.legal.size :].reshape(self.legal.shape) * _TRANSITION_SCALE
        intercept = table[-2] * _TRANSITION_SCALE
        return table[:width], table[width:-2], intercept, table[-1], transitions + self.legal
