"""One person goes from the next step, through an audit and its differences, to the targets."""

import json
import os
import re
import zipfile
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.live.test_passages import PASSAGE, passage_project
from tests.support.audits import true_result
from tests.support.browser import Screen, new_page
from tests.support.datasets import paragraphs
from tests.support.studio import region, sample_tasks, spans_in


def picture(page, name):
    if os.environ.get("PICTURES"):
        page.screenshot(path=f"{os.environ['PICTURES']}/audit-{name}.png", full_page=True)


@pytest.mark.alone  # an audit imports tasks
@pytest.mark.parametrize("unit", ["task", "passage"])
def test_an_audit_confirms_the_targets(unit, backend, new_project, browser, ann):
    tasks = sample_tasks(36)
    if unit == "passage":
        tasks = [{"text": example.document.text} for example in paragraphs(5, 8)]
    theirs = {"model_version": "another", "result": [region(0, 3, "Place")]}
    project = new_project(
        [{"data": task.get("data", task), "predictions": [theirs]} for task in tasks]
    )
    backend.connect(project, tagger="lexical")
    served = passage_project(backend, project) if unit == "passage" else project
    page = new_page(browser, height=900)
    page.goto(f"{backend.url}/projects/{project.id}")
    page.get_by_label("Target recall").fill("60")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("#recall")).to_contain_text("Cannot tell yet")
    page.goto("about:blank")
    for _ in range(26):
        task = ann.next_task(served)
        ann.submit(task, true_result(task))
    backend.wait(project, labelled=26)

    page.goto(f"{backend.url}/projects/{project.id}")
    page.get_by_label("Target F1").fill("70")
    page.get_by_role("button", name="Set").click()
    expect(page.locator("#target")).to_be_visible()
    step = page.locator("#step")
    expect(step).to_contain_text(re.compile(rf"Confirm it: read \d+ {unit}s without pre-fills"))
    picture(page, f"{unit}-confirm")
    page.get_by_role("button", name="Draw the audit").click()
    link = page.get_by_role("link", name="Go to the audit project").get_attribute("href")
    audit = SimpleNamespace(id=int(re.search(r"projects/(\d+)/data", link)[1]))

    # The reader misses a span in the first task that has one.
    screen, has_missed, drawn = Screen(browser, ann), False, 0
    task = screen.label_all_tasks(audit.id)
    while not has_missed or not drawn:
        assert screen.highlights(0) == [] and not task["predictions"]
        spans = spans_in(true_result(task))
        for start, end, label in spans[not has_missed :]:
            screen.drag(label, task["data"]["text"][start:end], within=PASSAGE)
            drawn += 1
        has_missed |= bool(spans)
        picture(screen.page, f"{unit}-task")
        task = screen.submit()
    while task:
        assert not task["predictions"]
        ann.submit(task, true_result(task))
        task = ann.next_task(audit)

    status = backend.wait(
        project, lambda status: status["audit"]["read"] == status["audit"]["items"]
    )
    assert status["audit"]["project"] == audit.id
    expect(step).to_contain_text(re.compile(r"Settle \d+ difference"))
    page.get_by_role("link", name="Go to Review").click()
    buttons = page.get_by_role("button", name=re.compile("(This one|The reading) is right"))
    picture(page, f"{unit}-review")
    while items := page.locator(".item").filter(has=buttons).count():
        buttons.first.click()
        expect(page.locator(".item").filter(has=buttons)).to_have_count(items - 1)
    page.get_by_role("link", name="Overview").click()
    expect(page.locator("#target")).to_contain_text("The target of 70 is reached")
    expect(page.locator("#corpus")).to_contain_text("An audit has measured")
    expect(page.locator("#recall-target")).to_contain_text("The target of 60 is reached")
    picture(page, f"{unit}-reached")

    page.get_by_role("link", name="Downloads", exact=True).click()
    page.get_by_role("button", name="Prepare the whole corpus").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the redacted texts").click()
    picture(page, f"{unit}-downloads")
    with zipfile.ZipFile(download.value.path()) as archive:
        texts = [json.loads(line)["text"] for line in archive.open("redacted.jsonl")]
        page.set_content(archive.read("statement.html").decode())
    assert len(texts) == len(tasks) and "[Person 1]" in "".join(texts)
    expect(page.locator("#recall")).to_contain_text(
        re.compile(r"At least \d.*the target of 60", re.S)
    )
    picture(page, f"{unit}-statement")

    assert project.api.project(audit.id)["total_predictions_number"] == 0
    backend.leave(project)
    assert project.api.get("/api/webhooks/", project=audit.id) == []
