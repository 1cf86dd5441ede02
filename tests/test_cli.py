import subprocess
import sys

import pytest

from nextspan import __version__
from nextspan_strategies import STRATEGIES
from tests.support.backend import nextspan, nextspan_process


def test_help_and_version_load_nothing_heavy():
    assert nextspan_process("--version").stdout == f"nextspan {__version__}\n"
    command = [sys.executable, "-X", "importtime", "-m", "nextspan", "--help"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "simulate" in done.stdout and "numpy" not in done.stderr


def test_strategies_are_listed_name_first():
    names = [line.split()[0] for line in nextspan("strategies").stdout.splitlines()]
    assert names == list(STRATEGIES) and len(names) == 30


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (["serve"], {"NEXTSPAN_STRATEGY": "best"}, ", ".join(STRATEGIES)),
        (["serve"], {}, "LABEL_STUDIO_URL is not set"),
        (["worker"], {}, "needs REDIS_URL"),
        (["export", "--project", 3, "--out", "x"], {}, "no tagger for project 3"),
        (["tag", "nowhere", "x"], {}, "no exported tagger"),
        (["simulate", "nowhere", "--out", "x"], {}, "nowhere: No such file"),
    ],
)
def test_a_fault_is_one_clear_line(arguments, settings, message, tmp_path):
    done = nextspan(*arguments, NEXTSPAN_DATA_DIR=tmp_path, **settings)
    assert done.returncode == 1 and message in done.stderr and done.stderr.count("\n") == 1
