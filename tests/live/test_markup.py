"""HTML, dialogue, several tags, nested spans and a taxonomy, drawn and submitted in Chromium."""

import html
import json

import pytest

from nextspan.core import Labels
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.labelstudio.results.task_text import TaskText
from nextspan.service.store import TaskTable
from tests.support.browser import Screen
from tests.support.datasets import BANKS
from tests.support.pages import PAGES, TWO_TAGS, dialogue_config, html_config
from tests.support.studio import CONFIG, SAMPLE


class Work:
    """A project with 60 of the sample's sentences labelled, and someone at its other tasks."""

    def __init__(self, backend, new_project, screen, xml, wrap, tasks, labelled=SAMPLE[:60]):
        self.backend, self.screen, self.config = backend, screen, parse_config(xml)
        done = []
        for each in labelled:
            page = self.page(data := wrap(each.document.text))
            shift = page.text.rindex(each.document.text)
            spans = [s._replace(start=s.start + shift, end=s.end + shift) for s in each.spans]
            result = [
                {k: v for k, v in r.items() if k != "score"} for r in page.regions(Labels(spans))
            ]
            done.append({"data": data, "annotations": [{"result": result}]})
        self.project = new_project([*done, *tasks, wrap("")], xml)
        backend.connect(self.project)
        backend.settle(self.project, learned=len(done), refreshing=False)
        self.project.mute()
        self.task = screen.label_all_tasks(self.project.id)

    def page(self, data):
        return TaskText(self.config, self.config.values_in(data))

    def label(self, *drawn):
        """Checks what is pre-filled, draws more, and submits. Returns the pre-filled words."""
        task, (prediction,) = self.task, self.task["predictions"]
        words = [" ".join(each["value"]["text"].split()) for each in prediction["result"]]
        shown = ["".join(each.split()) for each in self.screen.highlights(len(words))]
        assert shown == [each.replace(" ", "") for each in words], task["data"]
        for each in drawn:
            self.screen.drag(*each)
        self.task = self.screen.submit()
        (saved,) = self.project.api.get(f"/api/tasks/{task['id']}/annotations/")
        kept = {each["id"]: each for each in saved["result"]}
        for each in prediction["result"]:
            assert kept[each["id"]] == each | {"origin": "prediction"}, task["data"]
        return words

    def learned(self, task):
        self.status = self.backend.fit(self.project)
        return self.read(task)

    def read(self, task):
        stored = TaskTable.of(self.backend.store.project(self.project.id)).tasks[task]
        (annotation,) = stored.annotations
        return [
            (" ".join(stored.text[a:b].split()), label)
            for a, b, label, _ in annotation.labels.spans
        ]

    def predicted(self, data):
        (result,) = self.backend.predict(self.project, data)
        return [" ".join(each["value"]["text"].split()) for each in result]


@pytest.fixture
def work(backend, new_project, browser, ann):
    screen = Screen(browser, ann, height=900)
    yield lambda *arguments, **more: Work(backend, new_project, screen, *arguments, **more)
    screen.page.close()


@pytest.mark.parametrize(
    ("xml", "names"),
    [(html_config(), PAGES), (html_config(tag="Labels", more='inline="true"'), ["whole", "emoji"])],
    ids=["template", "inline"],
)
def test_pages_of_html(work, tmp_path, xml, names):
    at = work(
        xml,
        lambda text: {"text": f"<p>{html.escape(text)}</p>" * bool(text)},
        [{"text": PAGES[n]} for n in names],
    )
    prefilled = {}
    for _ in names:
        id = at.task["id"]
        prefilled[id] = at.label(("Organisation", "zebra"))
    at.learned(id)
    assert not at.status["adjusted"] and not at.status["warnings"]
    for id, words in prefilled.items():
        assert "Lisbon" in words and [text for text, _ in at.read(id)] == [*words, "zebra"]
    assert all("zebra" in at.predicted({"text": PAGES[name]}) for name in names)
    assert not at.backend.run(
        "export", "--project", at.project.id, "--out", tmp_path, "--all"
    ).returncode
    lines = [*map(json.loads, (tmp_path / "corpus.jsonl").read_text().splitlines())]
    for line in (each for each in lines if each["id"] in prefilled):
        assert line["text"][line["spans"][-1]["start"] : line["spans"][-1]["end"]] == "zebra"


def test_a_dialogue(work):
    said = ["🚀 Anna Berg flew to Lisbon 🎉.", "Then on to Zork", "Quay, I hear."]
    turns = {"turns": [{"who": f"Speaker {n}", "said": each} for n, each in enumerate(said)]}
    at = work(dialogue_config(), lambda text: {"turns": [{"who": "A", "said": text}]}, [turns])
    id, drawn = at.task["id"], [("Organisation", "flew"), ("Place", "I hear")]
    assert {"Anna Berg", "Lisbon"} <= {*at.label(*drawn)}
    assert at.learned(id)[-2:] == [("flew", "Organisation"), ("I hear", "Place")]


