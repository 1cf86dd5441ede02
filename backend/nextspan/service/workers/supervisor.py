"""Child processes that are spawned, restarted when they die, and end with their parent.

Nothing is forked: a fork of a process in which torch or numba has started threads can hang.
"""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable

from threadpoolctl import threadpool_limits

from nextspan import runtime
from nextspan.service.project.folder import Store
from nextspan.service.workers import running as jobs
from nextspan.settings import Settings

log = logging.getLogger(__name__)

SPAWN = multiprocessing.get_context("spawn")
Loop = Callable[[Settings, tuple[str, ...]], None]


def supervise(loop: Loop, settings: Settings) -> None:
    """Keep one process on the quick jobs, and one of low priority on the slow ones."""
    for kinds in (jobs.QUICK, jobs.SLOW):
        threading.Thread(target=_keep_alive, args=(loop, settings, kinds), daemon=True).start()


def work_from_store(settings: Settings, kinds: tuple[str, ...]) -> None:
    """The embedded worker, for which the data folder is the only queue."""
    store = Store(settings.data_dir)
    while True:
        if job := next(jobs.due_jobs(store, kinds), None):
            jobs.run_job(*job, settings)
        else:
            time.sleep(0.05 if kinds == jobs.QUICK else 0.5)


def become_child() -> None:
    runtime.start_logging()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)


def _child(loop: Loop, settings: Settings, kinds: tuple[str, ...]) -> None:
    become_child()
    if hasattr(os, "nice"):
        os.nice(5 if kinds == jobs.QUICK else 19)
    with threadpool_limits(None if kinds == jobs.QUICK else 1):
        loop(settings, kinds)


def _keep_alive(loop: Loop, settings: Settings, kinds: tuple[str, ...]) -> None:
    pause = 1.0
    while True:
        child = SPAWN.Process(target=_child, args=(loop, settings, kinds), daemon=True)
        started = time.monotonic()
        child.start()
        log.info("Worker %s takes these jobs: %s", child.pid, ", ".join(kinds))
        child.join()
        pause = 1 if time.monotonic() - started > 60 else min(1.5 * pause, 30)
        log.error("Worker %s ended with code %s, and is restarted", child.pid, child.exitcode)
        time.sleep(pause)
