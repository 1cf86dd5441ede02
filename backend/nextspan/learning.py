"""One round: labelled tasks and a pool go in; a tagger and a ranking come out.

The live loop and the simulator both call `run_round`. It touches no network, stores nothing, and
is never given the pool's gold labels.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

import nextspan_strategies as strategies
from nextspan.arrays import Array
from nextspan.evidence import teaching
from nextspan.model import selftraining
from nextspan.model.basis import Basis
from nextspan.model.batch import Batch
from nextspan.model.chain import Beliefs, Chain
from nextspan.model.positive import UNLABELLED, classes_of, from_marginals
from nextspan.model.tagger import Tagger
from nextspan.model.terms import WEIGHT as TERM_WEIGHT
from nextspan.model.terms import Terms
from nextspan.model.weights import Weights
from nextspan.settings import Method
from nextspan.text.layers import columns, in_use, labels_of
from nextspan.text.spans import Layer

_LEANING = 2.5  # towards `O`, before the first label, where a teacher may speak
_STUDENT = 0.6  # the weight of a tagger that has learned from the teachers alone


class Lesson(NamedTuple):
    """The tasks at hand, and what is known of them."""

    tasks: Batch
    layers: Sequence[Layer]
    labelled: Array  # places in `tasks`
    allowed: Array  # the labelled tasks' tokens x the layers' tags
    pool: Array  # places in `tasks`, rising
    # By token of `tasks`: 1 if likely part of an entity, 0 if not, -1 to let the tagger say.
    positive: Array | None = None

    @property
    def labels(self) -> list[str]:
        return labels_of(self.layers)

    def allowed_in(self, layer: Layer) -> Array:
        kinds = [(each.labels, each.depth) for each in self.layers]
        return columns(self.allowed, self.layers)[kinds.index((layer.labels, layer.depth))]

    @property
    def classes(self) -> Array:
        """By token of `tasks`, what supervises the positive set's clustering."""
        classes = np.full(len(self.tasks.words), UNLABELLED)
        classes[self.tasks.tokens_of(self.labelled)] = classes_of(self.allowed_in(self.layers[0]))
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
    pool = lesson.tasks.take(useful)
    studied = [_studied(lesson, chain, useful, pool, basis, seed) for chain in tagger.chains]
    # Ranking is by the earlier beliefs, because a tagger is too sure of the guesses it has learned.
    beliefs = [each for each, _ in studied]
    result = rank(lesson, method, tagger, seed=seed, batch=batch, beliefs=beliefs)
    return result._replace(tagger=replace(tagger, chains=[chain for _, chain in studied]))


def train(
    lesson: Lesson, method: Method, *, seed: int, basis: Basis | None = None
) -> Tagger | None:
    """From the labelled tasks alone. Terms and teachers vote beside it."""
    recipe, labelled, chains = method.recipe.pinned(), lesson.tasks.take(lesson.labelled), []
    for layer, allowed in in_use(lesson.layers, lesson.allowed):
        terms = Terms.of(method.terms, layer.labels).judged(labelled, allowed)
        teachers = teaching.judged(
            lesson.tasks, layer, lesson.labelled, allowed, method.learns_from
        )
        if len(allowed):
            basis = basis or recipe.fit_basis(lesson.tasks, seed)
            offered = [bool(teachers or method.terms.get(label)) for label in layer.labels]
            weights = recipe.train(labelled, allowed, basis, layer).admitting(offered)
        else:
            # A term just outweighs `O`, so a strategy that seeks doubt serves the tasks with terms.
            weights = Weights.blank(len(layer.labels), _LEANING if teachers else TERM_WEIGHT - 1)
        chains.append(Chain(recipe.features, layer, weights, terms, teachers))
    knows = len(lesson.allowed) or any(chain.terms or chain.teachers for chain in chains)
    return Tagger(recipe, chains) if knows else None


