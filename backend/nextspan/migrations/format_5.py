"""Upgrading a database of format 5. A new one is built from its rows, and takes its place.

In format 5 a passage had the id of its task, so the passage project is upgraded first. That gives
each passage its item, by which the documents' project then keys what it holds.
"""

import contextlib
import json
import logging
import shutil
import sqlite3
import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nextspan.core import Json, NextspanError, files
from nextspan.labelstudio.api.client import timestamp
from nextspan.labelstudio.results.annotations import effective
from nextspan.service.serving.copies.ids import is_passage_id, passage_id
from nextspan.service.store import Project, Task, TaskTable, recovery
from nextspan.service.store.database import BACKED_UP, LARGEST_FORMAT, RECORDS, TABLES, Database
from nextspan.service.store.rulings import states_of
from nextspan.service.store.tasks import NOWHERE, TaskHeader, from_row

log = logging.getLogger(__name__)

FORMAT = 5
_RENAMED_JOBS = {"estimate": "cluster", "refine": "aggregate"}
_OLD_BACKUPS = ("project", "sample", "terms", "dismissed", "rulings")

Tables = dict[str, dict[Any, Any]]


def upgrade(project: Project) -> None:
    if _is_old(project):
        with project.locked("round", wait=-1):
            if _is_old(project):
                _upgrade(project)
    rename_jobs(project)


def convert(project: Project, tables: Tables) -> None:
    """Change the rows of format 5 into today's, in place."""
    records = tables["records"]
    record = records.get("project", {})
    if record.get("documents_project"):
        _give_items(tables["tasks"])
        records["owner"] = {"project": record["documents_project"]}
    passages = _passages_of(project, record)
    ids = _ItemIds(tables["tasks"], passages)
    if record and "passages" not in record:
        record["history"]["began"] = timestamp(datetime.fromtimestamp(record["first_seen"], UTC))
    if passage_project := record.get("passage_project"):
        created = recovery.project_record(project.store.project(passage_project)).created
        periods = [{"since": created, "until": None}]
        record["passages"] = {"project": passage_project, "created": created, "periods": periods}

    for table in ("held_out", "aggregated"):
        tables[table] = {ids.of(id): row for id, row in tables[table].items()}
    for name, key in (("sample", "drawn"), ("sample", "ranked"), ("held_out", "learned")):
        if key in records.get(name, {}):
            records[name][key] = list(map(ids.of, records[name][key]))
    records["rulings"] = _rulings(records, tables["tasks"], passages, ids)
    records["llm_plan"] = _llm_plan(records.get("round", {}), ids)
    records.get("review", {}).pop("corpus", None)  # that figure took people's labels as the truth
    records["review"] = _review(records.get("review", {}), passage_project, passages, ids)
    records["positive_set"] = {"flags": records.get("positive_set", {})}
    if state := records.get("round"):
        state["sound"] = state.get("sound") or None
        state["collapse"] = state["notices"].pop("collapse", None)
        state["has_unread"] = state.get("reading") is not None
        state["notices"].pop("script", None)  # its advice is outdated
        state |= {"signature": "", "asked": {}}  # so that a round follows, and asks for a review
        state["encoding"] = ""  # so that the next round gives today's, if any
    records.get("sync", {}).pop("config", None)  # so that the annotations are read again
    tables["records"] = {name: records.get(name, {}) for name in RECORDS}


def rename_jobs(project: Project) -> None:
    for old, new in _RENAMED_JOBS.items():
        for path in (*project.schedule.glob(f"*{old}"), *project.outcomes.glob(old)):
            with contextlib.suppress(FileNotFoundError):
                path.replace(path.with_name(path.name.replace(old, new)))


class _ItemIds:
    """From the ids of format 5 to those of items."""

    def __init__(self, documents: Mapping[int, Json], passages: Mapping[int, Task]):
        self._documents = documents
        self._passages = passages

    def of(self, old: int | str) -> int:
        id = int(old)
        if is_passage_id(abs(id)):  # one that was no task yet had its id, negated
            return abs(id)
        # A passage whose task had a document's id was negated too.
        is_document = id > 0 and self._documents.get(id)
        return (
            self._passages[abs(id)].item.id if abs(id) in self._passages and not is_document else id
        )


