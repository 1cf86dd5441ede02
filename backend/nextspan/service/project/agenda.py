"""What is asked of a project, and when: the facts from which `workers.due` decides.

Each is an empty file whose time is its value, so setting one again needs no free space.

| Marker | Says |
|---|---|
| KIND | The job is asked for, since then |
| `running-KIND` | It has been taken, and has not ended. A job that was cut short is taken again |
| `rest-KIND` | It does not start before then |
| `crashed-KIND` | Its last run killed a worker |
| `force`, `running-force` | The round must learn, even if nothing seems to have changed |
| `poll` | A round looks for lost events then |
| `importing` | Imports are arriving, so no project writes to Label Studio before then |
"""

import contextlib
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from nextspan.service.project.folder import Project, Store, names_in

# The kinds of job, each group in order of priority.
QUICK, SLOW = ("round", "encode"), ("estimate", "refine", "review", "refresh", "corpus")
KINDS = (*QUICK, *SLOW)
WRITING = ("round", "refresh")  # to Label Studio


class ImportUnderWayError(Exception):
    """Ends a job that was about to write. It is no fault, and the job is run again."""


class Facts(NamedTuple):
    project: int
    markers: Mapping[str, float]
    slices: int = 0  # of text that waits for the encoder
    importing_until: float = 0

    def asked(self, kind: str) -> float | None:
        return self.markers.get(kind)

    def is_running(self, kind: str) -> bool:
        return f"running-{kind}" in self.markers

    def is_pending(self, kind: str) -> bool:
        return kind in self.markers or self.is_running(kind)

    def rests_until(self, kind: str) -> float:
        return self.markers.get(f"rest-{kind}", 0)

    def has_crashed(self, kind: str) -> bool:
        return f"crashed-{kind}" in self.markers

    @property
    def poll(self) -> float | None:
        return self.markers.get("poll")


def facts_of(project: Project) -> Facts:
    slices, markers = len(project.slices()), {}
    for name in names_in(project.markers):
        try:
            markers[name] = os.stat(f"{project.markers}/{name}").st_mtime
        except FileNotFoundError:  # a job took it just now, and must not seem to have ended
            return facts_of(project)
    return Facts(project.id, markers, slices, importing_until(project.store))


def ask(project: Project, kind: str = "round", *, force: bool = False) -> None:
    """Without `force`, a round that finds nothing new ends at once."""
    if force:
        _set(project.markers / "force")
    if not (project.markers / kind).exists():
        _set(project.markers / kind)
    ring(project.store)


def take(project: Project, kind: str) -> bool:
    """From here on, asking is for another run. Returns whether this one was asked for."""
    with contextlib.suppress(FileNotFoundError):
        (project.markers / kind).replace(project.markers / f"running-{kind}")
    return (project.markers / f"running-{kind}").exists()


def show_running(project: Project, kind: str) -> None:
    _set(project.markers / f"running-{kind}")


def finish(project: Project, kind: str) -> None:
    for name in (f"running-{kind}", f"crashed-{kind}"):
        (project.markers / name).unlink(missing_ok=True)


def rest(project: Project, kind: str, seconds: float) -> None:
    _set(project.markers / f"rest-{kind}", seconds)


def note_crash(project: Project, kind: str) -> None:
    _set(project.markers / f"crashed-{kind}")


def poll_in(project: Project, seconds: float | None) -> None:
    """With `None`, only an event brings the next round."""
    if seconds is None:
        (project.markers / "poll").unlink(missing_ok=True)
    else:
        _set(project.markers / "poll", seconds)


def is_polled(project: Project) -> bool:
    return os.path.exists(f"{project.markers}/poll")


def hold_writes(store: Store, seconds: float) -> None:
    """On SQLite, a write to any project can make Label Studio drop an import's annotations."""
    if time.time() + seconds > importing_until(store):
        _set(store.importing, seconds)


def importing_until(store: Store) -> float:
    try:
        return os.stat(store.importing).st_mtime
    except FileNotFoundError:
        return 0


def check_no_import(store: Store) -> None:
    if time.time() < importing_until(store):
        raise ImportUnderWayError


def ring(store: Store) -> None:
    """Idle workers watch this one file, and read the facts again when its time changes."""
    _set(store.bell)


def last_rung(store: Store) -> int:
    try:
        return store.bell.stat().st_mtime_ns
    except FileNotFoundError:
        return 0


def _set(marker: Path, delay: float = 0) -> None:
    if not marker.exists():
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    with contextlib.suppress(FileNotFoundError):  # a job has taken it already
        os.utime(marker, (time.time() + delay,) * 2)