def rank(
    lesson: Lesson,
    method: Method,
    tagger: Tagger | None,
    *,
    seed: int,
    batch: int,
    beliefs: Sequence[Beliefs] = (),
) -> Round:
    """A round's second half. `beliefs` are of the pool's distinct texts, if not the tagger's."""
    rng = np.random.default_rng([seed, len(lesson.labelled)])
    useful, rest = _distinct(lesson)
    if tagger is None:
        return Round(None, np.concatenate([rng.permutation(useful), rest]), len(useful))
    pool = lesson.tasks.take(useful)
    beliefs = beliefs or [chain.tempered.infer(pool) for chain in tagger.chains]
    order = strategies.rank(
        strategies.STRATEGIES[method.strategy],
        _describe(lesson, useful, pool, tagger, beliefs),
        rng,
        batch=batch,
        similarity_filter=method.similarity_filter,
    )
    return Round(tagger, np.concatenate([useful[order], rest]), len(useful), tagger.tempered)


def _studied(
    lesson: Lesson, chain: Chain, useful: Array, pool: Batch, basis: Basis, seed: int
) -> tuple[Beliefs, Chain]:
    """What a chain believes of the pool, and the chain once it has learned from that."""
    allowed = lesson.allowed_in(chain.layer)
    emissions, student = chain.tempered.emissions(pool), None
    if len(allowed) < selftraining.TOKENS and (
        taught := [each for each in chain.teachers if each.weight]
    ):
        versions = [each.version for each in taught]
        student = selftraining.student(pool, versions, chain.layer, basis, seed)
    if student:
        learned = Chain(chain.features, chain.layer, student).infer(pool).posterior.marginals
        emissions += _STUDENT * learned @ np.array(taught[0].table)
    beliefs = Beliefs.of(emissions, chain.weights.transitions, pool)
    if not len(allowed):
        return beliefs, replace(chain, weights=student or chain.weights)
    guessed, guesses = selftraining.guesses(pool, beliefs, chain, len(allowed), seed)
    if len(guessed):
        both = lesson.tasks.take(np.concatenate([lesson.labelled, useful[guessed]]))
        chain = selftraining.retrained(chain, both, allowed, guesses, basis)
    return beliefs, chain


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


def _describe(
    lesson: Lesson, tasks: Array, batch: Batch, tagger: Tagger, beliefs: Sequence[Beliefs]
) -> strategies.Pool:
    """Layers are independent, so a sentence's measures add up. A token has its least sure one's."""
    views, positive = [], np.zeros(len(batch.words), bool)
    for chain, (_, posterior, paths) in zip(tagger.chains, beliefs, strict=True):
        marginals = posterior.marginals
        positive |= from_marginals(marginals)
        if chain.teachers:
            allowed = lesson.allowed_in(chain.layer)
            marginals = teaching.with_doubts(marginals, batch, chain.teachers, chain.layer, allowed)
        views.append((marginals, paths.tags))
    marginals, best_tags = reduce(_least_sure, views)
    log_best = np.sum([each.paths.best - each.posterior.log_partition for each in beliefs], axis=0)
    if lesson.positive is not None:
        estimated = lesson.positive[lesson.tasks.tokens_of(tasks)]
        positive = np.where(estimated < 0, positive, estimated > 0)
    return strategies.Pool(
        sentences=batch.sentences,
        tasks=batch.tasks,
        texts=[document.text for document in batch.documents],
        labelled_lengths=lesson.tasks.lengths[lesson.labelled],
        words=batch.vocabulary.folded[batch.words],
        marginals=marginals,
        best_tags=best_tags,
        positive=positive,
        log_best=log_best,
        log_second=log_best + np.max([b.paths.second - b.paths.best for b in beliefs], axis=0),
        entropy=np.sum([each.posterior.entropy for each in beliefs], axis=0),
    )


def _least_sure(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
    """Of two layers' marginals and best tags."""
    width = max(one[0].shape[1], other[0].shape[1])
    first, second = (np.pad(m, [(0, 0), (0, width - m.shape[1])]) for m, _ in (one, other))
    surer = first.max(axis=1) > second.max(axis=1)
    return np.where(surer[:, None], second, first), np.where(surer, other[1], one[1])
