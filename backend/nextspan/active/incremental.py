"""Incremental rounds, whose cost follows what has changed since the last full training.

A **fit** is a round from nothing. Until the next one, a round learns only the labels that the fit
lacks, as a change to its weights, and ranks again only the head of its order. So a round depends
on its dataset and the last fit alone, and errors cannot pile up.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextspan.active import facts, learning
from nextspan.active.learning import Dataset, Round
from nextspan.active.priorities import with_priorities
from nextspan.core import Array, in_use, offsets_of, ranges
from nextspan.models import CRF, Projection
from nextspan.models.crf import dense, self_training
from nextspan.models.crf.weights import Weights
from nextspan.settings import Method

_SMALL = 12_000  # tokens in a dataset, below which every round is a fit
_QUICK = 20_000  # labelled tokens, up to which a fit is worth waiting for
# Growth of the labelled tokens since the last fit.
_REFIT = 0.1  # a new fit follows in the background
_OUTGROWN = 0.3  # a small project waits for a new fit

_MOST_NEW = 4000  # labelled tokens that an update learns
_HEAD = 6000  # tokens at the top of the fit's order, which an update ranks again
_HEAD_BATCHES = 3  # it ranks at least so many batches again


class Fit(NamedTuple):
    method: Method
    result: Round
    projection: Projection
    prior: dense.Prior  # the same for each CRF, but for its weights, which an update fills in
    labelled: Array  # each task's text and labels, as a number
    settled: Array  # by layer, the labelled tokens whose tag is known
    order: Array  # the keys of the pool's texts, first to be labelled first
    predicted: int  # tasks on which another model had spoken
    fine_tuned: Path | None  # the folder of the model that it was given


class Step(NamedTuple):
    result: Round
    fit: Fit | None  # for the next round
    learned: int  # of the dataset's labelled tasks
    wants_fit: bool = False  # on this dataset, once the round is published
    is_whole: bool = True  # false if the dataset has changes that only that fit will take in


def next_round(
    dataset: Dataset, method: Method, fit: Fit | None, *, seed: int, batch: int, wait: bool = False
) -> Step:
    """Update the last fit, or train from scratch. With `wait`, no change is left for later."""
    step = _step(dataset, method, fit, seed, batch, wait)
    return step._replace(result=with_priorities(step.result, dataset, method))


def _step(
    dataset: Dataset, method: Method, fit: Fit | None, seed: int, batch: int, wait: bool
) -> Step:
    if fit is None or not _suits(fit, dataset, method):
        return fit_from_scratch(dataset, method, seed=seed, batch=batch)
    marks = _hashes(dataset)
    lengths = dataset.tasks.lengths[dataset.labelled]
    new = np.flatnonzero(~np.isin(marks, fit.labelled))
    edited = not np.isin(fit.labelled, marks).all()
    # Of a label or tag that was added midway, the fit knows far less than its size suggests.
    gained = (_settled(dataset) / np.maximum(fit.settled, 1)).max() - 1
    growth = max(lengths[new].sum() / fit.prior.tokens, gained)
    taken = new[::-1][offsets_of(lengths[new[::-1]])[:-1] < _MOST_NEW]
    partial = edited or len(taken) < len(new)
    if (partial or growth > _OUTGROWN) and (wait or len(dataset.allowed) < _QUICK):
        return fit_from_scratch(dataset, method, seed=seed, batch=batch)
    result, unseen = _updated(dataset, method, fit, np.sort(taken), seed, batch)
    is_whole = not partial and unseen <= _REFIT
    learned = len(marks) - len(new) + len(taken)
    return Step(result, fit, learned, growth > _REFIT or not is_whole, is_whole)


def fit_from_scratch(dataset: Dataset, method: Method, *, seed: int, batch: int) -> Step:
    projection = (dataset := dataset.projected(method, seed)).projection
    result = learning.run_round(dataset, method, seed=seed, batch=batch)
    fit = None
    is_large = len(dataset.tasks.words) >= _SMALL and len(dataset.allowed)
    if is_large and projection and result.tagger and (learner := method.spec.learner).is_flexible:
        labelled = dataset.tasks.take(dataset.labelled)
        prior = dense.Prior.of(Weights.blank(0, 0), labelled, learner.features)
        order = dataset.tasks.keys[result.ranking[: result.useful]]
        known = _hashes(dataset), _settled(dataset)
        others = _predicted(dataset), _fine_tuned(dataset)
        fit = Fit(method, result, projection, prior, *known, order, *others)
    return Step(result, fit, len(dataset.labelled))


def _suits(fit: Fit, dataset: Dataset, method: Method) -> bool:
    tagger = fit.result.tagger
    layers = [layer for layer, _ in in_use(dataset.layers, dataset.allowed)]
    is_blank = not fit.settled.all()  # a CRF that knows no label has no weights to go on from
    # While labels are few, most is learned from teachers, and only a fit studies them.
    is_few = len(dataset.allowed) < self_training.TOKENS
    is_behind = is_few and _predicted(dataset) > (1 + _REFIT) * fit.predicted
    is_alike = tagger and tagger.layers == layers and fit.method == method
    has_same_model = fit.fine_tuned == _fine_tuned(dataset)
    return bool(is_alike and has_same_model and not is_blank and not is_behind)


def _fine_tuned(dataset: Dataset) -> Path | None:
    return dataset.fine_tuned.folder if dataset.fine_tuned else None


def _predicted(dataset: Dataset) -> int:
    return sum(map(bool, dataset.tasks.predicted))


def _settled(dataset: Dataset) -> Array:
    masks = (mask for _, mask in in_use(dataset.layers, dataset.allowed))
    return np.array([np.count_nonzero(mask.sum(axis=1) == 1) for mask in masks])


def _hashes(dataset: Dataset) -> Array:
    """A hash of each labelled task's text, tags, spans and facts."""
    predicted = {
        place: (*labels.facts, *sorted(labels.unseen_values), *sorted(labels.unseen_types))
        for place, labels in dataset.facts.given.items()
    }
    places = dataset.labelled.tolist()
    spans = (hash((*dataset.spans.get(place, ()), *predicted.get(place, ()))) for place in places)
    return dataset.fingerprints ^ np.fromiter(spans, np.int64)


