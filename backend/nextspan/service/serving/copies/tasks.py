"""Creating, rewriting and deleting the tasks of a project of ours. Nobody's work is touched."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from nextspan.core import Item, Json, NextspanError, in_chunks
from nextspan.labelstudio.api.client import condition
from nextspan.labelstudio.api.prediction_index import PredictionIndex
from nextspan.labelstudio.passages.task_data import passage_data, withdrawn_data
from nextspan.service.serving.copies.reader import CopyReader
from nextspan.service.store import Mirror, Task, schedule
from nextspan.service.store.tasks import NOWHERE
from nextspan.service.sync.changes import Sync

_IMPORTED = 95  # at once. A larger import would have every project's writes wait
_FEWEST_WRITES = 20  # in a round, and then as many as there is time for
_WRITING_SECONDS = 3
# The task list shows only the drafts of the token's owner, but this filter covers everyone's.
_HAS_DRAFT = condition("draft_exists", "equal", True)
_HAS_NO_DRAFT = condition("draft_exists", "equal", False)


class CopiedTasks:
    def __init__(
        self,
        mirror: Mirror,
        documents: Mapping[int, Task],
        index: PredictionIndex,
        empty_prediction: Callable[[int], object] = lambda task: None,
    ):
        self._mirror = mirror
        self._documents = documents
        self._index = index
        self._empty_prediction = empty_prediction
        self._field = mirror.record.config.fields[0]
        self.ran_out_of_time = False

    def create(self, items: Sequence[Item], more_data: Mapping[int, Json] = {}) -> list[Task]:
        """Import copies of items, and return them as they are read back."""
        ids: list[int] = []
        for chunk in in_chunks(items, _IMPORTED, lambda _: 1):
            schedule.check_no_import(self._mirror.project.store)
            new = [{"data": self._data(item) | more_data.get(item.id, {})} for item in chunk]
            ids += sorted(
                self._mirror.client.import_tasks(self._mirror.project.id, new)["task_ids"]
            )
        if not ids:
            return []
        self._read_from(min(ids))
        stored = self._mirror.table.tasks
        if [stored[id].item if id in stored else None for id in ids] != list(items):
            raise NextspanError("Label Studio did not keep the tasks as they were imported.")
        return [stored[id] for id in ids]

    def delete_untouched(self, tasks: Iterable[Task], may_be_open: Collection[int]) -> None:
        """Delete the tasks that have no annotation or draft, and that nobody may have open."""
        unlabelled = (task for task in tasks if not task.annotations and task.id not in may_be_open)
        deleted = []
        for task in self._in_time(task for task in unlabelled if task.id not in self.drafted):
            # A Submit or a draft may have come during the round.
            remote = self._fetch(task, _HAS_NO_DRAFT)
            if remote and not remote["annotations"]:
                self._write("DELETE", task)
                self._index.observe(task.id, [])
                deleted.append(task.id)
        self._mirror.table.put(dict.fromkeys(deleted))

    def rewrite_outdated(self) -> None:
        """Take out of our copies the text that was edited or deleted in the documents."""
        outdated = [task for task in self._mirror.table.tasks.values() if task.is_outdated]
        rewritten = []
        for task in self._in_time(task for task in outdated if not self.is_kept_for_a_draft(task)):
            remote = self._fetch(task)
            if not remote:
                continue
            if task.item.document != NOWHERE:
                # Its own text stays as it was served, since annotations count offsets in it.
                served_text = self._field.value_in(remote["data"])
                data = remote["data"] | self._data(task.item, served_text)
            elif all(record["was_cancelled"] for record in remote["annotations"]):
                data = withdrawn_data(self._field)
                self._empty_prediction(task.id)
            else:
                continue
            self._write("PATCH", task, {"data": data})
            rewritten.append(task.id)
        if rewritten:
            self._read_from(min(rewritten))

    def is_kept_for_a_draft(self, task: Task) -> bool:
        """Whether a passage has left the documents, and only someone's draft keeps its text."""
        return task.is_outdated and task.item.document == NOWHERE and task.id in self.drafted

    @cached_property
    def drafted(self) -> set[int]:
        pages = self._mirror.client.task_pages(self._mirror.project.id, "id", _HAS_DRAFT)
        return {task["id"] for page in pages for task in page}

    def _in_time(self, tasks: Iterable[Task]) -> Iterator[Task]:
        deadline = time.monotonic() + _WRITING_SECONDS
        for number, task in enumerate(tasks):
            if number >= _FEWEST_WRITES and time.monotonic() > deadline:
                self.ran_out_of_time = True
                return
            yield task

    def _fetch(self, task: Task, *conditions: Json) -> Json | None:
        fields = "id,data,annotations,was_cancelled"
        only = condition("id", "equal", task.id)
        pages = self._mirror.client.task_pages(self._mirror.project.id, fields, only, *conditions)
        return next((remote for page in pages for remote in page), None)

    def _data(self, item: Item, served_text: str | None = None) -> Json:
        document = self._documents[item.document]
        return passage_data(document.text, document.title, item, self._field, served_text)

    def _read_from(self, first: int) -> None:
        reader = CopyReader(self._mirror, self._documents)
        Sync(self._mirror, self._index, reader).read_from(first)

    def _write(self, method: str, task: Task, body: Json | None = None) -> None:
        schedule.check_no_import(self._mirror.project.store)
        self._mirror.client.call(method, f"/api/tasks/{task.id}/", body)
