"""A stand-in for Label Studio's API, and a project that lives on it with no server or thread."""

import csv
import io
import json
import operator
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from itertools import count
from urllib.parse import parse_qsl, urlsplit

import requests
from urllib3 import HTTPResponse

from nextspan.importing.content import result_of
from nextspan.labelstudio.api.client import client_for
from nextspan.service.commands.export import export
from nextspan.service.store import Store, outcomes, schedule
from nextspan.service.web.routes import create_app
from nextspan.service.workers import runner
from nextspan.settings import Settings
from tests.support.studio import CONFIG

_OPERATORS = {
    "greater": operator.gt,
    "less_or_equal": operator.le,
    "equal": operator.eq,
    "not_contains": lambda has, unwanted: unwanted not in str(has),
    "contains": lambda has, wanted: any(
        each in str(has) for each in (wanted if isinstance(wanted, list) else [wanted])
    ),
}


class StandIn(requests.adapters.BaseAdapter):
    """A project, and any made through the API. Like SQLite, it uses a task's id again."""

    def __init__(self, config=CONFIG):
        self.drafts = {}  # by task and person. The token's owner is person 1
        self.tasks, self.uploads, self.calls, self.params = {}, {}, [], {}
        self.first, self.projects, self.project_ids = self, {1: self}, count(2)
        self.version = ""
        self.background_import = []  # the states that the next import goes through, if any
        self.ids, self.time = count(1), datetime.now(UTC)
        self.backends = [{"id": 1, "url": "http://127.0.0.1:9", "title": "nextspan", "state": "CO"}]
        self.project = {"id": 1, "title": "A test", "created_at": self.now(), "model_version": ""}
        self.project |= {"label_config": config, "sampling": "Sequential sampling"}
        self.project |= {"show_collab_predictions": True, "description": ""}

    def create(self, settings):
        new = StandIn()
        new.first, new.projects, new.ids, new.backends = self, self.projects, self.ids, []
        new.project |= settings | {"id": next(self.project_ids), "created_at": self.now()}
        self.projects[new.project["id"]] = new
        return new.project

    def now(self):
        self.first.time += timedelta(milliseconds=10)
        return self.first.time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    def add(self, data, annotations=(), predictions=(), upload=""):
        last = max(next(reversed(each.tasks), 0) for each in self.projects.values())
        id, now = last + 1, self.now()
        self.tasks[id] = {"id": id, "data": data, "created_at": now, "updated_at": now}
        self.tasks[id] |= {
            "annotations": [],
            "predictions": [],
            "file_upload": upload,
            "overlap": 1,
        }
        for each in annotations:
            self.annotate(
                id, **{"lead_time": None, "ground_truth": True, "updated_by": None} | each
            )
        for each in predictions:
            self.predict(each | {"task": id})
        return id

    def annotate(self, task, result, **more):
        now = self.tasks[task]["updated_at"] = self.now()
        made = {"id": next(self.ids), "result": json.loads(json.dumps(result)), "completed_by": 1}
        self.drafts.pop((task, more.get("completed_by", 1)), None)
        made |= {
            "created_at": now,
            "updated_by": 1,
            "updated_at": now,
            "lead_time": 2,
            "ground_truth": False,
        }
        self.tasks[task]["annotations"].append(made := made | {"was_cancelled": False} | more)
        return made

    def update(self, task, annotation, result):
        """As pressing Update does."""
        now = self.tasks[task]["updated_at"] = self.now()
        annotation |= {"result": json.loads(json.dumps(result)), "updated_at": now, "updated_by": 1}

    def draft(self, task, result, person=1):
        self.drafts[task, person] = {"id": next(self.ids), "result": result}

    def edit(self, task, **data):
        self.tasks[task]["data"] = self.tasks[task]["data"] | data
        self.tasks[task]["updated_at"] = self.now()

    def predict(self, row):
        row = {"id": next(self.ids), "score": None, "created_at": self.now()} | row
        self.tasks[row["task"]]["predictions"].append(row)
        return row

    def rows(self, version=None):
        every = (row for task in self.tasks.values() for row in task["predictions"])
        return [row for row in every if version in (None, row["model_version"])]

    def order(self):
        """Our predictions of the unlabelled tasks, as Label Studio would serve them."""
        rows = (row for row in self.rows("nextspan") if not self.tasks[row["task"]]["annotations"])
        return sorted(rows, key=lambda row: row["score"])

    def send(self, request, **_):
        url, answer = urlsplit(request.url), requests.Response()
        self.calls.append((request.method, url.path, query := dict(parse_qsl(url.query))))
        body, steps = json.loads(request.body or "null"), url.path.strip("/").split("/")
        try:
            owner = self._owner(steps[1:], query, body)
            content, answer.status_code = owner._answer(request.method, steps[1:], query, body), 200
        except (KeyError, StopIteration):
            content, answer.status_code = {}, 404
        answer.raw = HTTPResponse(io.BytesIO(json.dumps(content).encode()), preload_content=False)
        answer.request, answer.url = request, request.url
        answer.headers["Date"] = format_datetime(self.time, usegmt=True)
        return answer

    def close(self):
        pass

    def _owner(self, steps, query, body):
        """The project that a request is about."""
        given, every = query | (body if isinstance(body, dict) else {}), self.projects.values()
        match steps:
            case ["projects", id, *_]:
                return self.projects[int(id)]
            case ["tasks", id, *_]:
                return next(each for each in every if int(id) in each.tasks)
            case ["predictions"]:
                return next(each for each in every if body["task"] in each.tasks)
            case ["predictions", id]:
                return next(e for e in every if any(row["id"] == int(id) for row in e.rows()))
            case ["ml", id]:
                return next(e for e in every if any(row["id"] == int(id) for row in e.backends))
        return self.projects[int(given.get("project", 1))]

    def _answer(self, method, steps, query, body):
        live = [row | {"extra_params": self.params} for row in self.backends]
        match method, steps:
            case "POST", ["projects"]:
                return self.create(body)
            case "GET", ["projects"]:
                return {"results": [each.project for each in self.projects.values()], "next": None}
            case "POST", ["projects", _, "import"]:
                self.imported = {"task_ids": [self.add(**task) for task in body]}
                return {"import": 1} if self.background_import else self.imported
            case "GET", ["projects", _, "imports", _]:
                return self.imported | {"status": self.background_import.pop(0)}
            case "POST", ["ml"]:
                row = {
                    "id": self.project["id"],
                    "state": "CO",
                    "model_version": self.version or self.first.placeholder,
                }
                self.backends = [body | row]
            case "PATCH", ["ml", _]:
                self.params = body.get("extra_params", self.params)
            case "DELETE", ["tasks", id]:
                del self.tasks[int(id)]
                self.drafts = {key: own for key, own in self.drafts.items() if key[0] != int(id)}
            case "DELETE", ["projects", id]:
                del self.projects[int(id)]
            case "PATCH", ["tasks", id]:
                self.tasks[int(id)]["data"] = {}
                self.edit(int(id), **body["data"])
            case _, ["projects", _]:
                self.project |= body or {}
                return self.project | self._counts()
            case "GET", ["ml"]:
                return live
            case "GET", ["current-user", "whoami"]:
                return {"id": 1}
            case "GET", ["version"]:
                return {"release": "1.23.2"}
            case "GET", ["webhooks"]:
                return [{"id": 1, "url": "http://127.0.0.1:9/webhook", "is_active": True}]
            case "DELETE", ["ml", id]:
                self.backends = [row for row in self.backends if row["id"] != int(id)]
                self.version = "nextspan"  # what `/setup` answers from now on
            case "GET", ["tasks"]:
                return self._page(json.loads(query["query"])["filters"]["items"], query)
            case "GET", ["upload", "1", name]:
                return self.uploads[name]
            case "POST", ["tasks", id, "annotations"]:
                return self.annotate(int(id), **body)
            case "POST", ["predictions"]:
                return self.predict(body)
            case _, ["predictions", id]:
                row = next(row for row in self.rows() if row["id"] == int(id))
                row |= body or {}
                if method == "DELETE":
                    self.tasks[row["task"]]["predictions"].remove(row)
            case "POST", [*_, "import", "predictions"]:
                return {"created": len([*map(self.predict, body)])}
            case "GET", [*_, "model-versions"]:
                counts = Counter(row["model_version"] for row in self.rows())
                static = [{"model_version": v, "count": n, "latest": ""} for v, n in counts.items()]
                return {"static": static, "live": live}
            case "DELETE", [*_, "model-versions"]:
                for row in self.rows(body["model_version"]):
                    self.tasks[row["task"]]["predictions"].remove(row)
        return []

    def _counts(self):
        skips = Counter(a["was_cancelled"] for t in self.tasks.values() for a in t["annotations"])
        return {
            "task_number": len(self.tasks),
            "total_annotations_number": skips[False],
            "skipped_annotations_number": skips[True],
            "total_predictions_number": len(self.rows()),
        }

    def _page(self, items, query):
        def fits(task):
            fields = task | {
                "total_annotations": sum(not a["was_cancelled"] for a in task["annotations"]),
                "draft_exists": any(id == task["id"] for id, _ in self.drafts),
                "predictions_model_versions": [p["model_version"] for p in task["predictions"]],
            }
            return all(
                _OPERATORS[each["operator"]](fields[each["filter"].split(":")[-1]], each["value"])
                for each in items
            )

        found = [task for _, task in sorted(self.tasks.items()) if fits(task)]
        page = [
            task | {"drafts": list(filter(None, [self.drafts.get((task["id"], 1))]))}
            for task in found[: int(query["page_size"])]
        ]
        asked = query["include"].split(",")
        listed = [{name: task[name] for name in asked if name in task} for task in page]
        return {"tasks": listed, "total": len(found)}


