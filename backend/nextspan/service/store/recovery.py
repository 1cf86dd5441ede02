"""Rebuilding a damaged database from its readable rows. Label Studio gives the rest again."""

import contextlib
import shutil
import time

from nextspan.core import Json, files
from nextspan.service.store import outcomes, schedule, taggers, tasks
from nextspan.service.store.database import RECORDS, TABLES, DamagedDatabaseError
from nextspan.service.store.folder import Project


def repair_if_damaged(project: Project) -> None:
    """Replace a database that some process found damaged. The caller holds the round's lock."""
    if not (db := project.db).damage_flag.exists():
        return
    tables = {table: dict(db.readable_rows(table)) for table in TABLES}
    records = tables["records"] = {name: readable_record(project, name) for name in RECORDS}
    count = sum(map(bool, tables["tasks"].values()))
    is_whole = records["tasks"].get("count") == count and not records["tasks"]["incomplete"]
    records["tasks"] = tasks.first_header(tables["tasks"], incomplete=not is_whole)
    records["sync"], records["predictions"] = {}, {}
    records["round"] = (records["round"] or taggers.state_from_folders(project)) | {"signature": ""}
    kept = project.folder / f"damaged-{time.time_ns()}.sqlite"
    with contextlib.suppress(FileNotFoundError), files.publishing(kept) as scratch:
        shutil.copyfile(db.path, scratch)
    db.create(tables)
    said = f"was damaged, and is kept as {kept.name}" if kept.exists() else "was missing"
    outcomes.note_repair(project, f"{db.path} {said}. Its tasks are fetched again.")
    schedule.ask(project)
    db.damage_flag.unlink()


def repair(project: Project) -> None:
    """Read all that is stored of a project, and rebuild its database if any of it is damaged."""
    with contextlib.suppress(DamagedDatabaseError):
        for table in {*TABLES} - {"tasks"}:
            project.db.select(table, "1")
        for name in RECORDS:
            project.db.read(name)
        tasks.TaskTable.of(project)
    if project.db.damage_flag.exists():
        with project.locked("round", wait=-1):
            repair_if_damaged(project)


def readable_record(project: Project, name: str) -> Json:
    try:
        return project.db.read(name)
    except DamagedDatabaseError:
        return files.read_disposable(project.db.backup / f"{name}.json")
