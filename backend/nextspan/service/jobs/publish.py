"""From a round's ranking to what Label Studio holds: the queue, and the reserve behind it."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import cached_property, partial
from itertools import islice

import numpy as np

from nextspan.active.learning import Round
from nextspan.core import Json, Labels, NextspanError
from nextspan.labelstudio import PredictionIndex
from nextspan.labelstudio.api.ordering import Order, is_low
from nextspan.labelstudio.api.predictions import Predictions
from nextspan.labelstudio.results.passthrough import of_the_whole_task
from nextspan.service.jobs.order_watch import note_submits
from nextspan.service.jobs.prefill import result_of
from nextspan.service.store import EncodedData, ProjectData, Sample, open_index, schedule
from nextspan.service.store.context import Context
from nextspan.service.store.records import ProjectRecord

_SHORTEST, _LONGEST = 5, 60
_SPARE = 1.3  # places in a queue, for each task that was labelled during the last round
_ACTIVE = timedelta(minutes=10)
_WORTH_AN_IMPORT = 150  # tasks, while more are on their way from the encoder
# An import has Label Studio count every task again: for over a minute, with 100,000 of them.
_MOST_IMPORTED_INTO = 20_000
_LEAST_RESERVE, _ADDED_SINGLY = 2 * _LONGEST, 10  # rows at once, and then in each round


def predictions_of(context: Context, index: PredictionIndex) -> Predictions:
    """A writer of predictions that raises `PostponedError` while imports are arriving."""
    before_write = partial(schedule.check_no_import, context.project.store)
    return Predictions(context.client, context.project.id, index, before_write)


def plan_queue(context: Context, data: ProjectData) -> int:
    """Note the tasks that a team has open, and return a queue's length that lasts it a round.

    Each place costs a request, and an open task needs none. Label Studio does not tell which are
    open, but each Submit has opened the next one in our order.
    """
    state, active, target = context.state, _active_annotators(data), context.projects[-1]
    taken = sum(id in data.labelled for id in {*state.open, *state.queue})
    still_open, state.open = [id for id in state.open if id not in data.labelled], []
    if 2 * active > _SHORTEST and target.record.connection.orders:  # else the queue has room
        with open_index(target.project) as index:
            scores = Order(predictions_of(target, index), target.record.connection.title).scores
        closed = {*data.labelled, *still_open}
        served = sorted(scores.keys() - closed, key=scores.__getitem__)[: min(taken, active)]
        state.open = [*still_open, *served][-active:]
    return min(max(_SHORTEST, active, round(_SPARE * taken)), _LONGEST)


def _active_annotators(data: ProjectData) -> int:
    recent = [each for id in list(data.labelled)[:200] for each in data.tasks[id].annotations]
    times = [datetime.fromisoformat(each.updated) for each in recent]
    since = max(times) - _ACTIVE if times else None
    active = {a.annotator for a, time in zip(recent, times, strict=True) if since and time > since}
    return len(active)


def check_version(record: ProjectRecord, index: PredictionIndex) -> None:
    if record.connection.orders and index.shared:
        raise NextspanError(
            f"Another model's predictions have the version {record.connection.title!r}, which is "
            "this backend's name. Rename the backend under Settings > Model."
        )


class Publisher:
    """Publishes a round's ranking as predictions, in a project whose order is ours to set."""

    def __init__(self, context: Context, index: PredictionIndex, data: EncodedData, result: Round):
        self.project, self.record, self.state = context.project, context.record, context.state
        self.tasks, self.data = data.data.tasks, data.data
        self.encoded, self.result = data, result
        self.tagger = context.best_tagger() if self.state.collapsed else result.tagger
        own = context.projects[-1].record  # people are served in the passage project, if any
        self._served = context.projects[-1].table.tasks
        self._orders = own.connection.orders and not own.paused and not own.deleted
        title = own.connection.title if self._orders else ""
        self._order = Order(predictions_of(context.projects[-1], index), title)

    def publish_queue(self, length: int) -> None:
        """Publish the queue. Random tasks lead, with no spans: people accept what they see."""
        state, sample = self.state, Sample.of(self.project)
        if self._orders:
            note_submits(state, self._served, self._order.scores)
        queued, state.queue, state.drawn = len(state.queue) + len(state.open), [], []
        if self._orders:
            share, ranked = self.record.settings.random_share, self._order.scores
            asked = self.project.db.read("asked_draws")
            drawn = sample.advance(
                self.data, share=share, queued=queued, ranked=ranked, asked=asked
            )
            drawn = self._as_tasks(sample, drawn, length)
            sample.save(self.project)
            held = [id for id in state.held_in_queue if id in self._useful]
            fresh = (id for id in self._useful if id not in state.open)
            first = [*dict.fromkeys([*held, *islice(fresh, length)])][:length]
            chosen = [id for id in first if id not in drawn]
            results = self._results(chosen)
            queue = {id: self._unaided(id) for id in drawn if id not in state.open}
            queue |= {id: results.get(id, []) for id in chosen}
            self._order.lead_with(queue, state.round)
            state.queue, state.drawn = list(queue), drawn
        for name, warning in self.data.answers.warnings(sample.drawn).items():
            state.notice(name, warning)

    def top_up_reserve(self, project_size: int) -> bool:
        """Add to the reserve if it is low. Returns whether some is left for the next round."""
        if not self._orders:
            return False
        data, queue, useful, last = self.data, self.state.queue, self._useful, self._last()
        if self._order.demote(set(last) - set(queue)):
            schedule.ask(self.project, force=True)
        # A window moves on and leaves ranked tasks behind it, which count as reserve too.
        closed = {*data.labelled, *data.answers.unjudged, *last}
        waiting = self._order.scores.keys() - closed
        complete = data.whole_pool and len(self.result.ranking) == len(data.pool)
        unranked = len(useful) - len(waiting.intersection(useful))
        done, total = self.state.encoded
        no_more = done == total or data.passages  # those became tasks in order to be served
        wanted = len(waiting) < 4 * len(queue) or no_more or unranked >= _WORTH_AN_IMPORT
        scores = self._order.reserve(queue, useful, last * complete) if is_low(len(waiting)) else {}
        if project_size > _MOST_IMPORTED_INTO:
            more = _ADDED_SINGLY * (self.state.reading is None)  # a backlog is read first
            some = dict(islice(scores.items(), max(_LEAST_RESERVE - len(waiting), more)))
            self._order.add_singly(some, self._results(some), self.state.round)
            return len(some) < len(scores)
        if scores and wanted:
            self._order.top_up(scores, self._results(scores), self.state.round)
        return False

    def _as_tasks(self, sample: Sample, drawn: list[int], length: int) -> list[int]:
        """See to it that Label Studio has the draws and the queue as tasks. Returns the draws."""
        return drawn

    @cached_property
    def _useful(self) -> list[int]:
        return self._servable(self.result.ranking[: self.result.useful].tolist())

    def _last(self) -> list[int]:
        """The tasks to serve after all others."""
        return [
            *self._servable(self.result.ranking[self.result.useful :].tolist()),
            *self.data.last,
        ]

    def _servable(self, places: Iterable[int]) -> list[int]:
        closed = set(self.data.answers.unjudged)
        return [id for place in places if (id := self.encoded.ids[place]) not in closed]

    def _results(self, tasks: Iterable[int]) -> dict[int, list[Json]]:
        """The results to pre-fill, for those of the tasks that are encoded."""
        tagger, config, settings = self.tagger, self.record.config, self.record.settings
        if not settings.allows.prefills:
            return {}
        places = {id: place for place, id in enumerate(self.encoded.ids)}
        taggable = [id for id in tasks if id in places]
        batch = self.encoded.dataset.tasks.take(np.array([places[id] for id in taggable], np.int64))
        found: Sequence[Labels | None] = tagger.annotate(batch) if tagger else [None] * len(batch)
        return {
            task.id: result_of(tagger, task.page(config), own, task.shown_too(settings))
            for task, own in zip(map(self.tasks.__getitem__, taggable), found, strict=True)
        }

    def _unaided(self, id: int) -> list[Json]:
        task, record = self.tasks[id], self.record
        return of_the_whole_task(task.shown_too(record.settings), task.page(record.config))
