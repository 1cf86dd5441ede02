"""Our copy of a project's tasks: texts, annotations and other models' predictions.

Each process keeps the table in memory, and reads only the rows of newer revisions. A deleted task
leaves an empty row. The record `tasks` has their count and last revision, so a lost row is noticed.
"""

import contextlib
import json
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nextspan.core import Item, Json, Labels, NextspanError, Predicted
from nextspan.core.passages.changes import Changes
from nextspan.labelstudio import Annotation, TaskText
from nextspan.labelstudio.config.parsing import Config, is_address
from nextspan.service.store.folder import Project, stores_in
from nextspan.service.store.records import Record
from nextspan.settings import Method

_AT_ONCE = 5000  # rows to read in one transaction, since a reader holds up writers
_NEWER = f"revision > ? ORDER BY revision LIMIT {_AT_ONCE}"


# The document id of a passage whose words are in no document any more.
NOWHERE = 0


class Task(NamedTuple):
    id: int  # Label Studio's; 0 for a passage that has not been made a task
    text: str
    annotations: list[Annotation]
    left_out: str | None = None  # why the text is missing
    address: str | None = None  # of the file that holds the text; of several, a line each
    predicted: Predicted = {}
    contents: Sequence[str] = ()  # by field, unless the text is all there is
    created: int = 0  # in microseconds; it tells a task from an earlier one that had its id
    checksum: int = 0  # of all its data
    passed_on: str = ""  # as JSON, another model's version and the results that we must show too
    title: str = ""  # shown above its passages
    pages: Sequence[int] = ()  # the offset at which each begins, if the text is of a PDF
    # These three are for a task that we copied from a document into a project of our own.
    copy_of: Item | None = None
    is_outdated: bool = False  # whether its data has text that we should rewrite
    has_removed_words: bool = False  # whether its text there has words that its document lacks

    @property
    def item(self) -> Item:
        return self.copy_of or Item(self.id, self.id, 0, len(self.text))

    @property
    def has_labels(self) -> bool:
        return any(not annotation.skip for annotation in self.annotations)

    def page(self, config: Config) -> TaskText:
        if len(self.contents) == len(config.fields):
            return TaskText(config, self.contents)
        return TaskText(config, [self.text if config.is_plain else ""] * len(config.fields))

    def shown_too(self, settings: Method) -> list[Json]:
        version, result = json.loads(self.passed_on) if self.passed_on else ("", [])
        return result if settings.learns_from(version) else []


@dataclass
class TaskHeader(Record):
    """What the table `tasks` should hold, so that a lost row is noticed."""

    key = "tasks"
    id: str = ""  # new for each database
    count: int = 0
    revision: int = 0
    departures: int = 0  # texts that have left Label Studio
    incomplete: bool = False  # whether damage has cost tasks that are not fetched again yet

    @classmethod
    def first(cls, rows: Mapping[int, Json], *, incomplete: bool = False) -> "TaskHeader":
        """The header of a new database that has these rows."""
        count = sum(map(bool, rows.values()))
        return cls(uuid.uuid4().hex, count, revision=len(rows), incomplete=incomplete)


class Departure(NamedTuple):
    """A text that has left Label Studio, and waits to be erased from all that we store."""

    text: str
    deleted: int | None  # its task's id, unless the task was only edited


