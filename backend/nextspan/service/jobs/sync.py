"""Bringing our copy of the tasks up to date, while asking Label Studio for little.

Most changes show in a task's `updated_at`. Some bulk actions leave that alone, so the labelled
tasks are also read again: at once if the counts or the config tell of a change, and else a page
at each poll. Importing predictions leaves it alone too, but shows in the counts by model version.
"""

import logging
import random
import time
from collections.abc import Iterator
from datetime import datetime, timedelta

from nextspan.core import Json, files
from nextspan.labelstudio import PredictionIndex, version_of
from nextspan.labelstudio.api.client import PAGE, condition, timestamp
from nextspan.service.jobs import erase
from nextspan.service.jobs.passage_reader import passage_of
from nextspan.service.jobs.task_reader import FIELDS, task_of
from nextspan.service.store import Context, Task, TaskTable

log = logging.getLogger(__name__)

_OVERLAP = timedelta(seconds=5)  # a change is stamped before it is committed
_SWEPT = 200  # tasks at a time
_ALL_EVERY = 4  # sweeps, at which unlabelled tasks have a turn too
_COUNTERS = ("total_annotations_number", "skipped_annotations_number")
_LABELLED = condition("total_annotations", "greater", 0)
_UNLABELLED = condition("total_annotations", "equal", 0)