def test_a_dialogue_with_odd_white_space(work, tmp_path):
    said = ["So  Anna Berg flew to Lisbon.", " Then Bob Stone left.", "Hm.\n\nIda Roe fed a  yak."]
    turns = {"turns": [{"who": "A", "said": each} for each in said]}
    at = work(dialogue_config(), lambda text: {"turns": [{"who": "A", "said": text}]}, [turns])
    id, names = at.task["id"], ["Anna Berg", "Lisbon", "Bob Stone", "Ida Roe"]
    assert at.screen.highlights(4) == names
    at.screen.drag("Organisation", "yak")
    at.screen.submit()
    assert [text for text, _ in at.learned(id)] == [*names, "yak"] and not at.status["adjusted"]
    at.screen.open(at.project.id, id)
    for tab in (1, 0):  # the editor then moves the regions whose text it has garbled
        at.screen.page.locator(".lsf-annotation-button").nth(tab).click()
        at.screen.highlights(5 - tab)
    at.screen.drag("Organisation", "Hm")
    with at.screen.page.expect_response(lambda answer: answer.request.method == "PATCH"):
        at.screen.page.locator("button", has_text="Update").first.click()
    drawn = [*names, "yak", "Hm"]
    assert [text for text, _ in at.learned(id)] == drawn
    names.insert(3, "Hm")
    assert at.predicted(turns) == [*names, "yak"]
    at.backend.run("export", "--project", at.project.id, "--out", tmp_path)
    line = json.loads((tmp_path / "labelled.jsonl").read_text().splitlines()[-1])
    assert [line["text"][s["start"] : s["end"]] for s in line["spans"]] == drawn


def test_a_span_over_two_turns(work):
    def turns(*said):
        return {"turns": [{"who": f"Speaker {n}", "said": each} for n, each in enumerate(said)]}

    first, second = (turns(f"🚀 we {verb} the old", "mill by bus") for verb in ("reach", "leave"))
    at = work(dialogue_config(), turns, [first, second])
    id = at.task["id"]
    at.label(("Place", "the old", "mill"))
    assert at.learned(id) == [("the old mill", "Place")]
    at.backend.settle(at.project, refreshing=False)
    at.task = at.screen.label_all_tasks(at.project.id)
    assert at.label() == ["the oldmill"]


def test_two_tags_on_two_texts(work, tmp_path):
    data = {"title": "Anna Berg fed a zebra.", "body": "Then Bob Stone saw a yak in Lisbon."}
    # The editor draws only with a tag that points at one text.
    who = TWO_TAGS[len("<View>") : TWO_TAGS.index('<Labels name="where"')]
    head = who.replace('"who" toName="title,body"', '"head" toName="title"')
    xml = TWO_TAGS.replace(who, head + who.replace("title,", ""))
    at = work(xml, lambda text: {"title": text and "News", "body": text}, [data])
    id = at.task["id"]
    assert at.label(("Organisation", "zebra"), ("Place", "yak")) == [
        "Anna Berg",
        "Bob Stone",
        "Lisbon",
    ]
    assert at.learned(id)[3:] == [("zebra", "Organisation"), ("yak", "Place")]
    assert {"zebra", "yak"} <= {*at.predicted(data)}
    at.backend.run("export", "--project", at.project.id, "--out", tmp_path)
    line = json.loads((tmp_path / "labelled.jsonl").read_text().splitlines()[-1])
    assert [line["text"][s["start"] : s["end"]] for s in line["spans"]] == [
        t for t, _ in at.read(id)
    ]


def test_spans_within_spans(work, tmp_path):
    text = {"text": "He left the Bank of Madrid today."}
    at = work(CONFIG, lambda text: {"text": text}, [text], labelled=SAMPLE[:40] + BANKS)
    id = at.task["id"]
    assert at.label(("Person", "Bank")) == ["Bank of Madrid", "Madrid"]
    assert at.learned(id)[-1] == ("Bank", "Person") and not at.status["adjusted"]
    said = at.backend.run("export", "--project", at.project.id, "--out", tmp_path).stdout
    assert "10 spans overlap another, so the .conll files" in said


def test_a_taxonomy(work):
    xml = (
        '<View><Taxonomy name="kind" toName="text" labeling="true"><Choice value="Name">'
        '<Choice value="Person"/><Choice value="Organisation"/><Choice value="Place"/></Choice>'
        '</Taxonomy><Text name="text" value="$text"/></View>'
    )
    named = [
        e.with_spans([s._replace(label=f"Name/{s.label}") for s in e.spans]) for e in SAMPLE[:60]
    ]
    at = work(xml, lambda text: {"text": text}, [{"text": "Anna flew to Lisbon."}], labelled=named)
    id = at.task["id"]
    assert at.label() == ["Anna", "Lisbon"]
    assert at.learned(id) == [("Anna", "Name/Person"), ("Lisbon", "Name/Place")]
