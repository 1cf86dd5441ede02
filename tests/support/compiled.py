"""Compiles numba's kernels once. Each of the tests' many processes would otherwise do so itself."""

import tempfile
from pathlib import Path

from nextspan import runtime


def main():
    from nextspan.service.jobs.table import SLOW
    from tests.support.datasets import EXAMPLES
    from tests.support.standin import Served

    for tagger in ("lexical", "quick"):
        with tempfile.TemporaryDirectory() as folder:
            Served(Path(folder), EXAMPLES[:50], 40, tagger=tagger).settle(*SLOW)


if __name__ == "__main__":
    runtime.set_environment()
    main()
