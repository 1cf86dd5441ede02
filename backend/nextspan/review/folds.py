"""What taggers make of labelled tasks that they were not trained on."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nextspan import learning
from nextspan.arrays import Array
from nextspan.model import dense, selftraining
from nextspan.model.basis import Basis
from nextspan.model.chain import Chain
from nextspan.model.tagger import Tagger
from nextspan.review.foresight import Foresight, of_beliefs
from nextspan.settings import Method
from nextspan.text.layers import in_use
from nextspan.text.slices import first_slice
from nextspan.text.spans import Span

_MOST_FOLDS = 5
_HELD_OUT = 1 / 7  # of the labelled tasks at a time, where that takes no more folds
_POOL_TOKENS = 20_000
_STIFF = 0.015  # the trust in labels at which `dense` learns their rules but not their exceptions


class Opinion(NamedTuple):
    """Of one task."""

    spans: list[Span]
    belief: Array  # by token, the probability of what the annotator chose
    alone: list[Span]  # without other models' predictions
    foresight: Foresight


@dataclass(frozen=True)
class Folds:
    """Tasks are named by their places in the lesson."""

    lesson: learning.Lesson
    method: Method
    _taggers: dict[bytes, list[tuple[Tagger, Array]]] = field(default_factory=dict)

    def opinions(self, tasks: Array) -> dict[int, Opinion]:
        """A task is missing if nothing is left to train on without it."""
        found: dict[int, Opinion] = {}
        for tagger, held in self.taggers(tasks):
            found |= self.asked(tagger, held)
        return found

    def taggers(self, tasks: Array) -> list[tuple[Tagger, Array]]:
        """A tagger for each fold of these tasks, with the tasks that were held out from it."""
        if (key := tasks.tobytes()) not in self._taggers:
            count = math.ceil(len(tasks) / (_HELD_OUT * max(len(self.lesson.labelled), 1)))
            count = min(count, _MOST_FOLDS)
            _, texts = np.unique(self._keys[tasks], return_inverse=True)
            self._taggers[key] = [
                (tagger, held)
                for held in (tasks[texts % count == fold] for fold in range(count))
                if len(held) and (tagger := self.trained(self.lesson.labelled, without=held))
            ]
        return self._taggers[key]

    def stiff_opinions(self) -> dict[int, Opinion]:
        """Of all labelled tasks, by a tagger that saw them but cannot learn them by heart.

        It comes to accept an unusual span, though not one that other labels contradict. Only
        `dense` can be trained so.
        """
        lesson, recipe = self.lesson, self.method.recipe
        if recipe.name != "dense" or not self._basis or not len(lesson.allowed):
            return {}
        batch = lesson.tasks.take(lesson.labelled)
        trust = np.full(len(batch.sentences) - 1, _STIFF)
        chains = [
            Chain(recipe.features, layer, dense.train(batch, allowed, self._basis, layer, trust))
            for layer, allowed in in_use(lesson.layers, lesson.allowed)
        ]
        return self.asked(Tagger(recipe, chains), lesson.labelled)

    def trained(self, tasks: Array, *, without: Array) -> Tagger | None:
        """Copies of the tasks that are left out are left out too."""
        kept = tasks[~np.isin(self._keys[tasks], self._keys[without])]
        lesson = self.lesson._replace(labelled=kept, allowed=self.allowed(kept))
        tagger = learning.train(lesson, self.method, seed=0, basis=self._basis)
        if not tagger or not tagger.teachers or len(lesson.allowed) >= selftraining.TOKENS:
            return tagger
        # With few labels, most of what the published tagger knows is from its teachers.
        pool = lesson.pool[~np.isin(self._keys[lesson.pool], self._keys[without])]
        shuffled = np.random.default_rng(0).permutation(pool)
        pool = np.sort(
            np.array(first_slice(shuffled, _POOL_TOKENS, lesson.tasks.lengths.item), int)
        )
        unranked = self.method.model_copy(update={"strategy": "RS", "similarity_filter": False})
        return learning.run_round(
            lesson._replace(pool=pool), unranked, seed=0, batch=1, basis=self._basis
        ).tagger

    def asked(self, tagger: Tagger, tasks: Array) -> dict[int, Opinion]:
        batch = self.lesson.tasks.take(tasks)
        decisions, held = tagger.decide(batch), self.lesson._replace(allowed=self.allowed(tasks))
        belief = np.min([(d.marginals * held.allowed_in(d.layer)).sum(1) for d in decisions], 0)
        foreseen = of_beliefs(batch, decisions, len(self.lesson.labelled))
        spans = [[*each.spans] for each in foreseen]
        alone = tagger.alone.tag(batch) if tagger.teachers else spans
        opinions = map(Opinion, spans, np.split(belief, batch.offsets[1:-1]), alone, foreseen)
        return dict(zip(tasks.tolist(), opinions, strict=False))

    def allowed(self, tasks: Array) -> Array:
        return self.lesson.allowed[self._rows[self.lesson.tasks.tokens_of(tasks)]]

    @cached_property
    def _rows(self) -> Array:
        """By token of the lesson, its row in `allowed`."""
        rows = np.zeros(len(self.lesson.tasks.words), np.int64)
        rows[self.lesson.tasks.tokens_of(self.lesson.labelled)] = range(len(self.lesson.allowed))
        return rows

    @cached_property
    def _keys(self) -> Array:
        return np.array([document.key for document in self.lesson.tasks.documents], "S")

    @cached_property
    def _basis(self) -> Basis | None:
        return self.method.recipe.fit_basis(self.lesson.tasks, 0)
