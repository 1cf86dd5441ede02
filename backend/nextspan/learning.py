"""One round: labelled tasks and a pool go in; a tagger and a ranking come out.

The live loop and the simulator both call `run_round`. It touches no network, stores nothing, and
is never given the pool's gold labels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import nextspan_strategies as strategies
from nextspan.arrays import Array
from nextspan.model import selftraining
from nextspan.model.basis import Basis
from nextspan.model.batch import Batch
from nextspan.model.positive import UNLABELLED, classes_of, from_marginals
from nextspan.model.tagger import Beliefs, Tagger
from nextspan.model.terms import Terms
from nextspan.settings import Method


class Lesson(NamedTuple):
    """The tasks at hand, and what is known of them."""

    tasks: Batch
    labels: Sequence[str]
    labelled: Array  # places in `tasks`
    allowed: Array  # the labelled tasks' tokens x tags
    pool: Array  # places in `tasks`, rising
    # By token of `tasks`: 1 if likely part of an entity, 0 if not, -1 to let the tagger say.
    positive: Array | None = None

    @property
    def classes(self) -> Array:
        """By token of `tasks`, what supervises the positive set's clustering."""
        classes = np.full(len(self.tasks.words), UNLABELLED)
        classes[self.tasks.tokens_of(self.labelled)] = classes_of(self.allowed)
        return classes


class Round(NamedTuple):
    tagger: Tagger | None  # none until a token is labelled, or there are terms
    ranking: Array  # the pool's places in `tasks`, first to be labelled first
    useful: int  # how many lead the ranking on merit; blank tasks and copies follow them
    ranker: Tagger | None = None  # the tagger before self-training, whose doubts gave the ranking


def run_round(
    lesson: Lesson, method: Method, *, seed: int, batch: int, basis: Basis | None = None
) -> Round:
    """`batch` tasks are expected to be labelled before the next round."""
    basis = basis or method.recipe.fit_basis(lesson.tasks, seed)
    tagger = train(lesson, method, seed=seed, basis=basis)
    result, beliefs = _ranked(lesson, method, tagger, seed, batch)
    # Ranking comes first, because a tagger is too sure of the guesses that it has learned.
    if tagger and beliefs and basis and tagger.recipe.name == "dense" and len(lesson.allowed):
        useful = np.sort(result.ranking[: result.useful])
        pool = lesson.tasks.take(useful)
        guessed, guesses = selftraining.guesses(pool, beliefs, tagger, len(lesson.allowed), seed)
        if len(guessed):
            both = lesson.tasks.take(np.concatenate([lesson.labelled, useful[guessed]]))
            tagger = selftraining.retrained(tagger, both, lesson.allowed, guesses, basis)
    return result._replace(tagger=tagger)


def train(
    lesson: Lesson, method: Method, *, seed: int, basis: Basis | None = None
) -> Tagger | None:
    """From the labelled tasks and the terms alone."""
    recipe, terms = method.recipe.pinned(), Terms.of(method.terms, lesson.labels)
    if not len(lesson.allowed):
        return Tagger(recipe, lesson.labels, terms.alone(), terms) if terms else None
    basis = basis or recipe.fit_basis(lesson.tasks, seed)
    labelled = lesson.tasks.take(lesson.labelled)
    weights = terms.admitted(recipe.train(labelled, lesson.allowed, basis))
    return Tagger(recipe, lesson.labels, weights, terms.judged(labelled, lesson.allowed))


def rank(lesson: Lesson, method: Method, tagger: Tagger, *, seed: int, batch: int) -> Round:
    """A round's second half, for a tagger that is trained already."""
    return _ranked(lesson, method, tagger, seed, batch)[0]


def _ranked(
    lesson: Lesson, method: Method, tagger: Tagger | None, seed: int, batch: int
) -> tuple[Round, Beliefs | None]:
    """The beliefs are about the useful tasks, in the order of their places."""
    rng = np.random.default_rng([seed, len(lesson.labelled)])
    useful, rest = _distinct(lesson)
    if tagger is None:
        return Round(None, np.concatenate([rng.permutation(useful), rest]), len(useful)), None
    pool = lesson.tasks.take(useful)
    beliefs = tagger.infer(pool)
    order = strategies.rank(
        strategies.STRATEGIES[method.strategy],
        _describe(lesson, useful, pool, beliefs),
        rng,
        batch=batch,
        similarity_filter=method.similarity_filter,
    )
    return Round(tagger, np.concatenate([useful[order], rest]), len(useful), tagger), beliefs


def _distinct(lesson: Lesson) -> tuple[Array, Array]:
    """Split the pool into texts that can teach something, and copies followed by blanks."""
    documents = lesson.tasks.documents
    seen = {documents[task].key for task in lesson.labelled.tolist()}
    new = lesson.tasks.lengths[lesson.pool] > 0
    for place, task in enumerate(lesson.pool.tolist()):
        if documents[task].key in seen:
            new[place] = False
        seen.add(documents[task].key)
    rest = lesson.pool[~new]
    return lesson.pool[new], rest[np.argsort(lesson.tasks.lengths[rest] == 0, kind="stable")]


def _describe(lesson: Lesson, tasks: Array, batch: Batch, beliefs: Beliefs) -> strategies.Pool:
    _, posterior, paths = beliefs
    positive = from_marginals(posterior.marginals)
    if lesson.positive is not None:
        estimated = lesson.positive[lesson.tasks.tokens_of(tasks)]
        positive = np.where(estimated < 0, positive, estimated > 0)
    return strategies.Pool(
        sentences=batch.sentences,
        tasks=batch.tasks,
        texts=[document.text for document in batch.documents],
        labelled_lengths=lesson.tasks.lengths[lesson.labelled],
        words=batch.vocabulary.folded[batch.words],
        marginals=posterior.marginals,
        best_tags=paths.tags,
        positive=positive,
        log_best=paths.best - posterior.log_partition,
        log_second=paths.second - posterior.log_partition,
        entropy=posterior.entropy,
    )
