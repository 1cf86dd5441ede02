"""Keeps every prediction of ours as the newest tagger would give it, since any may be copied.

A round rewrites only its queue. This slow job does the rest, a few seconds at a time, and writes
only the rows whose spans have changed.
"""

import time
from collections.abc import Mapping

from nextspan.labelstudio.ledger import Ledger, content_of, retired_version
from nextspan.service.jobs.publish import predictions_of
from nextspan.service.project import agenda, models
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Journal, Task
from nextspan.service.project.rows import open_ledger
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings
from nextspan.text.slices import first_slice

_CHARACTERS = 100_000  # tagged at a time
_WRITING_SECONDS = 3
_FEWEST_WRITES = 3  # before giving way to a round, so that a busy team's reserve moves on too


def stale(ledger: Ledger, tasks: Mapping[int, Task], link: Link, progress: Progress) -> list[int]:
    """Rows that the last round's tagger has not checked."""
    if link.paused or not progress.models or not link.settings.able.prefills:
        return []
    blank = {(task, link.connection.title) for task in progress.drawn}
    retired = {*map(retired_version, link.connection.titles)}
    return [
        id
        for id, row in ledger.rows.items()
        if row.round != progress.round
        and (row.task, row.version) not in blank
        and row.version not in retired
        and (task := tasks.get(row.task))
        and all(each.skip for each in task.annotations)
    ]


def run(project: Project, settings: Settings) -> None:
    link, progress, tasks = Link.of(project), Progress.of(project), Journal.of(project).tasks
    with open_ledger(project, link) as ledger:
        rows = {id: ledger.rows[id] for id in stale(ledger, tasks, link, progress)}
    if not rows or not (tagger := models.best(project, progress)):
        return
    oldest = sorted(rows, key=lambda id: (rows[id].round, rows[id].score))
    some = first_slice(oldest, _CHARACTERS, lambda id: len(tasks[rows[id].task].text) + 1)
    texts = [
        (task.page(link.config), task.predicted, task.shown_too(link.settings))
        for task in (tasks[rows[id].task] for id in some)
    ]
    results = models.predict(project, settings, tagger, texts)
    with open_ledger(project, link) as ledger:
        # A round may have come meanwhile. Older spans will do, but not over what it wrote.
        link, newer = Link.of(project), Progress.of(project)
        wanted = {*stale(ledger, tasks, link, newer)}
        predictions = predictions_of(project, settings, ledger)
        deadline, writes = time.monotonic() + _WRITING_SECONDS, 0
        for id, result in zip(some, results, strict=True):
            if id not in wanted or ledger.rows[id].round > progress.round > rows[id].round:
                continue
            if ledger.rows[id].content == content_of(result):
                predictions.confirm(id, progress.round)
            elif writes < _FEWEST_WRITES or (
                time.monotonic() < deadline and not project.is_busy("round")
            ):
                predictions.update(id, ledger.rows[id].score, result, progress.round)
                writes += 1
            else:
                deadline = 0
        if stale(ledger, tasks, link, newer):
            agenda.ask(project, "refresh")
