"""The end of a project: a target, more random tasks, and the whole corpus."""

import json
import re
import zipfile
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from nextspan.service.store import RoundState
from tests.support.browser import Screen, new_page
from tests.support.studio import sample_tasks, spans_in

AWKWARD = "🚀 Anna met the 👨‍👩‍👧 family.\r\nThen  Bob flew to Lisbon."


def test_the_whole_corpus_is_imported_into_a_new_project(
    backend, new_project, browser, ann, tmp_path
):
    tasks = [*sample_tasks(43, labelled=40), {"data": {"text": AWKWARD}}]
    for number, task in enumerate(tasks):
        task["data"] |= {"id": f"doc-{number}", "meta": {"page": number}}
    project = new_project(tasks)
    backend.connect(project)
    backend.settle(project)
    done = backend.run("export", "--project", project.id, "--out", tmp_path, "--all")
    assert "44 tasks: 40 labelled by people; 4 labelled by the tagger" in done.stdout, done.stderr
    lines = [*map(json.loads, (tmp_path / "corpus.jsonl").read_text().splitlines())]
    assert [(line["id"], line["input_id"], line["meta"]) for line in lines] == [
        (id, data["id"], data["meta"]) for id, data in project.data.items()
    ]
    imported = json.loads((tmp_path / "label-studio.json").read_text())
    copy = new_project(imported, (tmp_path / "label-studio.xml").read_text())
    spans = {
        id: [(*span.values(),)[:3] for span in line["spans"]]
        for id, line in zip(copy.ids, lines, strict=True)
    }
    assert [spans_in(t["annotations"][0]["result"]) for t in copy.users_work()[:40]] == [
        *spans.values()
    ][:40]
    screen = Screen(browser, ann)
    for id in copy.ids[40:]:
        task = screen.label_all_tasks(copy.id) if id == copy.ids[40] else screen.submit()
        text = task["data"]["text"]
        assert task["id"] == id and spans[id]
        assert screen.highlights(len(spans[id])) == [text[start:end] for start, end, _ in spans[id]]


@pytest.mark.alone  # an audit imports tasks
def test_the_lead_sees_the_target_asks_for_draws_and_downloads(
    backend, new_project, browser, ann, tmp_path
):
    project = new_project(sample_tasks(120, labelled=60))
    backend.connect(project, target_f1=95)
    backend.settle(project)
    page = new_page(browser, height=1500)
    page.goto(f"{backend.url}/projects/{project.id}")
    expect(page.locator("#corpus")).to_contain_text("No audit vouches for people's labels")
    expect(page.locator("#target")).to_contain_text("more tasks")

    said = backend.run("audit", "--project", project.id, "--items", 24).stdout
    audit = SimpleNamespace(id=int(re.search(r"project (\d+)", said)[1]))
    while task := ann.next_task(audit):
        ann.submit(task, project.gold(task["data"]["source_task"]))
    labelled = backend.wait(project, lambda status: status["audit"]["read"] == 24)["labelled"]
    expect(page.locator("#step")).not_to_contain_text(re.compile("Read the audit|Wait a moment"))
    page.get_by_role("link", name=re.compile("^Review")).first.click()
    buttons = page.get_by_role("button", name="The reading is right")
    while left := buttons.count():
        buttons.first.click()
        expect(buttons).to_have_count(left - 1)
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#corpus")).to_contain_text("An audit has measured")
    page.get_by_label("Target F1").fill(f"{backend.status(project)['corpus']['f1'] - 0.1:.1f}")
    page.get_by_role("button", name="Set").click()
    page.get_by_role("button", name="Serve 20 random tasks next").click()
    backend.wait(project, lambda status: len(status["queue"]) > 20)
    task = ann.next_task(project)
    assert not task["predictions"][0]["result"]
    ann.submit(task, project.gold(task["id"]))
    backend.settle(project, labelled=labelled + 1)
    assert len(RoundState.of(backend.store.project(project.id)).drawn) == 19

    project.set_params(json.dumps({"target_f1": 70}))
    backend.fit(project)
    expect(page.locator("#target")).to_contain_text("The target of 70 is reached")
    page.get_by_role("link", name="Downloads", exact=True).click()
    page.get_by_role("button", name="Prepare the whole corpus").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download it").click()
    download.value.save_as(tmp_path / "corpus.zip")
    lines = zipfile.ZipFile(tmp_path / "corpus.zip").read("corpus.jsonl").splitlines()
    assert [json.loads(line)["by"] for line in lines].count("model") == 120 - labelled - 1
