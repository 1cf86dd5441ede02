import os
import time

PATIENCE = float(os.environ.get("TEST_PATIENCE", 300))


def until(check, seconds=PATIENCE, pause=0.05):
    """The first true value that `check` gives. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
        pause = max(
            pause, min(1.2 * pause, 0.2)
        )  # asking takes the processor from what we wait for
    return found
