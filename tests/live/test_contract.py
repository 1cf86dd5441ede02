"""The stand-in and Label Studio itself answer our calls alike."""

from datetime import datetime

import pytest

from nextspan.labelstudio import LabelStudio, LabelStudioError
from nextspan.labelstudio.api.client import condition
from nextspan.labelstudio.passages.project import PASSAGES
from nextspan.service.sync.task_reader import FIELDS
from tests.support.standin import StandIn, client_of
from tests.support.studio import CONFIG, region

ANNA = [region(0, 4, "Person")]


class Server:
    """A project of three tasks, of which the first came with an annotation."""

    def __init__(self, api):
        self.api = api
        self.id = api.create_project({"title": "A contract", "label_config": CONFIG})["id"]
        tasks = [{"data": {"text": f"Anna ran {n}", "more": n}} for n in range(3)]
        tasks[0]["annotations"] = [{"result": ANNA}]
        self.ids = sorted(api.import_tasks(self.id, tasks)["task_ids"])

    def tasks(self, *conditions, fields=FIELDS, **paging):
        pages = self.api.task_pages(self.id, fields, *conditions, **paging)
        return {task["id"]: task for page in pages for task in page}

    def counts(self):
        project = self.api.project(self.id)
        kinds = "task", "total_annotations", "skipped_annotations", "total_predictions"
        return [project[f"{kind}_number"] for kind in kinds]


class OnTheStandIn(Server):
    def __init__(self):
        studio = StandIn()
        super().__init__(client_of(studio))
        self.project = studio.projects[self.id]

    def submit(self, task, **more):
        return self.project.annotate(task, ANNA, **more)["id"]

    def update(self, task, annotation):
        (stored,) = (a for a in self.project.tasks[task]["annotations"] if a["id"] == annotation)
        self.project.update(task, stored, [])

    def draft(self, task, is_colleagues):
        self.project.draft(task, ANNA, 2 if is_colleagues else 1)


class OnLabelStudio(Server):
    def __init__(self, studio, colleague):
        super().__init__(LabelStudio(studio.url, studio.token))
        self.colleague = colleague

    def submit(self, task, **more):
        body = {"result": ANNA, "lead_time": 2, **more}
        return self.api.call("POST", f"/api/tasks/{task}/annotations/", body)["id"]

    def update(self, task, annotation):
        self.api.call("PATCH", f"/api/annotations/{annotation}/", {"result": []})

    def draft(self, task, is_colleagues):
        path = f"/api/tasks/{task}/drafts"
        if is_colleagues:
            self.colleague.post(path, {"result": ANNA})
        else:
            self.api.call("POST", path, {"result": ANNA})


@pytest.fixture(params=["stand-in", "Label Studio"])
def server(request, studio, ann, importing):
    with importing():
        return OnTheStandIn() if request.param == "stand-in" else OnLabelStudio(studio, ann)


def test_tasks_are_listed_by_rising_id_with_the_fields_that_are_asked_for(server):
    assert list(server.tasks(size=2)) == server.ids
    assert list(server.tasks(after=server.ids[0])) == server.ids[1:]
    assert list(server.tasks(condition("total_annotations", "equal", 0))) == server.ids[1:]
    assert server.tasks(fields="id,data")[server.ids[1]] == {
        "id": server.ids[1],
        "data": {"text": "Anna ran 1", "more": 1},
    }


def test_an_imported_annotation_is_a_ground_truth_that_nobody_has_saved(server):
    first, second, _ = server.ids
    server.submit(second)
    (imported,), (submitted,) = (server.tasks()[id]["annotations"] for id in (first, second))
    assert imported["ground_truth"] and imported["updated_by"] is imported["lead_time"] is None
    assert not submitted["ground_truth"] and submitted["updated_by"] and submitted["result"] == ANNA


