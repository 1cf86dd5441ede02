"""A project's random draws, and which of the labelled items we chose on purpose."""

from collections.abc import Collection
from dataclasses import dataclass, field

from nextspan.evaluation.random_sample import RandomSample
from nextspan.service.store.records import Record

MOST_ASKED = 100  # draws at a time


@dataclass
class Sample(RandomSample, Record):
    """Only a round writes it."""

    key = "sample"
    counted: int | None = None  # labelled items at the last draw
    ranked: list[int] = field(default_factory=list)  # labelled items that were in our order
    # When the lead made the last request for draws that we have met.
    answered: float = 0
    wanted: int = 0  # of the draws that wait, those that the lead asked for

    def forget(self, items: Collection[int]) -> None:
        """SQLite gives a deleted task's id to a later task, which was neither drawn nor ranked."""
        self.drawn = [id for id in self.drawn if id not in items]
        self.ranked = [id for id in self.ranked if id not in items]


@dataclass
class AskedDraws(Record):
    """The lead's last request to have so many draws wait."""

    key = "asked_draws"
    tasks: int = 0
    time: float | None = None
