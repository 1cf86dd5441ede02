"""A copy of a project's texts, annotations and other models' predictions.

It is a header, then a line for each task that changed. Each process replays the lines that it has
not seen. A damaged journal reads as an empty one. It is rewritten without its outdated lines when
they are many, or hold a text that has left Label Studio.
"""

import json
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nextspan import files
from nextspan.files import Json
from nextspan.labelstudio.config import Config, is_address
from nextspan.labelstudio.edits import Edit, joined
from nextspan.labelstudio.page import Page, Reading
from nextspan.labelstudio.results import Annotation, may_mean
from nextspan.service.project.folder import Project
from nextspan.service.project.memory import remembered
from nextspan.settings import Method
from nextspan.text.spans import Predicted, Span

_SLACK = 1000  # outdated lines that are not worth a rewrite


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

    def page(self, config: Config) -> Page:
        fits = len(self.contents) == len(config.fields)
        blank = [self.text * config.is_plain] * len(config.fields)
        return Page(config, self.contents if fits else blank)

    def shown_too(self, settings: Method) -> list[Json]:
        version, result = json.loads(self.passed_on) if self.passed_on else ("", [])
        return result if settings.learns_from(version) else []


class Journal:
    path: Path

    def __init__(self) -> None:
        self.tasks: dict[int, Task] = {}
        self.annotations = 0  # skips too
        self.unread: set[int] = set()  # tasks whose file could not be fetched
        self.versions = Counter[str]()  # the tasks that each other model has predicted
        self.addresses = 0  # tasks whose whole text is the address of a file
        self.newest = 0  # the latest `created`
        # Of the outdated lines: what was deleted or edited in Label Studio.
        self.departed_ids: set[int] = set()
        self.departed_texts: set[str] = set()
        self.has_departures = False  # true too if only another field of a task has changed
        self.header: Json = {}
        self.offset = self._lines = 0
        self._first_line = b""

    @classmethod
    def of(cls, project: Project) -> "Journal":
        """This process's copy, brought up to date."""
        journal = remembered(project, cls)
        journal.path = project.journal
        journal._replay()
        return journal

    @classmethod
    def at(cls, path: Path) -> "Journal":
        journal = cls()
        journal.path = path
        journal._replay()
        return journal

    @property
    def revision(self) -> str:
        """Changes whenever a task does."""
        return f"{self.header.get('generation')}:{self.offset}"

    @property
    def is_untidy(self) -> bool:
        return self.has_departures or self._lines > 2 * len(self.tasks) + _SLACK

    def append(self, changes: Iterable[Task | int]) -> None:
        """A bare id says that the task was deleted."""
        new = [each for each in changes if isinstance(each, int) or self.tasks.get(each.id) != each]
        if new:
            with self.path.open("r+b") as file:
                file.truncate(self.offset)  # drops a line that a crash left unfinished
                file.seek(self.offset)
                file.write(b"".join(map(_line, new)))
            self._replay()

    def rewrite(self, source: list[Any], tasks: Iterable[Task]) -> None:
        """`source` says how the tasks were read."""
        header = {"format": files.FORMAT, "generation": uuid.uuid4().hex, "source": source}
        with files.publishing(self.path) as scratch, scratch.open("wb") as file:
            file.write(json.dumps(header).encode() + b"\n")
            file.writelines(map(_line, tasks))
        self._replay()

    def _replay(self) -> None:
        try:
            with self.path.open("rb") as file:
                first = file.readline()
                if first != self._first_line or self.offset > self.path.stat().st_size:
                    version, header = files.parse_versioned(first, self.path)
                    Journal.__init__(self)
                    self.header, self._first_line = header | {"format": version}, first
                    self.offset = len(first)
                file.seek(self.offset)
                for line in file:
                    if line.endswith(b"\n"):
                        self._apply(json.loads(line))
                        self.offset, self._lines = self.offset + len(line), self._lines + 1
        except (FileNotFoundError, ValueError, TypeError):
            Journal.__init__(self)

    def _apply(self, change: Any) -> None:
        task = None if isinstance(change, int) else _task(change, self.departed_texts)
        if before := self.tasks.pop(task.id if task else change, None):
            self.annotations -= len(before.annotations)
            self.addresses -= is_address(before.text)
            self.unread.discard(before.id)
            self.versions.subtract(before.predicted.keys())
            if not task or before.created not in (0, task.created):
                self.departed_ids.add(before.id)
            if before.text and (not task or task.text != before.text):
                self.departed_texts.add(before.text)
            self.has_departures |= not task or before.checksum not in (0, task.checksum)
        self.has_departures |= bool(self.departed_ids or self.departed_texts)
        if task:
            self.addresses += is_address(task.text)
            self.newest = max(self.newest, task.created)
            self.tasks[task.id] = task
            self.annotations += len(task.annotations)
            self.versions.update(task.predicted.keys())
            if task.left_out == "unreadable_file":
                self.unread.add(task.id)


def _line(change: Task | int) -> bytes:
    if isinstance(change, int):
        return b"%d\n" % change
    annotations = [_named(each) for each in change.annotations]
    return json.dumps(_named(change) | {"annotations": annotations}).encode() + b"\n"


def _named(record: Task | Annotation) -> Json:
    defaults = record._field_defaults
    return {k: v for k, v in record._asdict().items() if k not in defaults or v != defaults[k]}


def _task(stored: Any, earlier_texts: set[str]) -> Task:
    """Format 1 gave the fields by position."""
    task = Task(**stored) if isinstance(stored, dict) else Task(*stored)
    listed: list[Any] = task.annotations
    listed[:] = (_annotation(each, task.text, earlier_texts) for each in listed)
    predicted = {name: [Span(*span) for span in own] for name, own in task.predicted.items()}
    if predicted or task.contents:
        return task._replace(predicted=predicted, contents=tuple(task.contents))
    return task


def _annotation(stored: Any, text: str, earlier_texts: set[str]) -> Annotation:
    """Formats 1 to 3 kept the text that it was made on, and the quotes of misplaced regions."""
    if not isinstance(stored, dict):
        stored = dict(zip((*Annotation._fields[:8], "earlier_text"), stored, strict=False))
    earlier, spans = stored.pop("earlier_text", None), [Span(*span) for span in stored["spans"]]
    if isinstance(misplaced := stored.get("misplaced"), list):
        readings = (Reading(start, end, (), quoted) for start, end, quoted in misplaced)
        ranges = [each for reading in readings for each in may_mean(reading, earlier or text)]
        stored |= {"misplaced": len(misplaced), "unknown": ranges}
    if earlier:
        earlier_texts.add(earlier)
        edit = Edit(earlier, text)
        moved = [edit.moved(*each[:2]) for each in spans]
        lost = [(a, b) for a, b, fits in moved if not fits]
        spans = [
            s._replace(start=a, end=b) for s, (a, b, fits) in zip(spans, moved, strict=True) if fits
        ]
        rewritten = joined([*edit.rewritten(stored.get("unknown", ())), *lost])
        stored |= {"unknown": rewritten, "rewritten": rewritten}
    for name in {"unknown", "rewritten"} & stored.keys():
        stored[name] = tuple((start, end) for start, end in stored[name])
    return Annotation(**stored | {"spans": spans})
