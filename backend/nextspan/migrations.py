"""Upgrading what earlier releases stored. No other module knows an old format.

| Format | Release | Kept a project as |
|---|---|---|
| 1 | b143f7c | JSON files, with both records in `state.json`, and tasks' fields by position |
| 2, 3 | 7c74efa, 12c9883 | The same, with `connection.json`, and fields by name |
| 4 | | The same, with the config's history and each annotation's results |
| 5 | 6db513a | A database, whose rulings do not say among which annotations the lead chose |

For formats 1 to 4, a project's database is built beside its old files. Then `connection.json` is
replaced by one that holds only the new format's number, which commits the upgrade and makes old
releases refuse the project. If it is killed before that, it starts again; after that, only old
files are left to delete. A tagger's folder needs no upgrade, since later formats only added
optional fields.
"""

import contextlib
import json
import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from nextspan.core import Example, Json, Span, files
from nextspan.core.languages import ENGLISH
from nextspan.labelstudio import parse_config
from nextspan.labelstudio.api.client import timestamp
from nextspan.labelstudio.api.connection import Connection
from nextspan.labelstudio.api.prediction_index import StoredPrediction
from nextspan.labelstudio.history import History, Version
from nextspan.labelstudio.results.annotations import Annotation, may_mean
from nextspan.labelstudio.results.edits import Edit, joined
from nextspan.labelstudio.results.task_text import RegionSpan
from nextspan.service.store import Project, Store, outcomes, reviews, taggers, tasks
from nextspan.service.store.database import DamagedDatabaseError, Database
from nextspan.service.store.records import ProjectRecord, RoundState
from nextspan.service.store.rulings import states_of
from nextspan.service.store.sample import Sample
from nextspan.settings import Settings
from nextspan.simulation import runner

log = logging.getLogger(__name__)

_FIRST_DATABASE = 5  # the format
_RECORDS = {
    "sample": "sample.json",
    "asked_draws": "asked.json",
    "terms": "terms.json",
    "dismissed": "dismissed.json",
    "queue_preview": "next.json",
    "download": "corpus.json",
    "imports": "imports.json",
    "review": "review.json",
    "held_out": "foresight.json",
}
_OTHERS = ("state.json", "tasks.jsonl", "ledger.json", "verdicts.json", "counts.json")
# The next round makes these again.
_DISPOSABLE = ("cursor.json", "positive.npz", "history.jsonl", "markers", "backlog")
_TASK = ("id", "text", "annotations", "left_out", "address")
_ANNOTATION = ("id", "spans", "skip", "ground_truth", "updated", "annotator", "seconds", "kept")


def upgrade_data_folder(root: Path) -> None:
    """Bring every project up to today's format. It is safe to kill, and to run twice at once."""
    for project in Store(root).projects():
        if not os.access(project.folder, os.W_OK):  # `export` upgrades a copy
            continue
        for folder in project.folder.glob("replaced-*"):
            created = _OldFiles(folder).record().created or folder.name
            aside = project.set_aside(created)
            with contextlib.suppress(FileNotFoundError):
                folder.rename((project.set_aside(folder.name) if aside.exists() else aside).folder)
        for each in (project, *project.earlier_projects()):
            with contextlib.suppress(files.NewerFormatError):  # the project's status says so
                _upgrade_project(each)
                _upgrade_database(each)
    instance = root / "instance.json"
    if os.access(instance, os.W_OK) and 0 < _format_of(instance) < files.FORMAT:
        files.write_json(instance, files.read_json(instance))
        files.remove(root / "bell")


