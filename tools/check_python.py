"""Stops `make` early, and with the cause, where the packages cannot be installed."""

import platform
import sys


def obstacle(version, system, machine, label_studio):
    if system == "Darwin" and machine == "x86_64":
        return "torch and numba have no packages for Intel Macs. Use Docker Compose there."
    if version < (3, 11):
        return "nextspan needs Python 3.11 or later: make PYTHON=python3.11"
    if label_studio and version >= (3, 14):
        return "Label Studio does not run on Python 3.14 or later: make PYTHON=python3.13"
    return None


if __name__ == "__main__":
    wanted = "--label-studio" in sys.argv
    sys.exit(obstacle(sys.version_info, platform.system(), platform.machine(), wanted))
