"""Which jobs are due, and how one is run. The embedded worker and RQ's both come here.

A job carries only a project's id, checks under a lock that it is still wanted, and is safe to
repeat. What is due is read from the data folder, so a lost job is simply found again.
"""

import contextlib
import errno
import logging
import time
import traceback
from collections.abc import Callable, Iterator
from typing import NamedTuple

from nextspan.errors import NextspanError
from nextspan.labelstudio.client import LabelStudio, client_for
from nextspan.service.jobs import encode as backlog
from nextspan.service.jobs import estimate as estimates
from nextspan.service.jobs import reviewing as reviews
from nextspan.service.jobs import round as rounds
from nextspan.service.project.folder import Project, Store
from nextspan.service.project.material import cache_of, material_of
from nextspan.service.web import metrics
from nextspan.settings import Settings

log = logging.getLogger(__name__)

QUICK, SLOW = ("round", "encode"), ("estimate", "review")  # each in order of priority
_REST = {"estimate": 1, "review": 3}  # times a job's own length, before the next of its kind
_LONGEST_REST = 300
_GATHER_SECONDS = 0.1  # events that follow this closely share a round


class Job(NamedTuple):
    kind: str
    project: int


def due_jobs(store: Store, kinds: tuple[str, ...]) -> Iterator[Job]:
    """By priority, and within a kind the project that has waited longest first."""
    projects = store.projects()
    for kind in kinds:
        for project in sorted(projects, key=lambda each: each.marker(f"rest-{kind}").time or 0):
            if _is_due(project, kind) and (kind == "encode" or not project.is_busy(kind)):
                yield Job(kind, project.id)


def run_job(kind: str, project_id: int, settings: Settings | None = None) -> None:
    settings = settings or Settings.from_environment()
    store = Store(settings.data_dir)
    project = store.project(project_id)
    part = next(backlog.free_slices(project), "") if kind == "encode" else ""
    with project.locked(f"{kind}-{part}" if part else kind, wait=0.2) as held:
        if not held or not _is_due(project, kind, holding=True):
            return
        work: dict[str, Callable[[], None]] = {
            "round": lambda: _round(store, project, settings),
            "encode": lambda: backlog.encode_slice(project, part, settings.cache_dir),
            "estimate": lambda: _estimate(project, settings),
            "review": lambda: reviews.review(project, _client(settings), settings),
        }
        with _accounted(project, kind, settings):
            work[kind]()


def died(project: Project, kind: str) -> str | None:
    """What to say if a worker left this job unfinished. Ask only while its lock is free."""
    stages = project.marked("stage-") if kind == "round" else []
    if stages or (kind in SLOW and project.marker(f"running-{kind}")):
        during = f"a round, while {stages[0]}" if stages else f"the {kind} job"
        return f"A worker died during {during}. It may have run out of memory, or been killed."
    return None


def _is_due(project: Project, kind: str, *, holding: bool = False) -> bool:
    now = time.time()
    if (project.marker(f"rest-{kind}").time or 0) > now:
        return False
    if kind == "encode":
        return bool(backlog.slices(project)) if holding else any(backlog.free_slices(project))
    if kind in SLOW:
        return bool(project.marker(kind) or project.marker(f"running-{kind}"))
    woken = (project.marker("wake").time or now) + _GATHER_SECONDS < now
    return woken or (project.marker("poll").time or 0) < now


def _round(store: Store, project: Project, settings: Settings) -> None:
    # An event from here on asks for another round.
    for asked, taken in (("wake", "waking"), ("force", "forced")):
        if project.marker(asked):
            project.marker(taken).set()
            project.marker(asked).clear()
    project.marker("poll").set()
    rounds.run_round(store, project, _client(settings), settings)
    project.marker("forced").clear()


def _estimate(project: Project, settings: Settings) -> None:
    state = project.state()
    if state.settings.clusters:
        cache = cache_of(project, settings.cache_dir, state.settings.recipe.encoding)
        material = material_of(project, state, settings)
        ready = material.ready(cache, state.config.labels)
        estimates.estimate(project, ready.lesson, state.settings.positive_set)
        project.wake()


@contextlib.contextmanager
def _accounted(project: Project, kind: str, settings: Settings) -> Iterator[None]:
    """Record how a job went, and when the next of its kind may start."""
    started, failure = time.monotonic(), None
    if cause := died(project, kind):
        _record_failure(project, kind, cause)
    try:
        if not project.fault(kind)["time"]:
            project.set_fault(kind, {"message": None, "time": time.time(), "failures": 0})
        if kind in SLOW:
            # Should this job crash its worker, the next one does not run straight into it.
            project.marker(f"rest-{kind}").set(_back_off(project, kind, settings))
            project.marker(f"running-{kind}").set()
            project.marker(kind).clear()
        yield
    except Exception as error:
        failure = _explained(error, settings)
        _record_failure(project, kind, failure)
    else:
        if (fault := project.fault(kind))["failures"]:
            project.set_fault(kind, fault | {"failures": 0})
    seconds = time.monotonic() - started
    retry = _back_off(project, kind, settings)
    if kind == "round":
        project.marker("poll").set(retry if failure else settings.poll_seconds)
        if failure:
            project.marker("rest-round").set(0.5)
        project.set_stage(None)
        project.marker("waking").clear()
    else:
        rest = min(_REST.get(kind, 0) * seconds, _LONGEST_REST)
        project.marker(f"rest-{kind}").set(retry if failure else rest)
        if failure and kind in SLOW:
            project.marker(kind).set()
        project.marker(f"running-{kind}").clear()
    with contextlib.suppress(OSError):
        metrics.count_job(project, kind, seconds, failed=bool(failure or cause))


def _back_off(project: Project, kind: str, settings: Settings) -> float:
    return min(2.0 ** min(project.fault(kind)["failures"], 10), settings.poll_seconds)


def _record_failure(project: Project, kind: str, message: str) -> None:
    fault = project.fault(kind)
    if not fault["failures"] or fault["message"] != message:
        log.error("Project %d: %s", project.id, message)
    failures = fault["failures"] + 1
    with contextlib.suppress(OSError):
        project.set_fault(kind, {"message": message, "time": time.time(), "failures": failures})


def _explained(error: Exception, settings: Settings) -> str:
    if isinstance(error, NextspanError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full. Free some space for {settings.data_dir} and for temporary files."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or settings.data_dir}: {error.strerror}."
    # An unexpected error's own message may quote a task, so only its type and place are logged.
    log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return f"An unexpected {type(error).__name__} stopped a job. The log shows where."


def _client(settings: Settings) -> LabelStudio:
    return client_for(settings.label_studio_url, settings.label_studio_api_key)
