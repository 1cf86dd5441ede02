"""Cross-validation: predictions for labelled tasks, by taggers that were not trained on them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextspan.active import learning
from nextspan.active.tuning import TuningFolder
from nextspan.core import Array, Span
from nextspan.evaluation.held_out import HeldOutPrediction, from_decodings
from nextspan.models import CRF, Projection, Tagger
from nextspan.models.crf import self_training
from nextspan.settings import Method

_MOST_FOLDS = 5
_HELD_OUT = 1 / 7  # of the labelled tasks at a time, where that takes no more folds
_POOL_TOKENS = 20_000
_REGULARISED = (
    0.015  # the trust in labels at which `dense` learns their rules but not their exceptions
)


class FoldPrediction(NamedTuple):
    """A labelled task's prediction by the tagger of the fold that left it out."""

    spans: list[Span]
    certainty: Array  # by token, the probability of what the annotator chose
    alone: list[Span]  # without other models' predictions
    held_out: HeldOutPrediction


FoldPredictions = Mapping[int, FoldPrediction]  # by place in the dataset


@dataclass(frozen=True)
class CrossValidation:
    """Trains and keeps the folds' taggers. Tasks are named by their places in the dataset."""

    dataset: learning.Dataset
    method: Method
    _taggers: dict[bytes, list[tuple[Tagger, Array]]] = field(default_factory=dict)

    def predictions(self, tasks: Array) -> dict[int, FoldPrediction]:
        """Cross-validate these tasks. One is missing if nothing is left to train on without it."""
        by_task: dict[int, FoldPrediction] = {}
        for tagger, held in self.taggers(tasks):
            by_task |= self.asked(tagger, held)
        return by_task

    def taggers(self, tasks: Array, *, by_document: bool = False) -> list[tuple[Tagger, Array]]:
        """A tagger for each fold of these tasks, with the tasks that were held out from it.

        With `by_document`, the passages of one document are held out together.
        """
        documents = [self.dataset.tasks.documents[task] for task in tasks.tolist()]
        keys = [(document.whole if by_document else document).key for document in documents]
        _, texts = np.unique(np.array(keys, "S"), return_inverse=True)
        key = tasks.tobytes() + texts.tobytes()
        if key not in self._taggers:
            count = math.ceil(len(tasks) / (_HELD_OUT * max(len(self.dataset.labelled), 1)))
            count = min(count, _MOST_FOLDS)
            self._taggers[key] = [
                (self._with_fine_tuned(tagger, held), held)
                for held in (tasks[texts % count == fold] for fold in range(count))
                if len(held) and (tagger := self.trained(self.dataset.labelled, without=held))
            ]
        return self._taggers[key]

    def regularised_predictions(self) -> dict[int, FoldPrediction]:
        """Predict all labelled tasks with a tagger that is too regularised to memorise them.

        It comes to accept an unusual span, though not one that other labels contradict. Only
        `dense` can be trained so.
        """
        dataset = self.dataset
        spec = self.method.spec
        if not spec.learner.is_flexible or not self._projection or not len(dataset.allowed):
            return {}
        batch = dataset.tasks.take(dataset.labelled)
        trust = np.full(len(batch.sentences) - 1, _REGULARISED)
        learner = spec.learner
        projection = self._projection
        crfs = [
            CRF(layer, learner.features, learner.train(batch, mask, projection, layer, trust))
            for layer, mask in dataset.masks_of_crfs
        ]
        return self.asked(Tagger(spec, crfs), dataset.labelled) if crfs else {}

    def trained(self, tasks: Array, *, without: Array) -> Tagger | None:
        """Train a tagger on `tasks`, leaving out those `without` and every copy of their texts."""
        kept = tasks[~np.isin(self._keys[tasks], self._keys[without])]
        dataset = self.dataset._replace(labelled=kept, allowed=self.allowed(kept))
        dataset = dataset._replace(projection=self._projection, fine_tuned=None)
        tagger = learning.train(dataset, self.method, seed=0)
        if not tagger or not tagger.teachers or len(dataset.allowed) >= self_training.TOKENS:
            return tagger
        # With few labels, most of what the published tagger knows is from its teachers.
        pool = dataset.pool[~np.isin(self._keys[dataset.pool], self._keys[without])]
        shuffled = np.random.default_rng(0).permutation(pool)
        pool = np.sort(dataset.tasks.first_of(shuffled, _POOL_TOKENS))
        unranked = self.method.model_copy(update={"strategy": "RS", "similarity_filter": False})
        return learning.run_round(dataset._replace(pool=pool), unranked, seed=0, batch=1).tagger

    def asked(self, tagger: Tagger, tasks: Array) -> dict[int, FoldPrediction]:
        batch = self.dataset.tasks.take(tasks)
        decodings = tagger.decode(batch)
        held = self.dataset._replace(allowed=self.allowed(tasks))
        certainty = np.min([(d.marginals * held.allowed_in(d.layer)).sum(1) for d in decodings], 0)
        learned = len(self.dataset.labelled)
        held_out = from_decodings(batch, decodings, learned, is_tuned=bool(tagger.fine_tuned))
        spans = [[*prediction.spans] for prediction in held_out]
        alone = tagger.alone.tag(batch) if tagger.teachers else spans
        predictions = map(FoldPrediction, spans, batch.split(certainty), alone, held_out)
        return dict(zip(tasks.tolist(), predictions, strict=False))

    def allowed(self, tasks: Array) -> Array:
        return self.dataset.allowed[self._rows[self.dataset.tasks.tokens_of(tasks)]]

    def _with_fine_tuned(self, tagger: Tagger, held: Array) -> Tagger:
        """Add the dataset's fine-tuned model to a fold's tagger, unless it has learned the fold."""
        model = self.dataset.fine_tuned
        if not model:
            return tagger
        learned = TuningFolder(model.folder.parent).learned
        has_learned = np.isin(self.dataset.tasks.keys[held], learned).any()
        return tagger if has_learned else tagger.with_fine_tuned(model)

    @cached_property
    def _rows(self) -> Array:
        """Each labelled token's row in the dataset's `allowed`."""
        rows = np.zeros(len(self.dataset.tasks.words), np.int64)
        rows[self.dataset.tasks.tokens_of(self.dataset.labelled)] = range(len(self.dataset.allowed))
        return rows

    @cached_property
    def _keys(self) -> Array:
        return np.array([document.key for document in self.dataset.tasks.documents], "S")

    @cached_property
    def _projection(self) -> Projection | None:
        return self.method.spec.fit_projection(self.dataset.tasks, 0)
