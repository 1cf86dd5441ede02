"""The last fit of each project that is at work, kept in the worker and renewed in a thread.

Nothing of it is stored: a worker that has none begins with a round from nothing.
"""

import contextlib
import logging
import threading
from dataclasses import dataclass
from pathlib import Path

from nextspan.active import incremental
from nextspan.active.learning import Dataset
from nextspan.service.store import Project, schedule
from nextspan.settings import Method

log = logging.getLogger(__name__)

_PROJECTS = 4  # a fit takes up to 100 MB


@dataclass
class _Kept:
    project: Project
    encoding: str | None
    fit: incremental.Fit | None = None
    wanted: tuple[Dataset, Method, int] | None = None
    is_awaited: bool = False  # whether a round should follow the next fit


# The least recently used project comes first.
_kept: dict[Path, _Kept] = {}
_fitting = threading.Lock()


def next_round(project: Project, dataset: Dataset, method: Method, batch: int) -> incremental.Step:
    encoding = method.spec.encoding.key() if method.spec.encoding else None
    kept = _kept.pop(project.folder, None)
    kept = kept if kept and kept.encoding == encoding else _Kept(project, encoding)
    step = incremental.next_round(dataset, method, before := kept.fit, seed=project.id, batch=batch)
    if step.fit is not before:
        # A fit that is still under way is now out of date.
        kept = _Kept(project, encoding, step.fit)
    if step.fit:
        kept.wanted = (dataset, method, batch) if step.wants_fit and kept.fit is before else None
        kept.is_awaited = not step.is_whole
        _kept[project.folder] = kept
        for folder in [*_kept][:-_PROJECTS]:
            del _kept[folder]
    return step


def renew(project: Project) -> None:
    """Begin the fit that the last round asked for, unless this worker is at one."""
    kept = _kept.get(project.folder)
    if kept and kept.wanted and _fitting.acquire(blocking=False):
        threading.Thread(target=_fit, args=(project, kept, *kept.wanted), daemon=True).start()
        kept.wanted = None
    elif kept and kept.is_awaited and not _fitting.locked():
        schedule.ask(project)


def release(project: Project) -> None:
    _kept.pop(project.folder, None)


def _fit(project: Project, kept: _Kept, dataset: Dataset, method: Method, batch: int) -> None:
    try:
        kept.fit = incremental.fit_from_scratch(dataset, method, seed=project.id, batch=batch).fit
    except Exception as error:
        # After an error, the next round trains from scratch, and reports the error if it recurs.
        log.warning("Project %d: a fit failed (%s)", project.id, type(error).__name__)
        kept.fit = None
    finally:
        _fitting.release()
    for other in [*_kept.values()]:
        if other.is_awaited and other.project.exists():
            with contextlib.suppress(OSError):
                schedule.ask(other.project)
