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
from nextspan.files import Json
from nextspan.labelstudio.client import PAGE, client_for, condition
from nextspan.labelstudio.ledger import Ledger
from nextspan.labelstudio.page import Page
from nextspan.labelstudio.results import annotation_of, predicted_in, version_of
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Journal, Task
from nextspan.service.project.state import Link
from nextspan.settings import Settings

log = logging.getLogger(__name__)

# This list also chooses the fields of the nested annotations.
_FIELDS = (
    "id,data,predictions,annotations,"
    "result,was_cancelled,ground_truth,completed_by,lead_time,updated_at,parent_prediction"
)
_OVERLAP = timedelta(seconds=5)  # a change is stamped before it is committed
_SWEPT = 200  # tasks at a time
_ALL_EVERY = 4  # sweeps, at which unlabelled tasks have a turn too
_COUNTERS = ("total_annotations_number", "skipped_annotations_number")
_LABELLED = condition("total_annotations", "greater", 0)
_UNLABELLED = condition("total_annotations", "equal", 0)


class Sync:
    """One catching up, under the round's lock. The ledger learns from the same answers."""

    def __init__(self, project: Project, link: Link, ledger: Ledger, settings: Settings):
        self.project, self.config, self.ledger = project, link.config, ledger
        self.client, self.settings = client_for(settings), settings
        self.journal, self.shown = Journal.of(project), link.connection.shown_before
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
        if cursor["read"]:
            since = datetime.fromisoformat(cursor["since"]) - _OVERLAP
            since = max(since, datetime.fromisoformat(cursor.get("begun", since.isoformat())))
            last = 0 if settled else max(cursor["read"], max(self.journal.tasks, default=0))
            known = [] if settled else [condition("id", "less_or_equal", last)]
            list(self._pages(condition("updated_at", "greater", since), *known))
        else:
            cursor |= {"config": files.digest(self.config), "swept": time.time()}
            cursor["begun"], sweeps = started.isoformat(), thorough
            if record["total_annotations_number"] > PAGE / 2:  # the first page may hold no pool
                next(self._pages(_UNLABELLED), [])
        whole = bool(settled) or self._read_on("read")
        whole = whole and self._drop_deleted(record) and self._recheck(record)
        whole = whole and self._hear_others(record, sweeps)
        if whole and sweeps:
            self._sweep(thorough)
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
        tags, limit = (
            ",".join(each.name for each in config.controls),
            self.settings.max_task_characters,
        )
        texts = config.fields[0].key if config.is_plain else [[*each] for each in config.fields]
        source = [tags, texts, config.is_url, limit]
        if (known := journal.header.get("source", [""])) != source:
            # With a further tag, all is read again, but what only we know of a task is kept.
            grown = known[1:] == source[1:] and tags.startswith(f"{known[0]},")
            journal.rewrite(source, journal.tasks.values() if grown else [])
        cursor = files.read_disposable(self.project.cursor)
        if cursor.get("generation") != journal.header["generation"] or (
            cursor["offset"] > journal.offset
        ):
            log.info("Reading the project's tasks from the start")
            cursor = {"read": 0}
        if journal.is_untidy:
            journal.rewrite(source, journal.tasks.values())
        return cursor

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
        cursor, config, count = self.cursor, files.digest(self.config), self.journal.annotations
        theirs = sum(record[name] for name in _COUNTERS)
        if "recheck" not in cursor:
            # A difference that the last recheck left would be left by the next one too.
            expected = count + cursor.get("missing", 0)
            if cursor.get("config") == config and self.client.could_count(
                record, expected, *_COUNTERS
            ):
                return True
            cursor |= {"recheck": 0, "config": config}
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
        for page in self.client.task_pages(self.project.id, _FIELDS, *conditions, **paging):
            for record in page:
                self.ledger.observe(record["id"], record["predictions"])
            self.journal.append(map(self._task, page))
            yield page

    def _task(self, record: Json) -> Task:
        config, limit = self.config, self.settings.max_task_characters
        before = self.journal.tasks.get(record["id"], Task(0, "", []))
        values = config.values_in(record["data"])
        address = "\n".join(values) if config.is_url and any(values) else None
        if address and address == before.address and before.left_out != "unreadable_file":
            contents, left_out = before.contents or (before.text,), before.left_out
        else:
            read = self.client.contents(self.project.id, config, values, limit)
            too_long = "too_long" if sum(map(len, read or ())) > limit else None
            contents, left_out = read or (), "unreadable_file" if read is None else too_long
        page = Page(config, [""] * len(values) if left_out else contents)
        text = "" if left_out else page.text
        known = {each.id: each for each in before.annotations}
        annotations = []
        for each in sorted(record["annotations"], key=lambda each: each["id"]):
            old = known.get(each["id"])
            same = old if old and old.updated == each["updated_at"] else None
            made_on = (same.earlier_text or before.text or text) if same else text
            if made_on == text or config.is_plain:
                then = page if made_on == text else Page(config, [made_on])
                new = annotation_of(each, then, record["predictions"])
            else:  # the markup of that time is not kept
                new = known[each["id"]]
            # Its prediction may since have been rewritten or deleted.
            annotations.append(
                new._replace(
                    earlier_text=None if made_on == text else made_on,
                    shown=old.shown if old and old.shown is not None else new.shown,
                    copied=new.copied or bool(same and same.copied),
                )
            )
        theirs = [each for each in record["predictions"] if not self.ledger.owns(each)]
        theirs.sort(key=lambda each: (version_of(each) != self.shown, each["id"]))
        kept = () if config.is_plain or left_out else tuple(contents)
        predicted = predicted_in(theirs, page)
        return Task(record["id"], text, annotations, left_out, address, predicted, kept)
