"""Loaded into the backend's processes by `Tripwire`. It acts when a chosen event first happens."""

import errno
import json
import os
import signal
import sys
import time

FOLDER = os.environ["TRIPWIRE"]


def _watch(event, arguments):
    if event not in ("open", "import") or FOLDER in (name := str(arguments[0])):
        return
    if os.path.exists(f"{FOLDER}/armed"):
        try:
            with open(f"{FOLDER}/armed") as file:
                _act(name, arguments, *json.load(file))
        except FileNotFoundError:
            pass  # another process was first
    elif os.path.exists(f"{FOLDER}/tripped"):
        with open(f"{FOLDER}/then") as file:
            if (held := file.read()) and name.endswith(held):
                _wait()


def _wait():
    while os.path.exists(f"{FOLDER}/tripped"):
        time.sleep(0.02)


def _act(name, arguments, action, wanted, worker):
    if action == "full":
        if name.startswith(wanted) and arguments[2] & os.O_CREAT and not os.path.exists(name):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), name)
    elif name.endswith(wanted) and worker in (None, os.getpid()):
        if action != "crash":  # which happens every time
            os.rename(f"{FOLDER}/armed", f"{FOLDER}/tripped")
        if action != "hold":
            os.kill(os.getpid(), getattr(signal, action, signal.SIGKILL))
        _wait()


sys.addaudithook(_watch)