def test_an_update_keeps_the_time_of_creation_and_shows_in_the_tasks_time(server):
    task = server.ids[1]
    annotation = server.submit(task)
    (before,) = server.tasks()[task]["annotations"]
    times = (task["updated_at"] for task in server.tasks(fields="id,updated_at").values())
    since = condition("updated_at", "greater", datetime.fromisoformat(max(times)))
    server.update(task, annotation)
    assert list(server.tasks(since)) == [task]
    (after,) = server.tasks()[task]["annotations"]
    assert (
        after["created_at"] == before["created_at"] and after["updated_at"] > before["updated_at"]
    )


def test_a_skip_is_counted_apart_and_does_not_label_its_task(server):
    server.submit(server.ids[1], was_cancelled=True)
    assert server.counts() == [3, 1, 1, 0]
    assert list(server.tasks(condition("total_annotations", "greater", 0))) == server.ids[:1]


def test_a_colleagues_draft_is_not_listed_but_the_filter_finds_it(server):
    untouched, ours, theirs = server.ids
    server.draft(ours, is_colleagues=False)
    server.draft(theirs, is_colleagues=True)
    listed = server.tasks(fields="id,annotations,drafts")
    assert [len(task["drafts"]) for task in listed.values()] == [0, 1, 0]
    assert list(server.tasks(condition("draft_exists", "equal", True))) == [ours, theirs]
    assert list(server.tasks(condition("draft_exists", "equal", False))) == [untouched]


def test_a_tasks_data_is_replaced_whole_and_its_annotation_stays(server):
    task = server.ids[0]
    before = server.tasks()[task]["annotations"]
    server.api.call("PATCH", f"/api/tasks/{task}/", {"data": {"text": "Bo ran"}})
    after = server.tasks()[task]
    assert after["data"] == {"text": "Bo ran"} and after["annotations"] == before


def test_a_deleted_task_takes_no_annotation(server):
    server.api.call("DELETE", f"/api/tasks/{server.ids[1]}/")
    assert server.counts()[0] == 2
    with pytest.raises(LabelStudioError) as raised:
        server.api.call("POST", f"/api/tasks/{server.ids[1]}/annotations/", {"result": []})
    assert raised.value.status in (400, 404)


def test_predictions_are_written_found_by_version_and_deleted(server):
    first, second, third = server.ids
    row = {"model_version": "ours", "score": 0.25, "result": ANNA}
    id = server.api.call("POST", "/api/predictions/", row | {"task": first})["id"]
    route = f"/api/projects/{server.id}"
    server.api.call("POST", f"{route}/import/predictions", [row | {"task": second}])
    server.api.call("POST", "/api/predictions/", row | {"task": third, "model_version": "theirs"})
    server.api.call("PATCH", f"/api/predictions/{id}/", {"task": first, "score": 0.125})
    found = server.tasks(condition("predictions_model_versions", "contains", ["ours"]))
    scores = {id: [row["score"] for row in task["predictions"]] for id, task in found.items()}
    assert scores == {first: [0.125], second: [0.25]}
    versions = server.api.get(f"{route}/model-versions/", extended="true")["static"]
    assert {row["model_version"]: row["count"] for row in versions} == {"ours": 2, "theirs": 1}

    server.api.call("DELETE", f"{route}/model-versions/", {"model_version": "ours"})
    assert server.counts()[3] == 1
    with pytest.raises(LabelStudioError) as raised:
        server.api.call("PATCH", f"/api/predictions/{id}/", {"task": first, "score": 0.5})
    assert raised.value.status == 404


def test_the_settings_that_passages_inherit_are_read_back(server):
    settings = {
        "expert_instruction": "Mark names.",
        "show_instruction": True,
        "color": "#112233",
        "maximum_annotations": 3,
        "overlap_cohort_percentage": 10,
        "show_overlap_first": True,
        "skip_queue": "IGNORE_SKIPPED",
        "show_skip_button": False,
        "enable_empty_annotation": False,
    }
    server.api.call("PATCH", f"/api/projects/{server.id}/", settings)
    assert PASSAGES.settings(server.api.project(server.id)) == settings
