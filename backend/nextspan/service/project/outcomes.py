"""How a project's jobs went: each kind's last fault, and the counts behind `/metrics`."""

import contextlib
import json
import logging
import time
from typing import NamedTuple

from nextspan import files
from nextspan.service.project.folder import Project

log = logging.getLogger(__name__)

MENDED = "mended"  # the kind of a fault that no job failed on
_FAULT_BYTES = 4000


class Fault(NamedTuple):
    message: str | None = None
    time: float = 0
    failures: int = 0  # in a row; 0 once it is mended


def fault_of(project: Project, kind: str) -> Fault:
    return Fault(**files.read_disposable(project.fault(kind)))


def make_room(project: Project, kind: str) -> None:
    """A fault is written over a file of fixed size, so that a full disk can be reported."""
    if not project.fault(kind).exists():
        _write(project, kind, Fault())


def note_failure(project: Project, kind: str, message: str) -> int:
    """Returns the failures in a row."""
    before = fault_of(project, kind)
    if not before.failures or before.message != message:
        log.error("Project %d: %s", project.id, message)
    with contextlib.suppress(OSError):
        _write(project, kind, Fault(message, time.time(), before.failures + 1))
    return before.failures + 1


def note_success(project: Project, kind: str) -> None:
    if (fault := fault_of(project, kind)).failures:
        _write(project, kind, fault._replace(failures=0))


def note_mended(project: Project, message: str) -> None:
    _write(project, MENDED, Fault(message, time.time()))


def count_job(project: Project, kind: str, seconds: float, *, failed: bool) -> None:
    with contextlib.suppress(OSError), project.locked("counts", wait=5):
        counts = files.read_disposable(project.counts)
        before = counts.get(kind, [0, 0, 0])
        counts[kind] = [a + b for a, b in zip(before, (1, seconds, failed), strict=True)]
        files.write_json(project.counts, counts)


def _write(project: Project, kind: str, fault: Fault) -> None:
    path = project.fault(kind)
    path.touch()
    with path.open("r+b") as file:
        content = json.dumps({"format": files.FORMAT, **fault._asdict()})
        file.write(content.encode().ljust(_FAULT_BYTES))
        file.truncate()
