"""Which of a project's predictions are ours. Only those are ever changed or deleted.

A version's name proves nothing, since a user's own model may have it too. Our spans are known by
their regions' ids, and a prediction without spans by a signature in its score's last bits.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nextspan import files
from nextspan.files import Json
from nextspan.labelstudio.results import is_our_region, listed

_SIGNATURE, _SIGNED_BITS = 0x6E737, 20  # they move a score by under 3e-10 of itself


class Row(NamedTuple):
    task: int
    version: str
    score: float
    content: str  # a digest of its spans
    round: int = 0  # the last whose tagger was found to give these spans


@dataclass
class Ledger:
    rows: dict[int, Row] = field(default_factory=dict)  # by the prediction's id
    total: int = -1  # the project's predictions, of every model
    titles: list[str] = field(default_factory=list)  # the backend's names when all was last read
    shared: bool = False  # whether another model's rows have the last of them as their version
    unsigned: bool = False  # whether format 1 may have left rows that are not listed yet

    def __post_init__(self) -> None:
        self.changed = False
        self._by_task: dict[int, set[int]] = defaultdict(set)
        for id, row in self.rows.items():
            self._by_task[row.task].add(id)

    def owns(self, prediction: Json) -> bool:
        version, regions = prediction["model_version"], listed(prediction["result"])
        live = version in (*map(live_version, self.titles), *map(off_version, self.titles))
        if not live and version not in self.titles:
            return False
        if regions:
            return all(map(is_our_region, regions))
        score = prediction["score"] or 0
        return prediction["id"] in self.rows or (score == 1 if live else score == signed(score) > 0)

    def is_ours(self, version: str) -> bool:
        return any(version in (t, live_version(t), off_version(t)) for t in self.titles)

    def observe(self, task: int, predictions: Iterable[Json]) -> None:
        """Take in all that Label Studio holds for a task."""
        ours = {each["id"]: each for each in predictions if self.owns(each)}
        for id in self._by_task.get(task, set()) - ours.keys():
            self.drop(id)
        for id, each in ours.items():
            row = Row(task, each["model_version"], each["score"] or 0.0, content_of(each["result"]))
            known = self.rows.get(id, row)
            self.put(id, row._replace(round=known.round * (known.content == row.content)))

    def row_of(self, task: int, version: str) -> int | None:
        ids = (id for id in self._by_task.get(task, ()) if self.rows[id].version == version)
        return min(ids, default=None)

    def put(self, id: int, row: Row) -> None:
        self.total += id not in self.rows
        self.changed |= self.rows.get(id) != row
        self.rows[id] = row
        self._by_task[row.task].add(id)

    def drop(self, id: int) -> None:
        self._by_task[self.rows.pop(id).task].discard(id)
        self.total, self.changed = self.total - 1, True

    def adopt_unsigned(self, predictions: Collection[Json]) -> None:
        """Format 1 signed nothing, but it never began in a version that another model had."""
        shared = {p["model_version"] for p in predictions if p["result"] and not self.owns(p)}
        for each in predictions:
            version, score = each["model_version"], each["score"] or 0
            if version in {*self.titles} - shared and (0.4 < score <= 0.51 or 0.9 <= score < 1):
                self.put(each["id"], Row(each["task"], version, score, content_of(each["result"])))
        self.unsigned = False


def signed(score: float) -> float:
    fraction, exponent = math.frexp(score)
    bits = int(math.ldexp(fraction, 53)) >> _SIGNED_BITS << _SIGNED_BITS
    return math.ldexp(bits | _SIGNATURE, exponent - 53) if score else score


def content_of(result: Any) -> str:
    """A span's confidence is left out: it moves in every round, and a rewrite costs a request."""
    return files.digest([(each["from_name"], each["value"]) for each in listed(result)])[:12]


def live_version(title: str) -> str:
    """The version of what `/predict` answers, which must not join the queue."""
    return f"{title}-live"


def off_version(title: str) -> str:
    """The version in a mode that does not pre-fill: `/predict` passes another model's spans on."""
    return f"{title}-off"
