"""Loaded into the backend's processes by `Tripwire`. It acts when a chosen event first happens."""

import os
import signal
import sys
import time

FOLDER = os.environ["TRIPWIRE"]


def _watch(event, arguments):
    if event not in ("open", "import") or FOLDER in str(arguments[0]):
        return
    if not os.path.exists(f"{FOLDER}/armed"):
        return
    try:
        with open(f"{FOLDER}/armed") as file:
            action, wanted = file.read().split(" ", 1)
        if not str(arguments[0]).endswith(wanted):
            return
        os.rename(f"{FOLDER}/armed", f"{FOLDER}/tripped")
    except FileNotFoundError:
        return
    if action != "hold":
        os.kill(os.getpid(), getattr(signal, action))
    while os.path.exists(f"{FOLDER}/tripped"):
        time.sleep(0.02)


sys.addaudithook(_watch)
