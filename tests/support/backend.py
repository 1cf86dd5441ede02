"""nextspan's own commands, as separate processes."""

import contextlib
import io
import json
import logging
import os
import re
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import psutil
import requests

from nextspan import cli
from nextspan.demo.studio import free_port, is_up
from nextspan.labelstudio.api.backends import add_backend
from nextspan.service.store import Store, folder
from tests.support.waiting import until

COMMAND = [sys.executable, "-m", "nextspan"]
OURS = ("NEXTSPAN_", "LABEL_STUDIO_", "REDIS_", "BASIC_AUTH_")


def environment(**settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(OURS)}
    return inherited | {name: str(value) for name, value in settings.items()}


def python(*arguments, **settings):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment(**settings), capture_output=True, text=True)


def nextspan_process(*arguments, **settings):
    """Run a command as users do. It takes seconds to start."""
    return python("-m", "nextspan", *arguments, **settings)


def nextspan(*arguments, **settings):
    """Run a command in this process, with nothing in memory of its data folder."""
    stdout = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    stderr = io.StringIO()
    code = 0
    handler = logging.StreamHandler(stderr)
    with (
        mock.patch.dict(os.environ, environment(**settings), clear=True),
        mock.patch.object(sys, "argv", ["nextspan", *map(str, arguments)]),
        mock.patch.object(logging.getLogger("nextspan"), "handlers", [handler]),
        mock.patch.object(folder, "_remembered", {}),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            cli.main()
        except SystemExit as ending:
            code = ending.code or 0
    if isinstance(code, str):
        print(code, file=stderr)
        code = 1
    printed = stdout.buffer.getvalue().decode()
    return subprocess.CompletedProcess(arguments, code, printed, stderr.getvalue())


class Backend:
    def __init__(self, studio, path, **settings):
        self.folder, self.port = Path(path), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.store = Store(self.folder / "data")
        self.settings = {
            "LABEL_STUDIO_URL": studio.url,
            "LABEL_STUDIO_API_KEY": studio.token,
            "NEXTSPAN_DATA_DIR": self.store.root,
            "NEXTSPAN_TAGGER": "quick",  # so that no idle work slows other tests
            **settings,
        }
        user, password = settings.get("BASIC_AUTH_USER"), settings.get("BASIC_AUTH_PASS")
        self.auth = (user, password) if user else None
        self.lines, self.processes = [], []

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        print(self.log[-5000:], file=sys.stderr)

    @property
    def log(self):
        return "".join(self.lines)

    def start(self):
        self.web = self.spawn("serve", "--port", str(self.port))
        until(lambda: self.web.poll() is not None or is_up(self.url))
        assert self.web.poll() is None, self.log
        return self

    def spawn(self, *arguments, prefix=(), **settings):
        process = subprocess.Popen(
            [*prefix, *COMMAND, *arguments],
            env=environment(**self.settings | settings),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        threading.Thread(
            target=lambda: [*map(self.lines.append, process.stdout)], daemon=True
        ).start()
        self.processes.append(process)
        return process

    def family(self):
        """Every process that we started and that still runs, children included."""
        parents = [psutil.Process(each.pid) for each in self.processes if each.poll() is None]
        return [member for parent in parents for member in (parent, *parent.children(True))]

    def worker(self):
        started = until(lambda: re.findall(r"Worker (\d+) takes these jobs: round", self.log))
        return psutil.Process(int(started[-1]))

    def stop(self):
        for member in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        for process in self.processes:
            process.wait()

    def run(self, *arguments, **settings):
        return nextspan(*arguments, **self.settings | settings)

    def get(self, route):
        return requests.get(self.url + route, auth=self.auth)

    def post(self, route, body):
        return requests.post(self.url + route, json=body, auth=self.auth)

    def connect(self, project, **params):
        if not params:
            add_backend(project.api, project.id, self.url, self.auth)
            return
        body = {"project": project.id, "url": self.url, "title": "nextspan"}
        project.api.call("POST", "/api/ml/", body | {"extra_params": json.dumps(params)})

    def leave(self, project):
        """Disconnect and forget. Returns what the first said."""
        done = [self.run(command, "--project", project.id) for command in ("disconnect", "forget")]
        assert not any(each.returncode for each in done), done
        return done[0].stdout

    def status(self, project):
        return self.get(f"/api/projects/{project.id}").json()

    def wait(self, project, check=lambda status: True, state="idle", **wanted):
        """The first status that is in that state, has those values and passes the check."""
        seen = {}

        def matches():
            seen.update(self.status(project))
            expected = wanted | ({"state": state} if state else {})
            return expected.items() <= seen.items() and check(seen)

        try:
            until(matches)
        except AssertionError:
            raise AssertionError(f"the status stayed {seen}\n{self.log[-3000:]}") from None
        return seen

    def settle(self, project, **wanted):
        return self.wait(project, lambda status: status["round"], **wanted)

    def fit(self, project):
        before = self.status(project).get("round", 0)
        assert self.post("/fit", {"project": project.id}).status_code == 202
        return self.wait(project, lambda status: status["round"] > before)

    def predict(self, project, *data):
        tasks = [
            {"id": 1, "data": {"text": each} if isinstance(each, str) else each} for each in data
        ]
        config = project.settings()["label_config"]
        body = {"project": f"{project.id}.1", "label_config": config, "tasks": tasks}
        answer = self.post("/predict", body)
        assert answer.status_code == 200, answer.text
        return [each and each["result"] for each in answer.json()["results"]]
