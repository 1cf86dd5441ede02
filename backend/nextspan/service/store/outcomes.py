"""How each kind of job has gone in a project: its last fault, and the counts behind `/metrics`.

Each is written over a file of fixed size, so that a full disk or a damaged database can be told.
"""

import contextlib
import fcntl
import json
import logging
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path

from nextspan.core import files
from nextspan.service.store.folder import Project, names_in

log = logging.getLogger(__name__)

REPAIRED = "repaired"  # the kind of a fault that no job failed on
_BYTES = 4000


@dataclass
class Outcome:
    message: str | None = None  # of the last fault
    time: float = 0
    failures: int = 0  # in a row
    jobs: int = 0
    job_seconds: float = 0
    errors: int = 0


def of(project: Project) -> dict[str, Outcome]:
    """Each kind's outcome."""
    return {kind: _read(project.outcomes / kind) for kind in names_in(project.outcomes)}


@contextlib.contextmanager
def editing(project: Project, kind: str) -> Iterator[Outcome]:
    project.outcomes.mkdir(exist_ok=True)
    (path := project.outcomes / kind).touch()
    with path.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield (outcome := _read(path))
        content = json.dumps({"format": files.FORMAT, "outcome": astuple(outcome)})
        file.write(content.encode().ljust(_BYTES))
        file.truncate()


def reserve(project: Project, kind: str) -> None:
    """Make a kind's file while there is room for it."""
    if not (project.outcomes / kind).exists():
        with editing(project, kind):
            pass


def note_job(project: Project, kind: str, seconds: float, fault: str | None) -> int:
    """Count a job that has ended. Returns the failures in a row."""
    with contextlib.suppress(OSError), editing(project, kind) as last:
        if fault and (not last.failures or last.message != fault):
            log.error("Project %d: %s", project.id, fault)
        if fault:
            last.message = fault
            last.time = time.time()
            last.errors = last.errors + 1
        last.failures = last.failures + 1 if fault else 0
        last.jobs = last.jobs + 1
        last.job_seconds = last.job_seconds + seconds
        return last.failures
    return 1


def note_repair(project: Project, message: str) -> None:
    log.warning("Project %d: %s", project.id, message)
    with editing(project, REPAIRED) as last:
        last.message = message
        last.time = time.time()


def _read(path: Path) -> Outcome:
    return Outcome(*files.read_disposable(path).get("outcome", ()))
