"""Killing a forked process just before a chosen one of its reads and writes."""

import os
import pickle
import signal
import sys
import traceback

_EFFECTS = {"execute", "executemany", "executescript", "replace", "rename", "unlink", "rmdir"}
_EFFECTS |= {"mkdir", "utime", "open", "write", "truncate", "fsync", "close", "flock"}


def forked(work, *, killed_at=None, studio=None):
    """Returns whether the work ended. A `studio` outlives the process, as Label Studio would."""
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(writing)
        with open(reading, "rb") as pipe:
            state, fault = pickle.load(pipe)
        _, status = os.waitpid(pid, 0)
        assert not fault, fault
        if studio:
            vars(studio).update(state)
        return not os.WIFSIGNALED(status)

    def report(fault=None):
        sys.setprofile(None)
        with open(writing, "wb") as pipe:
            pickle.dump((studio and vars(studio) | {"calls": []}, fault), pipe)

    def count(frame, event, called):
        nonlocal killed_at
        if _is_effect(frame, event, called) and not (killed_at := killed_at - 1):
            report()
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.setprofile(count if killed_at else None)
        work()
        report()
    except BaseException:
        report(traceback.format_exc())
    os._exit(0)


def _is_effect(frame, event, called):
    if event == "c_call":
        is_text = isinstance(getattr(called, "__self__", None), str | bytes)
        return called.__name__ in _EFFECTS and not is_text
    return frame.f_code.co_name == "send" and "standin" in frame.f_code.co_filename
