"""A Label Studio project, as its owner and its annotators use it."""

import json
import re
import uuid
from datetime import datetime

import requests

from nextspan.formats.corpus import read_corpus
from nextspan.importing import content
from nextspan.importing.configs import label_config
from nextspan.labelstudio.api.client import LabelStudio
from tests.support.datasets import LABELS
from tests.support.waiting import until

SAMPLE = read_corpus(content.SAMPLE)
CONFIG = label_config(LABELS)
PASSWORD = "a-password-for-tests"


def region(start, end, *labels, from_name="label", to_name="text"):
    value = {"start": start, "end": end, "labels": list(labels)}
    names = {"id": uuid.uuid4().hex[:8], "from_name": from_name, "to_name": to_name}
    return {**names, "type": "labels", "value": value}


def spans_in(result):
    values = (each["value"] for each in result)
    return sorted((value["start"], value["end"], *value["labels"]) for value in values)


def sample_tasks(count, labelled=0):
    return [content.task_of(each, labelled=n < labelled) for n, each in enumerate(SAMPLE[:count])]


class Person:
    """Someone logged in. Without an email, a new member of the organisation."""

    def __init__(self, studio, email=None, password=PASSWORD):
        self.url, self.session = studio.url, requests.Session()
        page = f"{self.url}/user/{'login' if email else 'signup'}/"
        self.email, self.password = email or f"{uuid.uuid4().hex[:8]}@example.com", password
        csrf = re.search(r'csrfmiddlewaretoken" value="(\w+)', self.session.get(page).text)[1]
        form = {"email": self.email, "password": password, "csrfmiddlewaretoken": csrf}
        answer = self.session.post(page, form | {"how_find_us": "Other"}, allow_redirects=False)
        assert answer.status_code == 302, answer.text
        self.session.headers["X-CSRFToken"] = self.session.cookies["csrftoken"]

    def post(self, path, body=None):
        answer = self.session.post(self.url + path, json=body)
        answer.raise_for_status()
        return answer.json()

    def next_task(self, project):
        """What "Label All Tasks" opens, and locks; `None` for "No more tasks"."""
        answer = self.session.get(f"{self.url}/api/projects/{project.id}/next")
        assert answer.status_code in (200, 404), answer.text[:300]
        return answer.json() if answer.ok else None

    def submit(self, task, result, **more):
        shown = task.get("predictions") or [{}]
        body = {"result": result, "parent_prediction": shown[0].get("id"), "lead_time": 2, **more}
        return self.post(f"/api/tasks/{task['id']}/annotations/", body)


class Project:
    def __init__(self, studio, tasks, config=CONFIG, **settings):
        self.api = LabelStudio(studio.url, studio.token)
        body = {"title": "A test", "label_config": config, **settings}
        self.id = self.api.call("POST", "/api/projects/", body)["id"]
        self.ids, self.data = [], {}
        self.add(tasks)

    def add(self, tasks):
        for start in range(0, len(tasks), 2000):
            some = tasks[start : start + 2000]
            ids = self._import(some)
            self.ids += ids
            self.data |= {id: task.get("data", task) for id, task in zip(ids, some, strict=True)}

    def _import(self, tasks):
        """If SQLite is busy, Label Studio tries again without the annotations and predictions."""
        kinds = [k for k in ("annotation", "prediction") if any(t.get(f"{k}s") for t in tasks)]
        for _ in range(5):
            made = self.api.call(
                "POST", f"/api/projects/{self.id}/import?return_task_ids=true", tasks
            )
            if all(made[f"{kind}_count"] for kind in kinds):
                return made["task_ids"]
            for id in made["task_ids"]:
                self.api.call("DELETE", f"/api/tasks/{id}/")
        raise AssertionError(f"the import lost its {kinds}")

    def upload(self, name, tasks):
        """Import a file, which Label Studio keeps. Returns its answer."""
        file = {"file": (name, json.dumps(tasks))}
        return self.api.call("POST", f"/api/projects/{self.id}/import", files=file)

    def settings(self):
        return self.api.get(f"/api/projects/{self.id}/")

    def change(self, **settings):
        self.api.call("PATCH", f"/api/projects/{self.id}/", settings)

    def backend(self):
        return self.api.get("/api/ml/", project=self.id)[0]

    def set_params(self, params):
        row = self.backend()
        body = {"project": self.id, "url": row["url"], "extra_params": params}
        self.api.call("PATCH", f"/api/ml/{row['id']}", body)

    def webhooks(self):
        return self.api.get("/api/webhooks/", project=self.id)

    def mute(self):
        """From here on, every event is lost."""
        for hook in self.webhooks():
            self.api.call("PATCH", f"/api/webhooks/{hook['id']}/", {"is_active": False})

    def gold(self, task):
        text = self.data[task]["text"]
        return content.result_of(next(each for each in SAMPLE if each.document.text == text))

    def label(self, task, result=None, **more):
        body = {"result": self.gold(task) if result is None else result, **more}
        return self.api.call("POST", f"/api/tasks/{task}/annotations/", body)["id"]

    def act(self, action, tasks, **form):
        """One of the Data Manager's actions."""
        body = {"selectedItems": {"all": False, "included": tasks}, **form}
        self.api.call("POST", f"/api/dm/actions?id={action}&project={self.id}", body)

    def age(self, seconds):
        """Wait until no task has changed for so long, by the server's clock."""

        def quiet():
            (tasks,) = self.api.task_pages(self.id, "id,updated_at")
            last = max(datetime.fromisoformat(task["updated_at"]) for task in tasks)
            return (self.api.now - last).total_seconds() > seconds

        until(quiet, pause=0.5)

    def predictions(self, version="nextspan"):
        rows = self.api.get("/api/predictions/", project=self.id)
        return [row for row in rows if version in (None, row["model_version"])]

    def order(self):
        """Our ranked tasks, as Label Studio would serve them."""
        return [row["task"] for row in sorted(self.predictions(), key=lambda row: row["score"])]

    def users_work(self):
        pages = self.api.task_pages(self.id, "id,data,annotations,result,was_cancelled")
        return [task for page in pages for task in page]

    def delete(self):
        self.api.call("DELETE", f"/api/projects/{self.id}/")
