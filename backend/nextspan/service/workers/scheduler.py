"""Which jobs are due: a pure function of the projects' markers and the time."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nextspan.service.jobs.table import JOBS
from nextspan.service.store.schedule import Markers

_GATHER_SECONDS = 0.03  # events that follow this closely share a round
_PAUSE = 1.5  # seconds without a round, after which a background job may start
_LONGEST_YIELD = 15  # seconds that it waits for such a pause
_LONGEST_AFTER_CRASH = 900


class Job(NamedTuple):
    kind: str
    project: int


def due_at(kind: str, markers: Markers) -> float:
    """When a job may start; infinity if nothing calls for it."""
    calls = [math.inf]
    if markers.is_running(kind) or markers.parts(kind):
        calls.append(0)
    asked = markers.asked(kind)
    if asked is not None:
        pause = min(markers.rests_until("round") + _PAUSE, asked + _LONGEST_YIELD)
        calls.append(asked + _GATHER_SECONDS if kind == "round" else pause * JOBS[kind].yields)
    if kind == "round":
        calls.append(markers.times.get("poll", math.inf))
    return max(min(calls), markers.rests_until(kind), markers.importing_until * JOBS[kind].writes)


def due(projects: Iterable[Markers], kinds: Sequence[str], now: float) -> tuple[list[Job], float]:
    """The jobs that may start, the most urgent first, and when the next of the others may.

    A job that killed its worker goes last. Within a kind, a mere poll goes after what was asked
    for, and then the project that has waited longest goes first.
    """
    ready = []
    later = math.inf
    for markers in projects:
        for rank, kind in enumerate(kinds):
            start = due_at(kind, markers)
            if start > now:
                later = min(later, start)
            else:
                is_poll = kind == "round" and not markers.is_pending(kind)
                place = f"crashed-{kind}" in markers.times, rank, is_poll, markers.rests_until(kind)
                ready.append((place, Job(kind, markers.project)))
    return [job for *_, job in sorted(ready)], later


def retry_after(failures: int, poll_seconds: float) -> float:
    return min(2.0 ** min(failures, 10), poll_seconds)


def rest_after_crash(failures: int) -> float:
    """The wait after a crash. That costs every project a new worker, so it grows fast."""
    return min(4.0 ** min(failures, 10) / 2, _LONGEST_AFTER_CRASH)
