"""A team on a large project, on PostgreSQL and Redis: python -m benchmarks.load [PART]..."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import requests

from benchmarks.common import SPLITS, Memory, kept, read, run_parts, show
from benchmarks.live import beside_baseline, fresh_studio, project_of
from nextspan.core import Document, Example, Labels
from nextspan.demo.studio import free_port
from nextspan.importing.content import result_of
from nextspan.labelstudio.api.backends import listed_backends, remove_backend
from tests.support.backend import Backend
from tests.support.faults import RedisServer
from tests.support.studio import Person
from tests.support.waiting import until

# Memory grows with what is learned, so a shorter shift misses the peak.
_SHIFT_SECONDS = int(os.environ.get("SHIFT_SECONDS") or 600)


@contextlib.contextmanager
def postgres():
    """Label Studio's settings for a new database. PostgreSQL's programs must be on the PATH."""
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(*command):
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-D", "data", "-U", "studio", "-A", "trust", "-E", "UTF8")
        run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-p {port} -k {folder}", "start")
        names = {"HOST": "127.0.0.1", "PORT": str(port), "NAME": "postgres", "USER": "studio"}
        try:
            yield {"DJANGO_DB": "default", **{f"POSTGRE_{k}": v for k, v in names.items()}}
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")


def distinct(count):
    """CoNLL's sentences, each with a number after it, so that none is a copy."""
    pool = read(SPLITS["CoNLL"][0])
    picked = (pool[n] for n in np.random.default_rng(0).integers(len(pool), size=count))
    return [
        Example(Document.from_words([*e.document.words, str(n)]), Labels(e.spans))
        for n, e in enumerate(picked)
    ]


@dataclass
class Team:
    project: object
    gold: dict
    served: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)

    def open_next(self, person):
        """Returns the seconds that the next task took to come, and the task."""
        started = time.monotonic()
        if not (task := person.next_task(self.project)):
            self.faults["no more tasks"] += 1
            return time.monotonic() - started, {"predictions": []}
        waited = time.monotonic() - started
        self.served[task["id"]] += 1
        return waited, task

    def submit(self, person, task):
        try:
            if "id" in task:
                person.submit(task, result_of(self.gold[task["id"]]))
        except requests.HTTPError:
            self.faults["failed submit"] += 1

    def work(self, people, seconds):
        """Each submits every 10 s. Returns each wait for a task, and whether it was ranked."""

        def shift(number):
            started, waits = time.monotonic() + number, []
            time.sleep(number)
            for turn in range(1, seconds // 10 + 1):
                waited, task = self.open_next(people[number])
                waits.append(
                    (waited, any(p["model_version"] == "nextspan" for p in task["predictions"]))
                )
                time.sleep(max(started + 10 * turn - time.monotonic(), 0))
                self.submit(people[number], task)
            return waits

        with ThreadPoolExecutor(len(people)) as threads:
            return np.concatenate(list(threads.map(shift, range(len(people)))))


def _team(studio, project, people, gold, settings):
    alone = np.median(Team(project, gold).work(people[:10], 10)[:, 0])
    team = Team(project, gold)
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer() as redis,
        Backend(studio, folder, REDIS_URL=redis.url, **settings) as backend,
    ):
        figures = _shift(team, people[:10], backend)
    reserve, ranked = set(project.order()), 0
    left_open = team.open_next(people[10])[1]
    for _ in range(20):
        _, task = team.open_next(people[0])
        team.submit(people[0], task)
        ranked += task.get("id") in reserve
    team.submit(people[10], left_open)
    figures["Seconds for a next task with no backend, median"] = alone
    figures["Of 20 served with the backend stopped, from the reserve"] = ranked
    _undo(project)
    return figures


def _undo(project):
    """Take the backend and its predictions out of a project, for the next to start afresh."""
    api = project.api
    for backend in listed_backends(api, project.id):
        remove_backend(api, project.id, backend["id"], backend["url"])
    api.call("PATCH", f"/api/projects/{project.id}/", {"sampling": "Sequential sampling"})
    for version in ("nextspan", "nextspan-live"):
        path = f"/api/projects/{project.id}/model-versions/"
        api.call("DELETE", path, {"model_version": version})


def team():
    """100,000 tasks, 10,000 of them labelled, and ten annotators."""
    examples = distinct(100_000)
    with postgres() as database, fresh_studio(**database) as (studio, _):
        project = project_of(studio, examples, 10_000)
        people = [Person(studio) for _ in range(11)]
        gold = dict(zip(project.ids, examples, strict=True))
        beside_baseline("load/team", partial(_team, studio, project, people, gold))


def _shift(team, people, backend):
    project = team.project
    with Memory(backend.family) as memory:
        for _ in range(2):
            backend.spawn("worker", OMP_NUM_THREADS=1)
        started = time.monotonic()
        backend.connect(project)
        until(lambda: len(project.predictions()) > 100, 900, pause=1)
        ready = time.monotonic() - started
        connected, status = team.work(people, _SHIFT_SECONDS), backend.status(project)
    rounds = [*map(float, re.findall(r"labelled tasks in ([\d.]+) s", backend.log))]
    return {
        "Seconds to a queue and a reserve": ready,
        "Seconds a round, median": np.median(rounds),
        "Peak memory, GB": memory.peak / 1e9,
        "Rounds": status["round"],
        "Tasks learned by the end": status["learned"],
        "Submits": len(connected),
        "Of them served from our order": connected[:, 1].sum(),
        "Failed submits": team.faults["failed submit"],
        "Tasks served twice": sum(count > 1 for count in team.served.values()),
        "No more tasks": team.faults["no more tasks"],
        "Seconds for a next task, median": np.median(connected[:, 0]),
    }


def _workers():
    examples, seconds = distinct(5000), []
    with fresh_studio() as (studio, folder), RedisServer() as redis:
        for count in (1, 2):
            with Backend(studio, folder / str(count), REDIS_URL=redis.url) as backend:
                for _ in range(count):
                    backend.spawn("worker", OMP_NUM_THREADS=1)
                project = project_of(studio, examples)
                backend.connect(project)

                def encoded(project=project, backend=backend):
                    time.sleep(0.2)
                    return backend.status(project)["encoded"]

                first = until(lambda: (now := encoded())["tokens"] > 10_000 and now["tokens"])
                started = time.monotonic()
                last = until(lambda: (now := encoded())["tokens"] == now["of"] and now["of"])
                seconds.append((time.monotonic() - started) / (last - first))
    return {"Encoding on two one-thread workers, against one": seconds[0] / seconds[1]}


def workers():
    """Timed from when the workers have loaded the encoder."""
    show(kept("load/workers", _workers))


if __name__ == "__main__":
    run_parts(team, workers)
