"""Task order, through the scores of our predictions: Label Studio serves the lowest first.

A task has at most one ranked prediction, which is updated in place and never deleted, because
deleting one that an annotator has open makes Submit fail. Each round's scores lie below all the
earlier ones, so earlier queues fall back into the reserve without a write.
"""

from collections.abc import Collection, Mapping, Sequence

from nextspan.core import Json
from nextspan.labelstudio.api.prediction_index import content_of
from nextspan.labelstudio.api.predictions import Predictions
from nextspan.labelstudio.results.signature import signed

Results = Mapping[int, list[Json]]  # by task
RESERVE = 600
_LOW_RESERVE = 400
_FIRST_FLOOR = 0.5
_STEP = 1e-8  # between two places, as a share of the floor, which therefore never reaches zero
LAST_PLACE = 0.9  # the score of what has left the top
_DEMOTED_AT_ONCE = 20


class Order:
    def __init__(self, predictions: Predictions, version: str):
        self.predictions = predictions
        self.version = version

    @property
    def scores(self) -> dict[int, float]:
        """Each ranked task's score."""
        rows = self.predictions.index.rows.values()
        return {row.task: row.score for row in rows if row.version == self.version}

    def lead_with(self, queue: Results, round: int) -> None:
        """Put these tasks, with these results, before all others, first one first."""
        floor = min([_FIRST_FLOOR, *filter(None, self.scores.values())])
        for place, (task, result) in enumerate(queue.items()):
            # Room is left for a reserve between this queue and the one before.
            score = signed(floor * (1 - _STEP * (len(queue) + RESERVE + 1 - place)))
            row = self._row_of(task)
            if row is None or not self.predictions.update(row, score, result, round):
                self.predictions.create(task, self.version, score, result, round)

    def keep(self, task: int, result: list[Json], round: int) -> None:
        """Leave a ranked task in its place, and write to it only if its spans have changed."""
        row = self._row_of(task)
        if row is not None and self.predictions.index.rows[row].content == content_of(result):
            self.predictions.confirm(row, round)
        else:
            self.rewrite(task, result, round)

    def rewrite(self, task: int, result: list[Json], round: int) -> None:
        """Give a task this result. It keeps its place, or else goes behind the queues."""
        row = self._row_of(task)
        rows = self.predictions.index.rows
        if row is None or not self.predictions.update(row, rows[row].score, result, round):
            self.predictions.create(task, self.version, signed(_FIRST_FLOOR), result, round)

    def demote(self, tasks: Collection[int]) -> bool:
        """Send tasks to the back, a few at a time. Returns whether more are waiting."""
        last = signed(LAST_PLACE)
        scores = self.scores
        ahead = [task for task in scores.keys() & tasks if scores[task] < min(last, LAST_PLACE)]
        for task in sorted(ahead, key=scores.__getitem__)[:_DEMOTED_AT_ONCE]:
            row = self._row_of(task)
            if row is not None:
                self.predictions.update(row, last)
        return len(ahead) > _DEMOTED_AT_ONCE

    def reserve(
        self, queue: Sequence[int], ranked: Sequence[int], last: Sequence[int]
    ) -> dict[int, float]:
        """Scores for more tasks behind the queue; `last` is used once the ranked ones run out."""
        scores = self.scores
        added = [task for task in ranked if task not in scores][:RESERVE]
        spare = [task for task in last if task not in scores][: RESERVE - len(added)]
        start = max((scores[task] for task in queue if task in scores), default=_FIRST_FLOOR)
        places = {task: start * (1 + _STEP * place) for place, task in enumerate(added, 1)}
        places |= {
            task: LAST_PLACE + 0.1 * place / (RESERVE + 1) for place, task in enumerate(spare, 1)
        }
        return {task: signed(score) for task, score in places.items()}

    def top_up(self, scores: Mapping[int, float], results: Results, round: int) -> None:
        """Import predictions for the reserve. A task without a result gets an empty one for now."""
        body = [{"task": id, "score": scores[id], "result": results.get(id, [])} for id in scores]
        self.predictions.import_all(self.version, body)
        for task in results:
            row = self._row_of(task)
            if row is not None:
                self.predictions.confirm(row, round)
        # An import drops a row that fails its checks, as what another model pre-filled may.
        dropped = {task: score for task, score in scores.items() if self._row_of(task) is None}
        self.add_singly(dropped, results, round)

    def add_singly(self, scores: Mapping[int, float], results: Results, round: int) -> None:
        """As `top_up`, for a project that is too large to import into."""
        for task, score in scores.items():
            result = results.get(task, [])
            checked = round if task in results else 0
            self.predictions.create(task, self.version, score, result, checked)

    def _row_of(self, task: int) -> int | None:
        return self.predictions.index.row_of(task, self.version)


def is_low(waiting: int) -> bool:
    """Whether the reserve needs topping up. An import makes Label Studio recount, so it is rare."""
    return waiting < _LOW_RESERVE
