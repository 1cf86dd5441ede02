"""The same jobs through RQ: `serve` sends what is due, and `nextspan worker` runs it.

A worker keeps a project's texts and fit in memory. So the jobs of one **lane** run one at a time,
and go first to the worker that ran the last of them, in a queue of its own.
"""

import contextlib
import logging
import os
import threading
import time
import uuid
from functools import partial
from typing import cast
from urllib.parse import urlsplit

from redis import Redis, RedisError
from rq import Queue, SimpleWorker
from rq.job import Job
from rq.serializers import JSONSerializer

from nextspan.core import files
from nextspan.errors import NextspanError, explain
from nextspan.service.jobs.table import JOBS, QUICK
from nextspan.service.store import schedule
from nextspan.service.store.studios import store_for
from nextspan.service.workers import runner
from nextspan.service.workers.watch import Watch
from nextspan.settings import Settings

log = logging.getLogger(__name__)

NO_WORKER = "No worker is taking jobs. Start `nextspan worker` with the settings of `serve`."
_PATIENCE_SECONDS = 20  # for a worker to start, or to take a job while it runs none
_LOYAL_SECONDS = 10  # that a job waits for its lane's worker, before any may take it
_FORGET_SECONDS = 86_400


def open_redis(settings: Settings) -> Redis:
    try:
        return Redis.from_url(settings.redis_url or "", socket_connect_timeout=3, socket_timeout=10)
    except ValueError:
        raise NextspanError("REDIS_URL should look like redis://localhost:6379/0.") from None


def unreachable(settings: Settings, error: RedisError) -> str:
    place = urlsplit(settings.redis_url or "").netloc.rpartition("@")[2]
    return f"Cannot use Redis at {place} ({type(error).__name__}). Check it, and REDIS_URL."


class _Names:
    """Our keys in Redis. They name the data folder and the Label Studio, as a worker's must."""

    def __init__(self, settings: Settings):
        self.redis = open_redis(settings)
        studio = files.digest(settings.label_studio_url)[:8]
        self.prefix = f"{store_for(settings).placeholder}-{studio}"

    def queue(self, name: str) -> Queue:
        """The queue of a kind of job, or of one worker."""
        return Queue(f"{self.prefix}-{name}", self.redis, serializer=JSONSerializer)

    def lane(self, kind: str, project: int | str) -> str:
        return f"{self.prefix}-worker-of-{JOBS[kind].lane or kind}-{project}"


class Dispatcher(threading.Thread):
    def __init__(self, settings: Settings):
        super().__init__(daemon=True)
        self.settings = settings
        self.names = _Names(settings)
        self.watch = Watch(settings, [*JOBS])
        self.trouble: str | None = None
        self._moved = time.monotonic()  # when jobs were last seen to be taken

    def run(self) -> None:
        while True:
            try:
                trouble = self._send()
            except RedisError as error:
                trouble = unreachable(self.settings, error)
            except OSError as error:
                trouble = explain(error, self.settings.data_dir)
            if trouble and trouble != self.trouble:
                log.error("%s", trouble)
            self.trouble = trouble
            time.sleep(0.5 if trouble else 0.05)

    def _send(self) -> str | None:
        stuck = False
        for kind, project in self.watch.free_jobs():
            if not self._offer(kind, project):
                stuck |= kind in QUICK
            elif kind in QUICK:
                self._moved = time.monotonic()
        if not stuck or self._any_at_work():
            self._moved = time.monotonic()
        return NO_WORKER if time.monotonic() - self._moved > _PATIENCE_SECONDS else None

    def _offer(self, kind: str, project: int) -> bool:
        """Send a job, unless its lane has one waiting or at work. Returns whether it was sent."""
        redis = self.names.redis
        key = self.names.lane(kind, project)
        lane = [job_kind for job_kind in JOBS if self.names.lane(job_kind, project) == key]
        if any(map(self.watch.store.project(project).is_busy, lane)):
            return False
        prefixes = tuple(f"{job_kind}-{project}-" for job_kind in lane)

        def waiting(queue: Queue) -> list[str]:
            return [id for id in queue.get_job_ids() if id.startswith(prefixes)]

        if any(waiting(self.names.queue(job_kind)) for job_kind in lane):
            return False
        worker = cast(bytes | None, redis.get(key))
        queue = self.names.queue(worker.decode() if worker else kind)
        for id in waiting(queue):
            is_late = time.time_ns() - int(id.rpartition("-")[2]) > _LOYAL_SECONDS * 1e9
            if is_late and queue.remove(id):  # unless the worker has taken it just now
                redis.delete(key, Job.key_for(id))
            return False
        # A failed job is retried from the data folder, with back-off, not by RQ.
        queue.enqueue(
            runner.run_job,
            args=(kind, project),
            job_id=f"{kind}-{project}-{time.time_ns()}",
            job_timeout=-1,
            result_ttl=0,
            failure_ttl=3600,
        )
        return True

    def _any_at_work(self) -> bool:
        # RQ goes on listing a killed worker for minutes; a lock is freed at once.
        projects = self.watch.store.projects()
        return any(p.is_busy(name) for p in projects for name in ("round", *schedule.backlog(p)))


class _Worker(SimpleWorker):
    """Runs jobs in its own process, and so keeps the encoder and compiled code between them."""

    max_connection_wait_time = 4  # seconds between two tries to reach Redis

    def request_stop(self, signum: int, frame: object) -> None:
        # Jobs are safe to cut short, so a signal ends the worker at once.
        os._exit(0)


def _claim(names: _Names, worker: str, announced: str) -> None:
    match announced.split():
        case [kind, project] if JOBS[kind].lane:
            with contextlib.suppress(RedisError):  # the job itself needs no Redis
                names.redis.set(names.lane(kind, project), worker, ex=_FORGET_SECONDS)


def work_from_redis(settings: Settings, kinds: tuple[str, ...]) -> None:
    names = _Names(settings)
    name = uuid.uuid4().hex
    schedule.listeners.append(partial(_claim, names, name))
    # Its own queue comes after those that a job falls back to, or it could starve them.
    laned = [kind for kind in kinds if JOBS[kind].lane]
    queues = [names.queue(queue_name) for queue_name in dict.fromkeys([*laned, name, *kinds])]
    while True:
        try:
            worker = _Worker(
                queues, connection=names.redis, serializer=JSONSerializer, worker_ttl=30
            )
            worker.work(logging_level="WARNING")
        except RedisError as error:
            log.error("%s", unreachable(settings, error))
        time.sleep(2)
