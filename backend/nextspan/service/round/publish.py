"""From a round's ranking to what Label Studio holds: the queue, and the reserve behind it."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import TypeVar

from nextspan.active.learning import Round
from nextspan.core import Json
from nextspan.labelstudio import PredictionIndex
from nextspan.labelstudio.api.ordering import is_low
from nextspan.labelstudio.results.passthrough import of_the_whole_task
from nextspan.service.context import Context
from nextspan.service.data import EncodedData, ProjectData, draws
from nextspan.service.round.order_watch import note_submits
from nextspan.service.round.prefill import Prefill, Request
from nextspan.service.store import Sample, Task, open_index, schedule
from nextspan.service.store.records import LLMPlan, SyncCursor
from nextspan.service.store.sample import AskedDraws

_SHORTEST = 5  # places in a queue
_LONGEST = 60
_SPARE = 1.3  # places in a queue, for each task that was labelled during the last round
_GOOD_ENOUGH = 5  # queues' lengths: a waiting task that is ranked so high keeps its place
_ALWAYS_NEW = 2  # places, so that the very best tasks are never held up
_ACTIVE = timedelta(minutes=10)
_NEWEST = 200  # labelled items, whose annotators may be active
# While the encoder is at work, the reserve waits until it can import so many tasks.
_WORTH_AN_IMPORT = 150
# An import has Label Studio count every task again: for over a minute, with 100,000 of them.
_MOST_IMPORTED_INTO = 20_000
# A large project's reserve gets so many predictions at once.
_LEAST_RESERVE = 2 * _LONGEST
# It gets so many more in each round.
_ADDED_SINGLY = 3

T = TypeVar("T")


def plan_queue(context: Context, data: ProjectData) -> int:
    """Note the tasks that a team has open, and return a queue's length that lasts it a round.

    Each place costs a request, and an open task needs none. Label Studio does not tell which are
    open, but each Submit has opened the next one in our order.
    """
    state = context.state
    served = context.serving.served
    tasks = served.table.tasks

    def is_labelled(task: int) -> bool:
        return task in tasks and tasks[task].item.id in data.labelled

    active = _active_annotators(data)
    taken = sum(map(is_labelled, {*state.open, *state.queue}))
    still_open = [task for task in state.open if not is_labelled(task)]
    state.open = []
    if 2 * active > _SHORTEST and served.record.connection.orders:  # else the queue has room
        with open_index(served.project) as index:
            scores = served.order(index).scores
        waiting = [task for task in scores if not is_labelled(task) and task not in still_open]
        opened = sorted(waiting, key=scores.__getitem__)[: min(taken, active)]
        state.open = [*still_open, *opened][-active:]
    return min(max(_SHORTEST, active, round(_SPARE * taken)), _LONGEST)


def _active_annotators(data: ProjectData) -> int:
    recent = [a for id in islice(data.labelled, _NEWEST) for a in data.tasks[id].annotations]
    times = [datetime.fromisoformat(annotation.updated) for annotation in recent]
    if not times:
        return 0
    since = max(times) - _ACTIVE
    return len({a.annotator for a, time in zip(recent, times, strict=True) if time > since})


class Publisher:
    """Publishes a round's ranking of items, as the predictions of their tasks."""

    def __init__(
        self, context: Context, index: PredictionIndex, encoded: EncodedData, result: Round
    ):
        self._context = context
        self._state = context.state
        self._serving = context.serving
        self._served = context.serving.served
        self._index = index
        self._data = encoded.data
        self._encoded = set(encoded.ids)
        tagger = context.best_tagger() if context.state.collapsed else result.tagger
        self.prefill = Prefill(context, tagger, encoded.data)
        self.queue: list[int] = []  # its items

        unjudged = set(encoded.data.answers.unjudged)
        ranking = [encoded.ids[place] for place in result.ranking.tolist()]
        self._is_all_ranked = self._data.items.pool.is_whole and len(ranking) == len(
            self._data.pool
        )
        self._useful = [id for id in ranking[: result.useful] if id not in unjudged]
        self._last = [id for id in ranking[result.useful :] if id not in unjudged] + self._data.last

    def publish_queue(self, length: int) -> None:
        """Publish the queue. Random tasks lead, with no spans: people accept what they see."""
        state = self._state
        sample = Sample.of(self._context.project)
        if self._served.is_ordered:
            self._lead_the_order(sample, length)
        else:
            state.queue = []
            state.drawn = []
        for name, warning in self._data.answers.warnings(sample.drawn).items():
            state.notice(name, warning)
        self._serving.report(self._data, state)

    def top_up_reserve(self) -> bool:
        """Add to the reserve if it is low. Returns whether some is left for the next round."""
        if not self._served.is_ordered:
            return False
        state = self._state
        order = self._served.order(self._index)
        is_untidy = self._serving.maintain(
            [*self._useful, *self._last], order, self.prefill.expected_spans, self._data, state
        )
        useful = self._task_ids(self._useful)
        last = self._task_ids(self._last)
        finished = self._data.items.finished
        if order.demote({*last, *finished} - set(state.queue)):
            schedule.ask(self._context.project, force=True)
        # A window moves on and leaves ranked tasks behind it, which count as reserve too.
        closed = {*self._data.labelled, *self._data.answers.unjudged, *self._last, *finished}
        waiting = self._by_item(order.scores).keys() - closed
        if not is_low(len(waiting)):
            return is_untidy
        scores = order.reserve(state.queue, useful, last if self._is_all_ranked else [])
        if SyncCursor.of(self._served.project).tasks > _MOST_IMPORTED_INTO:
            more = 0 if state.has_unread else _ADDED_SINGLY  # a backlog is read first
            first = dict(islice(scores.items(), max(_LEAST_RESERVE - len(waiting), more)))
            order.add_singly(first, self._results(first), state.round)
            return is_untidy or len(first) < len(scores)
        if scores and self._is_worth_an_import(len(waiting), len(scores)):
            order.top_up(scores, self._results(scores), state.round)
        return is_untidy

    def _lead_the_order(self, sample: Sample, length: int) -> None:
        project = self._context.project
        state = self._state
        order = self._served.order(self._index)
        scores = order.scores
        note_submits(state, self._served.table.tasks, scores)
        drawn = draws.advance(
            sample,
            self._data,
            share=self._context.record.settings.random_share,
            queued=len(state.queue) + len(state.open),
            ranked=self._by_item(scores),
            asked=AskedDraws.of(project),
        )
        sample.save(project)

        tasks = self._data.tasks
        held = [id for id in LLMPlan.of(project).held_in_queue if id in self._useful]
        fresh = (id for id in self._useful if tasks[id].id not in state.open)
        best = list(islice(fresh, _GOOD_ENOUGH * length))
        kept = self._worth_keeping(scores, best, [*drawn, *held])[: length - _ALWAYS_NEW]
        new = (id for id in best if id not in kept)
        first = list(dict.fromkeys([*held, *new]))[: length - len(kept)]
        chosen = [id for id in first if id not in drawn]
        self._serving.make_tasks([*drawn, *chosen], order, self.prefill.expected_spans, apart=drawn)

        unaided = [id for id in drawn if tasks[id].id not in state.open]
        queue = {tasks[id].id: self._unaided(tasks[id]) for id in unaided}
        results = self._results(self._task_ids(chosen))
        queue |= {task: results.get(task, []) for task in self._task_ids(chosen)}
        order.lead_with(queue, state.round)
        for task, result in self._results(self._task_ids(kept)).items():
            order.keep(task, result, state.round)
        self.queue = [id for id in (*unaided, *chosen, *kept) if tasks[id].id]
        state.queue = [*queue, *self._task_ids(kept)]
        state.drawn = self._task_ids(drawn)

    def _worth_keeping(
        self, scores: Mapping[int, float], best: Collection[int], leading: Collection[int]
    ) -> list[int]:
        """The items that a team would be served next anyway, as long as they are among the best.

        Each place in a queue costs a request, and a team's round is mostly those.
        """
        state = self._state
        blank = self._by_item(dict.fromkeys(state.drawn))
        if not state.open:
            return []
        by_item = self._by_item({task: scores[task] for task in scores.keys() - set(state.open)})
        waiting = sorted(by_item.keys() - self._data.labelled.keys(), key=by_item.__getitem__)
        others = (id for id in waiting if id not in leading)
        return list(takewhile(lambda id: id in best and id not in blank, others))

    def _is_worth_an_import(self, waiting: int, new: int) -> bool:
        """Whether to import now, and not once the encoder has brought more."""
        done, total = self._state.encoded
        # Our own tasks were made in order to be served.
        is_last_chance = done == total or self._served is not self._context
        return is_last_chance or waiting < 4 * len(self._state.queue) or new >= _WORTH_AN_IMPORT

    def _task_ids(self, items: Iterable[int]) -> list[int]:
        """The tasks of those items that have one."""
        stored = self._served.table.tasks
        task_ids = (self._data.tasks[id].id for id in items)
        return [task for task in task_ids if task in stored]

    def _by_item(self, by_task: Mapping[int, T]) -> dict[int, T]:
        tasks = self._served.table.tasks
        return {tasks[task].item.id: value for task, value in by_task.items() if task in tasks}

    def _results(self, task_ids: Iterable[int]) -> dict[int, list[Json]]:
        """The results to pre-fill, for those of the tasks that are encoded."""
        if not self._context.record.settings.allows.prefills:
            return {}
        stored = self._served.table.tasks
        tasks = [stored[id] for id in task_ids if stored[id].item.id in self._encoded]
        requests = [Request.of(task, self._served) for task in tasks]
        results = self.prefill.results(self._served, requests)
        return {task.id: result for task, result in zip(tasks, results, strict=True)}

    def _unaided(self, task: Task) -> list[Json]:
        request = Request.of(task, self._served)
        return of_the_whole_task(request.theirs, request.page)
