"""Which of a project's predictions are ours. Only those are ever changed or deleted.

A version's name proves nothing, since a user's own model may have it too. Our spans are known by
their regions' ids, and a prediction without any by the signature in its score.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nextspan.core import Json, files
from nextspan.labelstudio.results.annotations import is_our_prediction, listed


class StoredPrediction(NamedTuple):
    task: int
    version: str
    score: float
    content: str  # a digest of its spans
    round: int = 0  # the last whose tagger was found to give these spans


@dataclass
class PredictionIndex:
    rows: dict[int, StoredPrediction] = field(default_factory=dict)  # by the prediction's id
    total: int = -1  # the project's predictions, of every model
    titles: list[str] = field(default_factory=list)  # the backend's names when all was last read
    shared: bool = False  # whether another model's rows have the last of them as their version

    def __post_init__(self) -> None:
        self.changed: set[int] = set()  # ids that are not saved yet
        self._by_task: dict[int, set[int]] = defaultdict(set)
        for id, row in self.rows.items():
            self._by_task[row.task].add(id)

    def owns(self, prediction: Json) -> bool:
        version = prediction["model_version"]
        if not self.is_ours(version):
            return False
        if is_our_prediction(prediction):
            return True
        # Without a region or a signature, it is ours if listed, or an empty answer of `/predict`.
        is_answer = version not in self.titles and prediction["score"] == 1
        return (is_answer or prediction["id"] in self.rows) and not listed(prediction["result"])

    def is_ours(self, version: str) -> bool:
        kinds = str, live_version, off_version, retired_version
        return any(version == kind(title) for title in self.titles for kind in kinds)

    def observe(self, task: int, predictions: Iterable[Json]) -> None:
        """Take in all that Label Studio holds for a task."""
        ours = {prediction["id"]: prediction for prediction in predictions if self.owns(prediction)}
        for id in self._by_task.get(task, set()) - ours.keys():
            self.drop(id)
        for id, theirs in ours.items():
            content = content_of(theirs["result"])
            row = StoredPrediction(task, theirs["model_version"], theirs["score"] or 0.0, content)
            known = self.rows.get(id, row)
            self.put(id, row._replace(round=known.round if known.content == row.content else 0))

    def row_of(self, task: int, version: str) -> int | None:
        ids = (id for id in self._by_task.get(task, ()) if self.rows[id].version == version)
        return min(ids, default=None)

    def put(self, id: int, row: StoredPrediction) -> None:
        self.total += id not in self.rows
        if self.rows.get(id) != row:
            self.changed.add(id)
        self.rows[id] = row
        self._by_task[row.task].add(id)

    def drop(self, id: int) -> None:
        self._by_task[self.rows.pop(id).task].discard(id)
        self.total -= 1
        self.changed.add(id)


def content_of(result: Any) -> str:
    """A hash of a result, without the scores that move in every round and would cost a rewrite."""
    unscored = ({key: value for key, value in r.items() if key != "score"} for r in listed(result))
    return files.digest([(r.get("from_name"), r.get("value") or r) for r in unscored])[:12]


def live_version(title: str) -> str:
    """The version of what `/predict` answers, which must not join the queue."""
    return f"{title}-live"


def off_version(title: str) -> str:
    """The version in a mode that does not pre-fill: `/predict` passes another model's spans on."""
    return f"{title}-off"


def retired_version(title: str) -> str:
    """The version of the emptied rows that `disconnect` leaves, in case their tasks are open."""
    return f"{title}-disconnected"
