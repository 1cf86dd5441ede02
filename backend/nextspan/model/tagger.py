"""A trained tagger, and the folder that holds one."""

import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextspan import files
from nextspan.arrays import Array
from nextspan.errors import NextspanError
from nextspan.model import crf
from nextspan.model.batch import Batch
from nextspan.model.encoding import Encoding
from nextspan.model.recipes import FEATURES, Recipe
from nextspan.model.terms import Terms
from nextspan.model.weights import Weights
from nextspan.text.spans import Span
from nextspan.text.tags import entities


class DamagedModelError(NextspanError):
    pass


class Beliefs(NamedTuple):
    emissions: Array
    posterior: crf.Posterior
    paths: crf.Paths


@dataclass(frozen=True)
class Tagger:
    recipe: Recipe
    labels: Sequence[str]
    weights: Weights
    terms: Terms = field(default_factory=Terms)

    def emissions(self, batch: Batch) -> Array:
        emissions = self.weights.emissions(batch, FEATURES[self.recipe.name]).astype(np.float64)
        self.terms.vote(batch, emissions)
        return emissions

    def infer(self, batch: Batch) -> Beliefs:
        emissions = self.emissions(batch)
        inputs = emissions, self.weights.transitions, batch.sentences
        return Beliefs(emissions, crf.posterior(*inputs), crf.best_paths(*inputs))

    def tag(self, batch: Batch) -> list[list[Span]]:
        _, posterior, paths = self.infer(batch)
        return spans_of(batch, paths.tags, posterior.marginals, self.labels)

    def save(self, folder: Path) -> None:
        with files.publishing(folder) as scratch:
            about = {"labels": list(self.labels), "terms": asdict(self.terms)}
            files.write_json(scratch / "tagger.json", about | asdict(self.recipe))
            np.savez(scratch / "weights.npz", allow_pickle=False, **self.weights._asdict())

    @classmethod
    def load(cls, folder: Path) -> "Tagger":
        try:
            about = files.read_json(folder / "tagger.json")
            with (folder / "weights.npz").open("rb") as file:
                weights = Weights(**np.load(file))
            encoding = about["encoding"] and Encoding(**about["encoding"])
            recipe = Recipe(about["name"], encoding)
            return cls(recipe, about["labels"], weights, Terms(**about["terms"]))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise DamagedModelError(
                f"The tagger in {folder} is missing or damaged ({type(error).__name__})."
            ) from error


def spans_of(
    batch: Batch, tags: Array, marginals: Array, labels: Sequence[str]
) -> list[list[Span]]:
    """Each document's spans. A span's score is the marginal of its least sure token."""
    scores = marginals[np.arange(len(tags)), tags]
    found = entities(tags, batch.sentences)
    tasks = np.searchsorted(batch.offsets, found[:, 0], side="right") - 1
    spans: list[list[Span]] = [[] for _ in batch.documents]
    for task, (first, stop, label) in zip(tasks.tolist(), found.tolist(), strict=True):
        document, base = batch.documents[task], batch.offsets[task]
        start, end = int(document.starts[first - base]), int(document.ends[stop - 1 - base])
        score = min(round(float(scores[first:stop].min()), 3), 1.0)
        spans[task].append(Span(start, end, labels[label], score))
    return spans
