"""The `refresh` job: keep each prediction as the newest tagger would give it.

Any prediction may be copied to an annotation, and a round rewrites only its queue. This job does
the rest, a few seconds at a time, and writes only the rows whose spans have changed.
"""

import time
from collections.abc import Mapping

from nextspan.core import Json, first_chunk
from nextspan.labelstudio.api.prediction_index import (
    PredictionIndex,
    StoredPrediction,
    content_of,
    retired_version,
)
from nextspan.service.context import Context
from nextspan.service.round.prefill import Prefill, Request, show_peoples_labels
from nextspan.service.store import Mirror, open_index, schedule

_CHARACTERS = 100_000  # tagged at a time
# Documents are pre-filled with their passages' labels so many at a time.
_DOCUMENTS = 30
_WRITING_SECONDS = 3
# Even a busy team's reserve gets so many writes before the job gives way to a round.
_FEWEST_WRITES = 3


def is_needed(context: Context) -> bool:
    for mirror in context.serving.mirrors:
        with open_index(mirror.project) as index:
            if _stale(context, mirror, index):
                return True
    return False


def run(context: Context) -> None:
    tagger = context.best_tagger()
    if not tagger:
        return
    prefill = Prefill(context, tagger)
    if prefill.data and show_peoples_labels(context, prefill.data, prefill, _DOCUMENTS):
        schedule.ask(context.project, "refresh")
    for mirror in context.serving.mirrors:
        _refresh(context, mirror, prefill)


def _stale(context: Context, mirror: Mirror, index: PredictionIndex) -> list[int]:
    """The ids of our predictions in a mirror that the last round's tagger has not checked."""
    state = context.state
    record = mirror.record
    is_paused = context.record.paused or record.paused or record.deleted
    if is_paused or not state.models or not record.settings.allows.prefills:
        return []
    tasks = mirror.table.tasks
    blank = {(task, record.connection.title) for task in state.drawn}
    retired = {*map(retired_version, record.connection.titles)}
    return [
        id
        for id, row in index.rows.items()
        if row.round != state.round
        and (row.task, row.version) not in blank
        and row.version not in retired
        and row.task in tasks
        and all(annotation.skip for annotation in tasks[row.task].annotations)
    ]


def _refresh(context: Context, mirror: Mirror, prefill: Prefill) -> None:
    with open_index(mirror.project) as index:
        tasks = mirror.table.tasks
        rows = {id: index.rows[id] for id in _stale(context, mirror, index)}
    if not rows:
        return
    oldest = sorted(rows, key=lambda id: (rows[id].round, rows[id].score))
    chosen = first_chunk(oldest, _CHARACTERS, lambda id: len(tasks[rows[id].task].text) + 1)
    results = prefill.results(mirror, [Request.of(tasks[rows[id].task], mirror) for id in chosen])
    _write(context, mirror, rows, dict(zip(chosen, results, strict=True)))


def _write(
    context: Context,
    mirror: Mirror,
    rows_before: Mapping[int, StoredPrediction],
    results: Mapping[int, list[Json]],
) -> None:
    """A round may have come meanwhile. Older spans will do, but not over what it wrote."""
    round = context.state.round
    with open_index(mirror.project) as index:
        newer = Context(context.project, context.settings)
        mirror = Mirror(mirror.project, mirror.settings)
        predictions = mirror.predictions(index)
        still_stale = set(_stale(newer, mirror, index))
        deadline = time.monotonic() + _WRITING_SECONDS
        writes = 0
        for id, result in results.items():
            if id not in still_stale or index.rows[id].round > round > rows_before[id].round:
                continue
            if index.rows[id].content == content_of(result):
                predictions.confirm(id, round)
            elif writes < _FEWEST_WRITES or (
                time.monotonic() < deadline and not context.project.is_busy("round")
            ):
                predictions.update(id, index.rows[id].score, result, round)
                writes += 1
            else:
                deadline = 0
        if _stale(newer, mirror, index):
            schedule.ask(context.project, "refresh")
