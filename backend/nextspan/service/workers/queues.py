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

from nextspan.errors import NextspanError
from nextspan.service.project.agenda import KINDS, QUICK
from nextspan.service.project.folder import Store
from nextspan.service.workers import running
from nextspan.service.workers.watch import Watch
from nextspan.settings import Settings

log = logging.getLogger(__name__)

NO_WORKER = "No worker is taking jobs. Start `nextspan worker` with this REDIS_URL and data folder."
_PATIENCE_SECONDS = 20  # for a worker to start, or to take a job while it runs none
_LOYAL_SECONDS = 10  # that a job waits for its lane's worker, before any may take it
_FORGET_SECONDS = 86_400
# By kind. The others are shared out freely: encoding keeps nothing, and an export may take hours.
_LANES = {"round": "round"} | dict.fromkeys(("estimate", "refine", "review", "refresh"), "slow")


def open_redis(settings: Settings) -> Redis:
    try:
        return Redis.from_url(settings.redis_url or "", socket_connect_timeout=3)
    except ValueError:
        raise NextspanError("REDIS_URL should look like redis://localhost:6379/0.") from None


def unreachable(settings: Settings, error: RedisError) -> str:
    place = urlsplit(settings.redis_url or "").netloc.rpartition("@")[2]
    return f"Cannot use Redis at {place} ({type(error).__name__}). Check it, and REDIS_URL."


def queue_of(name: str, redis: Redis, store: Store) -> Queue:
    """Of a kind of job, or of one worker."""
    # Named for the data folder, so that a job reaches only workers that share it.
    return Queue(f"{store.placeholder}-{name}", redis, serializer=JSONSerializer)


def _lane(kind: str) -> str:
    return _LANES.get(kind, kind)


def _lane_key(store: Store, kind: str, project: int) -> str:
    return f"{store.placeholder}-worker-of-{_lane(kind)}-{project}"


class Dispatcher(threading.Thread):
    def __init__(self, settings: Settings):
        super().__init__(daemon=True)
        self.settings, self.store = settings, Store(settings.data_dir)
        self.redis = open_redis(settings)
        self.watch = Watch(self.store, KINDS)
        self.trouble: str | None = None
        self._moved = time.monotonic()  # when jobs were last seen to be taken

    def run(self) -> None:
        while True:
            try:
                trouble = self._send()
            except RedisError as error:
                trouble = unreachable(self.settings, error)
            except OSError as error:
                trouble = f"{self.settings.data_dir}: {error.strerror}."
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
        """Returns whether the job was sent now: not if its lane has one, waiting or at work."""
        lane = [each for each in KINDS if _lane(each) == _lane(kind)]
        if any(map(self.store.project(project).is_busy, lane)):
            return False
        prefixes = tuple(f"{each}-{project}-" for each in lane)

        def waiting(queue: Queue) -> list[str]:
            return [id for id in queue.get_job_ids() if id.startswith(prefixes)]

        if any(waiting(queue_of(each, self.redis, self.store)) for each in lane):
            return False
        worker = cast(bytes | None, self.redis.get(_lane_key(self.store, kind, project)))
        queue = queue_of(worker.decode() if worker else kind, self.redis, self.store)
        for id in waiting(queue):
            is_late = time.time_ns() - int(id.rpartition("-")[2]) > _LOYAL_SECONDS * 1e9
            if is_late and queue.remove(id):  # unless the worker has taken it just now
                self.redis.delete(_lane_key(self.store, kind, project), Job.key_for(id))
            return False
        # A failed job is retried from the data folder, with back-off, not by RQ.
        queue.enqueue(
            running.run_job,
            args=(kind, project),
            job_id=f"{kind}-{project}-{time.time_ns()}",
            job_timeout=-1,
            result_ttl=0,
            failure_ttl=3600,
        )
        return True

    def _any_at_work(self) -> bool:
        # RQ goes on listing a killed worker for minutes; a lock is freed at once.
        return any(
            project.is_busy(name)
            for project in self.store.projects()
            for name in ("round", *(f"encode-{each}" for each in project.slices()))
        )


class _Worker(SimpleWorker):
    """Runs jobs in its own process, and so keeps the encoder and compiled code between them."""

    def request_stop(self, signum: int, frame: object) -> None:
        """Jobs are safe to cut short, so a signal ends the worker at once."""
        os._exit(0)


def _claim(redis: Redis, store: Store, worker: str, announced: str) -> None:
    match announced.split():
        case [kind, project] if kind in _LANES:
            with contextlib.suppress(RedisError):  # the job itself needs no Redis
                redis.set(_lane_key(store, kind, int(project)), worker, ex=_FORGET_SECONDS)


def work_from_redis(settings: Settings, kinds: tuple[str, ...]) -> None:
    store, redis, name = Store(settings.data_dir), open_redis(settings), uuid.uuid4().hex
    running.listeners.append(partial(_claim, redis, store, name))
    # Its own queue comes after those that a job falls back to, or it could starve them.
    names = sorted([*kinds, name], key=lambda each: (each not in _LANES, each != name))
    queues = [queue_of(each, redis, store) for each in names]
    while True:
        try:
            worker = _Worker(queues, connection=redis, serializer=JSONSerializer, worker_ttl=30)
            worker.work(logging_level="WARNING")
        except RedisError as error:
            log.error("%s", unreachable(settings, error))
        time.sleep(2)
