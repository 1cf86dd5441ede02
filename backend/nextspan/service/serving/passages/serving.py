"""The `Serving` of a project that has a passage project.

Once that is stopped or deleted, whole documents are served again, and its labels still count.
"""

from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from nextspan.core import RELATIONS, Example, Item, Json, files
from nextspan.core.passages.cutting import relation_reach, sentences_for_relations, with_neighbours
from nextspan.core.passages.joining import is_all_read
from nextspan.labelstudio.api.ordering import Order
from nextspan.service.data import Items, ProjectData
from nextspan.service.data.annotations import AnnotationSummary, tasks_in_words
from nextspan.service.data.documents import Documents
from nextspan.service.serving.passages import project, visits
from nextspan.service.serving.passages.pool import Copies, PassagePool
from nextspan.service.serving.passages.reader import PassageReader, as_record
from nextspan.service.serving.passages.tasks import PassageTasks
from nextspan.service.serving.protocol import ExpectedSpans
from nextspan.service.serving.whole_tasks import TaskPool, WholeTasks
from nextspan.service.store import Mirror, RoundState, Rulings, Task, open_index
from nextspan.service.store.project_record import Owner, PassageLink
from nextspan.service.store.tasks import NOWHERE
from nextspan.service.sync import erase
from nextspan.service.sync.changes import Effort, read_changes

_FEWEST_WAITING = 120  # passages in the reserve
# So many passages are added when fewer wait.
_ADDED = 90
_MOST_WAITING = 1500


