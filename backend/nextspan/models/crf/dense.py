"""Our own trainer: L-BFGS on the likelihood of all tag sequences that the labels allow."""

from typing import NamedTuple

import numba
import numpy as np

from nextspan.core import Array, Layer, look_up, offsets_of, ranges, tags
from nextspan.models.batch import Batch, FeatureSet
from nextspan.models.crf import features, kernels
from nextspan.models.crf.projection import NO_VECTORS, Projection
from nextspan.models.crf.sharing import sharing
from nextspan.models.crf.weights import Weights
from nextspan.models.lbfgs import minimise

# Under one L2 penalty, a smaller scale means a stronger pull towards zero.
_FEATURE_SCALE = 0.3
_TRANSITION_SCALE = 0.3
# The sample weight of labels where spans nest, since their edges are less sure.
_NESTED = 0.05
# The curvature that a typical token adds to the loss, once the tagger fits.
_DOUBT = 0.001
_HELD = 0.002  # the same, for the tokens behind a `Prior`
_FIRST_STEP = -3
_ITERATIONS = 60
_TOLERANCE = 0.03


class Regularisation(NamedTuple):
    l2: float = 0.006
    neighbours: float = 0.5  # the scale of the votes of the tokens before and after


_USUAL = Regularisation()


class Prior(NamedTuple):
    """Earlier weights to update, with how much evidence stands behind each of them."""

    weights: Weights
    feature_ids: Array  # sorted
    feature_uses: Array
    tokens: int
    sentences: int

    @classmethod
    def of(cls, weights: Weights, labelled: Batch, feature_set: FeatureSet) -> "Prior":
        ids, by_word = labelled.word_features(feature_set)
        uses = np.bincount(labelled.distinct[1]) @ by_word
        return cls(weights, ids, uses, len(labelled.words), len(labelled.sentences) - 1)


def train(
    batch: Batch,
    allowed: Array,
    projection: Projection | None,
    layer: Layer,
    trust: Array | None = None,
    prior: Prior | None = None,
    regularisation: Regularisation = _USUAL,
    feature_set: FeatureSet = features.dense,
) -> Weights:
    """Train one CRF's weights. `trust` weighs each sentence's likelihood; 1 if not given.

    With a `prior`, it learns a change to those weights. The earlier labels are not read: they
    hold each weight back by about their loss's curvature along it, as in Laplace's approximation.
    """
    trust = np.ones(len(batch.sentences) - 1) if trust is None else trust
    share = _NESTED**layer.nests
    objective = Objective(batch, allowed, projection, trust * share, regularisation, feature_set)
    if prior:
        steps = prior.weights.transitions  # the new labels may be the first to cross a sentence
        steps = np.where(np.isinf(steps), objective.legal + _FIRST_STEP, steps)
        prior = prior._replace(weights=prior.weights._replace(transitions=steps))
        objective.go_on_from(prior, batch, _HELD * share**0.5)
    start = np.zeros(objective.size, np.float32)
    scale = 1 / objective.curvature()
    optimum = minimise(objective, start, scale, iterations=_ITERATIONS, tolerance=_TOLERANCE)
    return prior.weights.plus(objective.weights(optimum)) if prior else objective.weights(optimum)


