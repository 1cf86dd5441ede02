"""Creating and deleting a passage project's tasks. One that anyone has worked on is left alone."""

from collections.abc import Sequence

from nextspan.core import Item, Json, NextspanError, in_chunks
from nextspan.labelstudio import PredictionIndex
from nextspan.labelstudio.api.client import condition
from nextspan.labelstudio.passages.task_data import passage_data
from nextspan.service.jobs.sync import Sync
from nextspan.service.store import Context, Task, schedule

_IMPORTED = 95  # at once. A larger import would have every project's writes wait
_CHANGED = 20  # in a round, besides as many as it created


class PassageTasks:
    def __init__(self, context: Context, index: PredictionIndex):
        self._context, self._passages, self._index = context, context.projects[-1], index
        self._created = 0

    def create(self, items: Sequence[Item]) -> list[Task]:
        """Import passages, and return them as they are read back."""
        ids = list[int]()
        for some in in_chunks(items, _IMPORTED, lambda _: 1):
            schedule.check_no_import(self._context.project.store)
            new = [{"data": self._data(item)} for item in some]
            made = self._context.client.import_tasks(self._passages.project.id, new)
            ids += sorted(made["task_ids"])
        if ids:
            self._read(min(ids))
        self._created += len(ids)
        tasks = self._passages.table.tasks
        if [tasks[id].source if id in tasks else None for id in ids] != [*items]:
            raise NextspanError("Label Studio did not keep the passages as they were imported.")
        return [tasks[id] for id in ids]

    def delete_unlabelled(self, ids: Sequence[int]) -> bool:
        """Delete those that have no annotation or draft. Returns whether some are left to do."""
        table, room = self._passages.table, _CHANGED + self._created
        unlabelled = [id for id in ids if not table.tasks[id].annotations]
        deleted = list[int]()
        for id in unlabelled:
            if len(deleted) < room and self._is_untouched(id):
                self._write("DELETE", f"/api/tasks/{id}/")
                self._index.observe(id, [])
                deleted.append(id)
        table.put(dict.fromkeys(deleted))
        return len(deleted) == room

    def update_context(self, tasks: Sequence[Task]) -> bool:
        """Rewrite the text around passages where it was edited. Returns whether some are left."""
        stored = self._passages.table.tasks
        outdated = [task for task in tasks if task.is_outdated and task.id in stored]
        for task in outdated[:_CHANGED]:
            self._write("PATCH", f"/api/tasks/{task.id}/", {"data": self._data(task.place)})
        if outdated:
            self._read(min(task.id for task in outdated))
        return len(outdated) > _CHANGED

    def _is_untouched(self, id: int) -> bool:
        """Ask again just before deleting, since a Submit may have come during the round."""
        project, only = self._passages.project.id, condition("id", "equal", id)
        pages = self._context.client.task_pages(project, "id,annotations,drafts", only)
        return any(
            not each["annotations"] and not each["drafts"] for page in pages for each in page
        )

    def _data(self, item: Item) -> Json:
        document, field = (
            self._context.table.tasks[item.task],
            self._passages.record.config.fields[0],
        )
        return passage_data(document.text, document.title, item, field)

    def _read(self, first: int) -> None:
        Sync(self._passages, self._index, self._context.table).read_new(first)

    def _write(self, method: str, path: str, body: object = None) -> Json:
        schedule.check_no_import(self._context.project.store)
        return self._context.client.call(method, path, body)
