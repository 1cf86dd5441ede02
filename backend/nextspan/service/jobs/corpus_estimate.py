"""How good the whole corpus would be if it were exported now, and how far the target is."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from nextspan.core import Counts, Json, first_chunk, trimmed
from nextspan.evaluation import predict_held_out
from nextspan.evaluation.completion import Completion, settled_spans
from nextspan.evaluation.cross_validation import FoldPrediction
from nextspan.evaluation.error_estimate import (
    CheckedPrediction,
    ErrorEstimate,
    estimate_errors,
    expected_errors,
    spans_in_checks,
)
from nextspan.models import Batch, Tagger
from nextspan.service.store import Context, EncodedData, ProjectData, Sample, held_out

FEWEST_COMPLETE = 20  # tasks labelled with today's config, if earlier ones lack a label
_FEWEST_TOKENS = 2000  # of a pool that is not all encoded yet
_FEWEST_DOCUMENTS = 5  # whose passages may stand for those of more
_MOST_HELD = 0.01  # of people's spans, with a label that the config lacks; these count as wrong


class CorpusEstimate(NamedTuple):
    pool: ErrorEstimate | None
    checked: int  # labelled tasks behind it
    drawn: int  # those of them that came at random, and were labelled unaided
    unlabelled: int
    checked_spans: int


def estimate_corpus(
    context: Context, encoded: EncodedData, tagger: Tagger | None, folds: dict[int, FoldPrediction]
) -> CorpusEstimate:
    """Estimate the errors in the unlabelled tasks, from recorded or cross-validated predictions."""
    sample, data, dataset = Sample.of(context.project), encoded.data, encoded.dataset
    labelled, drawn = data.exported, {*sample.unaided(data)}
    chosen = {*sample.ranked} - drawn
    found = {id: each.held_out for n, each in folds.items() if (id := encoded.ids[n]) not in chosen}
    found |= held_out.current(context.project, context.record.config, labelled)
    compared = (CheckedPrediction.of(found[id], labelled[id], drawn=id in drawn) for id in found)
    checks, (tasks, characters) = [*filter(None, compared)], _unlabelled(data)
    batch, pool = _to_judge(context, encoded), None
    read = sum(len(document.text) for document in batch.documents)
    sources = np.unique([each.whole.number for each in batch.documents], return_inverse=True)[1]
    enough = len(batch) >= len(data.pool) and (data.whole_pool or not data.passages)
    if data.passages:
        enough |= len({*sources}) >= _FEWEST_DOCUMENTS
    else:
        enough |= len(batch.words) >= _FEWEST_TOKENS
    if tagger and read and enough and context.record.can_use(tagger):
        learned, scale = len(dataset.labelled), max(characters / read, 1)
        pool = estimate_errors(checks, predict_held_out(tagger, batch, learned), learned, scale)
    if pool and data.passages and len({*sources}) >= _FEWEST_DOCUMENTS:
        pool = pool.clustered(sources)
    return CorpusEstimate(
        pool=pool,
        checked=len(checks),
        drawn=sum(check.drawn for check in checks),
        unlabelled=tasks,
        checked_spans=spans_in_checks(checks),
    )


def _to_judge(context: Context, encoded: EncodedData) -> Batch:
    """The unlabelled texts that stand for all of them."""
    data, cache = encoded.data, context.cache()
    if data.sample:
        tasks = (data.tasks[id] for id in data.sample)
        ready = [task for task in tasks if cache is None or data.documents.of(task) in cache]
    elif data.pool:
        return encoded.dataset.tasks.take(encoded.dataset.pool)
    else:  # only skipped tasks are left
        tasks = (data.tasks[id] for id in data.last if data.tasks[id].text.strip())
        ready = first_chunk(tasks, _FEWEST_TOKENS, lambda task: len(data.documents.of(task)))
    batch = Batch.cached([*map(data.documents.of, ready)], cache)
    return batch.with_predictions(map(context.predicted, ready))


def _unlabelled(data: ProjectData) -> tuple[int, int]:
    """The number of unlabelled tasks or passages, and their characters."""
    if data.passages:
        return data.passages.unlabelled(data.given)
    rest = [t.text for t in data.tasks.values() if t.id not in data.given and t.text.strip()]
    return len(rest), sum(map(len, rest))


def described(
    found: CorpusEstimate, completion: Completion, data: ProjectData, target: float | None
) -> Json:
    """The corpus's F1 and what it rests on. `f1`, `low` and `high` are missing if too early."""
    labelled, held = data.exported.values(), data.answers.held.total()
    spans = sum(len(trimmed(each.with_spans(settled_spans(each)))) for each in labelled)
    partial = sum(each.labels.is_partial for each in labelled)
    about = {
        name: getattr(found, name) for name in ("checked", "checked_spans", "drawn", "unlabelled")
    }
    passed_over = (data.tasks[id] for id in (*data.answers.skipped, *data.answers.unjudged))
    about |= {
        "waiting": max(found.unlabelled - sum(bool(task.text.strip()) for task in passed_over), 0),
        "spans": spans,
        "partial": partial,
        "target": target,
        "waits_for_rename": held > _MOST_HELD * spans,
    }
    about["left_out"] = data.adjusted["too_long"] + data.adjusted["unreadable_file"]
    can_fill = len(completion.filled) == partial and len(completion.checks) >= FEWEST_COMPLETE
    if about["waits_for_rename"] or (found.unlabelled and not found.pool) or not labelled:
        return about
    if partial and not can_fill:
        return about | {"checked": len(completion.checks)}
    if not found.unlabelled and not partial:
        return about | {"f1": 100, "low": 100, "high": 100, "remaining": 0}
    parts = [found.pool] if found.pool else []
    if partial:
        parts.append(expected_errors(completion.checks, [*completion.filled.values()]))
    both, people = reduce(ErrorEstimate.plus, parts), Counts(spans - held, spans, spans)
    f1, low, high, _ = both.corpus(people)
    tokens = sum(len(each.document) for each in labelled)
    remaining = target and min(both.remaining(target, people, tokens), found.unlabelled + partial)
    return about | {"f1": f1, "low": low, "high": high, "remaining": remaining}
