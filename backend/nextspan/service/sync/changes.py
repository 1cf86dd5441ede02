"""Bringing our copy of the tasks up to date, while asking Label Studio for little.

Most changes show in a task's `updated_at`. Some bulk actions leave that alone, so the labelled
tasks are also read again: at once if the counts or the config tell of a change, and else a page
at each poll. Importing predictions leaves it alone too, but shows in the counts by model version.
"""

import logging
import random
import time
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from nextspan.core import Json, files
from nextspan.labelstudio import PredictionIndex, version_of
from nextspan.labelstudio.api.client import PAGE, condition, timestamp
from nextspan.labelstudio.api.predictions import Predictions
from nextspan.service.store import Mirror, open_index
from nextspan.service.store.records import SyncCursor
from nextspan.service.sync import erase
from nextspan.service.sync.task_reader import FIELDS, Reader

log = logging.getLogger(__name__)

_OVERLAP = timedelta(seconds=5)  # a change is stamped before it is committed
_SWEPT = 200  # tasks at a time
_ALL_EVERY = 4  # sweeps, at which unlabelled tasks have a turn too
_COUNTERS = ("total_annotations_number", "skipped_annotations_number")
_LABELLED = condition("total_annotations", "greater", 0)
_UNLABELLED = condition("total_annotations", "equal", 0)


class Effort(NamedTuple):
    """How much one pass reads, besides what has changed."""

    seconds: float | None = 15  # for a backlog, after its first page; `None` for no page at all
    thorough: bool = False  # whether a page of all tasks is read again, even if none is due
    to_the_end: bool = False  # whether it reads all the backlog, and every annotation again
    every_task: bool = False  # whether all that is stored is read again first


def read_changes(mirror: Mirror, remote: Json, reader: Reader, effort: Effort) -> bool:
    """Bring a mirror up to date. `remote` is its project. Returns whether all is read."""
    titles = mirror.record.connection.titles
    with open_index(mirror.project) as index:
        predictions = Predictions(mirror.client, mirror.project.id, index)
        is_index_new = bool(titles) and index.titles != titles
        if is_index_new:
            predictions.read(titles)
        is_all_read = Sync(mirror, index, reader).read(remote, effort)
        if titles and not is_index_new:
            is_counted = mirror.client.could_count(remote, index.total, "total_predictions_number")
            if not is_counted:
                predictions.read(titles)
    return is_all_read


