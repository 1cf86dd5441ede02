"""Passages in Label Studio itself, labelled in Chromium."""

import os
import re
from collections import Counter
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.browser import Screen, new_page
from tests.support.datasets import paragraphs
from tests.support.passages import answer_to, peoples_words
from tests.support.standin import lines_of
from tests.support.studio import CONFIG, spans_in

PASSAGE = "[style*=border] .lsf-htx-richtext"  # and not its context


def passage_project(backend, project):
    done = backend.run("passages", "--project", project.id)
    assert done.returncode == 0, done.stderr
    found = SimpleNamespace(id=int(re.search(r"project (\d+)", done.stdout)[1]))
    assert f"/projects/{found.id}/data" in done.stdout
    backend.wait(found, lambda status: "labelled" in status["passages"] and status["queue"])
    return found


def exported(backend, project, folder):
    done = backend.run("export", "--project", project.id, "--out", folder, "--all")
    assert done.returncode == 0, done.stderr
    return {line["id"]: line for line in lines_of(folder / "corpus.jsonl")}


@pytest.mark.alone
def test_a_documents_choice_is_answered_without_vouching_for_its_spans(
    backend, new_project, browser, ann, bob, tmp_path
):
    texts = [example.document.text for example in paragraphs(8, 9)]
    kind = '<Choices name="kind" toName="text"><Choice value="News"/></Choices>'
    project = new_project(
        [{"text": text} for text in texts], CONFIG.replace("</View>", f"{kind}</View>")
    )
    backend.connect(project, tagger="lexical")
    passages = passage_project(backend, project)
    for _ in range(14):
        task = bob.next_task(passages)
        bob.submit(task, answer_to(task["data"]))
    drafted = bob.next_task(passages)
    bob.post(f"/api/tasks/{drafted['id']}/drafts", {"result": []})
    backend.wait(project, labelled=14, refreshing=False)
    before = exported(backend, project, tmp_path / "export")
    line = max(before.values(), key=lambda line: len(peoples_words(line)))

    screen = Screen(browser, ann)
    screen.open_the_table(passages.id)
    tasks = project.api.get("/api/tasks/", project=passages.id, fields="all")["tasks"]
    for is_first, task in {not task["data"]["context_before"]: task for task in tasks}.items():
        screen.open(passages.id, task["id"])
        expect(screen.page.locator(".ns-before .lsf-htx-richtext")).to_be_attached()
        expect(screen.page.locator(".ns-opening")).to_be_visible(visible=is_first)

    screen.open_the_table(project.id)
    screen.open(project.id, line["id"])
    screen.highlights(len(line["spans"]))
    number = [span["by"] for span in line["spans"]].index("people")
    removed = line["spans"][number]
    screen.remove_span(number)
    screen.drag("Organisation", "the")
    screen.page.get_by_role("checkbox", name="News").check()
    with screen.page.expect_response(lambda answer: "/annotations" in answer.url):
        screen.page.get_by_role("button", name="Submit").first.click()

    (annotation,) = project.api.get(f"/api/tasks/{line['id']}/annotations/")
    origins = Counter(result["origin"] for result in annotation["result"])
    assert origins == {"prediction": len(line["spans"]) - 1, "manual": 2}
    after = exported(backend, project, tmp_path / "export")[line["id"]]
    wanted = [*peoples_words(line), ("the", "Organisation")]
    wanted.remove((line["text"][removed["start"] : removed["end"]], removed["label"]))
    assert peoples_words(after) == sorted(wanted) and after["read_ranges"] == line["read_ranges"]
    assert backend.fit(project)["passages"]["whole_documents"] == 0

    page = new_page(browser, height=1400)
    page.goto(f"{backend.url}/projects/{project.id}?view=setup")
    page.get_by_role("button", name="It was read whole").click()
    backend.wait(project, lambda status: status["passages"]["whole_documents"] == 1)
    expect(page.locator("#passages")).to_contain_text(f"#{line['id']} was read whole.")
    if os.environ.get("PICTURES"):
        page.screenshot(path=f"{os.environ['PICTURES']}/passages-setup.png")

    # Its passages are deleted with a document, but for one that a colleague has begun.
    project.api.call("DELETE", f"/api/tasks/{drafted['data']['source_task']}/")
    assert f"#{drafted['id']}" in str(backend.fit(project)["warnings"])
    page.get_by_role("button", name="Serve whole documents again").click()
    status = backend.wait(project, lambda s: s["queue"] and {*s["queue"]} <= {*project.ids})
    assert bob.next_task(project)["id"] == status["queue"][0] and status["passages"]["labelled"]
    assert bob.submit(drafted, [])["id"]


