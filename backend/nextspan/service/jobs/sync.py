"""Bringing the journal up to date, while asking Label Studio for little.

Most changes show in a task's `updated_at`. Some bulk actions leave that alone, so the labelled
tasks are also read again: at once if the counts or the config tell of a change, and else a page
at each poll. Importing predictions leaves it alone too, but shows in the counts by model version.
"""

import logging
import random
import time
from collections.abc import Iterator
from datetime import datetime, timedelta

from nextspan import files
from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.labelstudio.client import PAGE, client_for, condition
from nextspan.labelstudio.ledger import Ledger
from nextspan.labelstudio.results import version_of
from nextspan.service.jobs import erase
from nextspan.service.jobs.reading import FIELDS, task_of
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Journal, Task
from nextspan.service.project.rows import open_ledger
from nextspan.service.project.state import Link
from nextspan.settings import Settings

log = logging.getLogger(__name__)

_OVERLAP = timedelta(seconds=5)  # a change is stamped before it is committed
_SWEPT = 200  # tasks at a time
_ALL_EVERY = 4  # sweeps, at which unlabelled tasks have a turn too
_COUNTERS = ("total_annotations_number", "skipped_annotations_number")
_LABELLED = condition("total_annotations", "greater", 0)
_UNLABELLED = condition("total_annotations", "equal", 0)


def catch_up(project: Project, settings: Settings) -> Link:
    """Read all that has changed in a project, its config too, for work outside of a round."""
    with project.locked("round", wait=-1):
        link, record = Link.of(project), client_for(settings).project(project.id)
        if record["created_at"] != link.created:
            raise NextspanError(f"Project {project.id} is not the one that nextspan served.")
        if record["label_config"] != link.xml:
            link.take_config(record["label_config"] or "", link.chosen)
            link.save(project)
        with open_ledger(project, link) as ledger:
            sync = Sync(project, link, ledger, settings)
            sync.distrust()
            while not sync.run(record):
                pass
    return link


