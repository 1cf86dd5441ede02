"""The public Python interface: an exported tagger, used with no Label Studio, Redis or cache."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from nextspan.core import Json, known_tags
from nextspan.inference.loaded import LoadedTagger
from nextspan.inference.thresholds import as_target

_CHOSEN_TOGETHER = 10


class ExportedTagger:
    """A tagger from an export, as `nextspan.load` returns it.

    It may be pickled, forked and used by several threads. A pickle holds only the folder's name.
    """

    def __init__(self, folder: Path):
        self._loaded = LoadedTagger(folder)
        self.labels = self._loaded.tagger.labels
        self.version = self._loaded.version

    def tag(self, texts: Iterable[str], *, recall: float | None = None) -> list[list[Json]]:
        """Each text's spans, as dicts of `start`, `end`, `label`, `score`, and any others.

        With `recall`, such as 99, it adds spans until that percentage of the true ones is covered.
        """
        return [line["spans"] for line in self.annotate(texts, recall=recall)]

    def annotate(self, texts: Iterable[str], *, recall: float | None = None) -> list[Json]:
        """For each text, a dict of its `spans` and its `relations`. `recall` is as for `tag`."""
        target = None if recall is None else as_target(recall)
        return self._loaded.lines(texts, self._loaded.threshold(target))

    def rank(self, texts: Iterable[str], *, strategy: str = "coverage") -> list[int]:
        """The texts' indices, the most useful to label first. Copies and blanks come last."""
        from nextspan.active import learning
        from nextspan.settings import Method

        method = Method(positive_set="tagger").overridden(strategy=strategy)
        tagger = self._loaded.tagger
        tasks = self._loaded.batch(self._loaded.documents(texts))
        places = np.arange(len(tasks))
        nothing = known_tags([], tagger.layers)[0]
        dataset = learning.Dataset(tasks, tagger.layers, places[:0], nothing, places)
        ranked = learning.rank(dataset, method, tagger, seed=0, batch=_CHOSEN_TOGETHER)
        return ranked.ranking.tolist()
