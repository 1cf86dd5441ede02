"""One layer's CRF, with the terms and teachers that vote beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from nextspan.arrays import Array
from nextspan.model import crf
from nextspan.model.batch import Batch, FeatureSet
from nextspan.model.decoding import Decision
from nextspan.model.teachers import Teacher, vote
from nextspan.model.terms import Terms
from nextspan.model.weights import Weights
from nextspan.text.spans import Layer

_TEMPERED = 0.7  # the most that a teacher weighs in what we take for probabilities


class Beliefs(NamedTuple):
    emissions: Array
    posterior: crf.Posterior
    paths: crf.Paths

    @classmethod
    def of(cls, emissions: Array, transitions: Array, batch: Batch) -> "Beliefs":
        inputs = emissions, transitions, batch.sentences
        return cls(emissions, crf.posterior(*inputs), crf.best_paths(*inputs))


@dataclass(frozen=True)
class Chain:
    features: FeatureSet
    layer: Layer
    weights: Weights
    terms: Terms = field(default_factory=Terms)
    teachers: Sequence[Teacher] = ()  # the best first

    @property
    def tempered(self) -> "Chain":
        """A teacher is followed until it errs, but that is no reason to be sure of it."""
        capped = [each._replace(weight=min(each.weight, _TEMPERED)) for each in self.teachers]
        return replace(self, teachers=capped) if capped != [*self.teachers] else self

    def emissions(self, batch: Batch) -> Array:
        emissions = self.weights.emissions(batch, self.features).astype(np.float64)
        self.terms.vote(batch, emissions)
        vote(self.teachers, batch, self.layer, emissions)
        emissions[batch.beyond(self.layer), 1:] = -np.inf
        return emissions

    def infer(self, batch: Batch) -> Beliefs:
        return Beliefs.of(self.emissions(batch), self.weights.transitions, batch)

    def decide(self, batch: Batch) -> Decision:
        _, posterior, paths = self.infer(batch)
        marginals = posterior.marginals
        if (tempered := self.tempered) is not self:
            marginals = tempered.infer(batch).posterior.marginals
        if self.layer.nests:
            return Decision.by_chance(self.layer, marginals, batch)
        return Decision.by_path(self.layer, paths.tags, marginals, batch)
