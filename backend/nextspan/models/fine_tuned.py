"""A fine-tuned transformer as a voice beside a CRF. The two err in different places."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import softmax

from nextspan.core import Array, Layer, tags
from nextspan.encoders import open_cache
from nextspan.encoders.encoding import LOGITS, Encoding
from nextspan.models.batch import Batch

# The two are joined as a product of experts, with these powers. They were chosen on development
# splits, so that the pair is about as sure of itself as the CRF alone.
_OF_THE_CRF = 0.59
_OF_THE_MODEL = 0.42
_LEAST_PROBABILITY = 1e-5  # so that the model never rules a tag out


@dataclass(frozen=True)
class FineTuned:
    """The models in a folder that is laid out as by `nextspan train`, or one layer's of them."""

    folder: Path
    cache: Path | None = None  # where its predictions are kept
    computes: bool = True  # whether it reads the texts that the cache lacks, which is slow
    weight: float = 1.0  # less once many labels have come that it has not learned
    number: int = 0  # the layer's

    def of_layer(self, number: int, layer: Layer) -> "FineTuned | None":
        """One layer's model; `None` if there is none with that layer's labels."""
        try:
            config = json.loads((folder_of(self.folder, number) / "config.json").read_bytes())
        except (OSError, ValueError):
            return None
        names = {str(tag): name for tag, name in enumerate(tags.names(layer.labels))}
        return replace(self, number=number) if config.get("id2label") == names else None

    @property
    def encoding(self) -> Encoding:
        return Encoding(str(folder_of(self.folder, self.number).resolve()), LOGITS, "first")

    @property
    def power_of_the_crf(self) -> float:
        return 1 - self.weight * (1 - _OF_THE_CRF)

    def votes(self, probabilities: Array) -> Array:
        return self.weight * _OF_THE_MODEL * np.log(probabilities + _LEAST_PROBABILITY)

    def probabilities(self, batch: Batch, n_tags: int) -> Array:
        """Its tokens x tags probabilities. They are all zero for a text that it has not read."""
        cache = open_cache(self.cache, self.encoding) if self.cache else None
        is_kept = np.array([cache is not None and text in cache for text in batch.documents]) > 0
        probabilities = np.zeros((len(batch.words), n_tags), np.float32)
        for source, is_its in ((cache, is_kept), (self.computes and self.encoding, ~is_kept)):
            tasks = np.flatnonzero(is_its & (batch.lengths > 0))
            if source and len(tasks):
                logits = source.vectors([batch.documents[task] for task in tasks.tolist()])
                probabilities[batch.tokens_of(tasks)] = softmax(logits.matrix(), axis=1)
        return probabilities


def folder_of(folder: Path, layer: int) -> Path:
    return folder / f"layer-{layer + 1}" if layer else folder
