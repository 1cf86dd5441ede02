"""Following the data folder, at almost no cost while nothing happens."""

import time
from collections.abc import Sequence

from nextspan.service.jobs import encode
from nextspan.service.project import agenda
from nextspan.service.project.folder import Store
from nextspan.service.workers.due import Job, due

_LOOK_AGAIN_SECONDS = 10  # in case a ring was lost, as on a network's file system


class Watch:
    def __init__(self, store: Store, kinds: Sequence[str]):
        self.store, self.kinds = store, kinds
        self._rung, self._next = -1, 0.0

    def free_jobs(self) -> list[Job]:
        """Those that are due, and that no worker has."""
        rung, now = agenda.last_rung(self.store), time.time()
        if rung == self._rung and now < self._next:
            return []
        jobs, later = due(map(agenda.facts_of, self.store.projects()), self.kinds, now)
        free = [job for job in jobs if self._is_free(job)]
        # A job's end rings, unless its worker is killed with it.
        wait = 0 if free else 1 if jobs else _LOOK_AGAIN_SECONDS
        self._rung, self._next = rung, min(later, now + wait)
        return free

    def _is_free(self, job: Job) -> bool:
        project = self.store.project(job.project)
        if job.kind == "encode":
            return any(encode.free_slices(project))
        return not project.is_busy(job.kind)
