"""All four layers in Label Studio itself, corrected in Chromium."""

import csv

from nextspan.importing.content import task_of
from tests.support.browser import Screen
from tests.support.facts import CONFIG, report, reports

RELATIONS = """() => Htx.annotationStore.selected.relationStore.relations
  .map(each => [each.node1.text, each.labels, each.node2.text])"""


def rows_of(path, task, *columns):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["id"] == str(task)]
    return [tuple(row[name] for name in columns) for row in rows]


def test_four_layers_arrive_are_corrected_and_reach_the_tables(
    backend, new_project, browser, ann, tmp_path
):
    tasks = [task_of(each, CONFIG, labelled=True) for each in reports(40)]
    new = report(0, "lumicort", "fever", 77).document.text
    project = new_project([*tasks, {"data": {"text": new, "ward": "=A1"}}], CONFIG)
    backend.connect(project)
    backend.wait(project, lambda status: status["queue"], learned=40, refreshing=False)
    screen = Screen(browser, ann, height=1000)
    page, id = screen.page, screen.label_all_tasks(project.id)["id"]
    assert screen.highlights(2) == ["lumicort", "fever"]
    assert page.evaluate(RELATIONS) == [["lumicort", ["causes"], "fever"]]

    page.locator(".htx-highlight", has_text="fever").click()
    assert page.get_by_role("checkbox", name="no[").is_checked()
    page.get_by_role("checkbox", name="yes").click()
    page.get_by_test_id("htx-textbox-edit-button").click()
    field = page.get_by_test_id("htx-textbox-input")
    assert field.input_value() == "D3"
    field.fill("D9")
    field.press("Enter")
    page.locator("#Relations-draggable").click()
    page.locator(".lsf-relations__icon").click()  # makes it go both ways
    page.get_by_role("button", name="Submit").first.click()
    backend.wait(project, learned=41)

    done = backend.run("export", "--project", project.id, "--out", out := tmp_path / "out", "--all")
    assert done.returncode == 0, done.stderr
    assert rows_of(out / "spans.csv", id, "text", "negated", "concept", "concept_by", "ward") == [
        ("lumicort", "", "C4", "model", "'=A1"),  # nobody selected it
        ("fever", "yes", "D9", "people", "'=A1"),
    ]
    assert rows_of(out / "relations.csv", id, "from_text", "label", "to_text", "by") == [
        ("lumicort", "causes", "fever", "people"),
        ("fever", "causes", "lumicort", "people"),
    ]
