import os
import time

PATIENCE = float(os.environ.get("TEST_PATIENCE", 300))


def until(check, seconds=PATIENCE, pause=0.05):
    """The first true value that `check` gives. The limit only keeps a broken test from hanging."""
    started = time.monotonic()
    while not (found := check()):
        waited = time.monotonic() - started
        assert waited < seconds, "it never happened"
        # A long wait asks less often, since asking takes the processor from what it waits for.
        time.sleep(max(pause, min(waited / 20, 0.25)))
    return found
