"""One round: labelled tasks and a pool go in; a tagger and a ranking come out.

The live loop and the simulator both call `run_round`. It touches no network, stores nothing, and
is never given the pool's gold labels.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

import nextspan_strategies as strategies
from nextspan.arrays import Array, look_up
from nextspan.evidence import teaching
from nextspan.model import selftraining
from nextspan.model.basis import Basis
from nextspan.model.batch import Batch
from nextspan.model.chain import Beliefs, Chain
from nextspan.model.imputation import imputed
from nextspan.model.positive import UNLABELLED, classes_of, from_marginals
from nextspan.model.recipes import Recipe
from nextspan.model.tagger import Tagger
from nextspan.model.terms import WEIGHT as TERM_WEIGHT
from nextspan.model.terms import Terms
from nextspan.model.weights import Weights
from nextspan.settings import Method
from nextspan.text import tags
from nextspan.text.layers import columns, in_use, labels_of
from nextspan.text.spans import Layer
from nextspan_strategies import measures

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


class Doubts(NamedTuple):
    """Of a whole pool."""

    words: Array  # sorted hashes
    entropy: Array  # summed over each one's uses


class Round(NamedTuple):
    tagger: Tagger | None  # none until a token is labelled, or there are terms or teachers
    ranking: Array  # the pool's places in `tasks`, first to be labelled first
    useful: int  # how many lead the ranking on merit; blank tasks and copies follow them
    ranker: Tagger | None = None  # the tagger before self-training, whose doubts gave the ranking
    doubts: Doubts | None = None


def run_round(
    lesson: Lesson, method: Method, *, seed: int, batch: int, basis: Basis | None = None
) -> Round:
    """`batch` tasks are expected to be labelled before the next round."""
    basis = basis or method.recipe.fit_basis(lesson.tasks, seed)
    tagger, taught = _trained(lesson, method, basis)
    if not tagger or not basis or tagger.recipe.name != "dense":
        return rank(lesson, method, tagger, seed=seed, batch=batch)
    useful, _ = distinct(lesson)
    pool = lesson.tasks.take(useful)
    studied = [
        _studied(lesson, chain, allowed, useful, pool, basis, seed)
        for chain, allowed in zip(tagger.chains, taught, strict=True)
    ]
    # Ranking is by the earlier beliefs, because a tagger is too sure of the guesses it has learned.
    beliefs = [each for each, _ in studied]
    result = rank(lesson, method, tagger, seed=seed, batch=batch, beliefs=beliefs)
    return result._replace(tagger=replace(tagger, chains=[chain for _, chain in studied]))


def train(
    lesson: Lesson, method: Method, *, seed: int, basis: Basis | None = None
) -> Tagger | None:
    """From the labelled tasks alone. Terms and teachers vote beside it."""
    return _trained(lesson, method, basis or method.recipe.fit_basis(lesson.tasks, seed))[0]


def with_voters(chain: Chain, lesson: Lesson, method: Method) -> Chain:
    """The chain with its terms and teachers, as the labels judge them."""
    layer = chain.layer
    allowed, terms = lesson.allowed_in(layer), Terms.of(method.terms, layer.labels)
    if terms and len(allowed):
        terms = terms.judged(lesson.tasks.take(lesson.labelled), allowed)
    teachers = teaching.judged(lesson.tasks, layer, lesson.labelled, allowed, method.learns_from)
    offered = {label for each in teachers if each.weight for label in each.labels}
    examples = tags.by_class(allowed[~allowed[:, tags.OUTSIDE]])[:, 1:].sum(axis=0)
    barred = [
        number
        for number, label in enumerate(layer.labels)
        if not (examples[number] or method.terms.get(label) or label in offered)
    ]
    return replace(chain, terms=terms, teachers=teachers, barred=barred)


def _trained(
    lesson: Lesson, method: Method, basis: Basis | None
) -> tuple[Tagger | None, list[Array]]:
    """The tagger, and for each of its chains the mask of tags that it was trained on."""
    recipe, labelled = method.recipe.pinned(), lesson.tasks.take(lesson.labelled)
    chains, taught = [], []
    for layer, allowed in in_use(lesson.layers, lesson.allowed):
        blank = Chain(recipe.features, layer, Weights.blank(len(layer.labels), 0))
        fit = partial(_fitted, with_voters(blank, lesson, method), recipe, basis)
        taught.append(imputed(labelled, allowed, fit))
        chains.append(fit(labelled, taught[-1]))
    knows = len(lesson.allowed) or any(chain.terms or chain.teachers for chain in chains)
    return Tagger(recipe, chains) if knows else None, taught


def _fitted(
    chain: Chain, recipe: Recipe, basis: Basis | None, batch: Batch, allowed: Array
) -> Chain:
    labels = range(len(chain.layer.labels))
    if allowed.all():  # nothing is known of its tag
        # A term just outweighs `O`, so a strategy that seeks doubt serves the tasks with terms.
        leaning = _LEANING if chain.teachers else TERM_WEIGHT - 1
        return replace(chain, weights=Weights.blank(len(labels), leaning))
    weights = recipe.train(batch, allowed, basis, chain.layer)
    return replace(chain, weights=weights.admitting([n not in chain.barred for n in labels]))


def rank(
    lesson: Lesson,
    method: Method,
    tagger: Tagger | None,
    *,
    seed: int,
    batch: int,
    beliefs: Sequence[Beliefs] = (),
    doubts: Doubts | None = None,
) -> Round:
    """A round's second half. `beliefs` are of the pool's distinct texts, if not the tagger's.

    `doubts` are of a larger pool, of which this one is a part.
    """
    rng = np.random.default_rng([seed, len(lesson.labelled)])
    useful, rest = distinct(lesson)
    if tagger is None:
        return Round(None, np.concatenate([rng.permutation(useful), rest]), len(useful))
    pool = lesson.tasks.take(useful)
    beliefs = beliefs or [chain.tempered.infer(pool) for chain in tagger.chains]
    described, (ids, words) = _describe(lesson, useful, pool, tagger, beliefs), pool.folded
    if doubts and len(doubts.words):
        rows, known = look_up(doubts.words, ids)
        described = replace(described, word_entropy=doubts.entropy[rows] * known)
    order = strategies.rank(
        strategies.STRATEGIES[method.strategy],
        described,
        rng,
        batch=batch,
        similarity_filter=method.similarity_filter,
    )
    ranking = np.concatenate([useful[order], rest])
    doubts = Doubts(ids, np.bincount(words, measures.entropy(described)))
    return Round(tagger, ranking, len(useful), tagger.tempered, doubts)


def _studied(
    lesson: Lesson,
    chain: Chain,
    allowed: Array,
    useful: Array,
    pool: Batch,
    basis: Basis,
    seed: int,
) -> tuple[Beliefs, Chain]:
    """What a chain believes of the pool, and the chain once it has learned from that."""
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
    if allowed.all():
        return beliefs, replace(chain, weights=student or chain.weights)
    guessed, guesses = selftraining.guesses(pool, beliefs, chain, len(allowed), seed)
    if len(guessed):
        both = lesson.tasks.take(np.concatenate([lesson.labelled, useful[guessed]]))
        chain = selftraining.retrained(chain, both, allowed, guesses, basis)
    return beliefs, chain


def distinct(lesson: Lesson) -> tuple[Array, Array]:
    """Split the pool into texts that can teach something, and copies followed by blanks."""
    keys, new = lesson.tasks.keys, np.zeros(len(lesson.pool), bool)
    new[np.unique(keys[lesson.pool], return_index=True)[1]] = True
    new &= (lesson.tasks.lengths[lesson.pool] > 0) & ~np.isin(
        keys[lesson.pool], keys[lesson.labelled]
    )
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
        words=batch.folded[1],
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
