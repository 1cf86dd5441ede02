"""A copy of a project's texts and annotations, so that Label Studio is asked only for changes.

It is a journal: a header, then a line for each task that changed. Each process replays the lines
that it has not seen, and a journal that is missing or damaged is read from Label Studio again.
"""

import json
import logging
import time
import uuid
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from nextspan import files
from nextspan.files import Json
from nextspan.labelstudio.client import LabelStudio, condition
from nextspan.labelstudio.config import Config
from nextspan.labelstudio.results import Annotation, annotation_of
from nextspan.text.spans import Span

log = logging.getLogger(__name__)

# This list also chooses the fields of the nested annotations.
_FIELDS = "id,data,annotations,result,was_cancelled,ground_truth,completed_by,lead_time,updated_at"
_OVERLAP = timedelta(seconds=5)  # a change is stamped before it is committed
_READING_SECONDS = 15  # a round goes on with what it has read by then


class Task(NamedTuple):
    id: int
    text: str
    annotations: list[Annotation]
    left_out: str | None = None  # why the text is missing


class Mirror:
    def __init__(self, folder: Path):
        self._journal, self._cursor = folder / "tasks.jsonl", folder / "cursor.json"
        self.tasks: dict[int, Task] = {}
        self._header: Json = {}
        self._offset = 0

    @property
    def revision(self) -> str:
        """Changes whenever a task does."""
        return f"{self._header.get('generation')}:{self._offset}"

    def replay(self) -> None:
        try:
            with self._journal.open("rb") as file:
                header = json.loads(file.readline())
                if header != self._header or self._offset > self._journal.stat().st_size:
                    self._forget()
                    self._header, self._offset = header, file.tell()
                file.seek(self._offset)
                for line in file:
                    if line.endswith(b"\n"):
                        self._apply(json.loads(line))
                        self._offset += len(line)
        except (FileNotFoundError, ValueError, TypeError):
            self._forget()

    def sync(self, client: LabelStudio, project: Json, config: Config, limit: int) -> bool:
        """Catch up with Label Studio, under the round's lock. Returns whether all is read."""
        started, deadline = client.now, time.monotonic() + _READING_SECONDS
        cursor = self._open([config.from_name, config.key, config.is_url, limit])

        def read(*conditions: Json, after: int = 0) -> Iterable[int]:
            for page in client.task_pages(project["id"], _FIELDS, *conditions, after=after):
                self._append(self._task(record, client, config, limit) for record in page)
                yield page[-1]["id"]

        if cursor["read"]:
            since = datetime.fromisoformat(cursor["since"]) - _OVERLAP
            known = condition("id", "less_or_equal", cursor["read"])
            list(read(condition("updated_at", "greater", since), known))
        whole = True
        for last in read(after=cursor["read"]):
            cursor["read"] = last
            if time.monotonic() > deadline:
                whole = False
                break
        if whole and len(self.tasks) != project["task_number"]:
            # No event or filter tells of a deleted task.
            ids = {task["id"] for page in client.task_pages(project["id"], "id") for task in page}
            self._append(self.tasks.keys() - ids)
            if missed := ids - self.tasks.keys():
                cursor["read"], whole = min(cursor["read"], min(missed) - 1), False
        cursor |= {"since": started.isoformat(), "offset": self._offset}
        files.write_json(self._cursor, cursor)
        return whole

    def _open(self, source: list[Any]) -> Json:
        self.replay()
        try:
            cursor = files.read_json(self._cursor)
            if (
                self._header.get("source") == source
                and self._header["generation"] == cursor["generation"]
                and self._offset >= cursor["offset"]
            ):
                return cursor
        except (FileNotFoundError, ValueError):
            pass
        log.info("Reading the project's tasks from the start")
        generation = uuid.uuid4().hex
        header = {"format": files.FORMAT, "generation": generation, "source": source}
        with files.publishing(self._journal) as scratch:
            scratch.write_text(json.dumps(header) + "\n", "utf-8")
        self.replay()
        return {"generation": generation, "read": 0}

    def _task(self, record: Json, client: LabelStudio, config: Config, limit: int) -> Task:
        value = config.value_in(record["data"])
        text = client.file_text(value, limit) if config.is_url and value else value
        left_out = "unreadable_file" if text is None else "too_long" if len(text) > limit else None
        text = "" if left_out else text or ""
        before = self.tasks.get(record["id"], Task(0, text, []))
        earlier = {(each.id, each.updated): each for each in before.annotations}
        annotations = []
        for new in sorted(annotation_of(each, config.from_name) for each in record["annotations"]):
            old = earlier.get((new.id, new.updated))
            made_on = (old.earlier_text or before.text or text) if old else text
            annotations.append(new._replace(earlier_text=None if made_on == text else made_on))
        return Task(record["id"], text, annotations, left_out)

    def _append(self, changes: Iterable[Task | int]) -> None:
        """A bare id says that the task was deleted."""
        new = [each for each in changes if isinstance(each, int) or self.tasks.get(each.id) != each]
        if new:
            with self._journal.open("r+b") as file:
                file.truncate(self._offset)  # drops a line that a crash left unfinished
                file.seek(self._offset)
                file.write("".join(json.dumps(each) + "\n" for each in new).encode())
            self.replay()

    def _apply(self, change: Any) -> None:
        if isinstance(change, int):
            self.tasks.pop(change, None)
            return
        task = Task(*change)
        listed = (Annotation(*each) for each in task.annotations)
        annotations = [each._replace(spans=[Span(*span) for span in each.spans]) for each in listed]
        self.tasks[task.id] = task._replace(annotations=annotations)

    def _forget(self) -> None:
        self.tasks, self._header, self._offset = {}, {}, 0


@lru_cache(maxsize=8)
def mirror_of(folder: Path) -> Mirror:
    return Mirror(folder)
