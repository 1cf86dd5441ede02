"""What is due: a pure function of the projects' facts and the time."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nextspan.service.project.agenda import WRITING, Facts

_GATHER_SECONDS = 0.03  # events that follow this closely share a round
# These wait for a pause between rounds, since they take the processor and Label Studio from them.
_YIELDING, _PAUSE, _LONGEST_YIELD = ("review", "refresh"), 1.5, 15
_AFTER_A_POLL = 0.2
_REST = {"estimate": 1, "refine": 3, "review": 3, "refresh": 0.5}  # times a job's own length
_LONGEST_REST = 300
_LONGEST_AFTER_CRASH = 900
_POLLED_FREELY = 5  # projects; more take turns, so that being idle costs no more


class Job(NamedTuple):
    kind: str
    project: int


def due_at(kind: str, facts: Facts) -> float:
    """When a job may start; infinity if nothing calls for it."""
    calls = [math.inf]
    if facts.is_running(kind) or (kind == "encode" and facts.slices):
        calls.append(0)
    if (asked := facts.asked(kind)) is not None:
        pause = min(facts.rests_until("round") + _PAUSE, asked + _LONGEST_YIELD)
        calls.append(asked + _GATHER_SECONDS if kind == "round" else pause * (kind in _YIELDING))
    if kind == "round" and facts.poll is not None:
        calls.append(facts.poll)
    return max(min(calls), facts.rests_until(kind), facts.importing_until * (kind in WRITING))


def due(projects: Iterable[Facts], kinds: Sequence[str], now: float) -> tuple[list[Job], float]:
    """The jobs that may start, the most urgent first, and when the next of the others may.

    A job that killed its worker goes last. Within a kind, a mere poll goes after what was asked
    for, and then the project that has waited longest goes first.
    """
    ready, later = [], math.inf
    for facts in projects:
        for rank, kind in enumerate(kinds):
            if (start := due_at(kind, facts)) > now:
                later = min(later, start)
            else:
                place = (
                    rank,
                    kind == "round" and not facts.is_pending(kind),
                    facts.rests_until(kind),
                )
                ready.append((facts.has_crashed(kind), place, Job(kind, facts.project)))
    return [job for *_, job in sorted(ready)], later


def rest_after(kind: str, seconds: float) -> float:
    """Longer jobs get rarer, which leaves the processor to Label Studio and the encoder."""
    if kind == "round":
        return min(seconds**2 / 10, 2 * seconds, 120) or _AFTER_A_POLL
    return min(_REST.get(kind, 0) * seconds, _LONGEST_REST)


def retry_after(failures: int, poll_seconds: float) -> float:
    return min(2.0 ** min(failures, 10), poll_seconds)


def rest_after_crash(failures: int) -> float:
    """A crash costs every project a new worker, so this grows faster, and no event shortens it."""
    return min(4.0 ** min(failures, 10) / 2, _LONGEST_AFTER_CRASH)


def poll_after(poll_seconds: float, projects: int) -> float:
    return poll_seconds * max(1, projects / _POLLED_FREELY)
