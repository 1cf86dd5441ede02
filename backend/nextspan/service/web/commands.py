"""Running the dashboard's commands, each in a process of its own.

They wait for locks, load a project's tasks and index vocabularies. The web process does none of
that, since Label Studio gives it only a second to answer `/health`.
"""

import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor, wait
from pathlib import Path

from werkzeug.exceptions import Conflict

from nextspan.core import NextspanError
from nextspan.formats.source import Report
from nextspan.runtime import SPAWN, become_child
from nextspan.settings import Settings

UNDER_WAY = "That is under way. Set-up will show how it went."
_PATIENCE_SECONDS = 20

ListCommand = Callable[[Settings, int, Path, str, Report], str]


def new_process() -> Executor:
    return ProcessPoolExecutor(1, SPAWN, become_child)


class Commands:
    def __init__(self, new_executor: Callable[[], Executor] = new_process):
        self._new_executor = new_executor
        self._lock = threading.Lock()
        # Each project's last command, if its request did not wait for the outcome.
        self._last: dict[int, Future[str]] = {}

    def run(self, project: int, command: Callable[[], str]) -> str:
        """Start a command, and return what it did. If it takes long, it goes on unattended."""
        with self._lock:
            if project in self._last and not self._last[project].done():
                raise Conflict("The last change to this project is still under way.")
            executor = self._new_executor()
            future = self._last[project] = executor.submit(command)
            executor.shutdown(wait=False)
        if not wait([future], _PATIENCE_SECONDS).done:
            return UNDER_WAY
        self._last.pop(project, None)
        return future.result()

    def outcome(self, project: int) -> str | None:
        """How the project's last command is going, if its request did not wait for its end."""
        future = self._last.get(project)
        if not future:
            return None
        if not future.done():
            return "The last change is still under way."
        if error := future.exception():
            cause = error if isinstance(error, NextspanError) else type(error).__name__
            return f"The last change failed: {cause}"
        return future.result()


def with_file(
    command: ListCommand, settings: Settings, project: int, name: str, content: bytes, encoding: str
) -> str:
    """Run a command on an uploaded file. Returns what it did, and what it left out of the file."""
    left_out: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_bytes(content)
        try:
            outcome = command(settings, project, path, encoding, left_out.append)
        except NextspanError as error:
            message = str(error).replace(f"{folder}/", "").replace("--encoding", "the encoding")
            raise NextspanError(message) from None
    return "\n".join([outcome, *left_out]).replace(f"{folder}/", "")
