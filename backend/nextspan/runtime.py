"""How our own processes are set up. A program that imports nextspan keeps its own set-up."""

import atexit
import gc
import logging
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import platformdirs

# Nothing is forked: a fork of a process in which torch or numba has started threads can hang.
SPAWN = multiprocessing.get_context("spawn")


def set_environment() -> None:
    """Set the variables that libraries read when they load, and that child processes inherit."""
    defaults = {
        # Idle threads that spin would take the processor from Label Studio, and from each other.
        "OMP_WAIT_POLICY": "PASSIVE",
        "OPENBLAS_THREAD_TIMEOUT": "18",
        "TOKENIZERS_PARALLELISM": "false",
        # glibc would otherwise hand each large tensor back, and fault it in again.
        "MALLOC_MMAP_THRESHOLD_": str(2**25),
        "MALLOC_TRIM_THRESHOLD_": str(2**26),
        "MALLOC_ARENA_MAX": "1",  # or each thread keeps freed memory of its own
        # torch would otherwise keep code for a thousand shapes of batch, and be no faster.
        "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64",
        "LRU_CACHE_CAPACITY": "64",
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    set_numba_cache()


def set_numba_cache() -> None:
    """Give numba a folder that it can write to. Without one, a compiled function fails to load.

    The installed packages and the user's home may both be read-only, as in many containers.
    """
    if "NUMBA_CACHE_DIR" in os.environ:
        return
    folder = platformdirs.user_cache_path("nextspan") / "numba"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="nextspan-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = str(folder)
    if numba := sys.modules.get("numba"):  # it has read its settings already
        numba.config.reload_config()


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("nextspan").setLevel(logging.INFO)


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def collect_rarely() -> None:
    """Keep Python's garbage collector from walking all of torch and a project, over and over."""
    gc.set_threshold(100_000, 20, 20)


def pace() -> dict[str, Any]:
    """Options for a progress bar. A log keeps every state of one, so it gets few."""
    return {} if sys.stderr.isatty() else {"mininterval": 30, "maxinterval": 60}


def become_child() -> None:
    """Set up a spawned process to log as its parent does, and to end with it."""
    start_logging()
    collect_rarely()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(0)