class Served:
    """nextspan on a stand-in. Jobs run when a test says so, and a job's fault fails the test."""

    def __init__(self, folder, examples=(), labelled=0, config=CONFIG, **settings):
        self.studio, self.folder, self.gold = StandIn(config), folder, {}
        settings = {"tagger": "lexical", "audit_share": 0, "data_dir": folder / "data"} | settings
        url = client_of(self.studio).url
        self.settings = Settings(label_studio_url=url, label_studio_api_key="x", **settings)
        self.routes = create_app(self.settings, new_executor=ThreadPoolExecutor).test_client()
        self.project = Store(self.settings.data_dir).project(1)
        self.studio.placeholder = self.project.store.placeholder
        self.studio.backends[0]["model_version"] = self.studio.placeholder
        for place, each in enumerate(examples):
            id = self.add(each)
            if place < labelled:
                self.label(id)

    def add(self, example, **more):
        self.gold[id := self.studio.add({"text": example.document.text}, **more)] = example
        return id

    def label(self, task, names=None, **more):
        """With the gold spans. `names` gives their labels anew, and leaves out the rest."""
        result = []
        for number, each in enumerate(result_of(self.gold[task])):
            (label,) = each["value"]["labels"]
            if label := names.get(label) if names else label:
                value = each["value"] | {"labels": [label]}
                result.append(each | {"id": f"r{task}-{number}", "value": value})
        return self.studio.annotate(task, result, **more)

    def configure(self, xml):
        self.studio.project["label_config"] = xml

    def run(self, *kinds):
        for kind in kinds:
            schedule.ask(self.project, kind)
            for name in (kind, "round"):
                schedule.rest(self.project, name, -60)
            schedule.mark(self.project, kind, -60)
            runner.run_job(kind, 1, self.settings)
            fault = outcomes.of(self.project).get(kind, outcomes.Outcome())
            assert not fault.failures, fault.message

    def settle(self, *background_jobs):
        """Rounds until all is learned, and then these jobs. Returns the status."""
        self.run("round")
        while schedule.backlog(self.project) or schedule.markers_of(self.project).asked("round"):
            self.run("encode" if schedule.backlog(self.project) else "round")
        self.run(*background_jobs)
        return self.status()

    def restart(self):
        for project in self.project.store.projects():
            project.release_memory()

    def status(self):
        return self.routes.get("/api/projects/1").json

    def export(self, **options):
        """What it says, and its folder."""
        out = self.folder / "export"
        return export(self.settings, 1, out, **{"everything": True} | options), out

    def stored(self):
        """All that the data folder holds, as bytes."""
        paths = self.settings.data_dir.rglob("*")
        return b"\n".join(path.read_bytes() for path in paths if path.is_file())


def lines_of(path):
    return [*map(json.loads, path.read_text("utf-8").splitlines())]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def labels_in_rows(rows):
    return Counter(label for row in rows for each in row["result"] for label in _labels(each))


def _labels(region):
    return region.get("value", {}).get("labels", ())


def client_of(studio):
    """A client that reaches a stand-in, at an address of its own."""
    url = f"http://{uuid.uuid4().hex}.invalid"
    settings = Settings(label_studio_url=url, label_studio_api_key="x")
    client_for(settings)._session.mount("http://", studio)
    client_for(settings)._session.trust_env = False
    return client_for(settings)
