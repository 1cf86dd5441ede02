"""Upgrading a project of formats 1 to 4, which is a folder of JSON files.

Its database is built beside the old files. Then `connection.json` is replaced by one that holds
only the new format's number, which commits the upgrade and makes old releases refuse the project.
After that, only old files are left to delete.
"""

import contextlib
import json
import logging
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from nextspan.core import Json, Span, files
from nextspan.labelstudio import parse_config
from nextspan.labelstudio.api.connection import Connection
from nextspan.labelstudio.api.prediction_index import StoredPrediction
from nextspan.labelstudio.history import History, Version
from nextspan.labelstudio.results.annotations import may_mean
from nextspan.labelstudio.results.edits import Edit, joined
from nextspan.labelstudio.results.task_text import RegionSpan
from nextspan.migrations import format_5
from nextspan.service.store import Project, outcomes, taggers, tasks
from nextspan.service.store.project_record import ProjectRecord
from nextspan.service.store.review import Inputs
from nextspan.service.store.round_state import RoundState
from nextspan.service.store.sample import Sample

log = logging.getLogger(__name__)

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


def move_replaced_projects(project: Project) -> None:
    """Earlier projects with the same id were kept inside the folder, and now lie beside it."""
    for folder in project.folder.glob("replaced-*"):
        aside = project.set_aside(_OldFiles(folder).record().created or folder.name)
        with contextlib.suppress(FileNotFoundError):
            folder.rename((project.set_aside(folder.name) if aside.exists() else aside).folder)


def upgrade(project: Project) -> None:
    folder = project.folder
    old_files = [folder / name for name in (*_RECORDS.values(), *_OTHERS, *_DISPOSABLE)]
    old_files += folder.glob("fault-*.json")
    commit = folder / "connection.json"

    def is_old() -> bool:
        if version := format_of(commit):
            return version < format_5.FORMAT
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


class _OldFiles:
    """A project's folder in formats 1 to 4. It notes the files that turn out to be damaged."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.damaged = set[str]()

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
        connection = record.connection
        record.notices = {}
        connection.undone = (
            connection.backend is None and not connection.earlier and bool(connection.titles)
        )
        return record

    def format(self, name: str) -> int:
        return format_of(self.folder / name)


def _convert(project: Project, old: _OldFiles) -> None:
    """Build the rows that format 5 would have, and from those today's database."""
    record = old.record()
    old_state = _state(project, old)
    state = RoundState.from_json(old_state | {"sound": old_state.get("sound") or None})
    state.collapse = state.notices.get("collapse")
    records = {name: old.read(file) for name, file in _RECORDS.items()}
    rows, departed = _tasks(old, record)
    is_short = "tasks.jsonl" in old.damaged or (state.tasks > 0 and not old.format("tasks.jsonl"))
    records |= {
        "project": asdict(record),
        "round": old_state,
        "sample": old.read("sample.json", lambda stored: asdict(Sample(**stored))),
        "tasks": asdict(tasks.TaskHeader.first(rows, incomplete=is_short)),
        # Annotations that an older upload lacks may have been deleted on purpose by now.
        "imports": records["imports"] or {"checked": round(time.time() * 1e6), "lost": {}},
        "review": _review(records["review"], record, state),
    }
    records["held_out"].pop("tasks", None)
    tables: dict[str, Any] = {"records": records, "tasks": rows, "departed": departed}
    tables["predictions"] = old.read("ledger.json", _predictions)
    tables["held_out"] = old.read("foresight.json", _by_task)
    tables["aggregated"] = old.read("verdicts.json", _by_task)
    format_5.convert(project, tables)
    project.db.create(tables)
    if state.sound and (project.models / state.sound.model).exists():
        taggers.mark_sound(project, state)
    _outcomes(project, old)
    for name in old.damaged:
        shutil.copyfile(old.folder / name, old.folder / f"damaged-{name}")
        message = f"{old.folder / name} was damaged, and is kept as damaged-{name}."
        outcomes.note_repair(project, message)


def _by_task(stored: Json) -> dict[int, Any]:
    return {int(id): row for id, row in stored.get("tasks", {}).items()}


def _record(stored: Json) -> ProjectRecord:
    if not stored:
        return ProjectRecord()
    history = History.read(stored["history"]) if "history" in stored else _history(stored)
    known = {
        field.name: stored[field.name] for field in fields(ProjectRecord) if field.name in stored
    }
    known |= {"connection": Connection(**stored["connection"]), "history": history}
    return ProjectRecord(**known)


def _history(stored: Json) -> History:
    """Formats 1 to 3 kept only the time at which each of the config's labels was added."""
    if not stored.get("xml"):
        return History()
    config = parse_config(stored["xml"], stored["chosen"].get("labels_tag"))
    since = stored.get("label_since", {})
    added = {option.key: since.get(config.name_of(*option.key), "") for option in config.options}
    times = sorted({"", *added.values()})
    return History([Version(time, [k for k in added if added[k] <= time]) for time in times])


