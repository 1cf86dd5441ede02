"""What annotators see and do, in Chromium."""

import pytest

from nextspan.importing.content import task_of
from nextspan.service.store import RoundState, TaskTable, schedule
from tests.support.browser import Screen, new_page
from tests.support.languages import HEBREW, KOREAN
from tests.support.studio import CONFIG, SAMPLE, region, sample_tasks, spans_in
from tests.support.waiting import until

_FRAME_AND_WORDS = """() => {
  const frame = document.querySelector(".lsf-htx-richtext"), words = new Range();
  words.selectNodeContents(frame.querySelector(".lsf-richtext__line"));
  return [frame, words].map(each => each.getBoundingClientRect().toJSON());
}"""


def drawn_rightly(screen, task, key="text"):
    text, spans = task["data"][key], spans_in(task["predictions"][0]["result"])
    assert screen.highlights(len(spans)) == [text[start:end] for start, end, _ in spans]
    return spans


def last_round(backend, project, **wanted):
    """The status once no job in the background will bring another round, and so another queue."""
    stored = backend.store.project(project.id)

    def is_the_last(status):
        markers = schedule.markers_of(stored)
        if any(map(markers.is_pending, ("round", "cluster", "aggregate"))):
            return False
        state = RoundState.of(stored)
        return state.signature and state.round == status["round"]

    return backend.wait(project, is_the_last, **wanted)


def test_two_annotators_label_in_our_order(backend, new_project, browser, ann, bob):
    backend.connect(project := new_project(sample_tasks(120, labelled=30)))
    before = last_round(backend, project)
    first, second = Screen(browser, ann), Screen(browser, bob)
    task, other = first.label_all_tasks(project.id), second.label_all_tasks(project.id)
    assert [task["id"], other["id"]] == before["queue"][:2]

    drawn_rightly(second, other)
    start, end, label = drawn_rightly(first, task)[0]
    corrected = "Place" if label == "Person" else "Person"
    first.remove_span(0)
    first.drag(corrected, task["data"]["text"][start:end])
    held = {other["id"], first.submit()["id"]}
    until(lambda: len(backend.store.project(project.id).db.rows("aggregated")) == 31)
    after = last_round(backend, project, labelled=31)
    assert after["round"] > before["round"]
    assert (start, end, corrected) in spans_in(*backend.predict(project, task["data"]))

    # A round would follow this Submit too, and race with the next task.
    project.mute()
    following = second.submit()
    assert following["id"] == next(id for id in after["queue"] if id not in held)
    assert drawn_rightly(second, following) == spans_in(
        *backend.predict(project, following["data"])
    )


def test_offsets_hold_both_ways_with_other_tag_names(backend, new_project, browser, ann):
    config = CONFIG.replace('name="label"', 'name="ner"').replace('"$text"', '"$content"')
    config = config.replace('ame="text"', 'ame="body"')
    names = {"from_name": "ner", "to_name": "body"}
    labelled = [
        {
            "data": {"content": each.document.text},
            "annotations": [{"result": [region(*span[:3], **names) for span in each.spans]}],
        }
        for each in SAMPLE[:40]
    ]
    text = "🚀 Anna met the 👨‍👩‍👧 family.\r\nThen  Bob fed a zebra in Lisbon."
    project = new_project([*labelled, {"content": text}, {"content": ""}], config)
    backend.connect(project)
    backend.settle(project)
    screen = Screen(browser, ann)
    task = screen.label_all_tasks(project.id)
    spans = drawn_rightly(screen, task, "content")
    assert (2, 6, "Person") in spans and (text.index("Lisbon"), len(text) - 1, "Place") in spans

    screen.drag("Organisation", " zebra")
    screen.page.get_by_role("button", name="Submit").first.click()
    assert backend.wait(project, labelled=41)["adjusted"] == {"trimmed": 1}
    zebra = (text.index("zebra"), text.index("zebra") + 5, "Organisation")
    assert spans_in(*backend.predict(project, {"content": text})) == sorted([*spans, zebra])
    (read,) = TaskTable.of(backend.store.project(project.id)).tasks[task["id"]].annotations
    assert (read.kept, read.shown, read.copied) == (len(spans), len(spans), False)


@pytest.mark.parametrize(("code", "examples"), [("ko", KOREAN), ("he", HEBREW)])
def test_spans_are_prefilled_inside_words(code, examples, backend, new_project, browser, ann):
    project = new_project([task_of(each, labelled=n < 30) for n, each in enumerate(examples[:40])])
    backend.connect(project)
    assert backend.settle(project)["languages"] == [code]
    screen = Screen(browser, ann)
    task = screen.label_all_tasks(project.id)
    spans = [span.key for span in examples[project.ids.index(task["id"])].spans]
    assert drawn_rightly(screen, task) == spans
    frame, words = screen.page.evaluate(_FRAME_AND_WORDS)
    assert (frame["right"] - words["right"] < words["left"] - frame["left"]) == (code == "he")
    screen.submit()
    assert backend.wait(project, labelled=31)["adjusted"] == {}
    (saved,) = project.api.get(f"/api/tasks/{task['id']}/")["annotations"]
    assert spans_in(saved["result"]) == spans

    page = new_page(browser)
    page.goto(f"{backend.url}/projects/{project.id}?view=labels")
    assert f"{code}, read by FacebookAI/xlm-roberta-base" in page.inner_text("#languages")
    shown = page.locator("td[dir]").first.evaluate("cell => getComputedStyle(cell).direction")
    assert shown == ("rtl" if code == "he" else "ltr")
