"""An exported tagger, used with no Label Studio, Redis or cache."""

import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from nextspan import files, learning
from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.model.batch import Batch
from nextspan.model.tagger import Tagger
from nextspan.model.vectors import Vectors
from nextspan.settings import Method
from nextspan.text.document import Document
from nextspan.text.layers import known_tags
from nextspan.text.slices import in_slices

TAGGER = "tagger"
_ENCODER, _PROJECT = "encoder", "project.json"
_SLICE_TOKENS = 10_000
_CHOSEN_TOGETHER = 10


class ExportedTagger:
    """What `nextspan.load` returns."""

    def __init__(self, folder: Path):
        self._tagger = read(folder)

    def tag(self, texts: Iterable[str]) -> list[list[Json]]:
        """Each text's spans, as dicts of `start`, `end`, `label` and `score`."""
        return [
            [span._asdict() for span in spans]
            for documents in in_slices(_documents(texts), _SLICE_TOKENS)
            for spans in self._tagger.tag(self._batch(documents))
        ]

    def rank(self, texts: Iterable[str], *, strategy: str = "coverage") -> list[int]:
        """The texts' indices, the most useful to label first. Copies and blanks come last."""
        method = Method(positive_set="tagger").overridden(strategy=strategy)
        tasks, layers = self._batch(_documents(texts)), self._tagger.layers
        places, nothing = np.arange(len(tasks)), known_tags([], layers)[0]
        lesson = learning.Lesson(tasks, layers, places[:0], nothing, places)
        ranked = learning.rank(lesson, method, self._tagger, seed=0, batch=_CHOSEN_TOGETHER)
        return ranked.ranking.tolist()

    def _batch(self, documents: list[Document]) -> Batch:
        encoding = self._tagger.recipe.encoding
        slices = list(in_slices(filter(len, documents), _SLICE_TOKENS))
        if not encoding or not slices:
            return Batch.of(documents)
        matrix = np.concatenate([encoding.load().encode(each) for each in slices])
        return Batch.of(documents, Vectors.of(matrix))


def read(folder: Path) -> Tagger:
    if not (folder / TAGGER).is_dir():
        raise NextspanError(f"{folder} holds no exported tagger. Write one with `nextspan export`.")
    tagger, encoder = Tagger.load(folder / TAGGER), folder.absolute() / TAGGER / _ENCODER
    return _with_encoder(tagger, str(encoder)) if encoder.is_dir() else tagger


def save(tagger: Tagger, folder: Path, project: Json | None = None) -> None:
    """An encoder from a folder is copied in, so that the export works on another machine.

    `project` says how its tasks are read, for `nextspan tag`.
    """
    tagger, encoding = tagger.alone, tagger.recipe.encoding
    with files.publishing(folder / TAGGER) as scratch:
        if encoding and Path(encoding.encoder).is_dir():
            _with_encoder(tagger, _ENCODER).save(scratch)
            shutil.copytree(encoding.encoder, scratch / _ENCODER)
        else:
            replace(tagger, recipe=tagger.recipe.pinned()).save(scratch)
        files.write_json(scratch / _PROJECT, project or {})
        files.remove(folder / TAGGER)


def project_of(folder: Path) -> Json:
    return files.read_disposable(folder / TAGGER / _PROJECT)


def _with_encoder(tagger: Tagger, encoder: str) -> Tagger:
    encoding = tagger.recipe.encoding and replace(tagger.recipe.encoding, encoder=encoder)
    return replace(tagger, recipe=replace(tagger.recipe, encoding=encoding))


def _documents(texts: Iterable[str]) -> list[Document]:
    listed = [] if isinstance(texts, str) else list(texts)
    if isinstance(texts, str) or not all(isinstance(text, str) for text in listed):
        raise TypeError('`texts` should be a list of strings, such as ["Anna met Bob."].')
    return [Document.from_text(text) for text in listed]
