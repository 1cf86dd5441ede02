"""Following the data folder, at almost no cost while nothing happens."""

import time
from collections.abc import Sequence

from nextspan.service.store import schedule
from nextspan.service.store.studios import store_for
from nextspan.service.workers.runner import free_lock
from nextspan.service.workers.scheduler import Job, due
from nextspan.settings import Settings

_LOOK_AGAIN_SECONDS = 10  # in case a wake-up was lost, as on a network's file system


class Watch:
    def __init__(self, settings: Settings, kinds: Sequence[str]):
        self.settings = settings
        self.kinds = kinds
        self.store = store_for(settings)
        self._woken = -1.0
        self._next = 0.0

    def free_jobs(self) -> list[Job]:
        """The jobs that are due, and that no worker has."""
        woken = schedule.last_wake_up(self.store)
        tick = time.monotonic()
        if woken == self._woken and tick < self._next:
            return []
        self.store = store_for(self.settings)
        now = time.time()
        jobs, later = due(map(schedule.markers_of, self.store.projects()), self.kinds, now)
        free = [job for job in jobs if free_lock(self.store.project(job.project), job.kind)]
        # A job's end wakes us, unless its worker is killed with it.
        wait = 0 if free else 1 if jobs else _LOOK_AGAIN_SECONDS
        self._woken = woken
        self._next = tick + min(later - now, wait)
        return free
