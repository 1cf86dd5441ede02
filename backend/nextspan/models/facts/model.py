"""All of a tagger's models of facts, and their files in its folder."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from nextspan.core import CONCEPTS, RELATIONS, Array, Fact, FactType, Json, Span, files
from nextspan.models.batch import Batch
from nextspan.models.facts.candidates import mentions_in
from nextspan.models.facts.choices import ChoiceClassifier, ChoiceWeights, openings_in
from nextspan.models.facts.classifier import Classifier
from nextspan.models.facts.knowledge_base import KnowledgeBase, open_knowledge_base
from nextspan.models.facts.linker import Linker
from nextspan.models.facts.logistic import Regression
from nextspan.models.facts.names import DIMENSIONS

_ABOUT = "facts.json"
_ARRAYS = "facts.npz"
_OF_RELATIONS = (
    0.3  # the weight of their entropy; in full, long lists of names would lead the queue
)

Part = Classifier | Linker | ChoiceClassifier


@dataclass(frozen=True)
class FactModel:
    types: Sequence[FactType] = ()  # all that the project has
    parts: Sequence[Part] = ()  # for those of which something is known
    learned: Sequence[str] = ()  # those that people have taught well enough to replace a teacher
    wanted: Sequence[str] = ()  # the choices that too few were asked yet to give them up

    @property
    def knowledge_base(self) -> KnowledgeBase | None:
        return next((part.knowledge_base for part in self.parts if isinstance(part, Linker)), None)

    @property
    def alone(self) -> "FactModel":
        """These models without their teachers' votes."""
        return replace(self, parts=[replace(part, teachers={}) for part in self.parts])

    def predict(self, batch: Batch, spans: Sequence[Sequence[Span]]) -> list[list[Fact]]:
        """Each document's facts, given its spans."""
        by_task: list[list[Fact]] = [[] for _ in spans]
        mentions = mentions_in(batch, spans) if self.parts else []
        for task, fact in (
            predicted for part in self.parts for predicted in part.predict(batch, mentions)
        ):
            by_task[task].append(fact)
        return by_task

    def entropy(self, batch: Batch, spans: Sequence[Sequence[Span]]) -> Array:
        """By token, the entropy of the facts of the span that begins there."""
        mentions = mentions_in(batch, spans)
        entropy = np.zeros(len(batch.words))
        for part in self.parts:
            if not isinstance(part, ChoiceClassifier):
                weight = _OF_RELATIONS if part.type.name == RELATIONS else 1
                entropy += weight * part.entropy(batch, mentions)
        return entropy

    def entropy_of_choices(self, batch: Batch) -> Array:
        """By token, the entropy of the choices for the document that opens there.

        A choice that nobody has answered yet is as uncertain as can be.
        """
        entropy = np.zeros(len(batch.words))
        classifiers = {part.type: part for part in self.parts if isinstance(part, ChoiceClassifier)}
        for type in (type for type in self.types if type.is_choice):
            if type in classifiers:
                entropy += classifiers[type].entropy(batch)
            elif type.name in self.wanted:
                entropy[batch.offsets[openings_in(batch)]] += np.log(len(type.values) + 1)
        return entropy

    def save(self, folder: Path, knowledge_base: Path | None) -> None:
        """Write the models. A vocabulary is large, so the folder only says where that is."""
        if not self.types:
            return
        arrays = dict[str, Array]()
        parts = []
        for number, part in enumerate(self.parts):
            about = {field.name: getattr(part, field.name) for field in fields(part)}
            if isinstance(part, Linker):
                sparse_parts = [(matrix := about.pop("counts")).data, matrix.indices, matrix.indptr]
                about["knowledge_base"] = knowledge_base and str(knowledge_base)
            else:
                sparse_parts = about.pop("weights" if part.type.is_choice else "regression")
            arrays |= {f"{number}-{place}": array for place, array in enumerate(sparse_parts)}
            parts.append(about)
        files.write_json(
            folder / _ABOUT, {"types": self.types, "parts": parts, "learned": self.learned}
        )
        np.savez(folder / _ARRAYS, allow_pickle=False, **arrays)

    @classmethod
    def load(cls, folder: Path) -> "FactModel":
        if not (folder / _ABOUT).exists():
            return cls()
        about = files.read_json(folder / _ABOUT)
        with (folder / _ARRAYS).open("rb") as file:
            stored = np.load(file)
            parts = [
                _part(
                    description, [stored[n] for n in stored if n.startswith(f"{number}-")], folder
                )
                for number, description in enumerate(about["parts"])
            ]
        return cls([*map(_type, about["types"])], parts, about["learned"])


def _part(about: Json, arrays: Sequence[Array], folder: Path) -> Part:
    about["type"] = _type(about["type"])
    if about["type"].is_choice:
        return ChoiceClassifier(weights=ChoiceWeights(*arrays), **about)
    if about["type"].name != CONCEPTS:
        about["seen"] = [*map(tuple, about["seen"])]
        return Classifier(regression=Regression(*arrays), **about)
    if relative := about["knowledge_base"]:
        path = Path(os.path.normpath(folder.absolute() / relative))
        about["knowledge_base"] = open_knowledge_base(path) if path.exists() else None  # replaced
    counts = sparse.csr_matrix(tuple(arrays), shape=(len(about["linked"]), DIMENSIONS))
    return Linker(counts=counts, **about)


def _type(stored: Sequence[Any]) -> FactType:
    name, values, labels, *flags = stored
    return FactType(name, tuple(values), tuple(labels), *flags)
