"""The whole loop on texts of several paragraphs."""

from playwright.sync_api import expect

from nextspan.formats.corpus import read_corpus
from nextspan.importing.content import result_of, task_of
from tests.support.browser import new_page
from tests.support.datasets import paragraphs
from tests.support.studio import spans_in


def test_rounds_the_dashboard_the_review_and_the_export(
    backend, new_project, browser, ann, tmp_path
):
    documents = paragraphs(38, sentences=7)
    assert min(len(each.document.text) for each in documents) > 280
    tasks = [task_of(each, labelled=place < 30) for place, each in enumerate(documents)]
    last = tasks[0]["annotations"][0]["result"][-1]["value"]
    last["labels"] = ["Person" if last["labels"] == ["Place"] else "Place"]
    project = new_project(tasks)
    backend.connect(project)
    status = backend.wait(project, lambda status: status["learned"] == 30 or status["error"], None)
    assert status["error"] is None
    backend.settle(project)
    page = new_page(browser)
    page.goto(f"{backend.url}/projects/{project.id}?view=review")
    expect(page.locator("#mistakes .item", has_text=f"#{project.ids[0]}")).to_contain_text(
        last["text"]
    )

    task = ann.next_task(project)
    gold = result_of(documents[project.ids.index(task["id"])])
    right = {*spans_in(gold)} & {*spans_in(task["predictions"][0]["result"])}
    assert len(right) > len(gold) / 2
    ann.submit(task, gold)
    backend.settle(project, learned=31, last_fault=None)

    page.get_by_role("link", name="Labels").click()
    expect(page.locator("#next td.text").first).to_contain_text("…")
    expect(page.locator("#score")).to_contain_text("Cross-validated on 30 tasks")
    assert backend.run("export", "--project", project.id, "--out", tmp_path).returncode == 0
    exported = read_corpus(tmp_path / "labelled.jsonl")
    assert [each.spans for each in exported[1:30]] == [each.spans for each in documents[1:30]]
