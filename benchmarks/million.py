"""A project of a million tasks, on a stand-in for Label Studio's API: python -m benchmarks.million

Label Studio itself would take hours to import and list so many on two cores.
"""

import json
import logging
import tempfile
import threading
import time
from datetime import UTC, datetime
from itertools import islice
from types import SimpleNamespace

import numpy as np
from flask import Flask, request
from werkzeug.serving import make_server

from benchmarks.common import SPLITS, Memory, kept, read, run_parts, show
from nextspan.core.labels import labels_in
from nextspan.importing.configs import label_config
from nextspan.importing.content import result_of
from tests.support.backend import Backend
from tests.support.waiting import until

TASKS, LABELLED, SUBMITS = 1_000_000, 1000, 60


class StandIn:
    """One project, whose tasks are CoNLL's sentences with a number after each."""

    id = 1

    def __init__(self):
        self.pool, self.rows, self.version = read(SPLITS["CoNLL"][0]), {}, ""
        self.annotations, self.changed = {}, {}
        self.settings = {"id": 1, "title": "A million", "created_at": "2026", "task_number": TASKS}
        self.settings |= {"label_config": label_config(labels_in(self.pool)), "model_version": ""}
        self.settings |= {"sampling": "Sequential sampling", "show_collab_predictions": True}
        for task in range(1, LABELLED + 1):
            self.label(task)

    def label(self, task):
        self.changed[task] = now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        result = result_of(self.pool[task % len(self.pool)])
        self.annotations[task] = {"id": task, "result": result, "updated_at": now, "lead_time": 2}

    def next_task(self):
        waiting = (task for task in [*self.rows] if task not in self.annotations)
        return min(waiting, key=lambda task: self.rows[task]["score"], default=None)

    def answer(self, path):
        body = request.get_json(silent=True)
        match request.method, path.strip("/").split("/"):
            case _, ["projects", "1"]:
                self.settings |= body or {}
                counts = {"total_annotations_number": len(self.annotations)}
                counts |= {
                    "skipped_annotations_number": 0,
                    "total_predictions_number": len(self.rows),
                }
                return self.settings | counts
            case _, ["tasks"]:
                return self._page(json.loads(request.args["query"])["filters"]["items"])
            case (("POST" | "PATCH"), ["predictions", *_]):
                return self._put(body)
            case _, [*_, "import", "predictions"]:
                return {"created": len([*map(self._put, body)])}
            case _, [*_, "model-versions"]:
                about = {"id": 1, "url": "http://127.0.0.1", "title": "nextspan", "state": "CO"}
                about |= {"model_version": self.version, "extra_params": ""}
                return {"static": [], "live": [about]}
        return []

    def _put(self, row):
        task = row["task"]
        self.rows[task] = self.rows.get(task, {"id": task}) | row
        return self.rows[task]

    def _page(self, items):
        given = {(i["filter"].split(":")[-1], i["operator"]): i["value"] for i in items}
        first, last = given["id", "greater"] + 1, given.get(("id", "less_or_equal"), TASKS)
        if since := given.get(("updated_at", "greater")):
            ids = sorted(task for task, time in [*self.changed.items()] if time > since)
        elif ("predictions_model_versions", "contains") in given:
            ids = sorted(self.rows)
        elif ("total_annotations", "greater") in given:
            ids = sorted(self.annotations)
        else:
            ids = range(first, last + 1)
        unlabelled, size = ("total_annotations", "equal") in given, int(request.args["page_size"])
        ids = (n for n in ids if first <= n <= last and not (unlabelled and n in self.annotations))
        found = [*islice(ids, size + 1)]
        return {"tasks": [*map(self._task, found[:size])], "total": len(found)}

    def _task(self, id):
        return {
            "id": id,
            "created_at": "2026-01-01T00:00:00Z",
            "data": {"text": f"{self.pool[id % len(self.pool)].document.text} {id}"},
            "annotations": [self.annotations[id]] if id in self.annotations else [],
            "predictions": [self.rows[id]] if id in self.rows else [],
        }


def _million():
    project, app = StandIn(), Flask(__name__)
    app.route("/api/<path:path>", methods=["GET", "POST", "PATCH"])(project.answer)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    studio = SimpleNamespace(url=f"http://127.0.0.1:{server.port}", token="a-token")
    with (
        tempfile.TemporaryDirectory() as folder,
        Backend(studio, folder) as backend,
        Memory(backend.family) as memory,
    ):
        started, waits, led = time.monotonic(), [], 0
        project.version = backend.store.placeholder
        backend.post("/webhook", {"project": 1})
        until(project.next_task)
        first = time.monotonic() - started
        until(lambda: backend.status(project)["tasks"] == TASKS, 1800, pause=1)
        whole = time.monotonic() - started
        for count in range(LABELLED + 3, LABELLED + SUBMITS + 1, 3):
            queue = backend.status(project)["queue"]
            for _ in range(3):
                led += (task := project.next_task()) in queue
                project.label(task)
            submitted = time.monotonic()
            backend.post("/webhook", {"project": 1})
            until(lambda count=count: backend.status(project)["labelled"] == count, pause=0.2)
            waits.append(time.monotonic() - submitted)
    return {
        "Seconds to a first queue": first,
        "Seconds until all are read": whole,
        f"Of {SUBMITS} tasks then served, from the newest queue": led,
        "Seconds from submit to updated queue, median": np.median(waits),
        "Peak memory, GB": memory.peak / 1e9,
    }


def million():
    show(kept("million", _million))


if __name__ == "__main__":
    run_parts(million)