class Passages:
    def __init__(self, documents: Mirror, link: PassageLink):
        self._documents = documents
        self._link = link
        self._passages = project.mirror_of(documents, link)
        self._pool: PassagePool | None = None  # of the latest `items()`, while passages are served
        self._absorbed: set[int] = set()  # passages that became a part of a neighbour's task
        self.mirrors = [documents, self._passages]

    @property
    def served(self) -> Mirror:
        return self._passages if self._link.is_served else self._documents

    @cached_property
    def remote(self) -> Json | None:
        """The passage project from the API, unless it was deleted."""
        return project.follow(self._documents, self._passages, self._link)

    def attach(self, remote: Json) -> None:
        id = self._link.project
        warning = None
        if not self.remote:
            warning = (
                f"The passage project, {id}, was deleted, so whole documents are served. Its "
                "labels are still learned and exported, but only the data folder has them now. To "
                "put them back in a new one: nextspan passages --project "
                f"{self._documents.project.id}"
            )
        elif self._link.is_served:
            trouble = project.set_up(self._documents, self._passages, remote, self.remote)
            warning = trouble and f"In the passage project, {id}: {trouble}"
        self._documents.record.notice("passages", warning)

    def sync(self, remote: Json, effort: Effort) -> bool:
        # This comes first: if the passage project is deleted, whole documents are served now.
        passages_remote = self.remote
        is_all_read = WholeTasks(self._documents).sync(remote, effort)
        owner = Owner.of(self._passages.project)
        state_of_documents = self._state_of_documents()
        have_changed = owner.followed != state_of_documents
        documents = self._documents.table.tasks
        reader = PassageReader(self._passages, documents, seeks_lost=have_changed)
        if passages_remote:
            effort = effort._replace(seconds=Effort().seconds, every_task=have_changed)
            is_all_read &= read_changes(self._passages, passages_remote, reader, effort)
        elif have_changed or self._passages.table.is_incomplete:
            self._read_stored_again(reader)
        if have_changed:
            owner.followed = state_of_documents
            owner.save(self._passages.project)
        return is_all_read

    def items(self, documents: Documents, tokens: int) -> Items:
        rulings = Rulings.of(self._documents.project)
        annotated = {id: task for id, task in documents.tasks.items() if task.annotations}
        passages: dict[int, Task] = {}
        tasks = ChainMap(passages, annotated if self._link.is_served else dict(documents.tasks))
        answers = AnnotationSummary(self._documents.record.config, tasks)
        answers.add(annotated, {id for ids in rulings.read_whole.values() for id in ids})
        copies = Copies(self._passages.table.tasks, documents.tasks, whole=answers.counted)
        for id, task in copies.by_item().items():
            if self._link.is_served or task.annotations:
                passages[id] = task
        answers.add(passages)
        visited = visits.visits_in(answers)
        visits.correct_labelled_items(answers, visited)
        answers.settle(rulings.settled)

        parts: dict[int, list[int]] = {}
        for id in sorted(passages.keys() & answers.counted):
            parts.setdefault(passages[id].item.document, []).append(id)
        reach = _relation_reach(answers, visited, documents)
        within_pool: set[int] = set()
        pool: PassagePool | TaskPool
        if self._link.is_served:
            sentences = 1 if reach is None else sentences_for_relations(reach)
            pool = self._pool = PassagePool(
                passages, copies, answers, documents, tokens=tokens, sentences=sentences
            )
        else:
            unfinished = _unfinished(documents.tasks, parts, passages)
            within_pool = {id for document in parts.keys() & unfinished for id in parts[document]}
            pool = TaskPool(unfinished, answers, documents, tokens)
        return Items(
            tasks=tasks,
            answers=answers,
            pool=pool,
            parts=parts,
            changes=visits.changes_in_force(answers, visited, parts),
            within_pool=within_pool,
            relation_reach=reach or 0,
            lost=copies.lost,
            superseded=copies.superseded,
        )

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
        for task in self._tasks(order).create(list(dict.fromkeys(new))):
            self._pool.tasks[task.item.id] = task

    def maintain(
        self,
        ranked: Sequence[int],
        order: Order,
        expected: ExpectedSpans,
        data: ProjectData,
        state: RoundState,
    ) -> bool:
        waiting: list[Task] = []
        if pool := self._pool:
            closed = {*data.labelled, *data.last, *data.answers.unjudged}
            waiting = [task for id, task in pool.tasks.items() if task.id and id not in closed]
            if len(waiting) < _FEWEST_WAITING:
                new = [id for id in ranked if not pool.tasks[id].id and id not in self._absorbed]
                self.make_tasks(new[:_ADDED], order, expected, apart=())
        if state.has_unread or not self.remote:  # a passage's document may not be read yet
            return False
        if self._pool:
            return self._tidy(order, waiting, data, state)
        with open_index(self._passages.project) as index:
            return self._tidy(self._passages.order(index), waiting, data, state)

    def report(self, data: ProjectData, state: RoundState) -> None:
        passages = sum(map(len, data.items.parts.values()))
        read = sum(len(example.document.text) for example in data.labelled.values())
        total = sum(len(task.text) for task in data.documents.tasks.values())
        state.passages = {
            "labelled": passages,
            "whole_documents": len(data.labelled) - passages,
            "share_read": read / max(total, 1),
        }
        lost = [task.id for task in data.items.lost if task.has_removed_words and _has_labels(task)]
        warning = None
        if lost and not state.has_unread:
            warning = (
                f"In the passage project, the words of {tasks_in_words(lost)} are no longer in any "
                "document. Those labels are not learned or exported unless the words come back. "
                "The tasks still hold them, so delete the tasks if the words must go."
            )
        state.notice("lost", warning if self.remote else None)
        if not self.remote:
            state.notice("removed_words", None)

    def _tasks(self, order: Order) -> PassageTasks:
        return PassageTasks(self._passages, self._documents.table.tasks, order)

    def _tidy(
        self, order: Order, waiting: Sequence[Task], data: ProjectData, state: RoundState
    ) -> bool:
        """Delete the tasks that are stale or too many, and bring the others up to date."""
        scores = order.scores
        by_rank = sorted(waiting, key=lambda task: scores.get(task.id, 1))
        stale = [*data.items.lost, *data.items.superseded]
        tasks = self._tasks(order)
        tasks.delete_untouched([*stale, *by_rank[_MOST_WAITING:]], state.may_be_open)
        tasks.rewrite_outdated(state.round)
        holding = [
            task.id
            for task in self._passages.table.tasks.values()
            if (
                task.has_removed_words and not (task.item.document == NOWHERE and _has_labels(task))
            )
            or tasks.is_kept_for_a_draft(task)
        ]
        state.notice(
            "removed_words",
            bool(holding)
            and f"In the passage project, {tasks_in_words(holding)} may still hold words that were "
            "removed from the documents. People have worked on those, so nextspan leaves them as "
            "they are. If the words must go, delete the tasks, and today's text is served again.",
        )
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

    def _state_of_documents(self) -> str:
        """A hash that changes whenever a passage may have moved, or a lost one may be back."""
        stored = self._passages.table.tasks.values()
        is_seeking = any(task.annotations and task.item.document == NOWHERE for task in stored)
        table = self._documents.table
        config = None if self.remote else self._passages.record.config
        return files.digest(table.departures, is_seeking and table.newest, config)

    def _read_stored_again(self, reader: PassageReader) -> None:
        """Keep a deleted passage project's labels on their words, and under today's names."""
        mirror = self._passages
        stored = mirror.table.tasks
        placed = {
            id: reader(as_record(task, mirror.record.config), task)
            for id, task in stored.items()
            if task.annotations and task.item.document != NOWHERE
        }
        mirror.table.put(dict.fromkeys(stored) | placed, is_complete=True)
        erase.departed(mirror.project, mirror.record, mirror.settings)


def _has_labels(task: Task) -> bool:
    return any(not annotation.skip for annotation in task.annotations)


def _relation_reach(
    answers: AnnotationSummary, visited: visits.Visits, documents: Documents
) -> int | None:
    """The most sentence ends between related spans; `None` in a project without relations."""
    labelled = [(id, a.labels) for id, counted in answers.counted.items() for a in counted]
    labelled += [(id, changes.made) for id in visited for _, changes in visited[id]]
    related = [
        Example(documents.of(answers.tasks[id]), labels)
        for id, labels in labelled
        if any(fact.target for fact in labels.facts)
    ]
    is_asked = any(type.name == RELATIONS for type in answers.config.fact_types)
    return relation_reach(related) if related or is_asked else None


def _unfinished(
    documents: Mapping[int, Task], parts: Mapping[int, Sequence[int]], passages: Mapping[int, Task]
) -> dict[int, Task]:
    """The documents, but for those of which every passage is labelled."""
    finished = {
        document
        for document, ids in parts.items()
        if is_all_read(documents[document].text, [passages[id].item.offsets for id in ids])
    }
    return {id: task for id, task in documents.items() if id not in finished}