def upgrade_simulation(
    out: Path, corpora: Sequence[list[Example]], settings: Settings
) -> tuple[Sequence[list[Example]], Settings]:
    """Upgrade a simulation's runs. Returns the corpora and settings with which it began."""
    if not (about := files.read_disposable(out / runner.ABOUT)):
        return corpora, settings
    for path in out.glob("runs/*-*.json"):
        if "foreseen" in (run := files.read_json(path)):
            files.write_json(path, {"held_out": run.pop("foreseen"), **run})
    if len(corpora) == 1:  # format 1 could put copies of a text in both the pool and the test set
        size = len(corpora[0])
        test = {*np.random.default_rng(0).permutation(size)[: size // 5].tolist()}
        split = [[e for n, e in enumerate(corpora[0]) if (n in test) == side] for side in (0, 1)]
        corpora = split if about["corpus"] == files.digest(runner.described(*split)) else corpora
    if "languages" not in about:  # every text was taken for English
        settings = settings.overridden(languages=ENGLISH)
    return corpora, settings if "teachers" in about else settings.overridden(teachers="none")


def _upgrade_project(project: Project) -> None:
    folder = project.folder
    old_files = [folder / name for name in (*_RECORDS.values(), *_OTHERS, *_DISPOSABLE)]
    old_files += folder.glob("fault-*.json")
    commit = folder / "connection.json"

    def is_old() -> bool:
        if version := _format_of(commit):
            return version < _FIRST_DATABASE
        return (folder / "state.json").exists() or (folder / "tasks.jsonl").exists()

    if not is_old() and not any(map(Path.exists, old_files)):
        return
    with project.locked("round", wait=-1):
        if is_old():
            log.info("Upgrading the stored project %d to format %d", project.id, files.FORMAT)
            _convert(project, _OldFiles(folder))
            files.write_json(commit, {})
        for path in old_files:
            files.remove(path)


def _upgrade_database(project: Project) -> None:
    """Upgrade a database of format 5 in a copy, which then takes its place in one step."""
    if _database_format(project.db.path) != _FIRST_DATABASE:
        return
    with project.locked("round", wait=-1):
        if _database_format(project.db.path) != _FIRST_DATABASE:
            return
        log.info("Upgrading the stored project %d to format %d", project.id, files.FORMAT)
        with files.publishing(project.db.path) as scratch:
            shutil.copyfile(project.db.path, scratch)
            with contextlib.closing(sqlite3.connect(scratch)) as connection:
                connection.execute(f"PRAGMA user_version = {files.FORMAT}")
            with contextlib.suppress(DamagedDatabaseError):  # the next round repairs it
                _upgrade_records(project, Database(scratch))


def _upgrade_records(project: Project, database: Database) -> None:
    if record := database.read("project"):
        record["history"]["began"] = timestamp(datetime.fromtimestamp(record["first_seen"], UTC))
        database.write("project", record)
    rulings = database.read("rulings")
    served = [project.id, record.get("passage_project")]
    for task, ruling in rulings.get("settled", {}).items():
        annotations = [
            annotation
            for id in filter(None, served)
            for annotation in _annotations_of(project.store.project(id).db.path, int(task))
        ]
        ruling[2:] = [states_of(annotations)]
    database.write("rulings", rulings)


def _annotations_of(database: Path, task: int) -> list[Annotation]:
    """A task's annotations in a database of format 5 or later; none if they cannot be read."""
    with contextlib.suppress(sqlite3.Error, ValueError), _opened(database) as connection:
        for (row,) in connection.execute("SELECT value FROM tasks WHERE key = ?", [task]):
            if stored := json.loads(row):
                return tasks.from_row(stored).annotations
    return []


def _database_format(path: Path) -> int:
    """A database's format; 0 if it is missing or damaged."""
    with contextlib.suppress(sqlite3.Error), _opened(path) as connection:
        return int(connection.execute("PRAGMA user_version").fetchone()[0])
    return 0


def _opened(path: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True))


class _OldFiles:
    """A project's folder in formats 1 to 4. It notes the files that turn out to be damaged."""

    def __init__(self, folder: Path):
        self.folder, self.damaged = folder, set[str]()

    def read(self, name: str, convert: Callable[[Json], Any] = dict) -> Any:
        """A file's converted content. One that is missing or damaged counts as empty."""
        try:
            return convert(files.read_json(self.folder / name))
        except FileNotFoundError:
            pass
        except (ValueError, KeyError, TypeError, AttributeError):
            self.damaged.add(name)
        return convert({})

    def record(self) -> ProjectRecord:
        if (self.folder / "connection.json").exists() or self.format("state.json") != 1:
            return self.read("connection.json", _record)
        record = self.read("state.json", _record)
        found, record.notices = record.connection, {}
        found.undone = found.backend is None and not found.earlier and bool(found.titles)
        return record

    def format(self, name: str) -> int:
        return _format_of(self.folder / name)


def _convert(project: Project, old: _OldFiles) -> None:
    record, state = old.record(), _state(project, old)
    records = {name: old.read(file) for name, file in _RECORDS.items()}
    rows, departed = _tasks(old, record)
    is_short = "tasks.jsonl" in old.damaged or (state.tasks > 0 and not old.format("tasks.jsonl"))
    records |= {
        "project": asdict(record),
        "round": asdict(state),
        "sample": old.read("sample.json", lambda stored: asdict(Sample(**stored))),
        "tasks": tasks.first_header(rows, incomplete=is_short),
        # Annotations that an older upload lacks may have been deleted on purpose by now.
        "imports": records["imports"] or {"checked": round(time.time() * 1e6), "lost": {}},
        "review": _review(records["review"], record, state),
    }
    records["held_out"].pop("tasks", None)
    tables: dict[str, Any] = {"records": records, "tasks": rows, "departed": departed}
    tables["predictions"] = old.read("ledger.json", _predictions)
    tables["held_out"] = old.read("foresight.json", _by_task)
    tables["aggregated"] = old.read("verdicts.json", _by_task)
    project.db.create(tables)
    if state.sound and (project.models / state.sound["model"]).exists():
        taggers.mark_sound(project, state)
    _outcomes(project, old)
    for name in old.damaged:
        shutil.copyfile(old.folder / name, old.folder / f"damaged-{name}")
        said = f"{old.folder / name} was damaged, and is kept as damaged-{name}."
        outcomes.note_repair(project, said)


def _by_task(stored: Json) -> dict[int, Any]:
    return {int(id): row for id, row in stored.get("tasks", {}).items()}


def _record(stored: Json) -> ProjectRecord:
    if not stored:
        return ProjectRecord()
    history = History.read(stored["history"]) if "history" in stored else _history(stored)
    known = {each.name: stored[each.name] for each in fields(ProjectRecord) if each.name in stored}
    known |= {"connection": Connection(**stored["connection"]), "history": history}
    return ProjectRecord(**known)


def _history(stored: Json) -> History:
    """Formats 1 to 3 kept only the time at which each of the config's labels was added."""
    if not stored.get("xml"):
        return History()
    config = parse_config(stored["xml"], stored["chosen"].get("labels_tag"))
    since = stored.get("label_since", {})
    added = {each.key: since.get(config.name_of(*each.key), "") for each in config.options}
    times = sorted({"", *added.values()})
    return History([Version(time, [k for k in added if added[k] <= time]) for time in times])


def _state(project: Project, old: _OldFiles) -> RoundState:
    stored = old.read("state.json") or taggers.state_from_folders(project)
    if old.format("state.json") == 1:
        stored |= {"notices": {}, "tokens_seen": stored["encoded"][0], "encoding": ""}
    stored |= {"signature": "", "asked": {}, "labels_version": stored.get("scheme", "")}
    return RoundState(
        **{each.name: stored[each.name] for each in fields(RoundState) if each.name in stored}
    )


def _review(stored: Json, record: ProjectRecord, state: RoundState) -> Json:
    """Formats 1 to 3 did not say what a review was of, and it is void if labels have changed."""
    if "basis" in stored:
        stored["inputs"] = stored.pop("basis")
    elif stored and record.labels_version:
        stored["inputs"] = reviews.inputs_of(record, state) | {"setup": ""}
    return stored


def _predictions(index: Json) -> dict[int, Json]:
    """Format 1 listed its rows by task, and did not sign them, so only this list tells them."""
    if "version" not in index:
        return {
            int(id): StoredPrediction(**row)._asdict() for id, row in index.get("rows", {}).items()
        }
    return {
        id: {"task": int(task), "version": index["version"], "score": score, "content": ""}
        for task, (id, score) in index["rows"].items()
    }


def _outcomes(project: Project, old: _OldFiles) -> None:
    counts = old.read("counts.json")
    for path in old.folder.glob("fault-*.json"):
        kind, fault = path.stem.removeprefix("fault-"), files.read_disposable(path)
        with outcomes.editing(project, kind.replace("mended", outcomes.REPAIRED)) as outcome:
            outcome.message, outcome.time = fault.get("message"), fault.get("time", 0)
            outcome.jobs, outcome.job_seconds, outcome.errors = counts.get(kind, (0, 0, 0))


def _tasks(old: _OldFiles, record: ProjectRecord) -> tuple[dict[int, Json], Json]:
    """The rows of the tables `tasks` and `departed`, from a log with a line for each change."""
    rows, texts, deleted = dict[int, Json](), set[str](), set[int]()
    if not (path := old.folder / "tasks.jsonl").exists():
        return rows, {}
    files.check_format(old.format(path.name), path)
    with path.open("rb") as file:
        for line in (each for each in file if each.endswith(b"\n")):  # a crash cuts the last short
            try:
                if isinstance(change := json.loads(line), dict) and "format" in change:
                    continue
                row = None if isinstance(change, int) else _task(change, record, texts)
            except (ValueError, TypeError, KeyError, AttributeError):
                old.damaged.add(path.name)
                continue
            if before := rows.pop(row["id"] if row else change, None):
                texts.update([before["text"]] * (not row or row["text"] != before["text"]))
                deleted.update([before["id"]] * (not row))
            if row:
                rows[row["id"]] = row
    departed = [{"text": text, "deleted": 0} for text in texts]
    departed += ({"text": "", "deleted": id} for id in deleted)
    return rows, {str(number): each for number, each in enumerate(departed)}


def _task(stored: Any, record: ProjectRecord, earlier_texts: set[str]) -> Json:
    row = stored if isinstance(stored, dict) else dict(zip(_TASK, stored, strict=False))
    row["annotations"] = [
        _annotation(each, row["text"], earlier_texts) for each in row["annotations"]
    ]
    row["predicted"] = {name: {"spans": own} for name, own in row.get("predicted", {}).items()}
    task = tasks.from_row(row)
    for place, each in enumerate(task.annotations):
        if not each.result:  # formats 1 to 3 kept only the spans
            regions = task.page(record.config).regions(each.labels) if record.xml else []
            result = [{k: v for k, v in r.items() if k not in ("id", "score")} for r in regions]
            task.annotations[place] = each._replace(result=json.dumps(result))
    return tasks.as_row(task)


def _annotation(stored: Any, text: str, earlier_texts: set[str]) -> Json:
    """Formats 1 to 3 kept the text that it was made on, and the quotes of misplaced regions."""
    if not isinstance(stored, dict):
        stored = dict(zip((*_ANNOTATION, "earlier_text"), stored, strict=False))
    earlier, unknown = stored.pop("earlier_text", None), stored.pop("unknown", ())
    spans = [Span(*span) for span in stored.pop("spans")]
    if isinstance(misplaced := stored.get("misplaced"), list):
        regions = (RegionSpan(start, end, (), quoted) for start, end, quoted in misplaced)
        unknown = [each for region in regions for each in may_mean(region, earlier or text)]
        stored["misplaced"] = len(misplaced)
    if earlier:
        earlier_texts.add(earlier)
        edit = Edit(earlier, text)
        moved = [(span, *edit.moved(*span.offsets)) for span in spans]
        spans = [span._replace(start=a, end=b) for span, a, b, fits in moved if fits]
        lost = [(a, b) for _, a, b, fits in moved if not fits]
        unknown = stored["rewritten"] = joined([*edit.rewritten(unknown), *lost])
    return {"result": ""} | stored | {"labels": {"spans": spans, "unknown": unknown}}


def _format_of(path: Path) -> int:
    """The format of a JSON file or of a log's first line; 0 if it is missing or damaged."""
    try:
        with path.open("rb") as file:
            return int(json.loads(file.readline())["format"])
    except (OSError, ValueError, KeyError, TypeError):
        return 0
