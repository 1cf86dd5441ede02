"""When each of a project's jobs should run: the markers from which `workers.scheduler` decides.

A marker is an empty file whose modification time is its value. They are not in the database,
because they must work while that is locked or damaged, or the disk is full. Losing them is safe.

| Marker | Says |
|---|---|
| KIND | The job is asked for, since then |
| KIND-PART | A part of the job waits, which any worker may take |
| `running-KIND` | It has been taken, and has not ended. A job that was cut short is taken again |
| `rest-KIND` | It does not start before then |
| `crashed-KIND` | Its last run killed a worker |
| `force`, `running-force` | The round must learn, even if nothing seems to have changed |
| `poll` | A round looks for lost events then |
| `clock` | A job last began then. If that is in the future, the clock has been set back |
| `stage-NAME` | A round last began that stage then |
| `unanswered` | A worker has been waiting for Label Studio since then |
| `importing` | Imports are arriving, so no project writes to Label Studio before then |
"""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from nextspan.service.store.folder import Project, Store, names_in

LONGEST_IMPORT_PAUSE = 120  # seconds
_LONGEST_WAIT = 130  # seconds, by which a request to Label Studio has timed out
_SKEW = 5  # seconds by which the clocks of two machines may differ

# Each is told what this process is at: a kind, a project's id and perhaps a stage; or nothing.
listeners: list[Callable[[str], None]] = []


class PostponedError(Exception):
    """Ends a job that cannot go on now. It is no fault, and the job is run again."""


class Markers(NamedTuple):
    project: int
    times: Mapping[str, float]
    importing_until: float = 0

    def asked(self, kind: str) -> float | None:
        return self.times.get(kind)

    def parts(self, kind: str) -> list[str]:
        return _parts(self.times, kind)

    def is_running(self, kind: str) -> bool:
        return f"running-{kind}" in self.times

    def is_pending(self, kind: str) -> bool:
        return kind in self.times or self.is_running(kind)

    def has_work_but(self, *kinds: str) -> bool:
        """Whether another job is asked for or running, and not about to rest for long."""
        names = {name.removeprefix("running-").partition("-")[0] for name in self.times}
        jobs = names - {*kinds, "rest", "crashed", "force", "poll", "clock", "stage"}
        return any(self.rests_until(job) < time.time() + 1 for job in jobs)

    def stage(self) -> tuple[str, float] | None:
        """What a running round is at, and since when."""
        began = self.times.get("running-round")
        if began is None:
            return None
        stages = [(self.times[name], name) for name in _parts(self.times, "stage")]
        since, name = max(stages, default=(0, ""))
        return (name.removeprefix("stage-"), since) if since >= began else None

    def rests_until(self, kind: str) -> float:
        return self.times.get(f"rest-{kind}", 0)


def markers_of(project: Project) -> Markers:
    times = {}
    for name in names_in(project.schedule):
        times[name] = _time_of(project.schedule / name)
        if not times[name]:
            # A job took it just now, and must not seem to have ended.
            return markers_of(project)
    past = (when for name, when in times.items() if not name.startswith(("rest-", "poll")))
    if max(past, default=0) > (now := time.time()) + _SKEW:
        times = dict.fromkeys(times, now - 1)
        for name in times:
            with contextlib.suppress(OSError):
                os.utime(project.schedule / name, (now - 1, now - 1))
    return Markers(project.id, times, importing_until(project.store))


def has_work_but(store: Store, *kinds: str) -> bool:
    """Whether any project has another job to do."""
    return any(markers_of(project).has_work_but(*kinds) for project in store.projects())


def seconds_idle(store: Store) -> float:
    """The time since any project's round last had something to learn."""
    times = (_time_of(project.schedule / "stage-training") for project in store.projects())
    return time.time() - max(times, default=0)


def backlog(project: Project) -> list[str]:
    """The names of the chunks of text that wait for the encoder."""
    return _parts(names_in(project.schedule), "encode")


def ask(project: Project, kind: str = "round", *, force: bool = False) -> None:
    """Ask for a job. Without `force`, a round that finds nothing new ends at once."""
    if force:
        mark(project, "force")
    if not (project.schedule / kind).exists():
        mark(project, kind)
    wake_workers(project.store)


def take(project: Project, kind: str) -> bool:
    """Mark a job as running, so that asking is for another run. Returns whether it was asked."""
    with contextlib.suppress(FileNotFoundError):
        (project.schedule / kind).replace(project.schedule / f"running-{kind}")
    return (project.schedule / f"running-{kind}").exists()


def finish(project: Project, kind: str) -> None:
    unmark(project, f"running-{kind}", f"crashed-{kind}")


def rest(project: Project, kind: str, seconds: float) -> None:
    mark(project, f"rest-{kind}", seconds)


def mark(project: Project, name: str, delay: float = 0) -> None:
    _set(project.schedule / name, delay)


def unmark(project: Project, *names: str) -> None:
    for name in names:
        (project.schedule / name).unlink(missing_ok=True)


def pause_writes(store: Store, seconds: float) -> None:
    """On SQLite, a write to any project can make Label Studio drop an import's annotations."""
    if time.time() + seconds > importing_until(store):
        _set(store.importing, seconds)


def importing_until(store: Store) -> float:
    until = _time_of(store.importing)
    return until if until < time.time() + LONGEST_IMPORT_PAUSE + _SKEW else 0


def check_no_import(store: Store) -> None:
    if time.time() < importing_until(store):
        raise PostponedError


@contextlib.contextmanager
def unanswered(store: Store, seconds_so_far: float) -> Iterator[None]:
    """Note, for the block, that Label Studio keeps a worker waiting."""
    with contextlib.suppress(OSError):
        _set(store.unanswered, -seconds_so_far)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            store.unanswered.unlink()


def seconds_unanswered(store: Store) -> float:
    waited = time.time() - _time_of(store.unanswered)
    return waited if 0 < waited < _LONGEST_WAIT else 0  # a killed worker leaves its marker


def wake_workers(store: Store) -> None:
    """Touch the one file that idle workers watch, so that they read the markers again."""
    _set(store.wake_up)


def last_wake_up(store: Store) -> float:
    return _time_of(store.wake_up)


def announce(*words: object) -> None:
    """Tell the `listeners` what this process is at, so that a crash can be placed."""
    for listener in listeners:
        listener(" ".join(map(str, words)))


def _parts(names: Iterable[str], kind: str) -> list[str]:
    return sorted(name for name in names if name.startswith(f"{kind}-"))


def _time_of(marker: Path) -> float:
    """A marker's time. It is opened, since NFS answers a plain `stat` from its cache."""
    try:
        with marker.open("rb") as file:
            return os.fstat(file.fileno()).st_mtime
    except FileNotFoundError:
        return 0


def _set(marker: Path, delay: float = 0) -> None:
    if not marker.exists():
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    with contextlib.suppress(FileNotFoundError):  # a job has taken it already
        os.utime(marker, (time.time() + delay,) * 2)
