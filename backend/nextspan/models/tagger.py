"""A trained tagger, and the folder that holds one."""

import os
import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path

import numpy as np

from nextspan.core import Array, Json, Labels, Layer, NextspanError, Span, files, labels_of
from nextspan.models.batch import Batch
from nextspan.models.crf.boundaries import Affixes, Boundaries
from nextspan.models.crf.decoding import Decoding, spans_of
from nextspan.models.crf.layer_model import LayerModel
from nextspan.models.crf.maxent import Classifier
from nextspan.models.crf.model import CRF
from nextspan.models.crf.teacher_votes import Teacher
from nextspan.models.crf.term_votes import Terms
from nextspan.models.crf.weights import Weights
from nextspan.models.detector import Detector
from nextspan.models.facts.model import FactModel
from nextspan.models.fine_tuned import FineTuned
from nextspan.models.learners import TaggerSpec
from nextspan.models.sentences.classifier import SentenceClassifier
from nextspan.models.sentences.training import load_weights, save_weights

# The names of the arrays in a weights file, in the order of the fields of `Weights`.
_ARRAYS = ("dense", "intercept", "feature_ids", "sparse", "edge", "transitions")
_WORD_MEANS = ("usage_words", "usage_shares", "usage_votes")
_CLASSIFIERS = ("starts", "ends", "beside")  # of `Boundaries`
_SENTENCES = "sentences.npz"
_FINE_TUNED = "fine-tuned"


class DamagedModelError(NextspanError):
    pass


@dataclass(frozen=True)
class Tagger:
    spec: TaggerSpec
    crfs: Sequence[CRF]  # one for each layer, but for the long labels
    facts: FactModel = field(default_factory=FactModel)
    detector: Detector | None = None  # none without an encoder
    classifiers: Sequence[SentenceClassifier] = ()  # one for each long label

    @property
    def models(self) -> list[LayerModel]:
        return [*self.crfs, *self.classifiers]

    @property
    def layers(self) -> list[Layer]:
        return [model.layer for model in self.models]

    @property
    def labels(self) -> list[str]:
        return labels_of(self.layers)

    @property
    def nests(self) -> bool:
        """Whether it gives spans within spans."""
        return any(layer.depth for layer in self.layers)

    @property
    def teachers(self) -> dict[str, float]:
        """Each teacher's highest weight in any layer, keyed by model version, the best first."""
        weights: dict[str, float] = {}
        for version, weight, *_ in (teacher for model in self.models for teacher in model.teachers):
            weights[version] = max(weight, weights.get(version, 0))
        return weights

    @property
    def slow_patterns(self) -> list[str]:
        """The patterns that this process has given up, since a search did not end."""
        return sorted({pattern for model in self.models for pattern in model.terms.slow_patterns})

    @property
    def alone(self) -> "Tagger":
        """This tagger without its teachers' votes. It keeps what it has learned from them."""
        return replace(
            self,
            crfs=[replace(crf, teachers=()) for crf in self.crfs],
            classifiers=[replace(classifier, teachers=()) for classifier in self.classifiers],
            facts=self.facts.alone,
        )

    @property
    def tempered(self) -> "Tagger":
        return replace(
            self,
            crfs=[crf.tempered for crf in self.crfs],
            classifiers=[classifier.tempered for classifier in self.classifiers],
        )

    @property
    def fine_tuned(self) -> FineTuned | None:
        return next((crf.fine_tuned for crf in self.crfs if crf.fine_tuned), None)

    def with_fine_tuned(self, model: FineTuned | None) -> "Tagger":
        """This tagger with a fine-tuned model beside each CRF whose labels it has, or with none."""
        crfs = [
            replace(crf, fine_tuned=model and model.of_layer(number, crf.layer))
            for number, crf in enumerate(self.crfs)
        ]
        return replace(self, crfs=crfs)

    def annotate(self, batch: Batch) -> list[Labels]:
        return self.with_facts(batch, self.tag(batch))

    def with_facts(self, batch: Batch, spans: Sequence[Sequence[Span]]) -> list[Labels]:
        """These spans, with their attributes, concepts and relations."""
        by_document = zip(spans, self.facts.predict(batch, spans), strict=True)
        return [Labels(tagged, facts=tuple(facts)) for tagged, facts in by_document]

    def tag(self, batch: Batch) -> list[list[Span]]:
        return spans_of(batch, self.decode(batch))

    def decode(self, batch: Batch, allowed: Sequence[Array] | None = None) -> list[Decoding]:
        return [
            model.decode(batch, allowed[number] if allowed else None)
            for number, model in enumerate(self.models)
        ]

    def save(self, folder: Path, *, whole: bool = False) -> None:
        """Write the tagger. Its vocabulary and fine-tuned model are copied in only if `whole`."""
        first, *more = [*map(_described, self.crfs)] or [{}]
        with files.publishing(folder) as scratch:
            long = list(map(_layer_and_voters, self.classifiers))
            others: Json = {"more": more, "detector": self.detector, "long": long}
            if model := self.fine_tuned:
                path = _FINE_TUNED if whole else os.path.relpath(model.folder, folder)
                others["fine_tuned"] = {"folder": path, "weight": model.weight}
                if whole:
                    shutil.copytree(model.folder, scratch / path)
            files.write_json(scratch / "tagger.json", first | asdict(self.spec) | others)
            for number, crf in enumerate(self.crfs):
                arrays = dict(zip(_ARRAYS + _WORD_MEANS, crf.weights, strict=True))
                for name in _CLASSIFIERS if crf.boundaries else ():
                    fields_of_side = getattr(crf.boundaries, name)._asdict()
                    arrays |= {f"{name}_{part}": array for part, array in fields_of_side.items()}
                np.savez(_weights(scratch, number), allow_pickle=False, **arrays)
            if self.classifiers:
                save_weights(scratch / _SENTENCES, [model.weights for model in self.classifiers])
            base = self.facts.knowledge_base
            place = None
            if base and whole:
                place = Path("concepts", base.folder.name)
                shutil.copytree(base.folder, scratch / place)
            elif base:
                place = Path(os.path.relpath(base.folder, folder))
            self.facts.save(scratch, place)

    @classmethod
    def load(cls, folder: Path, cache: Path | None = None) -> "Tagger":
        """Read a tagger. With a `cache`, its fine-tuned model gives only what is kept there."""
        try:
            about = files.read_json(folder / "tagger.json")
            spec = TaggerSpec.from_json(about)
            listed = enumerate([about, *about.get("more", [])] if "labels" in about else [])
            crfs = [_load_crf(spec, stored, _weights(folder, n)) for n, stored in listed]
            detector = Detector(*about["detector"]) if about.get("detector") else None
            classifiers = _load_classifiers(about.get("long", []), folder / _SENTENCES)
            tagger = cls(spec, crfs, FactModel.load(folder), detector, classifiers)
            return _with_its_model(tagger, about.get("fine_tuned"), folder, cache)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise DamagedModelError(
                f"The tagger in {folder} is missing or damaged ({type(error).__name__})."
            ) from error


