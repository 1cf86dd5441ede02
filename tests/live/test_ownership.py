"""The project stays the user's."""

import pytest

from tests.support.faults import Relay
from tests.support.studio import region, sample_tasks


@pytest.mark.parametrize("mode", ["order", "prefill", "observe"])
def test_a_mode_limits_what_we_do(backend, new_project, ann, mode):
    project = new_project(sample_tasks(10, labelled=10) + sample_tasks(20))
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
    theirs = {"task": project.ids[9], "model_version": "theirs", "result": [region(0, 1, "Place")]}
    project.api.call("POST", "/api/predictions/", theirs)
    backend.connect(project)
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
    theirs = {"task": project.ids[9], "model_version": "theirs", "result": [region(0, 1, "Place")]}
    project.api.call("POST", "/api/predictions/", theirs)
    project.change(model_version="theirs")
    backend.connect(project)
    backend.settle(project)
    task = ann.next_task(project)
    ann.submit(task, project.gold(task["id"]))
    backend.settle(project, labelled=6)
    work = project.users_work()
    assert backend.run("disconnect", "--project", project.id).returncode == 0
    backend.post("/fit", {"project": project.id})
    backend.wait(project, state="paused")
    assert [row["model_version"] for row in project.predictions(None)] == ["theirs"]
    settings = project.settings()
    assert (settings["sampling"], settings["model_version"]) == ("Uniform sampling", "theirs")
    assert project.webhooks() == [] and project.users_work() == work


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
        assert "not connected" in backend.wait(project, state="paused")["error"]
        project.delete()
        backend.post("/fit", {"project": project.id})
        backend.wait(project, lambda status: "has no project" in status["error"], "paused")
        assert {method for method, _ in relay.calls} == {"GET"}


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
