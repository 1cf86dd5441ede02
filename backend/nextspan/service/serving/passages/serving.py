"""The `Serving` of a project that has a passage project.

Once that is stopped or deleted, whole documents are served again, and its labels still count.
"""

from collections.abc import Collection, Sequence

from nextspan.core import Item, Json
from nextspan.core.passages.cutting import with_neighbours
from nextspan.labelstudio.api.ordering import Order
from nextspan.labelstudio.passages.project import PASSAGES
from nextspan.service.data import Items, ProjectData
from nextspan.service.data.documents import Documents
from nextspan.service.serving.copies.own_project import OwnProject
from nextspan.service.serving.copies.tasks import CopiedTasks
from nextspan.service.serving.items import gather
from nextspan.service.serving.passage_pool import PassagePool
from nextspan.service.serving.passages import set_up
from nextspan.service.serving.protocol import ExpectedSpans
from nextspan.service.serving.whole_tasks import WholeTasks
from nextspan.service.store import Mirror, RoundState, Task, open_index
from nextspan.service.store.project_record import PassageLink
from nextspan.service.sync.changes import Effort

_FEWEST_WAITING = 120  # passages in the reserve
# So many passages are added when fewer wait.
_ADDED = 90
_MOST_WAITING = 1500


class Passages:
    def __init__(self, documents: Mirror, link: PassageLink):
        self._documents = documents
        self._link = link
        self._own = OwnProject(documents, link, PASSAGES)
        self._passages = self._own.mirror
        self._pool: PassagePool | None = None  # of the latest `items()`, while passages are served
        self._absorbed: set[int] = set()  # passages that became a part of a neighbour's task
        self.mirrors = [documents, self._passages]

    @property
    def served(self) -> Mirror:
        return self._passages if self._link.is_served else self._documents

    def attach(self, remote: Json) -> None:
        id = self._link.project
        warning = None
        self._stop_if_deleted()
        if not self._own.remote:
            warning = (
                f"The passage project, {id}, was deleted, so whole documents are served. Its "
                "labels are still learned and exported, but only the data folder has them now. To "
                "put them back in a new one: nextspan passages --project "
                f"{self._documents.project.id}"
            )
        elif self._link.is_served:
            self._own.send_settings(PASSAGES.settings(remote))
            trouble = set_up.take_our_place(self._documents, self._passages, self._own.remote)
            warning = trouble and f"In the passage project, {id}: {trouble}"
        self._documents.record.notice("passages", warning)

    def sync(self, remote: Json, effort: Effort) -> bool:
        self._stop_if_deleted()  # first, since it decides how the documents' annotations are read
        return WholeTasks(self._documents).sync(remote, effort) & self._own.sync(effort)

    def items(self, documents: Documents, tokens: int, audited: Collection[Task] = ()) -> Items:
        passages = list(self._passages.table.tasks.values())
        items = gather(self._documents, documents, tokens, passages=passages, audited=audited)
        self._pool = items.pool if isinstance(items.pool, PassagePool) else None
        return items

    def make_tasks(
        self, items: Sequence[int], order: Order, expected: ExpectedSpans, apart: Collection[int]
    ) -> None:
        if not self._pool:
            return
        new = []
        taken = set(apart)
        for id in items:
            if not self._pool.tasks[id].id and id not in self._absorbed:
                taken.add(id)
                new.append(self._widened(self._pool, id, expected, taken))
        tasks = CopiedTasks(self._passages, self._documents.table.tasks, order.predictions.index)
        for task in tasks.create(list(dict.fromkeys(new))):
            self._pool.tasks[task.item.id] = task

    def maintain(
        self,
        ranked: Sequence[int],
        order: Order,
        expected: ExpectedSpans,
        data: ProjectData,
        state: RoundState,
    ) -> bool:
        pool = self._pool
        if not pool:
            return False
        closed = {*data.labelled, *data.last, *data.answers.unjudged}
        waiting = [task for id, task in pool.tasks.items() if task.id and id not in closed]
        if len(waiting) < _FEWEST_WAITING:
            new = [id for id in ranked if not pool.tasks[id].id and id not in self._absorbed]
            self.make_tasks(new[:_ADDED], order, expected, apart=())
        return self._tidy(order, waiting, data, state)

    def tidy(self, data: ProjectData, state: RoundState) -> bool:
        if self._pool:  # `maintain` does it, as it has the order at hand
            return False
        with open_index(self._passages.project) as index:
            return self._tidy(self._passages.order(index), (), data, state)

    def report(self, data: ProjectData, state: RoundState) -> None:
        passages = sum(map(len, data.items.parts.values()))
        read = sum(len(example.document.text) for example in data.labelled.values())
        total = sum(len(task.text) for task in data.documents.tasks.values())
        state.passages = {
            "labelled": passages,
            "whole_documents": len(data.labelled) - passages,
            "share_read": read / max(total, 1),
        }
        self._own.warn_of_lost_labels(state)

    def _stop_if_deleted(self) -> None:
        if not self._own.remote:
            set_up.set_served(self._documents, self._link, is_served=False)

    def _tidy(
        self, order: Order, waiting: Sequence[Task], data: ProjectData, state: RoundState
    ) -> bool:
        """Delete the tasks that are stale or too many, and bring the others up to date."""
        if state.has_unread or not self._own.remote:  # a passage's document may not be read yet
            return False
        scores = order.scores
        by_rank = sorted(waiting, key=lambda task: scores.get(task.id, 1))
        stale = [*self._own.lost, *data.items.superseded]
        tasks = CopiedTasks(
            self._passages,
            self._documents.table.tasks,
            order.predictions.index,
            empty_prediction=lambda task: order.rewrite(task, [], state.round),
        )
        unwanted = [*data.items.superseded, *by_rank[_MOST_WAITING:]]
        self._own.tidy(tasks, unwanted, state.may_be_open, state)
        has_more_to_demote = self._link.is_served and order.demote([task.id for task in stale])
        return tasks.ran_out_of_time or has_more_to_demote

    def _widened(
        self, pool: PassagePool, id: int, expected: ExpectedSpans, taken: Collection[int]
    ) -> Item:
        """A passage with the neighbours into which an expected span runs. It keeps its id."""
        item = pool.tasks[id].item
        ids = [passage.item.id for passage in pool.of(item.document)]
        ranges = [passage.item.offsets for passage in pool.of(item.document)]
        closed = {
            number
            for number, other in enumerate(ids)
            if pool.tasks[other].id or other in taken or other in self._absorbed
        }
        numbers = with_neighbours(ranges, ids.index(id), expected(item.document), closed)
        self._absorbed.update(ids[number] for number in numbers if ids[number] != id)
        return item._replace(start=ranges[numbers[0]][0], end=ranges[numbers[-1]][1])