def _state(project: Project, old: _OldFiles) -> Json:
    stored = old.read("state.json") or taggers.state_from_folders(project)
    if old.format("state.json") == 1:
        stored |= {"notices": {}, "tokens_seen": stored["encoded"][0], "encoding": ""}
    labels_version = stored.get("scheme", "")
    return (
        {"notices": {}} | stored | {"signature": "", "asked": {}, "labels_version": labels_version}
    )


def _review(stored: Json, record: ProjectRecord, state: RoundState) -> Json:
    """Formats 1 to 3 did not say what a review was of, and it is void if labels have changed."""
    if "basis" in stored:
        stored["inputs"] = stored.pop("basis")
    elif stored and record.labels_version:
        stored["inputs"] = asdict(Inputs.of(record, state)) | {"setup": ""}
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
        kind = path.stem.removeprefix("fault-")
        fault = files.read_disposable(path)
        with outcomes.editing(project, kind.replace("mended", outcomes.REPAIRED)) as outcome:
            outcome.message = fault.get("message")
            outcome.time = fault.get("time", 0)
            outcome.jobs, outcome.job_seconds, outcome.errors = counts.get(kind, (0, 0, 0))


def _tasks(old: _OldFiles, record: ProjectRecord) -> tuple[dict[int, Json], Json]:
    """The rows of the tables `tasks` and `departed`, from a log with a line for each change."""
    rows = dict[int, Json]()
    texts = set[str]()
    deleted = set[int]()
    path = old.folder / "tasks.jsonl"
    if not path.exists():
        return rows, {}
    files.check_format(old.format(path.name), path)
    with path.open("rb") as file:
        for line in (raw for raw in file if raw.endswith(b"\n")):  # a crash cuts the last short
            try:
                change = json.loads(line)
                if isinstance(change, dict) and "format" in change:
                    continue
                row = None if isinstance(change, int) else _task(change, record, texts)
            except (ValueError, TypeError, KeyError, AttributeError):
                old.damaged.add(path.name)
                continue
            if before := rows.pop(row["id"] if row else change, None):
                if not row or row["text"] != before["text"]:
                    texts.update([before["text"]])
                if not row:
                    deleted.update([before["id"]])
            if row:
                rows[row["id"]] = row
    departed = [{"text": text, "deleted": 0} for text in texts]
    departed += ({"text": "", "deleted": id} for id in deleted)
    return rows, {str(number): row for number, row in enumerate(departed)}


def _task(stored: Any, record: ProjectRecord, earlier_texts: set[str]) -> Json:
    row = stored if isinstance(stored, dict) else dict(zip(_TASK, stored, strict=False))
    row["annotations"] = [
        _annotation(annotation, row["text"], earlier_texts) for annotation in row["annotations"]
    ]
    row["predicted"] = {name: {"spans": spans} for name, spans in row.get("predicted", {}).items()}
    task = tasks.from_row(row)
    for place, annotation in enumerate(task.annotations):
        if not annotation.result:  # formats 1 to 3 kept only the spans
            regions = task.page(record.config).regions(annotation.labels) if record.xml else []
            result = [{k: v for k, v in r.items() if k not in ("id", "score")} for r in regions]
            task.annotations[place] = annotation._replace(result=json.dumps(result))
    return tasks.as_row(task)


def _annotation(stored: Any, text: str, earlier_texts: set[str]) -> Json:
    """Formats 1 to 3 kept the text that it was made on, and the quotes of misplaced regions."""
    if not isinstance(stored, dict):
        stored = dict(zip((*_ANNOTATION, "earlier_text"), stored, strict=False))
    earlier = stored.pop("earlier_text", None)
    unknown = stored.pop("unknown", ())
    spans = [Span(*span) for span in stored.pop("spans")]
    misplaced = stored.get("misplaced")
    if isinstance(misplaced, list):
        regions = (RegionSpan(start, end, (), quoted) for start, end, quoted in misplaced)
        unknown = [offsets for region in regions for offsets in may_mean(region, earlier or text)]
        stored["misplaced"] = len(misplaced)
    if earlier:
        earlier_texts.add(earlier)
        edit = Edit(earlier, text)
        moved = [(span, *edit.moved(*span.offsets)) for span in spans]
        spans = [span._replace(start=a, end=b) for span, a, b, fits in moved if fits]
        lost = [(a, b) for _, a, b, fits in moved if not fits]
        unknown = stored["rewritten"] = joined([*edit.rewritten(unknown), *lost])
    return {"result": ""} | stored | {"labels": {"spans": spans, "unknown": unknown}}


def format_of(path: Path) -> int:
    """The format of a JSON file or of a log's first line; 0 if it is missing or damaged."""
    try:
        with path.open("rb") as file:
            return int(json.loads(file.readline())["format"])
    except (OSError, ValueError, KeyError, TypeError):
        return 0
