"""The taggers, by name: which vectors, which word features and which trainer each one uses."""

from dataclasses import dataclass, replace

import numpy as np

from nextspan.arrays import Array
from nextspan.model import basis, crfsuite, dense, features
from nextspan.model.batch import Batch, FeatureSet
from nextspan.model.encoding import Encoding
from nextspan.model.weights import Weights
from nextspan.text.spans import Layer

DEFAULT_ENCODERS = {"dense": "FacebookAI/roberta-base", "paper": "google-bert/bert-base-cased"}
FEATURES: dict[str, FeatureSet] = {
    "dense": features.dense,
    "paper": features.paper,
    "lexical": features.lexical,
}
PAPER_VECTORS = ("CL4", "SL4", "LL")


@dataclass(frozen=True)
class Recipe:
    name: str
    encoding: Encoding | None

    @classmethod
    def named(cls, name: str, encoder: str | None = None, paper_vectors: str = "CL4") -> "Recipe":
        if name == "lexical":
            return cls(name, None)
        encoder = encoder or DEFAULT_ENCODERS[name]
        if name == "paper":
            return cls(name, Encoding(encoder, paper_vectors, "sum", full_precision=True))
        return cls(name, Encoding(encoder, "middle", "mean"))

    @property
    def features(self) -> FeatureSet:
        return FEATURES[self.name]

    def pinned(self) -> "Recipe":
        return replace(self, encoding=self.encoding and self.encoding.pinned())

    def fit_basis(self, tasks: Batch, seed: int) -> basis.Basis | None:
        if tasks.vectors is None or not len(tasks.vectors):
            return None
        rng = np.random.default_rng(seed)
        if self.name == "paper":
            return basis.principal(tasks.vectors, rng)
        return basis.standardised(tasks, rng)

    def train(
        self, batch: Batch, allowed: Array, fitted: basis.Basis | None, layer: Layer
    ) -> Weights:
        if self.name == "dense":
            assert fitted is not None
            return dense.train(batch, allowed, fitted, layer)
        edges = self.name == "lexical"
        return crfsuite.train(batch, allowed, self.features, fitted, edges=edges)
