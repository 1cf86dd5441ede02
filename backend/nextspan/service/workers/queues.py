"""The same jobs through RQ: `serve` sends what is due, and `nextspan worker` runs it."""

import logging
import os
import threading
import time
from urllib.parse import urlsplit

from redis import Redis, RedisError
from rq import Queue, SimpleWorker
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


def open_redis(settings: Settings) -> Redis:
    try:
        return Redis.from_url(settings.redis_url or "", socket_connect_timeout=3)
    except ValueError:
        raise NextspanError("REDIS_URL should look like redis://localhost:6379/0.") from None


def unreachable(settings: Settings, error: RedisError) -> str:
    place = urlsplit(settings.redis_url or "").netloc.rpartition("@")[2]
    return f"Cannot use Redis at {place} ({type(error).__name__}). Check it, and REDIS_URL."


def queue_of(kind: str, redis: Redis, store: Store) -> Queue:
    # Named for the data folder, so that a job reaches only workers that share it.
    return Queue(f"{store.placeholder}-{kind}", redis, serializer=JSONSerializer)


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
            queue, prefix = queue_of(kind, self.redis, self.store), f"{kind}-{project}-"
            if any(id.startswith(prefix) for id in queue.get_job_ids()):
                stuck |= kind in QUICK
            else:
                # A failed job is retried from the data folder, with back-off, not by RQ.
                queue.enqueue(
                    running.run_job,
                    args=(kind, project),
                    job_id=f"{prefix}{time.time_ns()}",
                    job_timeout=-1,
                    result_ttl=0,
                    failure_ttl=3600,
                )
                self._moved = time.monotonic() if kind in QUICK else self._moved
        if not stuck or self._any_at_work():
            self._moved = time.monotonic()
        return NO_WORKER if time.monotonic() - self._moved > _PATIENCE_SECONDS else None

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


def work_from_redis(settings: Settings, kinds: tuple[str, ...]) -> None:
    store, redis = Store(settings.data_dir), open_redis(settings)
    queues = [queue_of(kind, redis, store) for kind in kinds]
    while True:
        try:
            worker = _Worker(queues, connection=redis, serializer=JSONSerializer, worker_ttl=30)
            worker.work(logging_level="WARNING")
        except RedisError as error:
            log.error("%s", unreachable(settings, error))
        time.sleep(2)