def _is_old(project: Project) -> bool:
    """Whether the database is of format 5, or else is unreadable and has a backup of format 5."""
    with contextlib.suppress(sqlite3.Error), _opened(project.db.path) as connection:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if FORMAT <= version < LARGEST_FORMAT:
            return bool(version == FORMAT)
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return bool(
            json.loads((project.db.backup / "project.json").read_bytes())["format"] == FORMAT
        )
    return False


def _upgrade(project: Project) -> None:
    log.info("Upgrading the stored project %d to format %d", project.id, files.FORMAT)
    tables, is_damaged = _read(project)
    convert(project, tables)
    header = TaskHeader.from_json(tables["records"]["tasks"])
    if is_damaged or header.count != sum(map(bool, tables["tasks"].values())):
        recovery.rebuild(project, tables)
    else:
        first = TaskHeader.first(tables["tasks"], incomplete=header.incomplete)
        tables["records"]["tasks"] = asdict(first)
        project.db.create(tables)
    files.remove(project.db.backup / "dismissed.json")


def _read(project: Project) -> tuple[Tables, bool]:
    """A database's readable rows, with the backup's where it lacks them; and if it is damaged."""
    for abandoned in project.folder.glob(".upgrade-*"):
        files.remove(abandoned)
    with tempfile.TemporaryDirectory(dir=project.folder, prefix=".upgrade-") as folder:
        copy = Database(Path(folder, project.db.path.name))
        with contextlib.suppress(OSError, sqlite3.Error):
            shutil.copyfile(project.db.path, copy.path)
            with _opened(copy.path) as connection:
                connection.execute(f"PRAGMA user_version = {files.FORMAT}")
        tables: Tables = {table: dict(copy.readable_rows(table)) for table in TABLES}
        with contextlib.suppress(NextspanError):
            for table in TABLES:
                copy.select(table, "1")
        is_damaged = copy.damage_flag.exists() or "project" not in tables["records"]
    for name in {*_OLD_BACKUPS, *BACKED_UP} - tables["records"].keys():
        tables["records"][name] = files.read_disposable(project.db.backup / f"{name}.json")
    return tables, is_damaged


def _opened(path: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True))


def _give_items(rows: Mapping[int, Json]) -> None:
    taken: set[int] = set()
    for _, row in sorted(rows.items()):
        if row:
            document, start, end = row.pop("source", (NOWHERE, 0, 0))
            id = passage_id(document, start, taken)
            taken.add(id)
            row["copy_of"] = [id, document, start, end]


def _passages_of(project: Project, record: Json) -> Mapping[int, Task]:
    """The tasks of a project's passage project, which is upgraded for that."""
    if not record.get("passage_project"):
        return {}
    passages = project.store.project(record["passage_project"])
    if passages.exists():
        upgrade(passages)
    with contextlib.suppress(NextspanError):  # the next round repairs it
        return TaskTable.of(passages).tasks
    return {}


def _rulings(
    records: Mapping[str, Json],
    documents: Mapping[int, Json],
    passages: Mapping[int, Task],
    ids: _ItemIds,
) -> Json:
    """A ruling named an annotation, and held whatever came later. Dismissals were kept apart."""
    rulings = records.get("rulings", {})
    if "dismissed" in rulings:  # a backup that an upgrade wrote before it was killed
        return rulings
    by_item = {task.item.id: task for task in passages.values()}
    settled = {}
    for old_id, (_, annotator, *_) in rulings.get("settled", {}).items():
        id = ids.of(old_id)
        row = documents.get(id)
        task = from_row(json.loads(json.dumps(row))) if row else by_item.get(id)
        among = states_of(effective(task.annotations if task else ()))
        settled[id] = {"annotator": annotator, "among": among}
    dismissed = {ids.of(id): key for id, key in records.get("dismissed", {}).items()}
    return {"target": rulings.get("target"), "settled": settled, "dismissed": dismissed}


def _llm_plan(state: Json, ids: _ItemIds) -> Json:
    held = list(map(ids.of, state.get("held_in_queue", ())))
    return {"to_ask": state.get("to_ask", []), "held_in_queue": held}


def _review(
    review: Json, passage_project: int | None, passages: Mapping[int, Task], ids: _ItemIds
) -> Json:
    if not passages:
        return review
    # The next review lists these again, by item.
    for name in ("items", "listed", "disagreements", "annotators"):
        review.pop(name, None)
    addresses = {task.item.id: (passage_project, task.id) for task in passages.values()}
    return review | {"addresses": addresses}
