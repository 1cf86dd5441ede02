"""The kinds of job, in order of priority. The scheduler, the workers and the metrics read this."""

from collections.abc import Callable
from typing import NamedTuple

from nextspan.service.jobs import (
    aggregate,
    cluster,
    corpus,
    encode,
    llm,
    refresh,
    review,
    round,
    strengthen,
    tune,
)


class JobKind(NamedTuple):
    # Takes a `Context` and, if `in_parts`, the name of its part. It may return the seconds from
    # which its rest is worked out, in place of those that it took.
    run: Callable[..., float | None]
    # A project's jobs of one lane run one at a time, on the worker that holds it in memory.
    lane: str | None = "slow"
    rest: Callable[[float], float] = lambda seconds: 0  # before the next one of its kind
    process: str = "slow"  # or "quick", the main worker; or "llm", which mostly waits
    in_parts: bool = False  # whether it locks one of its parts, and not the whole kind
    writes: bool = False  # to Label Studio, so that it waits for imports to end
    yields: bool = False  # whether it waits for a pause between rounds


def _times(factor: float) -> Callable[[float], float]:
    return lambda seconds: min(factor * seconds, 300)


def _after_a_round(seconds: float) -> float:
    """A round's rest. Long rounds get rarer, which leaves the processor to Label Studio."""
    return min(seconds**2 / 10, 2 * seconds, 120) or 0.2


JOBS = {
    "round": JobKind(round.run, "round", _after_a_round, process="quick", writes=True),
    "encode": JobKind(encode.run, None, process="quick", in_parts=True),
    "cluster": JobKind(cluster.run, rest=_times(1)),
    "aggregate": JobKind(aggregate.run, rest=_times(3)),
    "review": JobKind(review.run, rest=_times(3), yields=True),
    "refresh": JobKind(refresh.run, rest=_times(0.5), writes=True, yields=True),
    "corpus": JobKind(corpus.run, None),
    "strengthen": JobKind(strengthen.run, rest=lambda _: 1, yields=True),
    "tune": JobKind(tune.run, yields=True),
    "llm": JobKind(llm.run, None, process="llm"),
}


def _kinds_run_in(process: str) -> tuple[str, ...]:
    return tuple(kind for kind, job in JOBS.items() if job.process == process)


QUICK = _kinds_run_in("quick")
SLOW = _kinds_run_in("slow")
CALLING = _kinds_run_in("llm")
