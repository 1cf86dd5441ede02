"""A trained tagger, and the folder that holds one."""

import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

import numpy as np

from nextspan import files
from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.model.batch import Batch
from nextspan.model.chain import Chain
from nextspan.model.decoding import Decision, spans_of
from nextspan.model.encoding import Encoding
from nextspan.model.recipes import Recipe
from nextspan.model.teachers import Teacher
from nextspan.model.terms import Terms
from nextspan.model.weights import Weights
from nextspan.text.layers import labels_of
from nextspan.text.spans import Layer, Span


class DamagedModelError(NextspanError):
    pass


@dataclass(frozen=True)
class Tagger:
    recipe: Recipe
    chains: Sequence[Chain]  # one for each layer

    @property
    def layers(self) -> list[Layer]:
        return [chain.layer for chain in self.chains]

    @property
    def labels(self) -> list[str]:
        return labels_of(self.layers)

    @property
    def nests(self) -> bool:
        """Whether it gives spans within spans."""
        return any(layer.depth for layer in self.layers)

    @property
    def teachers(self) -> dict[str, float]:
        """By model version, the best first: the most that it weighs in any layer."""
        weights: dict[str, float] = {}
        for version, weight, *_ in (each for chain in self.chains for each in chain.teachers):
            weights[version] = max(weight, weights.get(version, 0))
        return weights

    @property
    def alone(self) -> "Tagger":
        """With what it has learned from teachers, and deaf to their predictions."""
        return replace(self, chains=[replace(chain, teachers=()) for chain in self.chains])

    @property
    def tempered(self) -> "Tagger":
        return replace(self, chains=[chain.tempered for chain in self.chains])

    def tag(self, batch: Batch) -> list[list[Span]]:
        return spans_of(batch, self.decide(batch))

    def decide(self, batch: Batch) -> list[Decision]:
        return [chain.decide(batch) for chain in self.chains]

    def save(self, folder: Path) -> None:
        first, *more = map(_described, self.chains)
        with files.publishing(folder) as scratch:
            files.write_json(scratch / "tagger.json", first | asdict(self.recipe) | {"more": more})
            for number, chain in enumerate(self.chains):
                np.savez(_weights(scratch, number), allow_pickle=False, **chain.weights._asdict())

    @classmethod
    def load(cls, folder: Path) -> "Tagger":
        try:
            about = files.read_json(folder / "tagger.json")
            recipe = Recipe(about["name"], about["encoding"] and Encoding(**about["encoding"]))
            listed = enumerate([about, *about.get("more", [])])
            return cls(recipe, [_chain(recipe, each, _weights(folder, n)) for n, each in listed])
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise DamagedModelError(
                f"The tagger in {folder} is missing or damaged ({type(error).__name__})."
            ) from error


def _weights(folder: Path, number: int) -> Path:
    return folder / (f"weights-{number + 1}.npz" if number else "weights.npz")


def _described(chain: Chain) -> Json:
    terms = {each.name: getattr(chain.terms, each.name) for each in fields(chain.terms)}
    voters = {"terms": terms, "teachers": chain.teachers, "barred": chain.barred}
    return chain.layer._asdict() | voters


def _chain(recipe: Recipe, about: Json, path: Path) -> Chain:
    with path.open("rb") as file:
        weights = Weights(**np.load(file))
    layer = Layer(**{name: about[name] for name in Layer._fields if name in about})
    layer = layer._replace(labels=tuple(layer.labels), parts=tuple(layer.parts))
    teachers = [Teacher(*each) for each in about.get("teachers", [])]
    terms, barred = Terms(**about["terms"]), about.get("barred", ())
    return Chain(recipe.features, layer, weights, terms, teachers, barred)
