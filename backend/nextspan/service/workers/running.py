"""How one job is run and accounted for. The embedded worker and RQ's both come here.

A job carries only a project's id, checks under a lock that it is still wanted, and is safe to
repeat. What is due is read from the data folder, so a lost job is simply found again.
"""

import contextlib
import errno
import logging
import time
import traceback
from collections.abc import Callable

from nextspan.errors import NextspanError
from nextspan.service.jobs import encode, estimate, refine, refresh, reviewing, round, whole
from nextspan.service.jobs.attach import StrangerError
from nextspan.service.project import agenda, outcomes
from nextspan.service.project.folder import Project, Store
from nextspan.service.workers import due
from nextspan.settings import Settings

log = logging.getLogger(__name__)

_SLOW_JOBS: dict[str, Callable[[Project, Settings], None]] = {
    "estimate": estimate.run,
    "refine": refine.run,
    "review": reviewing.run,
    "refresh": refresh.run,
    "corpus": whole.run,
}

# Each is told what this process is at: a kind, a project's id and perhaps a stage; or nothing.
listeners: list[Callable[[str], None]] = []


def run_job(kind: str, project_id: int, settings: Settings | None = None) -> None:
    settings = settings or Settings.from_environment()
    project = Store(settings.data_dir).project(project_id)
    if not project.exists():
        return
    part = next(encode.free_slices(project), "") if kind == "encode" else ""
    try:
        with project.locked(f"{kind}-{part}" if part else kind, wait=0.2) as held:
            if held and due.due_at(kind, agenda.facts_of(project)) <= time.time():
                _announce(kind, project_id)
                _run(project, kind, part, settings)
    except StrangerError as error:
        log.warning("%s", error)
        project.remove()
    finally:
        _announce()
    agenda.ring(project.store)


def note_crash(store: Store, announced: str) -> None:
    """For whoever saw a worker die, with what that worker last announced."""
    kind, id, *stage = announced.split()
    project = store.project(int(id))
    during = f"a round, while {stage[0]}" if stage else f"the {kind} job"
    message = f"A worker died during {during}. It may have run out of memory, or been killed."
    with contextlib.suppress(OSError):
        failures = outcomes.note_failure(project, kind, message)
        agenda.rest(project, kind, due.rest_after_crash(failures))
        agenda.note_crash(project, kind)
        outcomes.count_job(project, kind, 0, failed=True)
        agenda.ring(store)


def _run(project: Project, kind: str, part: str, settings: Settings) -> None:
    started, failures = time.monotonic(), 0
    try:
        outcomes.make_room(project, kind)
        agenda.take(project, kind)
        # Should this job kill the whole service, other projects go first after the restart.
        agenda.rest(project, kind, 0)
        if kind == "round":
            _round(project, settings)
        elif kind == "encode":
            encode.run(project, settings, part)
        else:
            _SLOW_JOBS[kind](project, settings)
            agenda.rest(project, kind, due.rest_after(kind, time.monotonic() - started))
        outcomes.note_success(project, kind)
    except StrangerError:
        raise
    except agenda.ImportUnderWayError:
        agenda.ask(project, kind)
    except Exception as error:
        failures = outcomes.note_failure(project, kind, _explained(error, settings))
        retry = due.retry_after(failures, settings.poll_seconds)
        with contextlib.suppress(OSError):
            # An event may mean that a round's fault is mended, so it need not wait for the retry.
            agenda.rest(project, kind, 0.5 if kind == "round" else retry)
            if kind == "round":
                agenda.poll_in(project, retry)
    if not failures or kind == "round":
        agenda.finish(project, kind)
    outcomes.count_job(project, kind, time.monotonic() - started, failed=bool(failures))


def _round(project: Project, settings: Settings) -> None:
    ending = round.run(project, settings, lambda stage: _announce("round", project.id, stage))
    polled = sum(map(agenda.is_polled, project.store.projects()))
    agenda.poll_in(
        project, due.poll_after(settings.poll_seconds, polled) if ending.polled else None
    )
    agenda.rest(project, "round", due.rest_after("round", ending.seconds))


def _announce(*words: object) -> None:
    for listener in listeners:
        listener(" ".join(map(str, words)))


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
