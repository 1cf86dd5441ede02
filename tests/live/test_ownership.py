"""The project stays the user's."""

import pytest

from nextspan.core import files
from tests.support.faults import Relay
from tests.support.studio import region, sample_tasks
from tests.support.waiting import until


def theirs(project, task, version="theirs", spans=1):
    body = {"task": task, "model_version": version, "result": [region(0, 1, "Place")] * spans}
    return project.api.call("POST", "/api/predictions/", body)["id"]


@pytest.mark.parametrize("mode", ["order", "prefill", "observe"])
def test_a_mode_limits_what_we_do(backend, new_project, ann, mode):
    project = new_project(sample_tasks(10, labelled=10) + sample_tasks(20))
    theirs(project, project.ids[0])
    backend.connect(project, mode=mode)
    status = backend.settle(project, learned=10)
    task = ann.next_task(project)
    assert any(each["result"] for each in task["predictions"]) == (mode == "prefill")
    assert task["id"] == (status["queue"][0] if mode == "order" else project.ids[10])
    assert bool(project.predictions()) == (mode == "order")
    assert (project.settings()["sampling"] == "Uncertainty sampling") == (mode == "order")


@pytest.mark.parametrize("change", [{"sampling": "Uniform sampling"}, {"model_version": "theirs"}])
def test_a_change_by_hand_pauses_us_until_connect(backend, new_project, change):
    project = new_project(sample_tasks(20, labelled=5))
    theirs(project, project.ids[9])
    backend.connect(project, teachers="none")
    assert "1 predictions of other models" in backend.settle(project)["warnings"][0]
    project.change(**change)
    assert "nextspan connect" in backend.wait(project, state="paused")["error"]
    before = project.predictions()
    project.label(project.ids[6])
    backend.wait(project, state="paused")
    assert project.predictions() == before and change.items() <= project.settings().items()
    assert backend.run("connect", "--project", project.id).returncode == 0
    backend.settle(project, labelled=6, error=None)


def test_disconnect_gives_back_the_settings_and_removes_only_ours(backend, new_project, ann):
    project = new_project(sample_tasks(20, labelled=5), sampling="Uniform sampling")
    theirs(project, project.ids[9])
    project.change(model_version="theirs")
    backend.connect(project)
    backend.settle(project)
    task = ann.next_task(project)
    ann.submit(task, project.gold(task["id"]))
    backend.settle(project, labelled=6)
    work = project.users_work()
    said = backend.run("disconnect", "--project", project.id).stdout
    assert "has its earlier settings back" in said and "15 of our predictions are emptied" in said
    backend.post("/fit", {"project": project.id})
    assert backend.wait(project, state="paused")["warnings"] == []
    assert f'projects/{project.id}"' not in backend.get("/").text
    assert [row["model_version"] for row in project.predictions(None) if row["result"]] == [
        "theirs"
    ]
    assert backend.run("forget", "--project", project.id).returncode == 0
    assert [row["model_version"] for row in project.predictions(None)] == ["theirs"]
    settings = project.settings()
    assert (settings["sampling"], settings["model_version"]) == ("Uniform sampling", "theirs")
    assert project.webhooks() == [] and project.users_work() == work


def test_disconnect_spares_predictions_whose_version_we_have_or_had(backend, new_project):
    project = new_project(sample_tasks(12))
    users = [theirs(project, project.ids[n], "v1", spans=n) for n in (0, 1)]
    project.change(model_version="v1")
    body = {"project": project.id, "url": backend.url, "title": "v1"}
    row = project.api.call("POST", "/api/ml/", body)
    assert "Rename the backend" in backend.wait(project, state="failed")["error"]
    project.api.call("PATCH", f"/api/ml/{row['id']}", body | {"title": "v2"})
    backend.settle(project)
    users += [theirs(project, project.ids[2 + n], "v2", spans=n) for n in (0, 1)]
    before = [row for row in project.predictions(None) if row["id"] in users]
    said = backend.leave(project)
    assert [row["result"] for row in project.predictions(None)] == [row["result"] for row in before]
    assert len(before) == 4 and project.settings()["model_version"] == "v1"
    assert "2 predictions of version 'v2' are not ours" in said


