"""The demo's own words. tests/live has its projects."""

import subprocess
import sys

import pytest

from nextspan.demo.run import about_draws, check_running, waiting
from nextspan.demo.studio import Server
from nextspan.errors import NextspanError
from nextspan.settings import Settings
from tests.support.backend import nextspan_process


def test_a_log_gets_one_line_for_a_wait(capsys):
    with waiting("Starting") as tick:
        for _ in range(1000):
            tick()
    assert tuple(capsys.readouterr()) == ("Starting\n", "")


def test_a_server_that_died_is_named_with_its_log(tmp_path):
    process = subprocess.Popen([sys.executable, "-c", ""])
    process.wait()
    with pytest.raises(NextspanError, match="Label Studio stopped; see .*server.log"):
        check_running({"Label Studio": Server(process, tmp_path / "server.log")})


def test_the_tasks_without_spans_are_explained_if_there_are_any():
    assert "one task in ten comes without spans" in about_draws(Settings())
    assert about_draws(Settings(audit_share=0)) == about_draws(Settings(mode="prefill")) == ""


def test_a_remedy_is_worded_for_make(tmp_path):
    (tmp_path / "a.csv").write_bytes("text\n€".encode("cp1252"))
    done = nextspan_process("demo", "--texts", tmp_path / "a.csv", MAKELEVEL=1)
    assert done.returncode == 1 and "ENCODING=cp1252" in done.stderr
