"""A round that costs what has changed.

A **fit** is a round from nothing. Until the next one, a round learns only the labels that the fit
lacks, as a change to its weights, and ranks again only the head of its order. So a round depends
on its lesson and the last fit alone, and errors cannot pile up.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextspan import learning
from nextspan.arrays import Array, offsets_of, ranges
from nextspan.learning import Lesson, Round
from nextspan.model import dense
from nextspan.model.basis import Basis
from nextspan.model.chain import Chain
from nextspan.settings import Method
from nextspan.text.layers import in_use

_SMALL = 12_000  # tokens in a lesson, below which every round is a fit
_QUICK = 20_000  # labelled tokens, up to which a fit is worth waiting for
_REFIT, _OUTGROWN = 0.1, 0.3  # new tokens, as a share of the fit's
_MOST_NEW = 4000  # labelled tokens that an update learns
_HEAD, _HEAD_BATCHES = 6000, 3  # the tokens that it ranks again; and at least so many batches


class Fit(NamedTuple):
    method: Method
    result: Round
    basis: Basis
    prior: dense.Prior  # of the first chain; the others differ in their weights alone
    labelled: Array  # each task's text and labels, as a number
    settled: Array  # by layer, the labelled tokens whose tag is known
    order: Array  # the keys of the pool's texts, first to be labelled first


class Step(NamedTuple):
    result: Round
    fit: Fit | None  # for the next round
    learned: int  # of the lesson's labelled tasks
    wants_fit: bool = False  # on this lesson, once the round is published
    is_whole: bool = True  # false if the lesson has changes that only that fit will take in


def next_round(
    lesson: Lesson,
    method: Method,
    fit: Fit | None,
    *,
    seed: int,
    batch: int,
    basis: Basis | None = None,
    patient: bool = False,
) -> Step:
    """If `patient`, it never leaves a change to a later round, however long a fit takes."""
    if fit is None or not _suits(fit, lesson, method):
        return afresh(lesson, method, seed=seed, batch=batch, basis=basis)
    marks, lengths = _marks(lesson), lesson.tasks.lengths[lesson.labelled]
    new, edited = (
        np.flatnonzero(~np.isin(marks, fit.labelled)),
        not np.isin(fit.labelled, marks).all(),
    )
    # Of a label or tag that was added midway, the fit knows far less than its size suggests.
    gained = (_settled(lesson) / np.maximum(fit.settled, 1)).max() - 1
    growth = max(lengths[new].sum() / fit.prior.tokens, gained)
    taken = new[::-1][offsets_of(lengths[new[::-1]])[:-1] < _MOST_NEW]
    partial = edited or len(taken) < len(new)
    if (partial or growth > _OUTGROWN) and (patient or len(lesson.allowed) < _QUICK):
        return afresh(lesson, method, seed=seed, batch=batch, basis=basis)
    result, unseen = _updated(lesson, method, fit, np.sort(taken), seed, batch)
    is_whole = not partial and unseen <= _REFIT
    learned = len(marks) - len(new) + len(taken)
    return Step(result, fit, learned, growth > _REFIT or not is_whole, is_whole)


def afresh(
    lesson: Lesson, method: Method, *, seed: int, batch: int, basis: Basis | None = None
) -> Step:
    basis = basis or method.recipe.fit_basis(lesson.tasks, seed)
    result, fit = learning.run_round(lesson, method, seed=seed, batch=batch, basis=basis), None
    is_large = len(lesson.tasks.words) >= _SMALL and len(lesson.allowed)
    if is_large and basis and result.tagger and method.recipe.name == "dense":
        prior = dense.Prior.of(result.tagger.chains[0].weights, lesson.tasks.take(lesson.labelled))
        order = lesson.tasks.keys[result.ranking[: result.useful]]
        fit = Fit(method, result, basis, prior, _marks(lesson), _settled(lesson), order)
    return Step(result, fit, len(lesson.labelled))


def _suits(fit: Fit, lesson: Lesson, method: Method) -> bool:
    tagger, layers = fit.result.tagger, [each for each, _ in in_use(lesson.layers, lesson.allowed)]
    is_blank = not fit.settled.all()  # a chain that knows no label has no weights to go on from
    return bool(tagger and tagger.layers == layers and fit.method == method and not is_blank)


def _settled(lesson: Lesson) -> Array:
    masks = (mask for _, mask in in_use(lesson.layers, lesson.allowed))
    return np.array([np.count_nonzero(mask.sum(axis=1) == 1) for mask in masks])


def _marks(lesson: Lesson) -> Array:
    """By labelled task. Sums that overflow are meant."""
    lengths, (tokens, tags) = lesson.tasks.lengths[lesson.labelled], np.nonzero(lesson.allowed)
    cells = (ranges(0 * lengths, lengths)[tokens] * 8191 + tags + 1).astype(np.uint64)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        cells *= np.uint64(factor)
        cells ^= cells >> np.uint64(29)
    sums = np.append(np.uint64(0), np.cumsum(cells))[tokens.searchsorted(offsets_of(lengths))]
    return np.diff(sums).astype(np.int64) ^ lesson.tasks.keys[lesson.labelled]


def _updated(
    lesson: Lesson, method: Method, fit: Fit, new: Array, seed: int, batch: int
) -> tuple[Round, float]:
    """`new` counts among the labelled tasks. Also gives the share of the pool that is new."""
    tagger, ranker = fit.result.tagger, fit.result.ranker
    assert tagger and ranker
    lengths, tasks = lesson.tasks.lengths[lesson.labelled], lesson.tasks.take(lesson.labelled[new])
    rows = ranges(offsets_of(lengths)[new], lengths[new])

    def changed(chain: Chain) -> Chain:
        if not len(rows):
            return chain
        prior, layer = fit.prior._replace(weights=chain.weights), chain.layer
        allowed = lesson.allowed_in(layer)[rows]
        return replace(chain, weights=dense.train(tasks, allowed, fit.basis, layer, prior=prior))

    chains, ranking = list[Chain](), list[Chain]()
    for chain, before in zip(tagger.chains, ranker.chains, strict=True):
        chains.append(changed(learning.with_voters(chain, lesson, method)))
        is_same = before.weights is chain.weights  # else it has learned from its own guesses too
        ranking.append(
            chains[-1] if is_same else changed(replace(chains[-1], weights=before.weights))
        )
    useful, rest = learning.distinct(lesson)
    known, unseen = _in_order(useful, lesson.tasks.keys[useful], fit.order)
    heads = [_head(each, lesson.tasks.lengths, batch) for each in (known, unseen)]
    head = np.sort(np.concatenate([known[: heads[0]], unseen[: heads[1]]]))
    ranked = learning.rank(
        lesson._replace(pool=head),
        method,
        replace(tagger, chains=ranking),
        seed=seed,
        batch=batch,
        doubts=fit.result.doubts,
    )
    order = np.concatenate([ranked.ranking, known[heads[0] :], unseen[heads[1] :], rest])
    result = Round(replace(tagger, chains=chains), order, len(useful), ranked.ranker)
    return result, len(unseen) / max(len(useful), 1)


def _in_order(tasks: Array, keys: Array, order: Array) -> Sequence[Array]:
    """The tasks whose keys are in an order, in that order; and the others."""
    _, here, there = np.intersect1d(keys, order, assume_unique=True, return_indices=True)
    return tasks[here[np.argsort(there)]], np.delete(tasks, here)


def _head(tasks: Array, lengths: Array, batch: int) -> int:
    return max(int(offsets_of(lengths[tasks]).searchsorted(_HEAD)), _HEAD_BATCHES * batch)
