"""Our copy of a project's tasks: texts, annotations and other models' predictions.

Each process keeps the table in memory, and reads only the rows of newer revisions. A deleted task
leaves an empty row. The record `tasks` has their count and last revision, so a lost row is noticed.
"""

import contextlib
import json
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nextspan.core import Item, Json, Labels, NextspanError, Predicted
from nextspan.labelstudio import Annotation, TaskText
from nextspan.labelstudio.config.parsing import Config, is_address
from nextspan.service.store.folder import Project, stores_in
from nextspan.settings import Method

_AT_ONCE = 5000  # rows to read in one transaction, since a reader holds up writers
_NEWER = f"revision > ? ORDER BY revision LIMIT {_AT_ONCE}"


class Task(NamedTuple):
    id: int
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
    source: Item | None = None  # of a passage: its place in its document, unless that is gone
    is_outdated: bool = False  # of a passage: whether the context in its data has been edited

    @property
    def place(self) -> Item:
        """The `source` of a passage that is known to have one."""
        assert self.source
        return self.source

    def page(self, config: Config) -> TaskText:
        fits = len(self.contents) == len(config.fields)
        blank = [self.text * config.is_plain] * len(config.fields)
        return TaskText(config, self.contents if fits else blank)

    def shown_too(self, settings: Method) -> list[Json]:
        version, result = json.loads(self.passed_on) if self.passed_on else ("", [])
        return result if settings.learns_from(version) else []


class TaskTable:
    def __init__(self, project: Project):
        self.project, self.header, self._revision = project, Json(), 0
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
        return f"{self.header.get('id')}:{self._revision}"

    @property
    def is_incomplete(self) -> bool:
        """Whether damage has cost tasks that are not fetched again yet."""
        return bool(self.header.get("incomplete"))

    @property
    def departures(self) -> object:
        """A value that changes when a text leaves Label Studio, which voids work that quotes it."""
        return _departures(self.header)

    def put(self, changes: Mapping[int, Task | None], **notes: bool) -> None:
        """Store tasks, delete those that are `None`, and note in `departed` what must be erased."""
        new = {id: task for id, task in changes.items() if self.tasks.get(id) != task}
        if not new and not notes:
            return
        departed, db = {}, self.project.db
        for id in new.keys() & self.tasks.keys():
            old, task = self.tasks[id], new[id]
            is_gone = not task or old.created not in (0, task.created)
            is_edited = task and (
                old.checksum not in (0, task.checksum) or old.text not in ("", task.text)
            )
            if is_gone or is_edited:
                departed[f"{id}:{self._revision}"] = {"text": old.text, "deleted": id * is_gone}
        count = len(self.tasks) + sum(bool(task) - (id in self.tasks) for id, task in new.items())
        with db.transaction(write=True):
            db.update("tasks", {id: as_row(task) if task else {} for id, task in new.items()})
            db.update("departed", departed)
            header = first_header({}) | self.header | notes
            header["departures"] = header.get("departures", 0) + len(departed)
            db.write("tasks", header := header | {"count": count, "revision": db.revision("tasks")})
        self.header, self._revision = header, header["revision"]
        for id, task in new.items():
            self._apply(id, task)

    def _read(self) -> bool:
        """Take in newer rows. Returns whether the copy then agrees with the header."""
        while True:
            with (db := self.project.db).transaction():
                header = db.read("tasks")
                rows = db.select("tasks", _NEWER, self._revision)
            if self._revision and header.get("id") != self.header.get("id"):
                return False
            self.header = header
            for revision, id, text in rows:
                if revision <= self._revision:
                    return False
                self._apply(id, from_row(row) if (row := json.loads(text)) else None)
                self._revision = revision
            if len(rows) < _AT_ONCE:
                expected = header.get("count", 0), header.get("revision", 0)
                return (len(self.tasks), self._revision) == expected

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
    return _departures(project.db.read("tasks"))


def _departures(header: Json) -> object:
    return header.get("id"), header.get("departures", 0)


def first_header(rows: Mapping[int, Json], *, incomplete: bool = False) -> Json:
    """The record `tasks` of a new database that has these rows."""
    counts = {"count": sum(map(bool, rows.values())), "revision": len(rows)}
    return {"id": uuid.uuid4().hex, "incomplete": incomplete} | counts


def as_row(task: Task) -> Json:
    row = _without_defaults(task)
    row["annotations"] = [
        _without_defaults(each) | {"labels": each.labels.as_json()} for each in task.annotations
    ]
    if task.predicted:
        row["predicted"] = {name: labels.as_json() for name, labels in task.predicted.items()}
    return row


def from_row(row: Json) -> Task:
    for each in row["annotations"]:
        each["labels"] = Labels.from_json(each["labels"])
        if "rewritten" in each:
            each["rewritten"] = tuple(map(tuple, each["rewritten"]))
    row["annotations"] = [Annotation(**each) for each in row["annotations"]]
    if "predicted" in row:
        row["predicted"] = {name: Labels.from_json(own) for name, own in row["predicted"].items()}
    row["contents"] = tuple(row.get("contents", ()))
    if "source" in row:
        row["source"] = Item(*row["source"])
    return Task(**row)


def _without_defaults(record: Task | Annotation) -> Json:
    defaults = record._field_defaults
    return {k: v for k, v in record._asdict().items() if k not in defaults or v != defaults[k]}
