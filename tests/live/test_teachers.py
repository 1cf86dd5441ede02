"""Projects that come with another model's predictions, or with a term list."""

import pytest
from playwright.sync_api import expect

from nextspan.service.store import RoundState
from tests.support.browser import Screen, new_page
from tests.support.datasets import EXAMPLES
from tests.support.studio import region, sample_tasks, spans_in


def prediction(each, version="llm"):
    """It misses each text's last span."""
    return {
        "model_version": version,
        "result": [region(*s[:3]) for s in each.spans[:-1] or each.spans],
    }


def predicted_tasks(count, labelled=0):
    tasks = zip(sample_tasks(count, labelled), EXAMPLES, strict=False)
    return [task | {"predictions": [prediction(each)]} for task, each in tasks]


def test_the_first_task_shows_the_imported_spans_and_they_outlive_us(
    backend, new_project, browser, ann
):
    project = new_project(predicted_tasks(40))
    imported = project.predictions(None)
    backend.connect(project)
    assert backend.settle(project, labelled=0)["warnings"] == []
    screen = Screen(browser, ann)
    task = screen.label_all_tasks(project.id)
    spans = spans_in(next(row for row in imported if row["task"] == task["id"])["result"])
    assert spans and screen.highlights(len(spans)) == [
        task["data"]["text"][a:b] for a, b, _ in spans
    ]
    screen.submit()
    backend.settle(project, labelled=1)
    backend.leave(project)
    assert project.predictions(None) == imported and project.settings()["model_version"] == "llm"


def test_a_mode_that_does_not_prefill_passes_the_teachers_spans_on(backend, new_project, ann, bob):
    project = new_project(predicted_tasks(20))
    imported = project.predictions(None)
    backend.connect(project, mode="order", audit_share=1)
    backend.settle(project)
    drawn, chosen = ann.next_task(project), bob.next_task(project)
    assert not any(each["result"] for each in drawn["predictions"])
    theirs = next(row for row in imported if row["task"] == chosen["id"])
    assert spans_in(chosen["predictions"][0]["result"]) == spans_in(theirs["result"]) != []
    backend.leave(project)
    assert project.predictions(None) == imported


@pytest.mark.alone
def test_predictions_that_come_and_go_later_are_scored_beside_the_tagger(
    backend, new_project, browser
):
    project = new_project(sample_tasks(60, labelled=59))
    backend.connect(project, tagger="lexical", audit_share=1)
    backend.settle(project)
    stored = backend.store.project(project.id)
    rows = [
        prediction(e, "<b>late</b>") | {"task": id}
        for id, e in zip(project.ids, EXAMPLES, strict=False)
    ]
    project.api.call("POST", f"/api/projects/{project.id}/import/predictions", rows)
    backend.fit(project)
    assert [*RoundState.of(stored).teachers] == ["<b>late</b>"]
    backend.wait(project, reviewing=False)
    page = new_page(browser, height=2000)
    page.goto(f"{backend.url}/projects/{project.id}?view=models")
    expect(page.locator("#teachers tr", has_text="<b>late</b>")).to_contain_text("learns from it")
    path = f"/api/projects/{project.id}/model-versions/"
    project.api.call("DELETE", path, {"model_version": "<b>late</b>"})
    backend.fit(project)
    assert not RoundState.of(stored).teachers


def test_a_term_list_from_a_file_fills_in_and_is_judged(
    backend, new_project, browser, ann, tmp_path
):
    project = new_project(sample_tasks(30))
    backend.connect(project)
    before = backend.settle(project)["round"]
    (tmp_path / "terms.csv").write_text("term,label\nTallinn,place\nsole,Plaice\n")
    said = backend.run("terms", "--project", project.id, tmp_path / "terms.csv").stdout
    assert "1 of Place" in said and "Did you mean Place" in said
    backend.wait(project, lambda status: status["round"] > before)
    task = ann.next_task(project)
    assert spans_in(task["predictions"][0]["result"]) == [(23, 30, "Place")]
    ann.submit(task, project.gold(task["id"]))
    page = new_page(browser, height=2000)
    page.goto(f"{backend.url}/projects/{project.id}?view=models")
    expect(page.locator("#terms")).to_contain_text("terms.csv")
    expect(page.locator("#terms tr", has_text="Place")).to_contain_text("100%")
