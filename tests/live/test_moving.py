"""A project that moves while we serve it: imports, a changed config, and our own leaving."""

import json

import pytest

from tests.support.browser import Screen
from tests.support.datasets import BANKS
from tests.support.pages import EXTRAS, RICH_CONFIG, THEIRS
from tests.support.standin import lines_of
from tests.support.studio import CONFIG, sample_tasks, spans_in


@pytest.mark.alone
def test_submit_works_on_a_task_that_was_open_during_disconnect(backend, new_project, browser, ann):
    project = new_project(sample_tasks(34, labelled=30))
    backend.connect(project)
    last = backend.settle(project)["queue"][-1]
    in_the_stream, from_the_table = Screen(browser, ann), Screen(browser, ann)
    task = in_the_stream.label_all_tasks(project.id)
    from_the_table.open(project.id, last)
    assert backend.run("disconnect", "--project", project.id).returncode == 0
    for screen in (in_the_stream, from_the_table):
        with screen.page.expect_response(lambda answer: "/annotations" in answer.url) as saved:
            screen.page.get_by_role("button", name="Submit").first.click()
        assert saved.value.status == 201
    (saved,) = project.api.get(f"/api/tasks/{task['id']}/annotations/")
    assert spans_in(saved["result"]) == spans_in(task["predictions"][0]["result"]) != []


def test_another_models_relations_and_choices_reach_the_annotation_and_the_export(
    backend, new_project, browser, ann, tmp_path
):
    rich = {"data": {"text": BANKS[0].document.text}}
    rich["predictions"] = [{"model_version": "m", "result": THEIRS}]
    project = new_project([*sample_tasks(30, labelled=30), rich, {"text": ""}], RICH_CONFIG)
    backend.connect(project)
    backend.settle(project, warnings=[])
    screen = Screen(browser, ann)
    task = screen.label_all_tasks(project.id)
    screen.page.get_by_text("Auto-Annotation").click()
    with screen.page.expect_response(lambda answer: "interactive" in answer.url):
        screen.drag("Place", "today")
    screen.submit()
    (saved,) = project.api.get(f"/api/tasks/{task['id']}/annotations/")
    spans = [each for each in saved["result"] if each["type"] == "labels"]
    assert spans_in(spans) == [*spans_in(THEIRS[:3]), (26, 31, "Place")]
    assert sorted(each["type"] for each in saved["result"] if each not in spans) == sorted(
        each["type"] for each in EXTRAS
    )
    backend.run("export", "--project", project.id, "--out", tmp_path, "--all")
    exported = json.loads((tmp_path / "label-studio.json").read_text())
    copy = new_project(exported, (tmp_path / "label-studio.xml").read_text())
    assert copy.users_work()[30]["annotations"][0]["result"] == saved["result"]


def test_a_rename_is_followed_and_a_split_is_asked(backend, new_project, tmp_path):
    project, text = new_project(sample_tasks(34, labelled=30)), "Marie Curie left Warsaw."
    backend.connect(project)
    backend.settle(project)
    work = project.users_work()
    project.change(label_config=(xml := CONFIG.replace("Place", "Places")))
    backend.wait(project, lambda status: "'Place' is now 'Places'" in str(status["warnings"]))
    assert spans_in(*backend.predict(project, text)) == [(0, 11, "Person"), (17, 23, "Places")]
    xml = xml.replace("Person", "Name").replace("</Labels>", '<Label value="Dose"/></Labels>')
    project.change(label_config=xml)
    backend.wait(project, lambda status: "lacks: 'Person'" in str(status["warnings"]))
    assert spans_in(*backend.predict(project, text)) == [(17, 23, "Places")]
    renamed = backend.post(f"/projects/{project.id}/renamed", {"old": "Person", "new": ["Name"]})
    assert renamed.ok, renamed.text
    backend.wait(project, lambda status: len(status["warnings"]) == 1)
    assert spans_in(*backend.predict(project, text)) == [(0, 11, "Name"), (17, 23, "Places")]
    assert "'Name'" in backend.run("rename", "--project", project.id, "Person", "Name").stdout
    backend.run("export", "--project", project.id, "--out", tmp_path)
    assert lines_of(tmp_path / "labelled.jsonl")[0]["spans"][0]["label"] == "Name"
    assert project.users_work() == work


@pytest.mark.alone
def test_annotations_that_an_upload_lost_are_put_back(own_backend, new_project):
    backend, project = own_backend(NEXTSPAN_TAGGER="lexical"), new_project(sample_tasks(2))
    backend.connect(project)
    backend.settle(project)
    backend.stop()
    tasks = sample_tasks(10, labelled=8)[2:]
    project.upload("whole.json", tasks[:2])
    project.upload("my notes.json", tasks[2:])
    # As if its database had been busy.
    for annotation in (each for task in project.users_work()[4:] for each in task["annotations"]):
        project.api.call("DELETE", f"/api/annotations/{annotation['id']}/")
    warnings = backend.start().settle(project, tasks=10)["warnings"]
    assert "dropped 4 annotations" in warnings[0] and "my_notes.json" in warnings[0]
    assert "4 annotations" in backend.run("restore", "--project", project.id).stdout
    backend.settle(project, labelled=6, warnings=[])
    found = [[each["result"] for each in t["annotations"]] for t in project.users_work()[2:]]
    assert found == [[each["result"] for each in task["annotations"]] for task in tasks]