class Sync:
    """One pass of reading changes, under the round's lock. It keeps the index up to date too."""

    def __init__(
        self, context: Context, index: PredictionIndex, documents: TaskTable | None = None
    ):
        """`documents` are given for a passage project: the tasks in which its passages stand."""
        self.project, self.record, self.settings = context.project, context.record, context.settings
        self.client, self.table, self.index = context.client, context.table, index
        self.config, self.documents = self.record.config, documents
        self.cursor, self._search = self._open_cursor(), False

    def run(self, remote: Json, *, thorough: bool = False, seconds: float | None = 15) -> bool:
        """Read what has changed. `remote` is the project from the API. Returns whether all is read.

        What has changed is always read. Of a backlog, it reads a page and then so many `seconds`;
        or none at all.
        """
        cursor, started = self.cursor, self.client.now
        self.deadline = None if seconds is None else time.monotonic() + seconds
        since_sweep = abs(time.time() - cursor.get("swept", 0))  # the clock may have been set back
        sweeps = thorough or since_sweep > 0.9 * self.settings.poll_seconds
        # Unless tasks were added, one request tells all.
        has_all = len(self.table.tasks) == remote["task_number"]
        settled = cursor.get("whole") and has_all and not sweeps
        self._follow_config()
        self._follow_documents()
        if cursor["read"]:
            since = datetime.fromisoformat(cursor["since"]) - _OVERLAP
            if (begun := datetime.fromisoformat(cursor["begun"])) <= started:
                since = max(since, begun)
            last = 0 if settled else max(cursor["read"], max(self.table.tasks, default=0))
            known = [] if settled else [condition("id", "less_or_equal", last)]
            list(self._pages(condition("updated_at", "greater", since), *known))
        else:
            cursor["swept"] = time.time()
            cursor["begun"], sweeps = started.isoformat(), thorough
            if remote["total_annotations_number"] > PAGE / 2:  # the first page may hold no pool
                next(self._pages(_UNLABELLED), [])
        whole = bool(settled) or self._read_on("read")
        whole = whole and self._drop_deleted(remote) and self._recheck(remote)
        whole = whole and self._follow_other_models(remote, sweeps)
        if whole and sweeps:
            self._sweep(thorough)
        if self.record.history.date(self._latest):
            self.record.save(self.project)
        erase.departed(self.project, self.record, self.settings)
        if whole and self.table.is_incomplete:
            self.table.put({}, incomplete=False)
        cursor["since"], cursor["whole"] = started.isoformat(), whole
        self.project.db.write("sync", cursor)
        return whole

    def reread_labels(self) -> None:
        """Have every labelled task read again."""
        self.cursor["recheck"] = 0

    def read_new(self, first: int) -> None:
        """Read the tasks from this id on, which we have just made."""
        list(self._pages(after=first - 1))

    def _open_cursor(self) -> Json:
        """Load the cursor, or start a new one if tasks are to be read in another way."""
        config, limit = self.config, self.settings.max_task_characters
        source = files.digest([each.name for each in config.controls], config.fields, limit)
        if (cursor := self.project.db.read("sync")).get("source") != source:
            log.info("Reading the project's tasks from the start")
            cursor = {"read": 0, "source": source}
        return cursor

    def _follow_config(self) -> None:
        """Read every label under a new config at once, so that no round learns a mixture."""
        cursor, config = self.cursor, files.digest(self.config)
        if cursor.get("config") != config:
            for _ in self._pages(_LABELLED) if self.table.annotations else ():
                pass
            if cursor["read"] and +self.table.versions:
                cursor["reread"] = 0
            cursor["config"] = config

    def _follow_documents(self) -> None:
        """Find every passage's place again if a document has changed, or a lost one may be back."""
        if documents := self.documents:
            is_seeking = any(t.annotations and not t.source for t in self.table.tasks.values())
            mark = files.digest(documents.departures, is_seeking and documents.newest)
            if self.cursor.get("documents", mark) != mark:
                self._search = True
                list(self._pages())
            self.cursor["documents"] = mark

    def _latest(self) -> str:
        """A time after that of every annotation that can predate the config."""
        times = (each.updated for task in self.table.tasks.values() for each in task.annotations)
        # Passages are read later, and until now they were labelled under the old config.
        margin = timedelta(seconds=1) if self.record.passage_project else -_OVERLAP
        return max([*times, timestamp(self.client.now + margin)])

    def _read_on(self, name: str, *conditions: Json) -> bool:
        """Read on from the cursor of that name. Returns whether it reached the end in time."""
        if self.deadline is None:
            return False
        for page in self._pages(*conditions, after=self.cursor[name]):
            self.cursor[name] = page[-1]["id"]
            if len(page) == PAGE and time.monotonic() > self.deadline:
                return False
        return True

    def _drop_deleted(self, remote: Json) -> bool:
        """Find deleted tasks by listing all ids, since no event or filter tells of them."""
        tasks = self.table.tasks
        if len(tasks) == remote["task_number"]:
            return True
        ids = {t["id"] for page in self.client.task_pages(self.project.id, "id") for t in page}
        for id in (deleted := tasks.keys() - ids):
            self.index.observe(id, [])
        self.table.put(dict.fromkeys(deleted))
        if missed := ids - tasks.keys():
            self.cursor["read"] = min(self.cursor["read"], min(missed) - 1)
        return not missed

    def _recheck(self, remote: Json) -> bool:
        cursor, count = self.cursor, self.table.annotations
        theirs = sum(remote[name] for name in _COUNTERS)
        if "recheck" not in cursor:
            # A difference that the last recheck left would be left by the next one too.
            expected = count + cursor.get("missing", 0)
            if self.client.could_count(remote, expected, *_COUNTERS):
                return True
            cursor["recheck"] = 0
        if not self._read_on("recheck", _LABELLED):
            return False
        agree = self.client.could_count(remote, self.table.annotations, *_COUNTERS)
        cursor["missing"] = 0 if agree else theirs - self.table.annotations
        del cursor["recheck"]
        return True

    def _follow_other_models(self, remote: Json, sweeps: bool) -> bool:
        """Have all tasks read again, if other models' predictions have changed unseen."""
        cursor, index, held = self.cursor, self.index, +self.table.versions
        others = remote["total_predictions_number"] - len(index.rows)
        if "reread" not in cursor and (others != cursor.get("others") or (sweeps and held)):
            path = f"/api/projects/{self.project.id}/model-versions/"
            now = {
                version_of(each): [each["count"], each["latest"]]
                for each in self.client.get(path, extended="true")["static"]
                if not index.is_ours(version_of(each))
            }
            before = cursor.get("versions", {})
            changed = (v for v in {*now, *held} if now.get(v) != before.get(v) or v not in now)
            # A version that was deleted and imported again has only a new time.
            if any(
                now.get(v, [0])[0] != held[v] or held[v] == before.get(v, [0])[0]
                for v in changed
                if not index.is_ours(v)
            ):
                cursor["reread"] = 0
            cursor |= {"others": others, "versions": now}
        if "reread" in cursor and self._read_on("reread"):
            del cursor["reread"]
        return "reread" not in cursor

    def _sweep(self, thorough: bool) -> None:
        cursor = self.cursor
        cursor |= {"swept": time.time(), "sweeps": cursor.get("sweeps", 0) + 1}
        turns = {"labelled": [_LABELLED]} if self.table.annotations else {}
        if thorough or not cursor["sweeps"] % _ALL_EVERY:
            turns["all"] = []
        for name, conditions in turns.items():
            page = next(self._pages(*conditions, after=cursor.get(name, 0), size=_SWEPT), [])
            cursor[name] = page[-1]["id"] if len(page) == _SWEPT else 0
        if unread := sorted(self.table.unread):
            first = unread[0] if unread[-1] - unread[0] < _SWEPT else random.choice(unread)
            next(self._pages(after=first - 1, size=_SWEPT), [])

    def _pages(self, *conditions: Json, **paging: int) -> Iterator[list[Json]]:
        for page in self.client.task_pages(self.project.id, FIELDS, *conditions, **paging):
            for remote in page:
                self.index.observe(remote["id"], remote["predictions"])
            self.table.put({task.id: task for task in map(self._task, page)})
            yield page

    def _task(self, remote: Json) -> Task:
        before, limit = self.table.tasks.get(remote["id"]), self.settings.max_task_characters
        if self.documents:
            search = self._search or not before or bool(before.source)
            return passage_of(remote, before, self.documents.tasks, self.config, search=search)
        return task_of(
            remote,
            before,
            [each for each in remote["predictions"] if not self.index.owns(each)],
            self.config,
            shown=self.record.connection.shown_before,
            fetch=lambda values: self.client.contents(self.project.id, self.config, values, limit),
            limit=limit,
        )
