"""A project's random draws and audits, and which of the labelled items we chose on purpose."""

from collections.abc import Collection
from dataclasses import dataclass, field

from nextspan.evaluation.audit import Sampling
from nextspan.evaluation.random_sample import RandomSample
from nextspan.service.store.records import Record

MOST_ASKED = 100  # draws at a time


@dataclass
class Audit:
    """How one audit drew from people's work."""

    sampling: Sampling | None  # none if it took the likeliest errors
    rates: dict[int, float]  # each copy's `Draw.rate`, by its id


@dataclass
class Sample(RandomSample, Record):
    """Only the holder of the round's lock writes it."""

    key = "sample"
    counted: int | None = None  # labelled items at the last draw
    ranked: list[int] = field(default_factory=list)  # labelled items that were in our order
    # When the lead made the last request for draws that we have met.
    answered: float = 0
    wanted: int = 0  # of the draws that wait, those that the lead asked for
    audits: list[Audit] = field(default_factory=list)  # the latest last

    def audit_weights(self, read: Collection[int], labelled: int) -> dict[int, float]:
        """What each copy counts as evidence. An audit counts once half of it is `read`."""
        sampling = Sampling()
        for audit in self.audits:
            is_half_read = 2 * sum(id in read for id in audit.rates) >= len(audit.rates)
            if audit.sampling and (is_half_read or not sampling.rate):
                sampling = audit.sampling
        rates = (pair for audit in self.audits for pair in audit.rates.items())
        return {id: sampling.weight_of(rate, labelled) for id, rate in rates}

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
