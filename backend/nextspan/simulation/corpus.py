"""A labelled corpus as a simulation uses it: its tasks, their vectors, and its test set."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from nextspan.active import learning
from nextspan.active.facts import FactData
from nextspan.core import (
    CONCEPTS,
    Array,
    Example,
    FactType,
    Layer,
    NextspanError,
    Predicted,
    labels_in,
    labels_of,
    wholes,
)
from nextspan.core.fact_types import types_in
from nextspan.core.layers import known_tags, layers_in, outer_layers, with_depths
from nextspan.core.long_spans import long_labels
from nextspan.core.scores import Counts
from nextspan.encoders import open_cache
from nextspan.models import Tagger
from nextspan.models.batch import Batch, encoded_batch
from nextspan.models.facts.knowledge_base import KnowledgeBase
from nextspan.settings import Method
from nextspan.simulation import scoring
from nextspan.simulation.plan import Plan
from nextspan.simulation.run import COSTS
from nextspan.supervision import aggregation


class SimulatedCorpus:
    """What all runs on one corpus share. `pool` holds the tasks that are made of `documents`."""

    def __init__(
        self,
        pool: Sequence[Example],
        test: Sequence[Example],
        method: Method,
        plan: Plan,
        *,
        cache: Path,
        knowledge_base: KnowledgeBase | None = None,
    ):
        if not labels_in(pool):
            raise NextspanError("The pool has no labelled span, so there is nothing to learn.")
        self.method = method
        self.plan = plan
        self.cache = cache
        self.knowledge_base = knowledge_base
        segmenter = method.spec.segmenter
        self.documents = [example.segmented(segmenter) for example in pool]
        self.test = [example.segmented(segmenter) for example in test]
        self.pool = self._tasks_of(self.documents)
        self.layers = layers_in(self.pool)
        self.fact_types = types_in([example.labels for example in self.documents])
        if knowledge_base and CONCEPTS not in (fact_type.name for fact_type in self.fact_types):
            self.fact_types.append(FactType(CONCEPTS))

    def unencoded_tokens(self) -> int:
        encoding = self.method.spec.encoding
        if not encoding:
            return 0
        cache = open_cache(self.cache, encoding)
        documents = {
            d.key: d for d in wholes(example.document for example in (*self.pool, *self.test))
        }
        return sum(len(document) for document in documents.values() if document not in cache)

    def encode(self, progress: Callable[[int], object] = lambda _: None) -> None:
        if encoding := self.method.spec.encoding:
            documents = [example.document for example in (*self.pool, *self.test)]
            open_cache(self.cache, encoding).fill(documents, progress)

    def add_predictions(self, predicted: Iterable[Predicted]) -> None:
        """Give each task of the pool more of other models' predictions, before any run."""
        both = zip(self.pool, predicted, strict=True)
        self.pool = [
            replace(example, predicted={**example.predicted, **more}) for example, more in both
        ]
        self.tasks = self.tasks.with_predictions(example.predicted for example in self.pool)

    @cached_property
    def tasks(self) -> Batch:
        return self._batch(self.pool)

    @cached_property
    def in_entity(self) -> Array:
        return ~self.gold[0][:, 0]

    @cached_property
    def gold(self) -> tuple[Array, Counter[str]]:
        """The pool's allowed tags, and the spans that needed a rule."""
        return known_tags(self.pool, self.layers)

    @cached_property
    def scorer(self) -> scoring.Scorer:
        batch = self._batch(self.test)
        examples = self.test
        if aggregation.is_team(examples) and any(len(example.answers) > 1 for example in examples):
            examples = [*map(aggregation.exported, examples, self._aggregate(examples, batch))]
        gold = [example.trimmed for example in examples]
        return scoring.Scorer(batch, gold, self.layers, self.fact_types)

    def dataset(
        self, labelled: Array, answers: Sequence[Example] = (), layers: Sequence[Layer] = ()
    ) -> learning.Dataset:
        """The dataset in which some tasks are labelled: as `answers` says, or else truly."""
        layers = layers or self.layers
        pool = np.setdiff1d(np.arange(len(self.pool)), labelled)
        truth = [self.pool[task] for task in labelled.tolist()]
        examples = list(answers) or truth
        if aggregation.is_team(examples):
            learned = self._aggregate(examples, self.tasks.take(labelled))
            examples = [*map(aggregation.learned, examples, learned)]
        if layers == self.layers and all(map(operator.is_, examples, truth)):
            allowed = self.gold[0][self.tasks.tokens_of(labelled)]
        else:
            allowed, _ = known_tags(examples, layers)
        spans = {
            task: example.spans for task, example in zip(labelled.tolist(), examples, strict=True)
        }
        peoples = {
            task: e.trimmed for task, e in zip(spans, examples, strict=True) if self.fact_types
        }
        facts = FactData(self.fact_types, peoples, self.knowledge_base, labels_of(self.layers))
        # With a target, a run is judged by its minutes, and else by its tokens.
        costs = COSTS if any(self.plan.targets) else None
        return learning.Dataset(
            self.tasks,
            layers,
            labelled,
            allowed,
            pool,
            spans=spans,
            facts=facts,
            costs=costs,
            seeks_misses=bool(self.plan.corpus_recall),
        )

    def layers_after(self, labelled: Sequence[Example]) -> list[Layer]:
        """The layers as a live project has them, where only the labels so far tell what is long."""
        if not long_labels(self.layers):
            return self.layers
        return with_depths(outer_layers(self.pool), labelled)

    def score(self, model: Tagger | None) -> dict[str, Counts]:
        return self.scorer.spans(model)

    def _tasks_of(self, pool: Sequence[Example]) -> list[Example]:
        """What the annotator is asked for: here, each text whole."""
        return [*pool]

    def _aggregate(
        self, examples: Sequence[Example], batch: Batch
    ) -> list[aggregation.AggregatedLabels]:
        layers = layers_in([*self.pool, *examples])
        return aggregation.aggregate_all(examples, layers, batch, self.method.spec)

    def _batch(self, examples: Sequence[Example]) -> Batch:
        documents = [example.document for example in examples]
        batch = encoded_batch(documents, self.method.spec.encoding, self.cache)
        return batch.with_predictions(example.predicted for example in examples)