def _with_its_model(tagger: Tagger, about: Json | None, folder: Path, cache: Path | None) -> Tagger:
    """A project's model may have been erased since. That of an export must be there."""
    if not about:
        return tagger
    model = FineTuned((folder / about["folder"]).resolve(), cache, not cache, about["weight"])
    tagger = tagger.with_fine_tuned(model)
    if about["folder"] == _FINE_TUNED and not tagger.fine_tuned:
        raise FileNotFoundError(model.folder)
    return tagger


def _weights(folder: Path, number: int) -> Path:
    return folder / (f"weights-{number + 1}.npz" if number else "weights.npz")


def _layer_and_voters(model: LayerModel) -> Json:
    terms = {field.name: getattr(model.terms, field.name) for field in fields(model.terms)}
    return model.layer._asdict() | {"terms": terms, "teachers": model.teachers}


def _read_layer_and_voters(about: Json) -> Json:
    layer = Layer(**{name: about[name] for name in Layer._fields if name in about})
    return {
        "layer": layer._replace(labels=tuple(layer.labels), parts=tuple(layer.parts)),
        "terms": Terms(**about["terms"]),
        "teachers": [Teacher(*stored) for stored in about.get("teachers", [])],
    }


def _load_classifiers(listed: Sequence[Json], path: Path) -> list[SentenceClassifier]:
    all_weights = load_weights(path) if listed else []
    return [
        SentenceClassifier(weights=weights, **_read_layer_and_voters(about))
        for about, weights in zip(listed, all_weights, strict=True)
    ]


def _described(crf: CRF) -> Json:
    cuts = crf.boundaries and [crf.boundaries.candidates, *crf.boundaries.affixes]
    more = {"barred": crf.barred, "boundaries": cuts, "spreading": crf.spreading}
    return _layer_and_voters(crf) | more


def _load_crf(spec: TaggerSpec, about: Json, path: Path) -> CRF:
    with path.open("rb") as file:
        stored = np.load(file)
        weights = Weights(*(stored[name] for name in _ARRAYS + _WORD_MEANS if name in stored))
        boundaries = None
        if about.get("boundaries"):
            candidates, prefixes, suffixes = map(tuple, about["boundaries"])
            starts, ends, beside = (
                Classifier(*(stored[f"{name}_{part}"] for part in Classifier._fields))
                for name in _CLASSIFIERS
            )
            boundaries = Boundaries(starts, ends, beside, candidates, Affixes(prefixes, suffixes))
    return CRF(
        features=spec.learner.features,
        weights=weights,
        **_read_layer_and_voters(about),
        barred=about.get("barred", ()),
        boundaries=boundaries,
        spreading=about.get("spreading", ()),
    )
