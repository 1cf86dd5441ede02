"""One layer's CRF."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nextspan.core import Array, tags
from nextspan.models.batch import Batch, FeatureSet
from nextspan.models.crf import kernels, spreading
from nextspan.models.crf.boundaries import Boundaries
from nextspan.models.crf.decoding import Decoding
from nextspan.models.crf.layer_model import RULED_OUT, Inference, LayerModel
from nextspan.models.crf.spreading import Spreading
from nextspan.models.crf.weights import Weights
from nextspan.models.fine_tuned import FineTuned

# A fine-tuned model has learned the CRF's spans in the pool, so their agreeing proves little. The
# CRF's own probabilities keep this share in those from which figures and thresholds follow.
_OWN_SHARE = 0.6


@dataclass(frozen=True)
class CRF(LayerModel):
    features: FeatureSet
    weights: Weights
    barred: Sequence[int] = ()  # labels that it never gives: no example, term or teacher has them
    boundaries: Boundaries | None = None  # none while every labelled span is whole tokens
    spreading: Spreading = ()
    fine_tuned: FineTuned | None = None

    @property
    def transitions(self) -> Array:
        """The transition scores that go with `scores`."""
        power = self.fine_tuned.power_of_the_crf if self.fine_tuned else 1
        return power * self.weights.transitions

    def scores(self, batch: Batch) -> Array:
        """Tokens x tags scores, with a fine-tuned model's votes but no term's or teacher's."""
        given = batch.scores.get(self.layer)
        scores = self.weights.emissions(batch, self.features) if given is None else given
        scores = scores.astype(np.float64)
        if not self.fine_tuned:
            return scores
        theirs = self.fine_tuned.probabilities(batch, scores.shape[1])
        unread = ~theirs.any(axis=1)
        if unread.any():  # there it is taken to agree, so that all texts' scores are on one scale
            theirs[unread] = replace(self, fine_tuned=None)._marginals(batch, scores)[unread]
        return self.fine_tuned.power_of_the_crf * scores + self.fine_tuned.votes(theirs)

    def emissions(self, batch: Batch, *, barring: bool = False) -> Array:
        """Tokens x tags scores. Ranking does without `barring`, to seek a label's first span."""
        emissions = self.with_votes(batch, self.scores(batch))
        for label in self.barred if barring else ():
            emissions[:, tags.both(label)] = -np.inf
        return emissions

    def infer(self, batch: Batch) -> Inference:
        return Inference.of(self.emissions(batch), self.transitions, batch)

    def decode(self, batch: Batch, allowed: Array | None = None) -> Decoding:
        emissions = self.emissions(batch, barring=True)
        tempered = self.tempered
        softer = emissions if tempered is self else tempered.emissions(batch, barring=True)
        alone = replace(tempered, fine_tuned=None)
        its_own = alone.emissions(batch, barring=True) if self.fine_tuned else None

        def decoded(votes: Array | int) -> Decoding:
            best = kernels.best_paths(emissions + votes, self.transitions, batch.sentences).tags
            marginals = self._marginals(batch, softer + votes)
            if its_own is not None:
                marginals *= 1 - _OWN_SHARE
                marginals += _OWN_SHARE * alone._marginals(batch, its_own + votes)
            return self.spans(batch, best, marginals)

        penalties = 0 if allowed is None else -RULED_OUT * ~allowed
        decoding = decoded(penalties)
        for_repeats = spreading.votes(self.spreading, batch, decoding)
        return decoding if for_repeats is None else decoded(penalties + for_repeats)

    def spans(self, batch: Batch, best: Array, marginals: Array) -> Decoding:
        """Decode the best path's tags or the marginals, and place each span's ends."""
        if self.layer.nests:
            decoding = Decoding.by_threshold(self.layer, marginals, batch)
        else:
            decoding = Decoding.by_viterbi(self.layer, best, marginals, batch)
        return self.boundaries.place(batch, decoding) if self.boundaries else decoding

    def _marginals(self, batch: Batch, emissions: Array) -> Array:
        return kernels.posterior(emissions, self.transitions, batch.sentences).marginals