@pytest.mark.alone  # it imports tasks as it goes, and deletes a project
def test_twenty_passages_come_back_in_their_documents(backend, new_project, browser, ann, tmp_path):
    texts = [f"🚀 Report {n}\n\n{each.document.text}" for n, each in enumerate(paragraphs(6, 12))]
    project = new_project([{"text": text, "title": "<b>$text</b>"} for text in texts])
    inherited = {"expert_instruction": "Mark names.", "show_instruction": False, "color": "#112233"}
    project.change(**inherited)
    backend.connect(project)
    passages, screen, submitted = passage_project(backend, project), Screen(browser, ann), {}
    assert inherited.items() <= project.api.get(f"/api/projects/{passages.id}/").items()
    task = screen.label_all_tasks(passages.id)
    for number in range(20):
        data, shown = task["data"], spans_in(task["predictions"][0]["result"])
        assert screen.highlights(len(shown)) == [data["text"][a:b] for a, b, _ in shown]
        page = screen.page.locator(".lsf-main-view").inner_text()
        assert (
            f"<b>$text</b> (#{data['source_task']})" in page and data["context_after"][:20] in page
        )
        if number < 6 and not shown:
            for start, end, label in spans_in(answer_to(data)):
                screen.drag(label, data["text"][start:end], within=PASSAGE)
        id, task = task["id"], screen.submit()
        (annotation,) = project.api.get(f"/api/tasks/{id}/annotations/")
        start, own = data["source_start"], submitted.setdefault(data["source_task"], [])
        own += [(start + a, start + b, label) for a, b, label in spans_in(annotation["result"])]
    backend.wait(project, labelled=20, refreshing=False)

    corpus = exported(backend, project, tmp_path / "export")
    assert [line["text"] for line in corpus.values()] == texts
    for id, spans in submitted.items():
        people = [
            (s["start"], s["end"], s["label"]) for s in corpus[id]["spans"] if s["by"] == "people"
        ]
        assert people == sorted(spans)
    words = sorted(each for line in corpus.values() for each in peoples_words(line))
    assert len(words) > 10
    line = corpus[max(submitted, key=lambda id: len(submitted[id]))]
    (prediction,) = project.api.get(f"/api/tasks/{line['id']}/")["predictions"]
    assert spans_in(prediction["result"]) == [
        (s["start"], s["end"], s["label"]) for s in line["spans"]
    ]
    screen.open_the_table(project.id)
    screen.open(project.id, line["id"])
    assert screen.highlights(len(line["spans"])) == [
        line["text"][s["start"] : s["end"]] for s in line["spans"]
    ]
    assert not any(each["annotations"] for each in project.users_work())

    # Label Studio refuses a config without a tag that is in use, and then the project is deleted.
    project.change(label_config=CONFIG.replace('name="label"', 'name="ner"'))
    backend.fit(project)
    assert 'name="ner"' in project.api.project(passages.id)["label_config"]
    project.api.call("DELETE", f"/api/projects/{passages.id}/")
    again = passage_project(backend, project)
    assert again.id != passages.id and backend.wait(again, labelled=20)
    corpus = exported(backend, project, tmp_path / "export")
    assert sorted(each for line in corpus.values() for each in peoples_words(line)) == words
    assert backend.leave(again).count("earlier settings back") == 2
