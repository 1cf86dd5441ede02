"""A long label's model. It decides each full sentence, and answers by token as a CRF does."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit, log_expit

from nextspan.core import Array, ranges, tags
from nextspan.models.batch import Batch
from nextspan.models.crf import kernels
from nextspan.models.crf.decoding import Decoding
from nextspan.models.crf.layer_model import RULED_OUT, Inference, LayerModel
from nextspan.models.sentences.features import Sentences
from nextspan.models.sentences.training import SentenceWeights

_BEGIN = tags.begin(0)
_INSIDE = tags.inside(0)


@dataclass(frozen=True)
class SentenceClassifier(LayerModel):
    weights: SentenceWeights

    def infer(self, batch: Batch) -> Inference:
        sentences = Sentences.of(batch)
        odds = self._log_odds(batch)
        chances = expit(odds)
        may_go_on = self._may_go_on(batch)
        marginals = _by_token(sentences, chances, may_go_on)
        best = _by_token(sentences, (odds > 0).astype(float), may_go_on).argmax(axis=1)

        # A strategy reads these by the segmenter's sentences. Each counts where ours begin.
        owners = batch.sentences.searchsorted(sentences.edges[:-1], "right") - 1
        count = len(batch.sentences) - 1
        log_best = np.bincount(owners, log_expit(np.abs(odds)), count)
        entropy = np.bincount(owners, entr(chances) + entr(1 - chances), count)
        margins = np.full(count, np.inf)
        np.minimum.at(margins, owners, np.abs(odds))
        return Inference(
            emissions=np.zeros(0),
            posterior=kernels.Posterior(marginals, np.zeros(count), entropy, np.zeros(0)),
            paths=kernels.Paths(best, log_best, log_best - margins),
        )

    def decode(self, batch: Batch, allowed: Array | None = None) -> Decoding:
        sentences = Sentences.of(batch)
        odds = self._log_odds(batch)
        may_go_on = self._may_go_on(batch)
        if allowed is not None:
            inside, outside = sentences.shares_known(allowed)
            is_decided = inside + outside >= 0.5
            odds = np.where(is_decided, np.where(inside >= 0.5, RULED_OUT, -RULED_OUT), odds)
            may_go_on &= is_decided == np.roll(is_decided, 1)  # people's spans keep their edges
        best = _by_token(sentences, (odds > 0).astype(float), may_go_on).argmax(axis=1)
        return self.spans(batch, best, _by_token(sentences, expit(odds), may_go_on))

    def spans(self, batch: Batch, best: Array, marginals: Array) -> Decoding:
        """Decode the best tags. A span's score is that of its least sure sentence."""
        entities = tags.entities(best, batch.offsets)
        chances = 1 - marginals[:, tags.OUTSIDE]
        scores = [chances[first:stop].min() for first, stop, _ in entities.tolist()]
        return Decoding(self.layer, entities, np.array(scores), marginals)

    def _log_odds(self, batch: Batch) -> Array:
        """By sentence. A term or a teacher counts by the share of it that they mark."""
        sentences = Sentences.of(batch)
        votes = self.with_votes(batch, np.zeros((len(batch.words), tags.count(1))))
        for_the_label = np.maximum(votes[:, 1:].max(axis=1), -RULED_OUT) - votes[:, tags.OUTSIDE]
        return self.weights.log_odds(sentences) + sentences.averaged(for_the_label)

    def _may_go_on(self, batch: Batch) -> Array:
        """By sentence, whether a span in the one before would run on into it."""
        sentences = Sentences.of(batch)
        is_first = np.isin(sentences.edges[:-1], batch.offsets)
        return ~is_first & (self.layer.runs_on | ~np.roll(sentences.has_full_stop, 1))


def _by_token(sentences: Sentences, chances: Array, may_go_on: Array) -> Array:
    """The tokens x tags marginals, given each sentence's probability of having the label."""
    goes_on = np.minimum(chances, np.roll(chances, 1)) * may_go_on
    starts = sentences.edges[:-1]
    numbering = sentences.firsts - starts
    marginals = np.zeros((sentences.edges[-1], tags.count(1)))
    marginals[:, _INSIDE] = sentences.by_token(chances)
    marginals[ranges(starts, numbering + 1), _INSIDE] = np.repeat(goes_on, numbering + 1)
    marginals[sentences.firsts, _BEGIN] = chances - goes_on
    marginals[:, tags.OUTSIDE] = 1 - marginals[:, _BEGIN] - marginals[:, _INSIDE]
    return marginals
