"""What the two kinds of model of a layer share: the CRF, and the classifier of sentences."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from nextspan.core import Array, Layer
from nextspan.models.batch import Batch
from nextspan.models.crf import kernels
from nextspan.models.crf.decoding import Decoding
from nextspan.models.crf.teacher_votes import Teacher, vote
from nextspan.models.crf.term_votes import Terms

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
class LayerModel(ABC):
    """One layer's model, with the terms and teachers that vote beside it."""

    layer: Layer
    _: KW_ONLY
    terms: Terms = field(default_factory=Terms)
    teachers: Sequence[Teacher] = ()  # the best first

    @property
    def tempered(self) -> Self:
        """This model with its teachers' weights capped, so that it is not overconfident."""
        capped = [
            teacher._replace(weight=min(teacher.weight, _TEMPERED)) for teacher in self.teachers
        ]
        return replace(self, teachers=capped) if capped != [*self.teachers] else self

    def with_votes(self, batch: Batch, emissions: Array) -> Array:
        """Add the terms' and teachers' votes to some tokens x tags scores, in place."""
        self.terms.vote(batch, emissions)
        vote(self.teachers, batch, self.layer, emissions)
        emissions[batch.beyond(self.layer), 1:] = -np.inf
        return emissions

    @abstractmethod
    def infer(self, batch: Batch) -> Inference:
        """All that a strategy needs to know of a batch."""

    @abstractmethod
    def decode(self, batch: Batch, allowed: Array | None = None) -> Decoding:
        """Find the layer's spans. With `allowed`, a tokens x tags mask, they keep to it."""

    @abstractmethod
    def spans(self, batch: Batch, best: Array, marginals: Array) -> Decoding:
        """Decode the best path's tags, or the marginals."""