class Sync:
    """One catching up, under the round's lock. The ledger learns from the same answers."""

    def __init__(self, project: Project, link: Link, ledger: Ledger, settings: Settings):
        self.project, self.link, self.config, self.ledger = project, link, link.config, ledger
        self.client, self.settings = client_for(settings), settings
        self.journal = Journal.of(project)
        self.cursor = self._open()

    def run(self, record: Json, *, thorough: bool = False, seconds: float | None = 15) -> bool:
        """`record` is Label Studio's, of the project. Returns whether all is read.

        What has changed is always read. Of a backlog, it reads a page and then so many `seconds`;
        or none at all.
        """
        cursor, started = self.cursor, self.client.now
        self.deadline = None if seconds is None else time.monotonic() + seconds
        sweeps = thorough or time.time() > cursor.get("swept", 0) + self._sweep_seconds
        # Unless tasks were added, one request tells all.
        settled = (
            cursor.get("whole") and not sweeps and len(self.journal.tasks) == record["task_number"]
        )
        self._follow_config()
        if cursor["read"]:
            since = datetime.fromisoformat(cursor["since"]) - _OVERLAP
            since = max(since, datetime.fromisoformat(cursor.get("begun", since.isoformat())))
            last = 0 if settled else max(cursor["read"], max(self.journal.tasks, default=0))
            known = [] if settled else [condition("id", "less_or_equal", last)]
            list(self._pages(condition("updated_at", "greater", since), *known))
        else:
            cursor["swept"] = time.time()
            cursor["begun"], sweeps = started.isoformat(), thorough
            if record["total_annotations_number"] > PAGE / 2:  # the first page may hold no pool
                next(self._pages(_UNLABELLED), [])
        whole = bool(settled) or self._read_on("read")
        whole = whole and self._drop_deleted(record) and self._recheck(record)
        whole = whole and self._hear_others(record, sweeps)
        if whole and sweeps:
            self._sweep(thorough)
        if self.link.history.date(self._latest):
            self.link.save(self.project)
        if self.journal.is_untidy:
            self._rewrite(self.journal.header["source"])
        cursor |= {"generation": self.journal.header["generation"], "offset": self.journal.offset}
        cursor["since"], cursor["whole"] = started.isoformat(), whole
        files.write_json(self.project.cursor, cursor)
        return whole

    def distrust(self) -> None:
        """Have every labelled task read again."""
        self.cursor["recheck"] = 0

    @property
    def _sweep_seconds(self) -> float:
        return 0.9 * self.settings.poll_seconds

    def _open(self) -> Json:
        journal, config = self.journal, self.config
        tags = ",".join(each.name for each in config.controls)
        texts = config.fields[0].key if config.is_plain else [[*each] for each in config.fields]
        source: list[object] = [tags, texts, config.is_url, self.settings.max_task_characters]
        if (journal.header.get("source"), journal.header.get("format")) != (source, files.FORMAT):
            self._rewrite(source)  # all is then read again, but what only we know of a task is kept
        cursor = files.read_disposable(self.project.cursor)
        if cursor.get("generation") != journal.header["generation"] or (
            cursor["offset"] > journal.offset
        ):
            log.info("Reading the project's tasks from the start")
            cursor = {"read": 0}
        return cursor

    def _rewrite(self, source: list[object]) -> None:
        erase.departed(self.project, self.journal, self.settings)
        self.journal.rewrite(source, self.journal.tasks.values())

    def _follow_config(self) -> None:
        """Read every label under a new config at once, so that no round learns a mixture."""
        cursor, config = self.cursor, files.digest(self.config)
        if cursor.get("config") != config:
            for _ in self._pages(_LABELLED) if self.journal.annotations else ():
                pass
            if cursor["read"] and +self.journal.versions:
                cursor["rehear"] = 0
            cursor["config"] = config

    def _latest(self) -> str:
        """A time after that of every annotation that can predate the config."""
        times = (each.updated for task in self.journal.tasks.values() for each in task.annotations)
        return max([*times, (self.client.now - _OVERLAP).strftime("%Y-%m-%dT%H:%M:%S.%fZ")])

    def _read_on(self, name: str, *conditions: Json) -> bool:
        """From where the cursor of that name stands, to the end or until time is up."""
        if self.deadline is None:
            return False
        for page in self._pages(*conditions, after=self.cursor[name]):
            self.cursor[name] = page[-1]["id"]
            if len(page) == PAGE and time.monotonic() > self.deadline:
                return False
        return True

    def _drop_deleted(self, record: Json) -> bool:
        """No event or filter tells of a deleted task."""
        tasks = self.journal.tasks
        if len(tasks) == record["task_number"]:
            return True
        ids = {
            task["id"] for page in self.client.task_pages(self.project.id, "id") for task in page
        }
        for id in (deleted := tasks.keys() - ids):
            self.ledger.observe(id, [])
        self.journal.append(deleted)
        if missed := ids - tasks.keys():
            self.cursor["read"] = min(self.cursor["read"], min(missed) - 1)
        return not missed

    def _recheck(self, record: Json) -> bool:
        cursor, count = self.cursor, self.journal.annotations
        theirs = sum(record[name] for name in _COUNTERS)
        if "recheck" not in cursor:
            # A difference that the last recheck left would be left by the next one too.
            expected = count + cursor.get("missing", 0)
            if self.client.could_count(record, expected, *_COUNTERS):
                return True
            cursor["recheck"] = 0
        if not self._read_on("recheck", _LABELLED):
            return False
        agree = self.client.could_count(record, self.journal.annotations, *_COUNTERS)
        cursor["missing"] = 0 if agree else theirs - self.journal.annotations
        del cursor["recheck"]
        return True

    def _hear_others(self, record: Json, sweeps: bool) -> bool:
        """Have all tasks read again, if other models' predictions have changed unseen."""
        cursor, ledger, held = self.cursor, self.ledger, +self.journal.versions
        others = record["total_predictions_number"] - len(ledger.rows)
        if "rehear" not in cursor and (others != cursor.get("others") or (sweeps and held)):
            listed = self.client.get(
                f"/api/projects/{self.project.id}/model-versions/", extended="true"
            )
            now = {
                version_of(each): [each["count"], each["latest"]]
                for each in listed["static"]
                if not ledger.is_ours(version_of(each))
            }
            before = cursor.get("versions", {})
            changed = (v for v in {*now, *held} if now.get(v) != before.get(v) or v not in now)
            # A version that was deleted and imported again has only a new time.
            if any(
                now.get(v, [0])[0] != held[v] or held[v] == before.get(v, [0])[0]
                for v in changed
                if not ledger.is_ours(v)
            ):
                cursor["rehear"] = 0
            cursor |= {"others": others, "versions": now}
        if "rehear" in cursor and self._read_on("rehear"):
            del cursor["rehear"]
        return "rehear" not in cursor

    def _sweep(self, thorough: bool) -> None:
        cursor = self.cursor
        cursor |= {"swept": time.time(), "sweeps": cursor.get("sweeps", 0) + 1}
        turns = {"labelled": [_LABELLED]} if self.journal.annotations else {}
        if thorough or not cursor["sweeps"] % _ALL_EVERY:
            turns["all"] = []
        for name, conditions in turns.items():
            page = next(self._pages(*conditions, after=cursor.get(name, 0), size=_SWEPT), [])
            cursor[name] = page[-1]["id"] if len(page) == _SWEPT else 0
        if unread := sorted(self.journal.unread):
            first = unread[0] if unread[-1] - unread[0] < _SWEPT else random.choice(unread)
            next(self._pages(after=first - 1, size=_SWEPT), [])

    def _pages(self, *conditions: Json, **paging: int) -> Iterator[list[Json]]:
        for page in self.client.task_pages(self.project.id, FIELDS, *conditions, **paging):
            for record in page:
                self.ledger.observe(record["id"], record["predictions"])
            self.journal.append(map(self._task, page))
            yield page

    def _task(self, record: Json) -> Task:
        limit = self.settings.max_task_characters
        return task_of(
            record,
            self.journal.tasks.get(record["id"]),
            [each for each in record["predictions"] if not self.ledger.owns(each)],
            self.config,
            shown=self.link.connection.shown_before,
            fetch=lambda values: self.client.contents(self.project.id, self.config, values, limit),
            limit=limit,
        )