class Likelihood:
    """-log P(the sequence is an allowed one), with gradients by emissions and transitions."""

    def __init__(self, allowed: Array, sentences: Array, trust: Array):
        self.sentences = sentences
        self.trust = trust
        lengths = np.diff(sentences)
        self.by_token = np.repeat(trust, lengths)
        # Only sentences with an unknown token need a second forward-backward pass.
        partly = np.maximum.reduceat(allowed.sum(axis=1), sentences[:-1]) > 1
        self.open_tokens = ranges(sentences[:-1][partly], lengths[partly])
        self.open_sentences = offsets_of(lengths[partly])
        self.open_trust = trust[partly]
        self.open_mask = np.where(allowed[self.open_tokens], 0, -np.inf)
        self.tokens = ranges(sentences[:-1][~partly], lengths[~partly])
        gold_tags = allowed.argmax(axis=1)
        before = np.roll(gold_tags, 1)
        before[sentences[:-1]] = allowed.shape[1]
        self.tags = gold_tags[self.tokens]
        self.before = before[self.tokens]
        self.counts = np.zeros((allowed.shape[1] + 1, allowed.shape[1]))
        np.add.at(self.counts, (self.before, self.tags), self.by_token[self.tokens])

    def __call__(self, emissions: Array, transitions: Array) -> tuple[float, Array, Array]:
        emissions = np.asarray(emissions, np.float64)
        free = kernels.posterior(emissions, transitions, self.sentences, self.trust)
        masked = emissions[self.open_tokens] + self.open_mask
        held = kernels.posterior(masked, transitions, self.open_sentences, self.open_trust)
        gold = emissions[self.tokens, self.tags] + transitions[self.before, self.tags]
        loss = free.log_partition @ self.trust - held.log_partition @ self.open_trust
        by_emission = free.marginals
        by_emission[self.open_tokens] -= held.marginals
        by_emission[self.tokens, self.tags] -= 1
        by_transition = free.transition_counts - held.transition_counts - self.counts
        loss -= gold @ self.by_token[self.tokens]
        return loss, _weighted(by_emission, self.by_token), by_transition


@numba.njit(cache=True, nogil=True)
def _weighted(gradient: Array, trust: Array) -> Array:
    """Weigh each row, in single precision. Denormals would slow a matrix product a hundredfold."""
    weighted = np.empty(gradient.shape, np.float32)
    for row in range(len(gradient)):
        for tag in range(gradient.shape[1]):
            value = gradient[row, tag] * trust[row]
            weighted[row, tag] = value if abs(value) > 1e-12 else 0
    return weighted


