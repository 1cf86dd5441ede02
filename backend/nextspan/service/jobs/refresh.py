"""Keeps every prediction of ours as the newest tagger would give it, since any may be copied.

A round rewrites only its queue. This job does the rest, a few seconds at a time, and writes
only the rows whose spans have changed.
"""

import time

from nextspan.core import first_chunk
from nextspan.labelstudio.api.prediction_index import PredictionIndex, content_of, retired_version
from nextspan.service.jobs.prefill import Text, predict
from nextspan.service.jobs.publish import predictions_of
from nextspan.service.store import Context, open_index, schedule

_CHARACTERS = 100_000  # tagged at a time
_WRITING_SECONDS = 3
_FEWEST_WRITES = 3  # before giving way to a round, so that a busy team's reserve moves on too


def is_needed(context: Context) -> bool:
    for each in context.projects:
        with open_index(each.project) as index:
            if _stale(context, each, index):
                return True
    return False


def run(context: Context) -> None:
    for each in context.projects:
        _refresh(context, each)


def _stale(context: Context, target: Context, index: PredictionIndex) -> list[int]:
    """The ids of our predictions in `target` that the last round's tagger has not checked."""
    state, record, tasks = context.state, target.record, target.table.tasks
    is_paused = context.record.paused or record.paused or record.deleted
    if is_paused or not state.models or not record.settings.allows.prefills:
        return []
    blank = {(task, record.connection.title) for task in state.drawn}
    retired = {*map(retired_version, record.connection.titles)}
    return [
        id
        for id, row in index.rows.items()
        if row.round != state.round
        and (row.task, row.version) not in blank
        and row.version not in retired
        and (task := tasks.get(row.task))
        and all(each.skip for each in task.annotations)
    ]


def _refresh(context: Context, target: Context) -> None:
    project, state, tasks = context.project, context.state, target.table.tasks
    with open_index(target.project) as index:
        rows = {id: index.rows[id] for id in _stale(context, target, index)}
    if not rows or not (tagger := context.best_tagger()):
        return
    oldest = sorted(rows, key=lambda id: (rows[id].round, rows[id].score))
    some = first_chunk(oldest, _CHARACTERS, lambda id: len(tasks[rows[id].task].text) + 1)
    record = target.record
    texts = [
        Text(task.id, task.page(record.config), task.predicted, task.shown_too(record.settings))
        for task in (tasks[rows[id].task] for id in some)
    ]
    results = predict(context, tagger, texts, are_passages=target is not context)
    with open_index(target.project) as index:
        # A round may have come meanwhile. Older spans will do, but not over what it wrote.
        newer, predictions = Context(project, context.settings), predictions_of(target, index)
        target = Context(target.project, context.settings)
        wanted = {*_stale(newer, target, index)}
        deadline, writes = time.monotonic() + _WRITING_SECONDS, 0
        for id, result in zip(some, results, strict=True):
            if id not in wanted or index.rows[id].round > state.round > rows[id].round:
                continue
            if index.rows[id].content == content_of(result):
                predictions.confirm(id, state.round)
            elif writes < _FEWEST_WRITES or (
                time.monotonic() < deadline and not project.is_busy("round")
            ):
                predictions.update(id, index.rows[id].score, result, state.round)
                writes += 1
            else:
                deadline = 0
        if _stale(newer, target, index):
            schedule.ask(project, "refresh")
