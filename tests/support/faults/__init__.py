"""Ways to make things go wrong at an exact moment, with no help from the product."""

import contextlib
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import redis
import requests

from nextspan.demo.studio import free_port
from tests.support.waiting import until


class Tripwire:
    """Holds a backend's process, or signals it, when it opens a file or imports a module."""

    def __init__(self, folder):
        self.folder = folder / "tripwire"
        self.folder.mkdir()
        paths = filter(None, (str(Path(__file__).parent), os.environ.get("PYTHONPATH")))
        self.settings = {"TRIPWIRE": self.folder, "PYTHONPATH": os.pathsep.join(paths)}

    def arm(self, action, name_ends_with, worker=None, then_hold=None):
        """Perhaps only for one process. Afterwards, whoever opens `then_hold` awaits `release`."""
        self.release()
        (self.folder / "then").write_text(then_hold or "")
        (self.folder / "next").write_text(json.dumps([action, name_ends_with, worker]))
        (self.folder / "next").rename(self.folder / "armed")

    @contextlib.contextmanager
    def full_disk(self, folder):
        """Meanwhile, no new file can be made under the folder."""
        self.arm("full", str(folder))
        yield
        (self.folder / "armed").unlink()

    def tripped(self):
        return (self.folder / "tripped").exists()

    def release(self):
        (self.folder / "tripped").unlink(missing_ok=True)


class Relay:
    """Stands between the backend and the real Label Studio, under a sub-path."""

    def __init__(self, studio, host="127.0.0.1"):
        self.target, self.host, self.port = studio.url, host, free_port()
        self.url = f"http://{host}:{self.port}/studio"
        self.calls = []
        self.caller = threading.local()
        self.intercept = lambda method, path, body, headers: None  # or a status to answer with

    def __enter__(self):
        relay = self

        class Handler(BaseHTTPRequestHandler):
            def forward(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                path, headers = self.path.removeprefix("/studio"), dict(self.headers)
                relay.calls.append((self.command, path))
                relay.caller.host = self.client_address[0]
                status, content = relay.intercept(self.command, path, body, headers), b"{}"
                if not status:
                    url = relay.target + path
                    answer = requests.request(self.command, url, data=body, headers=headers)
                    status, content = answer.status_code, answer.content
                with contextlib.suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Content-Length", str(len(content)))
                    self.end_headers()
                    self.wfile.write(content)

            do_GET = do_POST = do_PATCH = do_DELETE = forward

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer((self.host, self.port), Handler)
        threading.Thread(target=self.server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    @contextlib.contextmanager
    def down(self):
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()


@contextlib.contextmanager
def other_model():
    """The address of a backend that only passes Label Studio's checks."""
    with Relay(SimpleNamespace(url="")) as relay:
        relay.intercept = lambda *_: 200
        yield relay.url


class RedisServer:
    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)

    def __enter__(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        until(self._answers)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        with contextlib.suppress(redis.ConnectionError):
            return self.client.ping()
