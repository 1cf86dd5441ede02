"""The public Python interface: an exported tagger, used with no Label Studio, Redis or cache."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from nextspan.active import learning
from nextspan.core import RELATIONS, Document, Json, in_chunks, known_tags
from nextspan.encoders import Vectors
from nextspan.formats.facts import labels_as_json
from nextspan.models import Batch
from nextspan.models.export import read_tagger
from nextspan.settings import Method

_CHUNK_TOKENS = 10_000
_CHOSEN_TOGETHER = 10


class ExportedTagger:
    """A tagger from an export, as `nextspan.load` returns it."""

    def __init__(self, folder: Path):
        self._tagger = read_tagger(folder)
        self.has_relations = any(
            fact_type.name == RELATIONS for fact_type in self._tagger.facts.types
        )

    def tag(self, texts: Iterable[str]) -> list[list[Json]]:
        """Each text's spans, as dicts of `start`, `end`, `label`, `score`, and any others."""
        return [line["spans"] for line in self.annotate(texts)]

    def annotate(self, texts: Iterable[str]) -> list[Json]:
        """For each text, a dict of its `spans` and its `relations`."""
        return [
            {"spans": [], "relations": []} | labels_as_json(labels, self._tagger.facts.types)
            for documents in in_chunks(self._documents(texts), _CHUNK_TOKENS)
            for labels in self._tagger.annotate(self._batch(documents))
        ]

    def rank(self, texts: Iterable[str], *, strategy: str = "coverage") -> list[int]:
        """The texts' indices, the most useful to label first. Copies and blanks come last."""
        method = Method(positive_set="tagger").overridden(strategy=strategy)
        tasks = self._batch(self._documents(texts))
        layers = self._tagger.layers
        places = np.arange(len(tasks))
        nothing = known_tags([], layers)[0]
        dataset = learning.Dataset(tasks, layers, places[:0], nothing, places)
        ranked = learning.rank(dataset, method, self._tagger, seed=0, batch=_CHOSEN_TOGETHER)
        return ranked.ranking.tolist()

    def _batch(self, documents: list[Document]) -> Batch:
        encoding = self._tagger.spec.encoding
        chunks = list(in_chunks(filter(len, documents), _CHUNK_TOKENS))
        if not encoding or not chunks:
            return Batch.of(documents)
        matrix = np.concatenate([encoding.load().encode(chunk) for chunk in chunks])
        return Batch.of(documents, Vectors.of(matrix))

    def _documents(self, texts: Iterable[str]) -> list[Document]:
        listed = [] if isinstance(texts, str) else list(texts)
        if isinstance(texts, str) or not all(isinstance(text, str) for text in listed):
            raise TypeError('`texts` should be a list of strings, such as ["Anna met Bob."].')
        return [Document.from_text(text, self._tagger.spec.segmenter) for text in listed]
