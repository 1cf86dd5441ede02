"""One layer's CRF, with the terms and teachers that vote beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from nextspan.core import Array, Layer, tags
from nextspan.models.batch import Batch, FeatureSet
from nextspan.models.crf import kernels, spreading
from nextspan.models.crf.boundaries import Boundaries
from nextspan.models.crf.decoding import Decoding
from nextspan.models.crf.spreading import Spreading
from nextspan.models.crf.teacher_votes import Teacher, vote
from nextspan.models.crf.term_votes import Terms
from nextspan.models.crf.weights import Weights

# In probabilities, a teacher's weight is capped at this.
_TEMPERED = 0.7
# The penalty for a tag that a mask forbids. It is finite, since CRFsuite may forbid the others.
RULED_OUT = 60


class Inference(NamedTuple):
    emissions: Array
    posterior: kernels.Posterior
    paths: kernels.Paths

    @classmethod
    def of(cls, emissions: Array, transitions: Array, batch: Batch) -> "Inference":
        inputs = emissions, transitions, batch.sentences
        return cls(emissions, kernels.posterior(*inputs), kernels.best_paths(*inputs))


@dataclass(frozen=True)
class CRF:
    features: FeatureSet
    layer: Layer
    weights: Weights
    terms: Terms = field(default_factory=Terms)
    teachers: Sequence[Teacher] = ()  # the best first
    barred: Sequence[int] = ()  # labels that it never gives: no example, term or teacher has them
    boundaries: Boundaries | None = None  # none while every labelled span is whole tokens
    spreading: Spreading = ()

    @property
    def tempered(self) -> "CRF":
        """This CRF with its teachers' weights capped, so that it is not overconfident."""
        capped = [
            teacher._replace(weight=min(teacher.weight, _TEMPERED)) for teacher in self.teachers
        ]
        return replace(self, teachers=capped) if capped != [*self.teachers] else self

    def emissions(self, batch: Batch, *, barring: bool = False) -> Array:
        """Tokens x tags scores. Ranking does without `barring`, to seek a label's first span."""
        emissions = self.weights.emissions(batch, self.features).astype(np.float64)
        self.terms.vote(batch, emissions)
        vote(self.teachers, batch, self.layer, emissions)
        emissions[batch.beyond(self.layer), 1:] = -np.inf
        for label in self.barred if barring else ():
            emissions[:, tags.both(label)] = -np.inf
        return emissions

    def infer(self, batch: Batch) -> Inference:
        return Inference.of(self.emissions(batch), self.weights.transitions, batch)

    def decode(self, batch: Batch, allowed: Array | None = None) -> Decoding:
        """Find the layer's spans. With `allowed`, a tokens x tags mask, they keep to it."""
        emissions = self.emissions(batch, barring=True)
        tempered = self.tempered
        softer = emissions if tempered is self else tempered.emissions(batch, barring=True)

        def decoded(votes: Array | int) -> Decoding:
            transitions = self.weights.transitions
            best = kernels.best_paths(emissions + votes, transitions, batch.sentences).tags
            marginals = kernels.posterior(softer + votes, transitions, batch.sentences).marginals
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