def _updated(
    dataset: Dataset, method: Method, fit: Fit, new: Array, seed: int, batch: int
) -> tuple[Round, float]:
    """Learn the `new` labelled tasks. Returns the round, and the share of the pool that is new."""
    tagger = fit.result.tagger
    ranker = fit.result.ranker
    assert tagger and ranker
    lengths = dataset.tasks.lengths[dataset.labelled]
    tasks = dataset.tasks.take(dataset.labelled[new])
    rows = ranges(offsets_of(lengths)[new], lengths[new])

    def changed(crf: CRF) -> CRF:
        if not len(rows):
            return crf
        prior = fit.prior._replace(weights=crf.weights)
        layer = crf.layer
        allowed = dataset.allowed_in(layer)[rows]
        train = tagger.spec.learner.train
        return replace(crf, weights=train(tasks, allowed, fit.projection, layer, prior=prior))

    crfs = list[CRF]()
    ranking = list[CRF]()
    for crf, before in zip(tagger.crfs, ranker.crfs, strict=True):
        crfs.append(changed(learning.with_weak_labels(crf, dataset, method)))
        is_same = before.weights is crf.weights  # else it has learned from its own guesses too
        ranking.append(crfs[-1] if is_same else changed(replace(crfs[-1], weights=before.weights)))
    whitening = next((model.weights.whitening for model in tagger.classifiers), None)
    classifiers = learning.sentence_classifiers(dataset, method, whitening)
    earlier = tagger.facts, dataset.labelled[new]
    parts = dataset.facts, dataset.tasks, dataset.labelled, dataset.pool, method.learns_from
    model = facts.train(*parts, earlier)

    useful, rest = learning.distinct(dataset)
    known, unseen = _in_order(useful, dataset.tasks.keys[useful], fit.order)
    heads = [_head(order, dataset.tasks.lengths, batch) for order in (known, unseen)]
    head = np.sort(np.concatenate([known[: heads[0]], unseen[: heads[1]]]))
    some = dataset._replace(pool=head)
    ranker = replace(tagger, crfs=ranking, facts=model, classifiers=classifiers)
    ranked = learning.rank(some, method, ranker, seed=seed, batch=batch, doubts=fit.result.doubts)
    order = np.concatenate([ranked.ranking, known[heads[0] :], unseen[heads[1] :], rest])
    result = Round(replace(ranker, crfs=crfs), order, len(useful), ranked.ranker)
    return result, len(unseen) / max(len(useful), 1)


def _in_order(tasks: Array, keys: Array, order: Array) -> Sequence[Array]:
    """Split tasks into those whose keys are in `order`, sorted by it, and the others."""
    _, here, there = np.intersect1d(keys, order, assume_unique=True, return_indices=True)
    return tasks[here[np.argsort(there)]], np.delete(tasks, here)


def _head(tasks: Array, lengths: Array, batch: int) -> int:
    return max(int(offsets_of(lengths[tasks]).searchsorted(_HEAD)), _HEAD_BATCHES * batch)
