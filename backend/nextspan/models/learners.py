"""The taggers that a user can choose, in one table, and the protocol that each follows."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from nextspan.core import DEFAULT_SEGMENTER, Array, Json, Layer, Segmenter, files
from nextspan.encoders.encoding import Encoding
from nextspan.models.batch import Batch, FeatureSet
from nextspan.models.crf import crfsuite, dense, features
from nextspan.models.crf.projection import Projection, principal, standardised
from nextspan.models.crf.sharing import VERY_MANY_LABELS
from nextspan.models.crf.weights import Weights

PAPER_VECTORS = ("CL4", "SL4", "LL")


class Learner(Protocol):
    """Trains one layer's CRF. The rest of the code asks what it can do, never what it is called."""

    @property
    def features(self) -> FeatureSet: ...

    @property
    def is_flexible(self) -> bool:
        """Whether `train` takes `trust` and `prior`, which self-training and updates need."""

    @property
    def upgrades_to(self) -> str | None:
        """The tagger that takes its place once the texts are encoded for that one too."""

    @property
    def fine_tunes(self) -> bool:
        """Whether a fine-tuned transformer is trained to tag beside it."""

    def encoding(
        self, encoder: str | None = None, paper_vectors: str = "CL4", *, english: bool = True
    ) -> Encoding | None:
        """The vectors that it reads, from its default encoder unless one is named; or none."""

    def projection(self, batch: Batch, rng: np.random.Generator) -> Projection: ...

    def train(
        self,
        batch: Batch,
        allowed: Array,
        projection: Projection | None,
        layer: Layer,
        trust: Array | None = None,
        prior: dense.Prior | None = None,
    ) -> Weights: ...


@dataclass(frozen=True)
class Dense:
    """Our own trainer, on the encoder's inner layers and word features."""

    layers: str = "middle"  # of an English encoder
    word_share: float = 0.5
    regularisation: dense.Regularisation = field(default_factory=dense.Regularisation)
    upgrades_to: str | None = None
    fine_tunes: bool = False
    features = staticmethod(features.dense)
    is_flexible = True

    def projection(self, batch: Batch, rng: np.random.Generator) -> Projection:
        return standardised(batch, rng, self.word_share)

    def train(self, *data: Any, **options: Any) -> Weights:
        options["regularisation"] = self.regularisation
        return dense.train(*data, **options)

    def encoding(
        self, encoder: str | None = None, paper_vectors: str = "CL4", *, english: bool = True
    ) -> Encoding:
        if english:
            return Encoding(encoder or "FacebookAI/roberta-base", self.layers, "mean")
        # A multilingual encoder spends its lower layers on putting words together from pieces.
        return Encoding(encoder or "FacebookAI/xlm-roberta-base", "upper", "mean")


@dataclass(frozen=True)
class CRFsuite:
    """CRFsuite on word features and, if there is an encoder, the PCA of its last layers."""

    features: FeatureSet
    has_encoder: bool = False
    is_flexible = False
    upgrades_to = None
    fine_tunes = False

    def encoding(
        self, encoder: str | None = None, paper_vectors: str = "CL4", *, english: bool = True
    ) -> Encoding | None:
        if not self.has_encoder:
            return None
        usual = f"google-bert/bert-base-{'cased' if english else 'multilingual-cased'}"
        return Encoding(encoder or usual, paper_vectors, "sum", full_precision=True)

    def projection(self, batch: Batch, rng: np.random.Generator) -> Projection:
        return principal(batch.encoded, rng)

    def train(
        self,
        batch: Batch,
        allowed: Array,
        projection: Projection | None,
        layer: Layer,
        *_: Any,
        **__: Any,
    ) -> Weights:
        if not self.has_encoder and len(layer.labels) > VERY_MANY_LABELS:
            # CRFsuite's time grows with the square of the labels.
            return dense.train(batch, allowed, None, layer, feature_set=self.features)
        return crfsuite.train(batch, allowed, self.features, projection, edges=not self.has_encoder)


_DEEP = Dense("deep", 0.4, dense.Regularisation(l2=0.003, neighbours=0.4))
LEARNERS: dict[str, Learner] = {
    "dense": Dense(upgrades_to="deep", fine_tunes=True),
    "quick": Dense(),
    "deep": _DEEP,
    "tuned": replace(_DEEP, fine_tunes=True),
    "paper": CRFsuite(features.paper, has_encoder=True),
    "lexical": CRFsuite(features.lexical),
}
DEFAULT_ENCODERS, MULTILINGUAL_ENCODERS = (
    {
        name: e.encoder
        for name, learner in LEARNERS.items()
        if (e := learner.encoding(english=english))
    }
    for english in (True, False)
)


@dataclass(frozen=True)
class TaggerSpec:
    """All that is chosen before training: the learner's name, its vectors and its segmenter."""

    name: str
    encoding: Encoding | None
    segmenter: Segmenter = DEFAULT_SEGMENTER

    @classmethod
    def from_json(cls, stored: Json) -> "TaggerSpec":
        encoding = stored["encoding"] and Encoding(**stored["encoding"])
        return cls(stored["name"], encoding, Segmenter(**stored.get("segmenter", {})))

    @property
    def learner(self) -> Learner:
        return LEARNERS[self.name]

    def pinned(self) -> "TaggerSpec":
        return replace(self, encoding=self.encoding and self.encoding.pinned())

    def key(self) -> str:
        """Equal for configs whose taggers can read the same batch."""
        return files.digest(self.name, self.encoding and self.encoding.key(), self.segmenter)

    def fit_projection(self, batch: Batch, seed: int) -> Projection | None:
        if batch.vectors is None or not len(batch.vectors):
            return None
        return self.learner.projection(batch, np.random.default_rng(seed))