def test_a_backend_with_a_blank_name_works_and_leaves(backend, new_project, ann):
    project = new_project(sample_tasks(12, labelled=4))
    kept = theirs(project, project.ids[9], "")
    project.api.call("POST", "/api/ml/", {"project": project.id, "url": backend.url, "title": ""})
    queue = backend.settle(project)["queue"]
    assert ann.next_task(project)["id"] == queue[0]
    backend.leave(project)
    assert [row["id"] for row in project.predictions(None)] == [kept]
    assert project.settings()["sampling"] == "Sequential sampling" and project.webhooks() == []


@pytest.mark.parametrize("lost", ["the model", "the database", "its backup too"])
def test_disconnect_says_truly_what_it_gave_back(backend, new_project, lost):
    project = new_project(sample_tasks(8), sampling="Uniform sampling")
    theirs(project, project.ids[0])
    project.change(model_version="theirs")
    backend.connect(project)
    backend.settle(project)
    if lost == "the model":
        project.api.call("DELETE", f"/api/ml/{project.backend()['id']}")
    else:
        db = backend.store.project(project.id).db
        for path in [db.backup] * (lost == "its backup too") + [db.path]:
            files.remove(path)
        backend.fit(project)
    said, now = backend.leave(project), project.settings()
    back = (now["sampling"], now["model_version"]) == ("Uniform sampling", "theirs")
    assert back == ("has its earlier settings back" in said) == (lost != "its backup too")
    assert back or "no other is on record" in said
    assert len(project.predictions(None)) == 1


@pytest.mark.alone
def test_nothing_is_written_to_a_project_that_was_disconnected_or_deleted(
    own_backend, new_project, studio
):
    with Relay(studio) as relay:
        backend = own_backend(LABEL_STUDIO_URL=relay.url, NEXTSPAN_TAGGER="lexical")
        project = new_project(sample_tasks(20, labelled=5))
        backend.connect(project)
        backend.settle(project)
        relay.calls.clear()
        project.api.call("DELETE", f"/api/ml/{project.backend()['id']}")
        project.label(project.ids[6])
        assert "nextspan disconnect" in backend.wait(project, state="paused")["error"]
        project.delete()
        backend.post("/fit", {"project": project.id})
        backend.wait(project, lambda status: "has no project" in status["error"], "paused")
        backend.post("/fit", {"project": 99_999})
        until(lambda: backend.get("/api/projects/99999").status_code == 404)
        assert {method for method, _ in relay.calls} == {"GET"}
        doctor = backend.run("doctor")
        assert doctor.returncode == 0 and f"forget --project {project.id}" in doctor.stdout


def test_basic_auth_reaches_the_webhook_too(own_backend, new_project):
    login = {"BASIC_AUTH_USER": "user", "BASIC_AUTH_PASS": "secret-word"}
    backend = own_backend(**login, NEXTSPAN_TAGGER="lexical", NEXTSPAN_POLL_SECONDS=3600)
    project = new_project(sample_tasks(20, labelled=5))
    form = {
        "auth_method": "BASIC_AUTH",
        "basic_auth_user": "user",
        "basic_auth_pass": "secret-word",
    }
    project.api.call(
        "POST", "/api/ml/", {"project": project.id, "url": backend.url, "title": "n", **form}
    )
    backend.settle(project)
    project.label(project.ids[6])
    backend.settle(project, labelled=6)
    assert "secret-word" not in backend.log


def test_a_second_click_on_connect_leaves_one_model_that_works(backend, new_project, ann):
    project = new_project(sample_tasks(10, labelled=3))
    for _ in range(2):
        backend.connect(project, strategy="coverage")
    until(lambda: len(project.api.get("/api/ml/", project=project.id)) == 1)
    status = backend.fit(project)
    assert not status["warnings"] and len(project.webhooks()) == 1
    assert ann.next_task(project)["id"] == status["queue"][0]
