"""How one job is run and accounted for. The embedded worker and RQ's both come here.

A job carries only a project's id, checks under a lock that it is still wanted, and is safe to
repeat. What is due is read from the data folder, so a lost job is simply found again.
"""

import contextlib
import logging
import time
import traceback

from nextspan.core import files
from nextspan.errors import NextspanError, explain
from nextspan.service.context import Context
from nextspan.service.jobs.table import JOBS
from nextspan.service.store import Project, Store, outcomes, schedule, studios
from nextspan.service.sync.attach import NeverConnectedError
from nextspan.service.workers import scheduler
from nextspan.settings import Settings

log = logging.getLogger(__name__)


def run_job(kind: str, project_id: int, settings: Settings | None = None) -> None:
    settings = settings or Settings.from_environment()
    project = studios.store_for(settings).project(project_id)
    if not project.exists():
        return
    lock = free_lock(project, kind) or kind
    try:
        with project.locked(lock, wait=0.2) as held:
            if held and scheduler.due_at(kind, schedule.markers_of(project)) <= time.time():
                schedule.announce(kind, project_id)
                _run(project, kind, lock, settings)
    except NeverConnectedError as error:
        log.warning("%s", error)
        files.remove(project.folder)
    finally:
        schedule.announce()
    schedule.wake_workers(project.store)


def free_lock(project: Project, kind: str) -> str | None:
    """The lock under which a worker could run a job now: its kind's, or one of its parts'."""
    parts = schedule.markers_of(project).parts(kind) if JOBS[kind].in_parts else []
    return next((name for name in parts or [kind] if not project.is_busy(name)), None)


def note_crash(store: Store, announced: str) -> None:
    """Record that a worker died, given what it last announced."""
    kind, id, *stage = announced.split()
    project = store.project(int(id))
    during = f"a round, while {stage[0]}" if stage else f"the {kind} job"
    message = f"A worker died during {during}. It may have run out of memory, or been killed."
    failures = outcomes.note_job(project, kind, 0, message)
    with contextlib.suppress(OSError):
        schedule.rest(project, kind, scheduler.rest_after_crash(failures))
        schedule.mark(project, f"crashed-{kind}")
        schedule.wake_workers(store)


def _run(project: Project, kind: str, lock: str, settings: Settings) -> None:
    started = time.monotonic()
    job = JOBS[kind]
    fault = None
    try:
        outcomes.reserve(project, kind)
        schedule.take(project, kind)
        schedule.mark(project, "clock")
        # Should this job kill the whole service, other projects go first after the restart.
        schedule.rest(project, kind, 0)
        store = studios.identify(settings, register=True)
        if store != project.store:
            raise schedule.PostponedError  # it is another Label Studio's project
        context = Context(project, settings)
        seconds = job.run(context, lock) if job.in_parts else job.run(context)
        seconds = time.monotonic() - started if seconds is None else seconds
        schedule.rest(project, kind, job.rest(seconds))
    except NeverConnectedError:
        raise
    except schedule.PostponedError:
        schedule.ask(project, kind)
        if store != project.store:
            schedule.ask(store.project(project.id))
    except Exception as error:
        fault = _explained(error, settings)
    failures = outcomes.note_job(project, kind, time.monotonic() - started, fault)
    if fault:
        retry = scheduler.retry_after(failures, settings.poll_seconds)
        # An event may mean that a round's fault is mended, so it need not wait for the retry.
        schedule.rest(project, kind, 0.5 if kind == "round" else retry)
        if kind == "round" or project.db.damage_flag.exists():
            schedule.mark(project, "poll", retry)
    if not fault or kind == "round":
        schedule.finish(project, kind)


def _explained(error: Exception, settings: Settings) -> str:
    if isinstance(error, NextspanError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return explain(error, settings.data_dir)
    # An unexpected error's own message may quote a task, so only its type and place are logged.
    log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return f"An unexpected {type(error).__name__} stopped a job. The log shows where."