class Objective:
    """The penalised loss of one flat vector of parameters.

    They are a table of votes, with rows for the dimensions, the features, the intercept and the
    edge; and then the transitions.
    """

    def __init__(
        self,
        batch: Batch,
        allowed: Array,
        projection: Projection | None,  # none, to learn from word features alone
        trust: Array,
        regularisation: Regularisation = _USUAL,
        feature_set: FeatureSet = features.dense,
    ):
        self.projection = projection or NO_VECTORS
        self.sentences = batch.sentences
        self.feature_set = feature_set
        self.n_tags = allowed.shape[1]
        self.legal = tags.legal_transitions(self.n_tags)
        self.linked = tags.linked(self.n_tags)
        if not (allowed[batch.sentences[:-1]] & self.linked[-1]).any(axis=1).all():
            self.legal[-1] = 0  # a span goes on from the sentence before
            self.linked[-1] = True
        self.likelihood = Likelihood(allowed, batch.sentences, trust)
        nothing = np.zeros((len(batch.words), 0), np.float32)
        self.vectors = projection.standardise(batch) if projection else nothing
        self.feature_ids, matrix = batch.features(feature_set)
        self.features = matrix * np.float32(_FEATURE_SCALE)
        self.by_feature = self.features.T.tocsr()
        self.sharing = sharing(self.n_tags, regularisation.neighbours)
        self.shape = self.vectors.shape[1] + len(self.feature_ids) + 2, len(self.sharing.mixing)
        self.free = self._free_votes(allowed)
        self.votes = int(np.prod(self.shape)) if isinstance(self.free, slice) else len(self.free)
        self.size = self.votes + int(self.linked.sum())
        self.penalty: Array | float = regularisation.l2
        self.earlier: tuple[Array, Array] | None = None  # emissions and transitions

    def go_on_from(self, prior: Prior, batch: Batch, held: float) -> None:
        weights = prior.weights
        self.earlier = weights.emissions(batch, self.feature_set), weights.transitions
        self.linked &= np.isfinite(weights.transitions)
        self.legal = np.where(np.isfinite(weights.transitions), 0, -np.inf)
        self.size = self.votes + int(self.linked.sum())
        rows, known = look_up(prior.feature_ids, self.feature_ids)
        uses = np.where(known, prior.feature_uses[rows], 0)
        self.penalty = held * self._uses(prior.tokens, uses, prior.sentences) + self.penalty

    def __call__(self, point: Array) -> tuple[float, Array]:
        dense, sparse, intercept, edge, transitions = self._parts(point)
        votes = self.vectors @ dense
        votes += self.features @ sparse
        votes += intercept
        emissions = self.sharing.emissions(votes, edge, self.sentences)
        if self.earlier:
            emissions = emissions + self.earlier[0]
            transitions = transitions + self.earlier[1]
        loss, by_emission, by_transition = self.likelihood(emissions, transitions)
        by_vote, by_edge = self.sharing.gradient(by_emission, self.sentences)
        rows = (
            (by_vote.T @ self.vectors).T,
            self.by_feature @ by_vote,
            by_vote.sum(axis=0) * _TRANSITION_SCALE,
            by_edge,
        )
        parts = np.vstack(rows).ravel()[self.free], by_transition[self.linked] * _TRANSITION_SCALE
        gradient = np.concatenate(parts, dtype=np.float32)
        gradient += (pull := self.penalty * point)
        # A NumPy double here would turn the weights, and so every product, to double precision.
        return float(loss + float(pull @ point) / 2), gradient

    def curvature(self) -> Array:
        """Each parameter's rough curvature. A common feature's is far above a rare one's."""
        trust = self.likelihood.by_token
        sentences = self.likelihood.trust.sum()
        uses = self.by_feature @ trust / _FEATURE_SCALE
        return _DOUBT * self._uses(trust.sum(), uses, sentences) + self.penalty

    def weights(self, point: Array) -> Weights:
        *table, transitions = self._parts(point)
        dense, sparse, intercept, edge = map(self.sharing.by_tag, table)
        plain, shift = self.projection.fold(dense)
        words, shares, means = self.projection.word_means
        parts = (
            plain,
            shift + intercept,
            self.feature_ids,
            sparse * _FEATURE_SCALE,
            edge,
            transitions,
        )
        return Weights(*parts, words, shares, means @ plain)

    def _uses(self, tokens: float, by_feature: Array, sentences: float) -> Array:
        """For each parameter, the summed squares of what it multiplies."""
        width = self.vectors.shape[1]
        every_token = tokens * _TRANSITION_SCALE**2
        dense = np.full(width, tokens / max(width, 1))
        sparse = by_feature * _FEATURE_SCALE**2
        parts = dense, sparse, [every_token, sentences]
        votes = np.concatenate(parts, dtype=np.float32).repeat(self.shape[1])[self.free]
        steps = np.full(self.size - self.votes, every_token / self.n_tags)
        return np.concatenate([votes, steps], dtype=np.float32)

    def _free_votes(self, allowed: Array) -> Array | slice:
        """The votes to train. With many labels, a feature has only `O` and its own tags."""
        if self.n_tags <= tags.count(tags.MANY_LABELS):
            return slice(None)
        sure = allowed & (allowed.sum(axis=1, keepdims=True) == 1)
        sure[:, tags.OUTSIDE] = True
        free = np.ones(self.shape, bool)
        mixing = self.sharing.mixing
        chief = mixing == mixing.max(axis=1, keepdims=True)  # each vote's own tags
        seen, _ = self.sharing.sent_back(sure @ chief.T.astype(np.float32), self.sentences)
        free[self.vectors.shape[1] : -2] = self.by_feature @ seen > 0
        return np.flatnonzero(free)

    def _parts(self, point: Array) -> tuple[Array, Array, Array, Array, Array]:
        table = np.zeros(self.shape, point.dtype)
        width = self.vectors.shape[1]
        table.ravel()[self.free] = point[: self.votes]
        transitions = self.legal.copy()
        transitions[self.linked] = point[self.votes :] * _TRANSITION_SCALE
        return table[:width], table[width:-2], table[-2] * _TRANSITION_SCALE, table[-1], transitions
