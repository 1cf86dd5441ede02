"""Rebuilding a damaged database from its readable rows. Label Studio gives the rest again."""

import contextlib
import shutil
import time
from dataclasses import asdict
from typing import Any

from nextspan.core import Json, files
from nextspan.service.store import outcomes, schedule, taggers
from nextspan.service.store.database import RECORDS, TABLES, DamagedDatabaseError
from nextspan.service.store.folder import Project
from nextspan.service.store.project_record import ProjectRecord
from nextspan.service.store.tasks import TaskHeader, TaskTable


def repair_if_damaged(project: Project) -> None:
    """Replace a database that some process found damaged. The caller holds the round's lock."""
    if not project.db.damage_flag.exists():
        return
    tables = {table: dict(project.db.readable_rows(table)) for table in TABLES}
    tables["records"] = {name: _readable_record(project, name) for name in RECORDS}
    rebuild(project, tables)
    project.db.damage_flag.unlink()


def rebuild(project: Project, tables: dict[str, dict[Any, Any]]) -> None:
    """Keep a copy of a damaged database, and put one with its readable rows in its place."""
    records = tables["records"]
    header = TaskHeader.from_json(records["tasks"])
    count = sum(map(bool, tables["tasks"].values()))
    is_whole = bool(header.id) and header.count == count and not header.incomplete
    records["tasks"] = asdict(TaskHeader.first(tables["tasks"], incomplete=not is_whole))
    records["sync"] = {}
    records["predictions"] = {}
    records["round"] = (records["round"] or taggers.state_from_folders(project)) | {"signature": ""}
    copy = project.folder / f"damaged-{time.time_ns()}.sqlite"
    with contextlib.suppress(FileNotFoundError), files.publishing(copy) as scratch:
        shutil.copyfile(project.db.path, scratch)
    project.db.create(tables)
    fate = f"was damaged, and is kept as {copy.name}" if copy.exists() else "was missing"
    outcomes.note_repair(project, f"{project.db.path} {fate}. Its tasks are fetched again.")
    schedule.ask(project)


def repair(project: Project) -> None:
    """Read all that is stored of a project, and rebuild its database if any of it is damaged."""
    with contextlib.suppress(DamagedDatabaseError):
        for table in {*TABLES} - {"tasks"}:
            project.db.select(table, "1")
        for name in RECORDS:
            project.db.read(name)
        TaskTable.of(project)
    if project.db.damage_flag.exists():
        with project.locked("round", wait=-1):
            repair_if_damaged(project)


def project_record(project: Project) -> ProjectRecord:
    """A project's record, from its backup if the database is damaged."""
    return ProjectRecord.from_json(_readable_record(project, ProjectRecord.key))


def _readable_record(project: Project, name: str) -> Json:
    try:
        return project.db.read(name)
    except DamagedDatabaseError:
        return files.read_disposable(project.db.backup / f"{name}.json")