class TaskTable:
    def __init__(self, project: Project):
        self.project = project
        self.header = TaskHeader()
        self._revision = 0
        self.tasks: dict[int, Task] = {}
        self.annotations = 0  # skips too
        self.unread: set[int] = set()  # tasks whose file could not be fetched
        self.versions = Counter[str]()  # the tasks that each other model has predicted
        self.addresses = 0  # tasks whose whole text is the address of a file
        self.newest = 0  # the latest `created`

    @classmethod
    def of(cls, project: Project) -> "TaskTable":
        """This process's copy, brought up to date."""
        table = project.remembered("tasks", lambda: cls(project))
        if not table._read():  # another database has taken its place, or rows are lost
            TaskTable.__init__(table, project)
            if not table._read():
                raise project.db.damaged("it has lost tasks")
        return table

    @property
    def revision(self) -> str:
        """A value that changes whenever a task does."""
        return f"{self.header.id}:{self._revision}"

    @property
    def is_incomplete(self) -> bool:
        """Whether damage has cost tasks that are not fetched again yet."""
        return self.header.incomplete

    @property
    def departures(self) -> object:
        """A value that changes when a text leaves Label Studio, which voids work that quotes it."""
        return self.header.id, self.header.departures

    def put(self, changes: Mapping[int, Task | None], *, is_complete: bool = False) -> None:
        """Store tasks, delete those that are `None`, and note in `departed` what must be erased.

        `is_complete` says that whatever damage had cost is back.
        """
        new = {id: task for id, task in changes.items() if self.tasks.get(id) != task}
        if not new and not is_complete:
            return
        departed = {
            f"{id}:{self._revision}": departure._asdict()
            for id in new.keys() & self.tasks.keys()
            if (departure := _departure(self.tasks[id], new[id]))
        }
        growth = sum(bool(task) - (id in self.tasks) for id, task in new.items())
        db = self.project.db
        with db.transaction(write=True):
            db.update("tasks", {id: as_row(task) if task else {} for id, task in new.items()})
            db.update("departed", departed)
            header = TaskHeader(
                id=self.header.id or uuid.uuid4().hex,
                count=len(self.tasks) + growth,
                revision=db.revision("tasks"),
                departures=self.header.departures + len(departed),
                incomplete=self.header.incomplete and not is_complete,
            )
            header.save(self.project)
        self.header = header
        self._revision = header.revision
        for id, task in new.items():
            self._apply(id, task)

    def _read(self) -> bool:
        """Take in newer rows. Returns whether the copy then agrees with the header."""
        held_by_jobs = self.tasks
        while True:
            with self.project.db.transaction():
                header = TaskHeader.of(self.project)
                rows = self.project.db.select("tasks", _NEWER, self._revision)
            if self._revision and header.id != self.header.id:
                return False
            self.header = header
            for revision, id, text in rows:
                if revision <= self._revision:
                    return False
                row = json.loads(text)
                if not row and self.tasks is held_by_jobs:  # they still look the deleted task up
                    self.tasks = dict(held_by_jobs)
                self._apply(id, from_row(row) if row else None)
                self._revision = revision
            if len(rows) < _AT_ONCE:
                return len(self.tasks) == header.count and self._revision == header.revision

    def _apply(self, id: int, task: Task | None) -> None:
        if before := self.tasks.pop(id, None):
            self.annotations -= len(before.annotations)
            self.addresses -= is_address(before.text)
            self.unread.discard(id)
            self.versions.subtract(before.predicted.keys())
        if task:
            self.tasks[task.id] = task
            self.addresses += is_address(task.text)
            self.newest = max(self.newest, task.created)
            self.annotations += len(task.annotations)
            self.versions.update(task.predicted.keys())
            if task.left_out == "unreadable_file":
                self.unread.add(id)


def texts_in(project: Project) -> Iterator[str]:
    """Yield the texts of a project that this process need not keep in memory."""
    revision = 0
    while rows := project.db.select("tasks", _NEWER, revision):
        revision = rows[-1][0]
        yield from (json.loads(row).get("text", "") for *_, row in rows)


def in_other_projects(texts: set[str], project: Project) -> set[str]:
    """The texts that another project still has. All share a cache, and theirs may be in use."""
    shared = set[str]()
    for store in stores_in(project.store.root) if texts - {""} else ():
        for other in store.projects():
            if other.folder != project.folder:
                with contextlib.suppress(NextspanError, OSError):  # its own status tells
                    shared.update(text for text in texts_in(other) if text in texts)
    return shared


def departures_of(project: Project) -> object:
    """`TaskTable.departures`, without reading the tasks."""
    header = TaskHeader.of(project)
    return header.id, header.departures


def departed(project: Project) -> list[Departure]:
    return [Departure(**row) for row in project.db.rows("departed").values()]


@contextlib.contextmanager
def erasing_departed(project: Project) -> Iterator[None]:
    """A transaction after which the departed texts are gone from the database's free pages too."""
    db = project.db
    with db.transaction(write=True):
        yield
        db.replace("departed", {"until the vacuum has ended": Departure("", None)._asdict()})
    db.vacuum()
    db.replace("departed", {})


def _departure(old: Task, new: Task | None) -> Departure | None:
    if not new or old.created not in (0, new.created):
        return Departure(old.text, old.id)
    if old.checksum not in (0, new.checksum) or old.text not in ("", new.text):
        return Departure(old.text, None)
    return None


def as_row(task: Task) -> Json:
    row = _without_defaults(task)
    row["annotations"] = list(map(_annotation_as_json, task.annotations))
    if task.predicted:
        row["predicted"] = {name: labels.as_json() for name, labels in task.predicted.items()}
    return row


def from_row(row: Json) -> Task:
    row["annotations"] = list(map(_annotation_from_json, row["annotations"]))
    if "predicted" in row:
        row["predicted"] = {
            name: Labels.from_json(labels) for name, labels in row["predicted"].items()
        }
    row["contents"] = tuple(row.get("contents", ()))
    row["pages"] = tuple(row.get("pages", ()))
    if "copy_of" in row:
        row["copy_of"] = Item(*row["copy_of"])
    return Task(**row)


def _annotation_as_json(annotation: Annotation) -> Json:
    stored = _without_defaults(annotation) | {"labels": annotation.labels.as_json()}
    if annotation.changes:
        stored["changes"] = annotation.changes.as_json()
    return stored


def _annotation_from_json(stored: Json) -> Annotation:
    stored["labels"] = Labels.from_json(stored["labels"])
    if "rewritten" in stored:
        stored["rewritten"] = tuple(map(tuple, stored["rewritten"]))
    if "changes" in stored:
        stored["changes"] = Changes.from_json(stored["changes"])
        stored["changed_results"] = tuple(stored.get("changed_results", ()))
    return Annotation(**stored)


def _without_defaults(record: Task | Annotation) -> Json:
    defaults = record._field_defaults
    return {k: v for k, v in record._asdict().items() if k not in defaults or v != defaults[k]}
