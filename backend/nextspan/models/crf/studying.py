"""A CRF that learns from teachers' spans alone, while people's labels are few."""

from collections.abc import Sequence

import numpy as np

from nextspan.core import Array, Counts, tags
from nextspan.models.batch import Batch
from nextspan.models.crf import kernels
from nextspan.models.crf.model import CRF
from nextspan.models.crf.self_training import Train
from nextspan.models.crf.teacher_votes import SILENT, said, unasked_tags
from nextspan.models.crf.weights import Weights

STUDIED = 7000  # tokens with a teacher's spans
_TRUST = 0.02  # their sample weight, which is too low for the teacher's slips to be learned
_FOLDS = 3
_SHIFTS = np.arange(0, 4.1, 0.25)  # that may be taken off the score of `O`
_NEARLY = 0.95  # the least shift wins whose F1 is this share of the best


def student(
    pool: Batch, versions: Sequence[str], crf: CRF, train: Train, seed: int, *, calibrated: bool
) -> Weights | None:
    """Train on the spans of these teachers, the best first; `None` if they have predicted nothing.

    A teacher that misses most spans teaches that a span is unlikely anywhere, so its student gives
    none. A `calibrated` one leans towards spans until it agrees best with the teacher on new texts.
    """
    ranks = (
        next((n for n, version in enumerate(versions) if version in by_version), -1)
        for by_version in pool.predicted
    )
    best = np.fromiter(ranks, np.int64)
    shuffled = np.random.default_rng([seed, 2]).permutation(np.flatnonzero(best >= 0))
    chosen = pool.first_of(shuffled, STUDIED)
    if not len(chosen):
        return None
    batch = pool.take(chosen)
    allowed = _teachers_tags(batch, versions, np.repeat(best[chosen], batch.lengths), crf)
    weights = _trained(batch, allowed, train)
    if not calibrated or np.count_nonzero(batch.lengths) < _FOLDS:
        return weights
    intercept = weights.intercept.copy()
    intercept[tags.OUTSIDE] -= _best_shift(batch, allowed, crf, train)
    return weights._replace(intercept=intercept)


def _teachers_tags(batch: Batch, versions: Sequence[str], speakers: Array, crf: CRF) -> Array:
    """The mask of tags that each token's teacher allows. `speakers` numbers them in `versions`."""
    layer = crf.layer
    votes = np.stack([said(batch, version, layer) for version in versions])
    votes = votes[speakers, np.arange(len(batch.words))][:, None]
    allowed = (votes == np.arange(tags.count(len(layer.labels)))) | (votes == SILENT)
    for number, version in enumerate(versions):
        unasked = unasked_tags(batch, version, layer)
        if unasked is not None:
            allowed |= unasked & (speakers == number)[:, None] & (votes == tags.OUTSIDE)
    allowed[batch.beyond(layer)] = True
    return allowed


def _trained(batch: Batch, allowed: Array, train: Train) -> Weights:
    return train(batch, allowed, trust=np.full(len(batch.sentences) - 1, _TRUST))


def _best_shift(batch: Batch, allowed: Array, crf: CRF, train: Train) -> float:
    """Cross-validate each shift by its F1 against the teachers' spans."""
    tasks = np.flatnonzero(batch.lengths)
    counts = np.zeros((len(_SHIFTS), len(Counts._fields)), np.int64)
    for fold in range(_FOLDS):
        held = tasks[fold::_FOLDS]
        kept = np.setdiff1d(tasks, held)
        weights = _trained(batch.take(kept), allowed[batch.tokens_of(kept)], train)
        counts += _agreement(weights, crf, batch.take(held), allowed[batch.tokens_of(held)])
    f1 = np.array([Counts(*row).f1 for row in counts.tolist()])
    return float(_SHIFTS[np.argmax(f1 >= _NEARLY * f1.max())])


def _agreement(weights: Weights, crf: CRF, batch: Batch, allowed: Array) -> list[Counts]:
    """For each shift, the counts of the student's spans against the teachers'."""
    is_sure = allowed.sum(axis=1) == 1

    def spans(by_token: Array) -> set[tuple[int, ...]]:
        return set(map(tuple, tags.entities(by_token * is_sure, batch.sentences).tolist()))

    theirs = spans(allowed.argmax(axis=1))
    emissions = weights.emissions(batch, crf.features)
    is_outside = np.arange(allowed.shape[1]) == tags.OUTSIDE
    counts = []
    for shift in _SHIFTS:
        shifted = emissions - shift * is_outside
        ours = spans(kernels.best_paths(shifted, weights.transitions, batch.sentences).tags)
        counts.append(Counts(correct=len(ours & theirs), predicted=len(ours), gold=len(theirs)))
    return counts
