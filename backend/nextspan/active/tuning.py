"""The fine-tuned model of the tagger `tuned`: a folder of it, and what it has learned.

The live loop and the simulator both keep one. `evaluation/tuning.py` trains it and tries it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from nextspan.active.learning import Dataset
from nextspan.core import Array, files
from nextspan.models.fine_tuned import FineTuned

_FULL_WEIGHT = 2 / 3  # while it has seen this share of the labels; from there its weight falls


@dataclass(frozen=True)
class TuningFolder:
    """A model's folder, from the first step of its training on. It holds hashes, and no text."""

    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model"

    def checkpoint(self, layer: int) -> Path:
        return self.path / f"checkpoint-{layer + 1}.safetensors"

    @property
    def learned(self) -> Array:
        """The keys of the labelled texts that it was trained on."""
        return np.array(self._about.get("learned", []), np.int64)

    def share_seen(self, dataset: Dataset) -> float:
        """How much of the labels is as it was when the training began."""
        then = self._about.get("labels", [])
        now = dataset.fingerprints
        return float(np.isin(now, then).sum() / max(len(now), len(then), 1))

    def note(self, dataset: Dataset, learned: Array) -> None:
        """Note the labelled texts that it is about to learn, as the training begins or resumes."""
        labels = self._about.get("labels") or dataset.fingerprints.tolist()
        about = {"labels": labels, "learned": np.union1d(self.learned, learned).tolist()}
        files.write_json(self.path / "learned.json", about)
        self._about.update(about)

    def beside(self, dataset: Dataset, cache: Path) -> Dataset:
        """The dataset with this model, which gives the predictions that are kept in the cache."""
        weight = round(min(self.share_seen(dataset) / _FULL_WEIGHT, 1), 2)
        model = FineTuned(self.model.resolve(), cache, computes=False)
        return dataset._replace(fine_tuned=replace(model, weight=weight) if weight else None)

    @cached_property
    def _about(self) -> files.Json:
        return files.read_disposable(self.path / "learned.json")
