"""Worker processes that are spawned, restarted when they die, and end with their parent.

Only a death that the supervisor sees is a fault. A job that a stop cut short is just run again.
"""

import contextlib
import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from nextspan import runtime
from nextspan.errors import explain
from nextspan.labelstudio import client_for
from nextspan.service.jobs.table import CALLING, QUICK, SLOW
from nextspan.service.store import schedule
from nextspan.service.store.studios import store_for
from nextspan.service.workers import runner
from nextspan.service.workers.meanwhile import other_rounds
from nextspan.service.workers.warm_up import warm_up
from nextspan.service.workers.watch import Watch
from nextspan.settings import Settings

log = logging.getLogger(__name__)

Loop = Callable[[Settings, tuple[str, ...]], None]

# A service manager or a closed terminal signals every process, and ours may hear it last.
_STOPPED = {
    0,
    *(-number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")),
}


def supervise(loop: Loop, settings: Settings) -> None:
    """Keep a process on the quick jobs, one of low priority on the slow, and one on any LLM."""
    processes = (QUICK, SLOW, CALLING) if settings.llm_url else (QUICK, SLOW)
    for kinds in processes:
        threading.Thread(target=_keep_alive, args=(loop, settings, kinds), daemon=True).start()


def work_from_store(settings: Settings, kinds: tuple[str, ...]) -> None:
    """The embedded worker, for which the data folder is the only queue."""
    watch = Watch(settings, kinds)
    trouble = ""
    while True:
        try:
            if jobs := watch.free_jobs():
                runner.run_job(*jobs[0], settings)
            else:
                time.sleep(0.05 if kinds == QUICK else 0.5)
        except OSError as error:  # the status tells of a data folder that cannot be written
            if trouble != (trouble := explain(error, settings.data_dir)):
                log.error("%s", trouble)
            time.sleep(2)


def _child(loop: Loop, settings: Settings, kinds: tuple[str, ...], at_work: Any) -> None:
    runtime.become_child()
    schedule.listeners.append(lambda words: setattr(at_work, "value", words.encode()))
    if hasattr(os, "nice"):
        # Label Studio goes first. At a lower priority still, a busy machine would starve them.
        os.nice(5 if kinds == SLOW else 2)
    with threadpool_limits(None if kinds == QUICK else 1):
        with contextlib.suppress(Exception):  # a round reports any fault
            if kinds == QUICK and not Watch(settings, kinds).free_jobs():
                warm_up(settings)
        if kinds == QUICK:
            client_for(settings).waiting = partial(other_rounds, settings)
        loop(settings, kinds)


def _keep_alive(loop: Loop, settings: Settings, kinds: tuple[str, ...]) -> None:
    pause = 1.0
    while True:
        at_work = runtime.SPAWN.RawArray("c", 64)
        arguments = loop, settings, kinds, at_work
        child = runtime.SPAWN.Process(target=_child, args=arguments, daemon=True)
        started = time.monotonic()
        child.start()
        log.info("Worker %s takes these jobs: %s", child.pid, ", ".join(kinds))
        child.join()
        log.error("Worker %s ended with code %s, and is restarted", child.pid, child.exitcode)
        job = at_work.value.decode()
        if job and child.exitcode not in _STOPPED:
            runner.note_crash(store_for(settings), job)
        # A job that kills workers waits by itself. Other projects need not.
        pause = 1 if job or time.monotonic() - started > 60 else min(1.5 * pause, 30)
        time.sleep(pause)
