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
from nextspan.text import tags
from nextspan.text.spans import Layer

_TEMPERED = 0.7  # the most that a teacher weighs in what we take for probabilities
RULED_OUT = 60  # finite, since CRFsuite may have ruled out the very tags that a mask allows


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
    barred: Sequence[int] = ()  # labels that it never gives: no example, term or teacher has them

    @property
    def tempered(self) -> "Chain":
        """A teacher is followed until it errs, but that is no reason to be sure of it."""
        capped = [each._replace(weight=min(each.weight, _TEMPERED)) for each in self.teachers]
        return replace(self, teachers=capped) if capped != [*self.teachers] else self

    def emissions(self, batch: Batch, *, barring: bool = False) -> Array:
        """Tokens x tags. Ranking does without `barring`, so that it seeks a label's first span."""
        emissions = self.weights.emissions(batch, self.features).astype(np.float64)
        self.terms.vote(batch, emissions)
        vote(self.teachers, batch, self.layer, emissions)
        emissions[batch.beyond(self.layer), 1:] = -np.inf
        for label in self.barred if barring else ():
            emissions[:, tags.both(label)] = -np.inf
        return emissions

    def infer(self, batch: Batch) -> Beliefs:
        return Beliefs.of(self.emissions(batch), self.weights.transitions, batch)

    def decide(self, batch: Batch, allowed: Array | None = None) -> Decision:
        """Its spans. With `allowed`, a tokens x tags mask, they keep to what is known already."""

        def beliefs(chain: Chain) -> Beliefs:
            emissions = chain.emissions(batch, barring=True)
            if allowed is not None:
                emissions[~allowed] -= RULED_OUT
            return Beliefs.of(emissions, self.weights.transitions, batch)

        _, posterior, paths = beliefs(self)
        marginals = posterior.marginals
        if (tempered := self.tempered) is not self:
            marginals = beliefs(tempered).posterior.marginals
        if self.layer.nests:
            return Decision.by_chance(self.layer, marginals, batch)
        return Decision.by_path(self.layer, paths.tags, marginals, batch)
