"""Running other projects' rounds while Label Studio is slow to answer for one."""

import contextlib
import threading
from collections.abc import Iterator

from nextspan.service.store import schedule
from nextspan.service.store.studios import store_for
from nextspan.service.workers import runner
from nextspan.service.workers.watch import Watch
from nextspan.settings import Settings

_PATIENCE_SECONDS = 1


@contextlib.contextmanager
def other_rounds(settings: Settings) -> Iterator[None]:
    """If the block takes long, a thread runs rounds until it ends. Only one computes at a time."""
    answered = threading.Event()

    def work() -> None:
        if answered.wait(_PATIENCE_SECONDS):
            return
        watch = Watch(settings, ["round"])
        with schedule.unanswered(store_for(settings), _PATIENCE_SECONDS):
            while not answered.wait(0.05):
                with contextlib.suppress(OSError):  # the worker's own loop reports it
                    for job in watch.free_jobs()[:1]:
                        runner.run_job(*job, settings)

    (thread := threading.Thread(target=work, daemon=True)).start()
    try:
        yield
    finally:
        answered.set()
        thread.join()
