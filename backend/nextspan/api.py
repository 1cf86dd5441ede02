"""The public Python interface: an exported tagger, used with no Label Studio, Redis or cache."""

import logging
import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from nextspan.active import learning
from nextspan.core import RELATIONS, Json, known_tags
from nextspan.formats.facts import labels_as_json, mark_for_recall
from nextspan.inference.loaded import LoadedTagger
from nextspan.inference.thresholds import as_target, in_words, shortfall
from nextspan.models.thresholds import added_spans
from nextspan.settings import Method

log = logging.getLogger(__name__)

_CHOSEN_TOGETHER = 10


class ExportedTagger:
    """A tagger from an export, as `nextspan.load` returns it."""

    def __init__(self, folder: Path):
        self._loaded = LoadedTagger(folder)
        self._tagger = self._loaded.tagger
        self._thresholds: dict[float, float] = {}  # by target, so that each is logged once
        self.labels = self._tagger.labels
        self.has_relations = any(
            fact_type.name == RELATIONS for fact_type in self._tagger.facts.types
        )

    def tag(self, texts: Iterable[str], *, recall: float | None = None) -> list[list[Json]]:
        """Each text's spans, as dicts of `start`, `end`, `label`, `score`, and any others.

        With `recall`, such as 99, it adds spans until that percentage of the true ones is covered.
        """
        return [line["spans"] for line in self.annotate(texts, recall=recall)]

    def annotate(self, texts: Iterable[str], *, recall: float | None = None) -> list[Json]:
        """For each text, a dict of its `spans` and its `relations`. `recall` is as for `tag`."""
        threshold = math.inf if recall is None else self._threshold(as_target(recall))
        lines: list[Json] = []
        for words in self._loaded.words(texts):
            all_labels = self._tagger.with_facts(words.batch, words.spans)
            by_document = zip(
                words.batch.documents, all_labels, words.uncertain(threshold), strict=True
            )
            for document, labels, uncertain in by_document:
                added = added_spans(document.text, uncertain, threshold)
                line = labels_as_json(labels.with_added(added), self._tagger.facts.types)
                mark_for_recall(line, added)
                lines.append({"spans": [], "relations": []} | line)
        return lines

    def rank(self, texts: Iterable[str], *, strategy: str = "coverage") -> list[int]:
        """The texts' indices, the most useful to label first. Copies and blanks come last."""
        method = Method(positive_set="tagger").overridden(strategy=strategy)
        tasks = self._loaded.batch(self._loaded.documents(texts))
        layers = self._tagger.layers
        places = np.arange(len(tasks))
        nothing = known_tags([], layers)[0]
        dataset = learning.Dataset(tasks, layers, places[:0], nothing, places)
        ranked = learning.rank(dataset, method, self._tagger, seed=0, batch=_CHOSEN_TOGETHER)
        return ranked.ranking.tolist()

    def _threshold(self, target: float) -> float:
        if target not in self._thresholds:
            self._thresholds[target] = self._choose_threshold(target)
        return self._thresholds[target]

    def _choose_threshold(self, target: float) -> float:
        """Choose the threshold for a target, and log what it reaches."""
        thresholds = self._loaded.thresholds
        estimate = thresholds.estimate
        recall = estimate.for_target(target) if estimate else None
        reached = f"In texts like the project's, {in_words(recall)}." if recall else None
        if recall and recall.low >= target:
            log.info("%s", reached)
        else:
            log.warning("%s", " ".join(filter(None, [shortfall(estimate, target), reached])))
        return thresholds.for_target(target)
