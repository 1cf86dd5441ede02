"""One round: labelled tasks and a pool go in; a tagger and a ranking come out.

The live loop and the simulator both call `run_round`. It touches no network, stores nothing, and
is never given the pool's gold labels.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import nextspan_strategies as strategies
from nextspan.arrays import Array
from nextspan.evidence import teaching
from nextspan.model import selftraining
from nextspan.model.basis import Basis
from nextspan.model.batch import Batch
from nextspan.model.positive import UNLABELLED, classes_of, from_marginals
from nextspan.model.tagger import Beliefs, Tagger
from nextspan.model.terms import WEIGHT as TERM_WEIGHT
from nextspan.model.terms import Terms
from nextspan.model.weights import Weights
from nextspan.settings import Method

_LEANING = 2.5  # towards `O`, before the first label, where a teacher may speak
_STUDENT = 0.6  # the weight of a tagger that has learned from the teachers alone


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
    tagger: Tagger | None  # none until a token is labelled, or there are terms or teachers
    ranking: Array  # the pool's places in `tasks`, first to be labelled first
    useful: int  # how many lead the ranking on merit; blank tasks and copies follow them
    ranker: Tagger | None = None  # the tagger before self-training, whose doubts gave the ranking


def run_round(
    lesson: Lesson, method: Method, *, seed: int, batch: int, basis: Basis | None = None
) -> Round:
    """`batch` tasks are expected to be labelled before the next round."""
    basis = basis or method.recipe.fit_basis(lesson.tasks, seed)
    tagger = train(lesson, method, seed=seed, basis=basis)
    if not tagger or not basis or tagger.recipe.name != "dense":
        return rank(lesson, method, tagger, seed=seed, batch=batch)
    useful, _ = _distinct(lesson)
    pool, known = lesson.tasks.take(useful), len(lesson.allowed)
    emissions, student = tagger.tempered.emissions(pool), None
    if known < selftraining.TOKENS and (
        taught := [each for each in tagger.teachers if each.weight]
    ):
        versions = [each.version for each in taught]
        student = selftraining.student(pool, versions, lesson.labels, basis, seed)
    if student:
        learned = Tagger(tagger.recipe, lesson.labels, student).infer(pool).posterior.marginals
        emissions += _STUDENT * learned @ np.array(taught[0].table)
    beliefs = Beliefs.of(emissions, tagger.weights.transitions, pool)
    # Ranking comes first, because a tagger is too sure of the guesses that it has learned.
    result = rank(lesson, method, tagger, seed=seed, batch=batch, beliefs=beliefs)
    if not known:
        return result._replace(tagger=replace(tagger, weights=student or tagger.weights))
    guessed, guesses = selftraining.guesses(pool, beliefs, tagger, known, seed)
    if len(guessed):
        both = lesson.tasks.take(np.concatenate([lesson.labelled, useful[guessed]]))
        tagger = selftraining.retrained(tagger, both, lesson.allowed, guesses, basis)
    return result._replace(tagger=tagger)


def train(
    lesson: Lesson, method: Method, *, seed: int, basis: Basis | None = None
) -> Tagger | None:
    """From the labelled tasks alone. Terms and teachers vote beside it."""
    recipe, labels, allowed = method.recipe.pinned(), lesson.labels, lesson.allowed
    terms = Terms.of(method.terms, labels)
    teachers = teaching.judged(lesson.tasks, labels, lesson.labelled, allowed, method.learns_from)
    if not len(allowed):
        # A term just outweighs `O`, so a strategy that looks for doubt serves the tasks with terms.
        weights = Weights.blank(len(labels), _LEANING if teachers else TERM_WEIGHT - 1)
        return Tagger(recipe, labels, weights, terms, teachers) if terms or teachers else None
    labelled = lesson.tasks.take(lesson.labelled)
    weights = recipe.train(labelled, allowed, basis or recipe.fit_basis(lesson.tasks, seed))
    offered = [bool(teachers or method.terms.get(label)) for label in labels]
    return Tagger(
        recipe, labels, weights.admitting(offered), terms.judged(labelled, allowed), teachers
    )


def rank(
    lesson: Lesson,
    method: Method,
    tagger: Tagger | None,
    *,
    seed: int,
    batch: int,
    beliefs: Beliefs | None = None,
) -> Round:
    """A round's second half. `beliefs` are of the pool's distinct texts, if not the tagger's."""
    rng = np.random.default_rng([seed, len(lesson.labelled)])
    useful, rest = _distinct(lesson)
    if tagger is None:
        return Round(None, np.concatenate([rng.permutation(useful), rest]), len(useful))
    pool = lesson.tasks.take(useful)
    described = _describe(lesson, useful, pool, beliefs or tagger.tempered.infer(pool))
    if tagger.teachers:
        doubted = teaching.with_doubts(
            described.marginals, pool, tagger.teachers, lesson.labels, lesson.allowed
        )
        described = replace(described, marginals=doubted)
    order = strategies.rank(
        strategies.STRATEGIES[method.strategy],
        described,
        rng,
        batch=batch,
        similarity_filter=method.similarity_filter,
    )
    return Round(tagger, np.concatenate([useful[order], rest]), len(useful), tagger.tempered)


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