class Sync:
    """Reads a project's changes, under the round's lock. It keeps the index up to date too."""

    def __init__(self, mirror: Mirror, index: PredictionIndex, reader: Reader):
        self.project = mirror.project
        self.record = mirror.record
        self.settings = mirror.settings
        self.client = mirror.client
        self.table = mirror.table
        self.index = index
        self.reader = reader
        self.cursor = self._open_cursor()
        self.deadline: float | None = None

    def read(self, remote: Json, effort: Effort) -> bool:
        """Returns whether all is read."""
        if effort.every_task:
            self._read_all()
        if effort.to_the_end:
            self.cursor.recheck = 0
        is_all_read = self._one_pass(remote, effort)
        while effort.to_the_end and not is_all_read:
            is_all_read = self._one_pass(remote, effort)
        return is_all_read

    def read_from(self, first: int) -> None:
        """Read the tasks from this id on, which we have just written."""
        self._read_all(after=first - 1)

    def _one_pass(self, remote: Json, effort: Effort) -> bool:
        cursor = self.cursor
        started = self.client.now
        self.deadline = None if effort.seconds is None else time.monotonic() + effort.seconds
        since_sweep = abs(time.time() - cursor.swept)  # the clock may have been set back
        sweeps = effort.thorough or since_sweep > 0.9 * self.settings.poll_seconds
        # Unless tasks were added, one request tells all.
        is_settled = cursor.whole and len(self.table.tasks) == remote["task_number"] and not sweeps
        self._follow_config()
        # Tasks that we made ourselves are stored before any pass comes to them.
        if cursor.read or (cursor.begun and self.table.tasks):
            self._read_updated(started, only_known=not is_settled)
        else:
            cursor.swept = time.time()
            cursor.begun = started.isoformat()
            sweeps = effort.thorough
            if remote["total_annotations_number"] > PAGE / 2:  # the first page may hold no pool
                next(self._pages(_UNLABELLED), [])
        is_all_read = (
            (is_settled or self._read_new())
            and self._drop_deleted(remote)
            and self._recheck(remote)
            and self._follow_other_models(remote, sweeps)
        )
        if is_all_read and sweeps:
            self._sweep(effort.thorough)
        if self.record.history.date(self._latest):
            self.record.save(self.project)
        erase.departed(self.project, self.record, self.settings)
        if is_all_read and self.table.is_incomplete:
            self.table.put({}, is_complete=True)
        cursor.since = started.isoformat()
        cursor.whole = is_all_read
        cursor.tasks = remote["task_number"]
        cursor.save(self.project)
        return is_all_read

    def _open_cursor(self) -> SyncCursor:
        """Load the cursor, or start a new one if tasks are to be read in another way."""
        config = self.record.config
        tags = [control.name for control in config.controls]
        source = files.digest(tags, config.fields, self.settings.max_task_characters)
        cursor = SyncCursor.of(self.project)
        if cursor.source != source:
            log.info("Reading the project's tasks from the start")
            return SyncCursor(source=source)
        return cursor

    def _follow_config(self) -> None:
        """Read every label under a new config at once, so that no round learns a mixture."""
        cursor = self.cursor
        config = files.digest(self.record.config, *self.record.served_elsewhere)
        if cursor.config != config:
            if self.table.annotations:
                self._read_all(_LABELLED)
            if cursor.read and +self.table.versions:
                cursor.reread = 0
            cursor.config = config

    def _read_updated(self, now: datetime, *, only_known: bool) -> None:
        """Read what has changed since the last pass. New tasks may be left to the backlog."""
        since = datetime.fromisoformat(self.cursor.since) - _OVERLAP
        begun = datetime.fromisoformat(self.cursor.begun)
        if begun <= now:
            since = max(since, begun)
        conditions = [condition("updated_at", "greater", since)]
        if only_known:
            last = max(self.cursor.read, max(self.table.tasks, default=0))
            conditions.append(condition("id", "less_or_equal", last))
        self._read_all(*conditions)

    def _latest(self) -> str:
        """A time after that of every annotation that can predate the config."""
        times = (a.updated for task in self.table.tasks.values() for a in task.annotations)
        # Our own projects are read later, and until now they were labelled under the old config.
        margin = timedelta(seconds=1) if self.record.own_projects else -_OVERLAP
        return max([*times, timestamp(self.client.now + margin)])

    def _read_new(self) -> bool:
        self.cursor.read, is_at_end = self._read_on(self.cursor.read)
        return is_at_end

    def _read_on(self, place: int, *conditions: Json) -> tuple[int, bool]:
        """Read on from a place while there is time. Returns the new one, and if it is the end."""
        if self.deadline is None:
            return place, False
        for page in self._pages(*conditions, after=place):
            place = page[-1]["id"]
            if len(page) == PAGE and time.monotonic() > self.deadline:
                return place, False
        return place, True

    def _drop_deleted(self, remote: Json) -> bool:
        """Find deleted tasks by listing all ids, since no event or filter tells of them."""
        tasks = self.table.tasks
        if len(tasks) == remote["task_number"]:
            return True
        pages = self.client.task_pages(self.project.id, "id")
        ids = {task["id"] for page in pages for task in page}
        deleted = tasks.keys() - ids
        for id in deleted:
            self.index.observe(id, [])
        self.table.put(dict.fromkeys(deleted))
        missed = ids - tasks.keys()
        if missed:
            self.cursor.read = min(self.cursor.read, min(missed) - 1)
        return not missed

    def _recheck(self, remote: Json) -> bool:
        """Read the labelled tasks again if Label Studio counts other annotations than we have."""
        cursor = self.cursor
        if cursor.recheck is None:
            # A difference that the last recheck left would be left by the next one too.
            expected = self.table.annotations + cursor.missing
            if self.client.could_count(remote, expected, *_COUNTERS):
                return True
        cursor.recheck, is_at_end = self._read_on(cursor.recheck or 0, _LABELLED)
        if is_at_end:
            ours = self.table.annotations
            theirs = sum(remote[name] for name in _COUNTERS)
            cursor.missing = (
                0 if self.client.could_count(remote, ours, *_COUNTERS) else theirs - ours
            )
            cursor.recheck = None
        return is_at_end

    def _follow_other_models(self, remote: Json, sweeps: bool) -> bool:
        """Have all tasks read again, if other models' predictions have changed unseen."""
        cursor = self.cursor
        others = remote["total_predictions_number"] - len(self.index.rows)
        may_have_changed = others != cursor.others or (sweeps and +self.table.versions)
        if cursor.reread is None and may_have_changed:
            versions = self._other_versions()
            if self._have_changed(cursor.versions, versions):
                cursor.reread = 0
            cursor.others = others
            cursor.versions = versions
        if cursor.reread is not None:
            place, is_at_end = self._read_on(cursor.reread)
            cursor.reread = None if is_at_end else place
        return cursor.reread is None

    def _other_versions(self) -> dict[str, list[Any]]:
        """For each other model, the number of its predictions and the time of the last."""
        path = f"/api/projects/{self.project.id}/model-versions/"
        return {
            version_of(row): [row["count"], row["latest"]]
            for row in self.client.get(path, extended="true")["static"]
            if not self.index.is_ours(version_of(row))
        }

    def _have_changed(self, before: Mapping[str, list[Any]], now: Mapping[str, list[Any]]) -> bool:
        """Whether other models' predictions differ from those that we hold."""
        held = +self.table.versions
        for version in {*now, *held}:
            if self.index.is_ours(version) or (
                version in now and now[version] == before.get(version)
            ):
                continue
            count, *_ = now.get(version, [0])
            count_before, *_ = before.get(version, [0])
            # A version that was deleted and imported again has only a new time.
            if held[version] != count or held[version] == count_before:
                return True
        return False

    def _sweep(self, thorough: bool) -> None:
        """Read one more page again, for the changes that nothing tells of."""
        cursor = self.cursor
        cursor.swept = time.time()
        cursor.sweeps += 1
        turns = {"labelled": [_LABELLED]} if self.table.annotations else {}
        if thorough or not cursor.sweeps % _ALL_EVERY:
            turns["all"] = []
        for name, conditions in turns.items():
            place = cursor.sweep_places.get(name, 0)
            page = next(self._pages(*conditions, after=place, size=_SWEPT), [])
            cursor.sweep_places[name] = page[-1]["id"] if len(page) == _SWEPT else 0
        if unread := sorted(self.table.unread):
            first = unread[0] if unread[-1] - unread[0] < _SWEPT else random.choice(unread)
            next(self._pages(after=first - 1, size=_SWEPT), [])

    def _read_all(self, *conditions: Json, after: int = 0) -> None:
        for _ in self._pages(*conditions, after=after):
            pass

    def _pages(self, *conditions: Json, **paging: int) -> Iterator[list[Json]]:
        """Store each page of tasks, and yield it."""
        for page in self.client.task_pages(self.project.id, FIELDS, *conditions, **paging):
            tasks = {}
            for remote in page:
                id = remote["id"]
                self.index.observe(id, remote["predictions"])
                tasks[id] = self.reader(remote, self.table.tasks.get(id), self.index)
            self.table.put(tasks)
            yield page
