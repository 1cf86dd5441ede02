"""The demo runs, and keeps what is the user's."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from playwright.sync_api import expect

from nextspan.errors import NextspanError
from nextspan.importing import content
from nextspan.importing.command import import_file
from nextspan.importing.projects import open_project
from nextspan.labelstudio.api.client import LabelStudio
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.service.store import Sample, Store
from nextspan.settings import Settings
from tests.support.backend import environment
from tests.support.browser import new_page
from tests.support.forms import write
from tests.support.studio import CONFIG, region, sample_tasks
from tests.support.waiting import until


@pytest.fixture
def api(studio):
    return LabelStudio(studio.url, studio.token)


def tasks_of(api, id, fields="id,data"):
    return [task for page in api.task_pages(id, fields) for task in page]


def credits(api, id):
    emails = {user["id"]: user["email"] for user in api.get("/api/users/")}
    tasks = tasks_of(api, id, "id,annotations,completed_by,ground_truth")
    return [(emails[a["completed_by"]], a["ground_truth"]) for t in tasks for a in t["annotations"]]


@pytest.mark.alone
def test_a_project_is_found_again_and_deleted_tasks_stay_deleted(api, tmp_path):
    register, lines = tmp_path / "projects.json", [f"Crate {n} left." for n in (1, 1, 2, 3, 4)]

    def opened(name, texts):
        path = write(tmp_path / name, "\n".join(texts))
        return open_project(api, content.own_texts(path, "Crate", "utf-8"), register)

    id = opened("a.txt", lines)
    api.call("PATCH", f"/api/projects/{id}/", {"title": "Mine", "description": "Edited"})
    for task in tasks_of(api, id)[1:3]:
        api.call("DELETE", f"/api/tasks/{task['id']}/")
    assert opened("a.txt", lines) == id
    register.unlink()  # as in format 1, which had none
    assert opened("moved/b.txt", lines) == id == opened("moved/again.txt", [*lines, "New."])
    assert [task["data"]["text"] for task in tasks_of(api, id)] == [lines[0], *lines[3:], "New."]
    assert opened("other.txt", ["Nothing alike."]) != id


@pytest.mark.alone
def test_an_export_arrives_with_its_annotations_and_predictions(api, tmp_path):
    span = [region(0, 4, "PER", from_name="ner")]
    task = {
        "id": 1,
        "data": {"text": "Ines flew.", "source": "log"},
        "annotations": [
            {"id": 5, "result": span, "completed_by": 41, "parent_prediction": 999_999},
            {"id": 6, "result": [], "completed_by": {"id": 42, "email": "lead@example.com"}},
        ],
        "predictions": [{"id": 9, "result": span, "model_version": "llm", "score": 0.5}],
    }
    project_plan = content.own_texts(write(tmp_path / "a.json", json.dumps([task])), "", "utf-8")
    id = open_project(api, project_plan, tmp_path / "projects.json")
    (stored,) = tasks_of(api, id, "id,data,annotations,predictions,result")
    assert stored["data"] == task["data"] and stored["annotations"][0]["result"] == span
    assert [(each["model_version"], each["result"]) for each in stored["predictions"]] == [
        ("llm", span)
    ]
    assert credits(api, id) == [("annotator-41@example.com", False), ("lead@example.com", False)]


@pytest.mark.alone
def test_the_samples_labels_are_credited_to_a_model(api, tmp_path):
    sample = content.sample()
    id = open_project(api, sample, tmp_path / "projects.json")
    assert credits(api, id) == [("model-labelled@example.com", False)] * 12


def drawn(folder):
    return Sample.of(Store(folder / "nextspan").project(1)).drawn


def test_the_demo_serves_our_order_and_its_imports_lose_nothing_while_others_write(
    tmp_path, browser
):
    program = ["--label-studio", os.environ["LABEL_STUDIO_PROGRAM"], "--folder", tmp_path]
    command, log = [sys.executable, "-m", "nextspan", "demo", *program], tmp_path / "said"
    settings = {"BROWSER": "echo Opened %s", "DJANGO_DB": "default"}  # as for one's own server
    with log.open("w") as said:
        demo = subprocess.Popen(command, env=environment(**settings), stdout=said, stderr=said)
    try:
        until(lambda: demo.poll() is not None or "Opened" in log.read_text())
        assert demo.poll() is None, log.read_text()
        url, dashboard = re.findall(r"(http://[0-9.:]+)/projects/1", log.read_text())
        (address,), page = re.findall(r"Opened (\S+)", log.read_text()), new_page(browser)
        # Rounds go on while the pool is encoded, and each has another queue.
        with Store(tmp_path / "nextspan").project(1).locked("round", wait=-1):
            status = requests.get(f"{dashboard}/api/projects/1").json()
            with page.expect_response(lambda answer: "id=next_task" in answer.url) as served:
                page.goto(address)
        assert status["queue"] and not status["error"]
        assert served.value.json()["id"] == status["queue"][0]
        expect(page.locator(".htx-highlight").first).to_be_visible()
        assert "Set-Cookie" not in requests.get(address, allow_redirects=False).headers
        tasks = [served.value.json()]
        while tasks[-1]["predictions"][0]["result"] or tasks[-1]["id"] not in drawn(tmp_path):
            assert len(tasks) < 30, "no task was drawn at random"
            page.wait_for_function(
                "id => window.Htx?.task?.id == id && !Htx.isLoading", arg=tasks[-1]["id"]
            )
            with page.expect_response(lambda answer: "id=next_task" in answer.url) as served:
                page.get_by_role("button", name="Submit").first.click()
            tasks.append(served.value.json())
        assert "Label in nextspan" not in requests.get(f"{dashboard}/projects/1").text
        token = json.loads((tmp_path / "label-studio/login.json").read_text())["token"]
        importer, other = LabelStudio(url, token), LabelStudio(url, token)
        tasks = sample_tasks(200, labelled=200)
        with ThreadPoolExecutor() as pool:
            made = pool.submit(importer.call, "POST", "/api/projects/1/import", tasks)
            while not made.done():
                other.call("POST", "/api/predictions/", {"task": 1, "result": []})
        assert made.result()["annotation_count"] == 200
    finally:
        demo.terminate()
        demo.wait()


def test_import_adds_to_ones_own_label_studio_and_nothing_twice(studio, new_project, tmp_path):
    settings = Settings(label_studio_url=studio.url, label_studio_api_key=studio.token)
    api, path = LabelStudio(studio.url, studio.token), tmp_path / "notes.csv"

    def run(path, project=None, labels=""):
        return import_file(settings, path, project, labels, "utf-8", None)

    path.write_text("note,ward\nAnna flew to Lima.,A\nAnna flew to Lima.,B\n")
    with pytest.raises(NextspanError, match="--labels"):
        run(path)
    (id,) = re.findall(r"Added 2 texts to project (\d+)", run(path, labels="Person"))
    path.write_text(path.read_text() + "Bob stayed at home.,C\n")
    assert f"Added 1 texts to project {id}" in run(path, labels="Person")
    assert api.project(id)["task_number"] == 3

    config = CONFIG.replace("$text", "$doc.body").replace('name="label"', 'name="ner"')
    own = new_project([{"doc": {"body": "Bob stayed at home."}}], config)
    (export := tmp_path / "export.json").write_text(json.dumps(sample_tasks(1, labelled=1)))
    said = [run(each, own.id).split(" to ")[0] for each in (path, path, export, export)]
    assert said == [f"Added {count} texts" for count in (2, 0, 1, 0)]
    *_, last, labelled = own.users_work()
    assert last["data"] == {"doc": {"body": "Anna flew to Lima."}, "ward": "B"}
    assert {each["from_name"] for each in labelled["annotations"][0]["result"]} == {"ner"}


@pytest.mark.alone
def test_labels_that_are_asked_for_later_are_added_also_to_an_edited_config(api, tmp_path):
    (path := tmp_path / "later.txt").write_text("Anna rode a later zebra.")

    def config_after(labels):
        id = open_project(api, content.own_texts(path, labels, "utf-8"), tmp_path / "projects.json")
        return id, api.project(id)["label_config"]

    config_after("A")
    id, xml = config_after("A,B")
    assert parse_config(xml).labels == ("A", "B")
    api.call("PATCH", f"/api/projects/{id}/", {"label_config": xml.replace('"B"', '"Own"')})
    assert parse_config(config_after("A,C")[1]).labels == ("A", "Own", "C")
