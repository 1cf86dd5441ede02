"""Several machines, of which one is cut off: python -m benchmarks.machines

`serve`, Redis and two workers each get a network namespace, so it needs root and iproute2.
"""

import contextlib
import os
import subprocess
import threading
import time

from benchmarks.common import SPLITS, read, run_parts
from benchmarks.live import beside_baseline, fresh_studio, project_of
from nextspan.importing.content import result_of
from tests.support.backend import Backend
from tests.support.faults import Relay
from tests.support.standin import lines_of
from tests.support.studio import Person
from tests.support.waiting import until

_BRIDGE = "nextspan0"
_GATEWAY = "10.231.0.1"
_HOSTS = {"serve": "10.231.0.2", "redis": "10.231.0.3", "one": "10.231.0.4", "two": "10.231.0.5"}
_WORKERS = ("one", "two")
_PATIENCE = 300  # seconds


def _ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


def _on(host):
    return "ip", "netns", "exec", f"nextspan-{host}"


def _plug(host, *, is_in):
    """Take a host's cable out of the bridge. Nobody is told, and its packets are just lost."""
    _ip("link", "set", f"to-{host}", *(("master", _BRIDGE) if is_in else ("nomaster",)))


@contextlib.contextmanager
def _network():
    with contextlib.ExitStack() as undo:
        _ip("link", "add", _BRIDGE, "up", "type", "bridge")
        undo.callback(_ip, "link", "delete", _BRIDGE)
        _ip("address", "add", f"{_GATEWAY}/24", "dev", _BRIDGE)
        for host, address in _HOSTS.items():
            space = f"nextspan-{host}"
            _ip("netns", "add", space)
            undo.callback(_ip, "netns", "delete", space)
            _ip("link", "add", f"to-{host}", "up", "type", "veth", "peer", "eth0", "netns", space)
            undo.callback(_ip, "link", "delete", f"to-{host}")
            _ip("-n", space, "address", "add", f"{address}/24", "dev", "eth0")
            _ip("-n", space, "link", "set", "eth0", "up")
            _ip("-n", space, "link", "set", "lo", "up")
            _plug(host, is_in=True)
        options = ["--bind", _HOSTS["redis"], "--protected-mode", "no", "--save", ""]
        redis = subprocess.Popen(
            [*_on("redis"), "redis-server", *options], stdout=subprocess.DEVNULL
        )
        undo.callback(redis.kill)
        yield


class _Machines(Backend):
    def start(self):
        self.url = f"http://{_HOSTS['serve']}:{self.port}"
        self.spawn(
            "serve", "--host", _HOSTS["serve"], "--port", str(self.port), prefix=_on("serve")
        )
        self.workers = {host: self.spawn("worker", prefix=_on(host)) for host in _WORKERS}
        until(self._answers)
        return self

    def _answers(self):
        with contextlib.suppress(OSError):
            return self.get("/health").ok


def _cut_off(settings):
    pool = read(SPLITS["CoNLL"][0])[:300]
    with _network(), fresh_studio() as (studio, folder), contextlib.ExitStack() as stack:
        # Each worker reaches Label Studio through this, which tells who is writing.
        relay = stack.enter_context(Relay(studio, _GATEWAY))
        settings |= {
            "LABEL_STUDIO_URL": relay.url,
            "REDIS_URL": f"redis://{_HOSTS['redis']}:6379/0",
            "BASIC_AUTH_USER": "lead",
            "BASIC_AUTH_PASS": os.urandom(8).hex(),
            "NEXTSPAN_TAGGER": "quick",
            "no_proxy": ",".join([_GATEWAY, *_HOSTS.values()]),
        }
        backend = stack.enter_context(_Machines(studio, folder, **settings))
        project = project_of(studio, pool, labelled=20)
        gold = dict(zip(project.ids, pool, strict=True))
        labelled = set(project.ids[:20])
        person = Person(studio)
        backend.connect(project)
        backend.settle(project, learned=20)

        def label(count):
            """Submit so many tasks. Returns the seconds until the last is learned and published."""
            for _ in range(count):
                task = person.next_task(project)
                person.submit(task, result_of(gold[task["id"]]))
                labelled.add(task["id"])
            started = time.monotonic()
            wanted = {"learned": len(labelled), "state": "idle"}.items()
            until(lambda: wanted <= backend.status(project).items(), _PATIENCE, pause=0.5)
            return time.monotonic() - started

        cut = []

        def cut_the_writer(method, path, *_):
            if method != "GET" and "predictions" in path and not cut:
                cut.append(next(host for host in _WORKERS if _HOSTS[host] == relay.caller.host))
                _plug(cut[0], is_in=False)

        figures = {"Seconds from a submit to the queue": label(1)}
        relay.intercept = cut_the_writer
        figures["With the worker cut off in the middle of its writes"] = label(3)
        figures["The next time"] = label(1)
        _plug(cut[0], is_in=True)
        _plug(next(host for host in _WORKERS if host not in cut), is_in=False)
        figures["With that one back, and the other cut off while idle"] = label(1)
        _plug("redis", is_in=False)
        mended = threading.Timer(30, _plug, ["redis"], {"is_in": True})
        mended.start()
        figures["With Redis cut off for 30 s"] = label(1)
        mended.join()

        order = project.order()
        figures["Tasks of the queue that do not lead in Label Studio"] = len(
            set(queue := backend.status(project)["queue"]) - set(order[: len(queue)])
        )
        figures["Tasks with two predictions of ours"] = len(order) - len(set(order))
        out = folder / "export"
        backend.spawn("export", "--project", str(project.id), "--out", str(out)).wait()
        exported = {
            line["id"]: [(span["start"], span["end"], span["label"]) for span in line["spans"]]
            for line in lines_of(out / "labelled.jsonl")
        }
        figures["Labelled tasks"] = len(labelled)
        figures["Of them lost or changed"] = sum(
            exported.get(id) != [span.key for span in gold[id].spans] for id in labelled
        )
    return figures


def cut_off():
    beside_baseline("machines/cut-off", _cut_off)


if __name__ == "__main__":
    run_parts(cut_off)
