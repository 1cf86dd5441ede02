"""How good the whole corpus would be if it were exported now, and how far the target is."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from nextspan.core import Counts, first_chunk, trimmed
from nextspan.evaluation import predict_held_out
from nextspan.evaluation.completion import Filling, settled_spans
from nextspan.evaluation.cross_validation import FoldPredictions
from nextspan.evaluation.error_estimate import (
    CheckedPrediction,
    ErrorEstimate,
    estimate_errors,
    expected_errors,
    spans_in_checks,
)
from nextspan.models import Batch, Tagger
from nextspan.service.context import Context
from nextspan.service.data import EncodedData, ProjectData, draws
from nextspan.service.data.items import Unlabelled
from nextspan.service.store import Sample, held_out
from nextspan.service.store.review import CorpusFigures

FEWEST_COMPLETE = 20  # items labelled with today's config, if earlier ones lack a label
# While a pool is being encoded, a figure needs so many of its tokens.
_FEWEST_TOKENS = 2000
# A figure from a sample of a large corpus needs so many documents.
_FEWEST_DOCUMENTS = 5
# No figure is stated while a larger share of people's spans has a label that the config lacks.
_MOST_HELD = 0.01


class PoolEstimate(NamedTuple):
    errors: ErrorEstimate | None  # none while it is too early to say
    checks: list[CheckedPrediction]  # the labelled items behind it
    unlabelled: Unlabelled

    @property
    def drawn(self) -> int:
        """The checks that came at random, and were labelled unaided."""
        return sum(check.drawn for check in self.checks)


def estimate_pool(
    context: Context, encoded: EncodedData, tagger: Tagger | None, folds: FoldPredictions
) -> PoolEstimate:
    """Estimate the errors in the unlabelled items, from recorded or cross-validated predictions."""
    data = encoded.data
    pool = data.items.pool
    checks = _checks(context, encoded, folds)
    unlabelled = pool.unlabelled()
    batch = _to_judge(context, encoded)
    characters = sum(len(document.text) for document in batch.documents)
    _, sources = np.unique([text.whole.number for text in batch.documents], return_inverse=True)
    has_enough_documents = len({*sources}) >= _FEWEST_DOCUMENTS
    is_all_encoded = len(batch) >= len(data.pool)
    if pool.shares_documents:
        is_enough = has_enough_documents or (is_all_encoded and pool.is_whole)
    else:
        is_enough = is_all_encoded or len(batch.words) >= _FEWEST_TOKENS
    if not (tagger and characters and is_enough and context.record.can_use(tagger)):
        return PoolEstimate(None, checks, unlabelled)
    learned = len(encoded.dataset.labelled)
    scale = max(unlabelled.characters / characters, 1)
    errors = estimate_errors(checks, predict_held_out(tagger, batch, learned), learned, scale)
    if errors and pool.shares_documents and has_enough_documents:
        errors = errors.clustered(sources)
    return PoolEstimate(errors, checks, unlabelled)


def corpus_figures(
    pool: PoolEstimate, filling: Filling, data: ProjectData, target: float | None
) -> CorpusFigures:
    labelled = data.exported
    held = data.answers.held.total()
    spans = sum(
        len(trimmed(example.with_spans(settled_spans(example))))
        for id, example in labelled.items()
        if id not in data.items.within_pool
    )
    partial = sum(example.labels.is_partial for example in labelled.values())
    figures = CorpusFigures(
        target=target,
        checked=len(pool.checks),
        checked_spans=spans_in_checks(pool.checks),
        drawn=pool.drawn,
        unlabelled=pool.unlabelled.items,
        waiting=pool.unlabelled.waiting,
        spans=spans,
        partial=partial,
        left_out=data.adjusted["too_long"] + data.adjusted["unreadable_file"],
        waits_for_rename=held > _MOST_HELD * spans,
    )
    if figures.waits_for_rename or (figures.unlabelled and not pool.errors) or not labelled:
        return figures
    if partial and (len(filling.filled) != partial or len(filling.checks) < FEWEST_COMPLETE):
        return replace(figures, checked=len(filling.checks))
    if not figures.unlabelled and not partial:
        return replace(figures, f1=100, low=100, high=100, remaining=0)

    estimates = [pool.errors] if pool.errors else []
    if partial:
        estimates.append(expected_errors(filling.checks, [*filling.filled.values()]))
    errors = reduce(ErrorEstimate.plus, estimates)
    people = Counts(spans - held, spans, spans)
    figures.f1, figures.low, figures.high, _ = errors.corpus(people)
    if target:
        tokens = sum(len(example.document) for example in labelled.values())
        needed = errors.remaining(target, people, tokens)
        figures.remaining = min(needed, figures.unlabelled + partial)
    return figures


def _checks(
    context: Context, encoded: EncodedData, folds: FoldPredictions
) -> list[CheckedPrediction]:
    """The predictions that can be compared with labels. Folds flatter an item that we chose."""
    sample = Sample.of(context.project)
    labelled = encoded.data.exported
    drawn = set(draws.unaided(sample, encoded.data))
    chosen = set(sample.ranked) - drawn
    crossed = {encoded.ids[place]: prediction.held_out for place, prediction in folds.items()}
    predictions = {id: prediction for id, prediction in crossed.items() if id not in chosen}
    predictions |= held_out.current(context.project, context.record.config, labelled)
    checks = (
        CheckedPrediction.of(prediction, labelled[id], drawn=id in drawn)
        for id, prediction in predictions.items()
    )
    return list(filter(None, checks))


def _to_judge(context: Context, encoded: EncodedData) -> Batch:
    """The unlabelled texts that stand for all of them."""
    data = encoded.data
    cache = context.cache()
    if data.items.pool.sample:
        tasks = (data.tasks[id] for id in data.items.pool.sample)
        ready = [task for task in tasks if cache is None or data.documents.of(task) in cache]
    elif data.pool:
        return encoded.dataset.tasks.take(encoded.dataset.pool)
    else:  # only skipped items are left
        tasks = (data.tasks[id] for id in data.last if data.tasks[id].text.strip())
        ready = first_chunk(tasks, _FEWEST_TOKENS, lambda task: len(data.documents.of(task)))
    batch = Batch.cached(list(map(data.documents.of, ready)), cache)
    return batch.with_predictions(map(context.predicted, ready))
