"""The threads in which an encoder computes on the processor. They last as long as the process.

A thread that has used MKL, torch's matrix library, holds one of MKL's locks while it exits, even
after `join` has returned. A process that is forked just then would wait for that lock for ever.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

from nextspan import runtime

T = TypeVar("T")


def run_side_by_side(work: Callable[[T], None], batches: Sequence[T]) -> None:
    """Work on several batches at once, each on one of the cores that the caller may use."""
    cores = torch.get_num_threads()
    try:
        _run(_executor(threads=cores, cores_each=1), work, batches)
    finally:
        torch.set_num_threads(cores)  # a new thread of ours has changed torch's default


def run_in_turn(work: Callable[[T], None], batches: Sequence[T]) -> None:
    """Work on one batch at a time, on all the cores that the caller may use."""
    # The executor has several threads, so that callers need not wait for each other.
    executor = _executor(threads=runtime.cores(), cores_each=torch.get_num_threads())
    for batch in batches:
        _run(executor, work, [batch])


def _run(executor: ThreadPoolExecutor, work: Callable[[T], None], batches: Sequence[T]) -> None:
    try:
        results = executor.map(work, batches)
    except RuntimeError:  # no executor takes work once the program's main thread has returned
        results = map(work, batches)
    list(results)


@cache
def _executor(*, threads: int, cores_each: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, initializer=_use_cores, initargs=(cores_each,))


def _use_cores(cores: int) -> None:
    torch.get_num_threads()  # or a thread's first use would undo the next line
    torch.set_num_threads(cores)


def _reset_after_a_fork() -> None:
    """Forget the parent's threads. A forked child lacks them, and would wait for them for ever."""
    _executor.cache_clear()
    torch.set_num_threads(1)


os.register_at_fork(after_in_child=_reset_after_a_fork)
