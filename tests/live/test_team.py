"""Three people, one of them careless."""

import json

from playwright.sync_api import expect

from tests.support.browser import new_page
from tests.support.datasets import EXAMPLES
from tests.support.studio import Person, region, sample_tasks, spans_in
from tests.support.teams import careless


def test_the_careless_one_is_singled_out_and_outvoted(
    backend, new_project, studio, browser, ann, bob, tmp_path
):
    project, cy = new_project(sample_tasks(45), maximum_annotations=3), Person(studio)
    for place, (id, each) in enumerate(zip(project.ids[:36], EXAMPLES, strict=False)):
        for person in (ann, bob, cy)[2 * (place >= 24) :]:  # the careless one always saves last
            spans = careless(each, 0) if person is cy else each.spans
            person.submit({"id": id}, [region(*span[:3]) for span in spans])
    work = project.users_work()
    backend.connect(project)
    backend.settle(project, learned=36)

    page = new_page(browser, height=2400)
    page.goto(f"{backend.url}/projects/{project.id}?view=people")
    worst = page.locator("#annotators tr", has_text="Least reliable")
    expect(worst).to_contain_text(cy.email)
    expect(worst).to_contain_text("Misses")
    expect(
        page.locator("#agreement tr", has_text=ann.email).filter(has_text=bob.email)
    ).to_contain_text("100")
    page.get_by_role("link", name="Labels").click()
    expect(page.locator("#score")).to_contain_text("merged where several labelled a task")
    page.get_by_role("link", name="Review").click()
    first = page.locator("#mistakes .item").first
    expect(first).to_contain_text(cy.email)
    dismissed = page.locator(f'#mistakes a[href="{first.locator("a").get_attribute("href")}"]')
    first.get_by_role("button", name="Dismiss").click()
    expect(dismissed).to_have_count(0)
    backend.fit(project)
    page.reload()
    expect(page.locator("#mistakes .item").first).to_be_visible()
    expect(dismissed).to_have_count(0)

    shared = [[span[:3] for span in each.spans] for each in EXAMPLES[:24]]
    assert [
        *map(spans_in, backend.predict(project, *map(project.data.get, project.ids[:24])))
    ] == shared
    said = backend.run("export", "--project", project.id, "--out", tmp_path).stdout
    assert "24 were labelled by several people, who disagreed on" in said
    lines = [*map(json.loads, (tmp_path / "labelled.jsonl").read_text().splitlines())]
    found = [[tuple(span.values()) for span in line["spans"]] for line in lines]
    assert found == shared + [[span[:3] for span in careless(e, 0)] for e in EXAMPLES[24:36]]
    assert [len(line.get("annotations", [])) for line in lines] == [3] * 24 + [0] * 12
    assert any("corrected" in line for line in lines[24:]) and project.users_work() == work
