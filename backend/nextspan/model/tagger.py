"""A trained tagger, and the folder that holds one."""

import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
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
from nextspan.model.teachers import Teacher, vote
from nextspan.model.terms import Terms
from nextspan.model.weights import Weights
from nextspan.text.spans import Span
from nextspan.text.tags import entities

_TEMPERED = 0.7  # the most that a teacher weighs in what we take for probabilities


class DamagedModelError(NextspanError):
    pass


class Beliefs(NamedTuple):
    emissions: Array
    posterior: crf.Posterior
    paths: crf.Paths

    @classmethod
    def of(cls, emissions: Array, transitions: Array, batch: Batch) -> "Beliefs":
        inputs = emissions, transitions, batch.sentences
        return cls(emissions, crf.posterior(*inputs), crf.best_paths(*inputs))


@dataclass(frozen=True)
class Tagger:
    recipe: Recipe
    labels: Sequence[str]
    weights: Weights
    terms: Terms = field(default_factory=Terms)
    teachers: Sequence[Teacher] = ()  # the best first

    @property
    def alone(self) -> "Tagger":
        """With what it has learned from teachers, and deaf to their predictions."""
        return replace(self, teachers=())

    @property
    def tempered(self) -> "Tagger":
        """A teacher is followed until it errs, but that is no reason to be sure of it."""
        capped = [each._replace(weight=min(each.weight, _TEMPERED)) for each in self.teachers]
        return replace(self, teachers=capped) if capped != [*self.teachers] else self

    def emissions(self, batch: Batch) -> Array:
        emissions = self.weights.emissions(batch, FEATURES[self.recipe.name]).astype(np.float64)
        self.terms.vote(batch, emissions)
        vote(self.teachers, batch, self.labels, emissions)
        return emissions

    def infer(self, batch: Batch) -> Beliefs:
        return Beliefs.of(self.emissions(batch), self.weights.transitions, batch)

    def tag(self, batch: Batch) -> list[list[Span]]:
        return spans_of(batch, *self.decide(batch), self.labels)

    def decide(self, batch: Batch) -> tuple[Array, Array]:
        """By token, the tag that it gives, and each tag's probability."""
        _, posterior, paths = self.infer(batch)
        if (tempered := self.tempered) is not self:
            posterior = tempered.infer(batch).posterior
        return paths.tags, posterior.marginals

    def save(self, folder: Path) -> None:
        with files.publishing(folder) as scratch:
            terms = {each.name: getattr(self.terms, each.name) for each in fields(self.terms)}
            about = {"labels": list(self.labels), "terms": terms, "teachers": self.teachers}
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
            teachers = [Teacher(*each) for each in about.get("teachers", [])]
            return cls(recipe, about["labels"], weights, Terms(**about["terms"]), teachers)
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
