"""Publishing a ranking of passages: the first become tasks, and their labels go to documents."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from nextspan.active.learning import Round
from nextspan.core import Item, Json, files
from nextspan.core.passages import with_neighbours
from nextspan.labelstudio import PredictionIndex
from nextspan.labelstudio.api.ordering import Order
from nextspan.service.jobs import notices
from nextspan.service.jobs.passage_tasks import PassageTasks
from nextspan.service.jobs.prefill import PassagePrefill
from nextspan.service.jobs.publish import Publisher, predictions_of
from nextspan.service.store import Context, EncodedData, Sample, open_index
from nextspan.service.store.passages import is_task

_FEWEST_WAITING, _ADDED = 120, 90  # passages in the reserve, and those that are then added
_MOST_WAITING = 1500
_DOCUMENTS = 10  # whose prediction a round rewrites


class PassagePublisher(Publisher):
    def __init__(self, context: Context, index: PredictionIndex, data: EncodedData, result: Round):
        super().__init__(context, index, data, result)
        assert self.data.passages
        self._context, self._passages = context, self.data.passages
        self._remote = PassageTasks(context, index)
        self._prefill = self.tagger and PassagePrefill(context, self.data, self.tagger)
        self._joined: set[int] = set()  # passages that became part of a neighbour's task

    def publish_queue(self, length: int) -> None:
        super().publish_queue(length)
        self.state.passages = self._progress()
        self.state.notice("lost", notices.lost_passages(self._context, self._passages))

    def top_up_reserve(self, project_size: int) -> bool:
        """Also remove passages that are no longer wanted, and pre-fill the documents."""
        is_short = self._prefill_documents()
        if self._orders:
            closed = {*self.data.labelled, *self.data.last, *self.data.answers.unjudged}
            waiting = [id for id in self._passages.tasks if is_task(id) and id not in closed]
            if len(waiting) < _FEWEST_WAITING:
                ranked = (self.encoded.ids[place] for place in self.result.ranking.tolist())
                new = (id for id in (*ranked, *self.data.last) if not is_task(id))
                self._create(islice((id for id in new if id not in self._joined), _ADDED))
            is_short |= super().top_up_reserve(len(self._context.projects[-1].table.tasks))
            is_short |= self._tidy(waiting)
        self.state.save(self.project)
        return is_short

    def _as_tasks(self, sample: Sample, drawn: list[int], length: int) -> list[int]:
        wanted = min(length + len(self.state.open), self.result.useful)
        first = self.result.ranking[:wanted].tolist()
        ids = self._create([*drawn, *(self.encoded.ids[place] for place in first)])
        sample.renumber(ids)
        sample.drawn = [*dict.fromkeys(sample.drawn)]
        return [*dict.fromkeys(ids.get(id, id) for id in drawn)]

    def _create(self, passages: Iterable[int]) -> dict[int, int]:
        """Make tasks of passages that are none yet. Returns each one's new id."""
        items: dict[Item, list[int]] = {}
        for id in passages:
            if not is_task(id) and id not in self._joined:
                item, parts = self._widened(id)
                items[item] = parts
                self._joined.update(parts)
        ids: dict[int, int] = {}
        for task, parts in zip(self._remote.create([*items]), items.values(), strict=True):
            self._passages.tasks[task.id] = task
            ids |= dict.fromkeys(parts, task.id)
        self.encoded = replace(self.encoded, ids=[ids.get(id, id) for id in self.encoded.ids])
        self.data.last[:] = (ids.get(id, id) for id in self.data.last)
        vars(self).pop("_useful", None)
        return ids

    def _widened(self, passage: int) -> tuple[Item, list[int]]:
        """A passage with the neighbours into which an expected span runs, and the ids of all."""
        document = self.tasks[passage].place.task
        own = self._passages.of(document)
        expected = self._prefill.tagged(document).spans if self._prefill else ()
        taken = {n for n, each in enumerate(own) if is_task(each.id) or each.id in self._joined}
        number = [each.id for each in own].index(passage)
        parts = [
            own[n] for n in with_neighbours([e.place[1:] for e in own], number, expected, taken)
        ]
        return Item(document, parts[0].place.start, parts[-1].place.end), [e.id for e in parts]

    def _tidy(self, waiting: Sequence[int]) -> bool:
        """Delete the tasks that are stale or too many. Returns whether some are left to do."""
        if self.state.reading is not None:  # a passage's document may not be read yet
            return False
        scores, queue = self._order.scores, {*self.state.queue}
        stale = [each.id for each in (*self._passages.lost, *self._passages.superseded)]
        by_rank = sorted(waiting, key=lambda id: (id not in queue, scores.get(id, 1)))
        is_short = self._remote.delete_unlabelled([*stale, *by_rank[_MOST_WAITING:]])
        is_short |= self._remote.update_context([*map(self.tasks.__getitem__, waiting)])
        return is_short or self._order.demote(stale)

    def _prefill_documents(self) -> bool:
        """Write new passages' labels to their documents. Returns whether some are left to do."""
        context, state, cache = self._context, self.state, self._context.cache()
        if not self._prefill or not self.record.settings.allows.prefills:
            return False
        with open_index(self.project) as index:
            order = Order(predictions_of(context, index), self.record.connection.title)
            now = {
                id: files.digest([(start, each.spans, each.labels.facts) for start, each in own])[
                    :8
                ]
                for id, own in self.data.labelled_passages.items()
                if cache is None or own[0][1].document in cache
            }
            rows, known = order.scores, {int(id): mark for id, mark in state.prefilled.items()}
            changed = [id for id in now if known.get(id) != now[id] or id not in rows]
            for id in changed[:_DOCUMENTS]:
                order.rewrite(id, self._prefill.result(self._passages.documents[id]), state.round)
        state.prefilled = {str(id): now[id] for id in now.keys() - {*changed[_DOCUMENTS:]}}
        return len(changed) > _DOCUMENTS

    def _progress(self) -> Json:
        passages = sum(map(len, self.data.labelled_passages.values()))
        read = sum(len(each.document.text) for each in self.data.labelled.values())
        total = sum(len(task.text) for task in self._passages.documents.values())
        whole = len(self.data.labelled) - passages
        return {"labelled": passages, "whole_documents": whole, "share_read": read / max(total, 1)}

    def _servable(self, places: Iterable[int]) -> list[int]:
        return [*dict.fromkeys(filter(is_task, super()._servable(places)))]

    def _last(self) -> list[int]:
        return [*filter(is_task, super()._last())]

    def _results(self, tasks: Iterable[int]) -> dict[int, list[Json]]:
        if not self._prefill or not self.record.settings.allows.prefills:
            return {}
        encoded = {*self.encoded.ids}
        return {id: self._prefill.result(self.tasks[id]) for id in tasks if id in encoded}

    def _unaided(self, id: int) -> list[Json]:
        return []
