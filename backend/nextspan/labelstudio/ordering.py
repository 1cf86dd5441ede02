"""Task order, through the scores of our predictions: Label Studio serves the lowest first.

A task has at most one ranked prediction, which is updated in place and never deleted, because
deleting one that an annotator has open makes Submit fail. Each round's scores lie below all the
earlier ones, so earlier queues fall back into the reserve without a write.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.labelstudio.client import LabelStudio, LabelStudioError
from nextspan.labelstudio.results import REGION_PREFIX

RESERVE = 600
_LOW_RESERVE = 400
_FIRST_FLOOR = 0.5
_STEP = 1e-8  # between two places, as a share of the floor, which therefore never reaches zero
_LAST = 0.9  # the score of what has left the top
_DEMOTED_AT_ONCE = 20

Results = Callable[[Sequence[int]], list[list[Json]]]


@dataclass
class Ledger:
    """What Label Studio holds under our version, as far as we know."""

    version: str = ""
    rows: dict[int, tuple[int, float]] = field(default_factory=dict)  # by task: id and score
    total: int = -1  # the project's predictions, of every version
    others: int = 0  # those that other models made

    @property
    def floor(self) -> float:
        return min((score for _, score in self.rows.values() if score > 0), default=_FIRST_FLOOR)


class Order:
    def __init__(self, client: LabelStudio, project: int, ledger: Ledger):
        self.client, self.project, self.ledger = client, project, ledger

    def read(self, version: str) -> None:
        listed = self.client.get("/api/predictions/", project=self.project)
        ours = [row for row in listed if row["model_version"] == version]
        ids = (str(region.get("id")) for row in ours for region in row["result"] or [])
        if not all(name.startswith(REGION_PREFIX) for name in ids):
            raise NextspanError(
                f"Another model's predictions have the version {version!r}, which is this "
                "backend's name. Rename the backend under Settings > Model."
            )
        self.ledger.rows = {row["task"]: (row["id"], row["score"] or 0.0) for row in ours}
        self.ledger.version, self.ledger.total = version, len(listed)
        own = (version, live_version(version))
        self.ledger.others = sum(row["model_version"] not in own for row in listed)

    def lead_with(self, queue: Sequence[int], results: Sequence[list[Json]]) -> None:
        """Put these tasks before all others, first one first."""
        floor = min(self.ledger.floor, _FIRST_FLOOR)
        for place, (task, result) in enumerate(zip(queue, results, strict=True)):
            # Room is left for a reserve between this queue and the one before.
            score = floor * (1 - _STEP * (len(queue) + RESERVE + 1 - place))
            self._write(task, score, result)

    def demote(self, tasks: Collection[int]) -> bool:
        """Send tasks to the back, a few at a time. Returns whether more are waiting."""
        rows = self.ledger.rows
        ahead = sorted((rows[task][1], task) for task in rows.keys() & tasks)
        ahead = [(score, task) for score, task in ahead if score < _LAST]
        for _, task in ahead[:_DEMOTED_AT_ONCE]:
            self._write(task, _LAST, None)
        return len(ahead) > _DEMOTED_AT_ONCE

    def top_up(
        self, queue: Sequence[int], ranked: Sequence[int], last: Sequence[int], results: Results
    ) -> None:
        """Import a reserve behind the queue; `last` is used once the ranked tasks run out."""
        rows = self.ledger.rows
        added = [task for task in ranked if task not in rows][:RESERVE]
        spare = [task for task in last if task not in rows][: RESERVE - len(added)]
        if not added and not spare:
            return
        start = max((rows[task][1] for task in queue if task in rows), default=_FIRST_FLOOR)
        scores = [start * (1 + _STEP * place) for place in range(1, len(added) + 1)]
        scores += [_LAST + 0.1 * place / RESERVE for place in range(len(spare))]
        body = [
            {"task": task, "score": score, "result": result, "model_version": self.ledger.version}
            for task, score, result in zip(
                added + spare, scores, results(added + spare), strict=True
            )
        ]
        path = f"/api/projects/{self.project}/import/predictions"
        created = self.client.call("POST", path, body)["created"]
        self.read(self.ledger.version)  # an import does not tell its rows' ids
        if created < len(body):
            raise NextspanError(
                f"Label Studio kept {created} of {len(body)} predictions. This happens when the "
                "labelling config changes during a round."
            )

    def is_low(self, waiting: Collection[int]) -> bool:
        """An import costs Label Studio a recount of the project, so it is done rarely."""
        return len(self.ledger.rows.keys() & waiting) < _LOW_RESERVE

    def _write(self, task: int, score: float, result: list[Json] | None) -> None:
        body: Json = {"task": task, "score": score} | ({} if result is None else {"result": result})
        if task in self.ledger.rows:
            try:
                row = self.ledger.rows[task][0]
                self.client.call("PATCH", f"/api/predictions/{row}/", body)
                self.ledger.rows[task] = row, score
                return
            except LabelStudioError as error:
                if error.status != 404:
                    raise
        body = {"result": [], "model_version": self.ledger.version, **body}
        self.ledger.rows[task] = self.client.call("POST", "/api/predictions/", body)["id"], score
        self.ledger.total += 1


def live_version(title: str) -> str:
    """The version of what `/predict` answers, which must not join the queue."""
    return f"{title}-live"
