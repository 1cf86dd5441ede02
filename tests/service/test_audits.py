"""An audit from its draw to the export, and the figures that it moves."""

import json
import re

import pytest

from nextspan.core import NextspanError
from nextspan.service.commands.audit import audit
from nextspan.service.store import Review
from tests.support.audits import ServedWithAudits, few_features, true_result  # noqa: F401
from tests.support.datasets import EXAMPLES
from tests.support.passages import gold_in
from tests.support.standin import lines_of
from tests.support.studio import region, spans_in


def project(tmp_path, labelled, keeps=lambda task: False, size=300):
    served = ServedWithAudits(tmp_path, EXAMPLES[:size], 10, audit_share=0.1)
    served.settle()
    served.label_next(labelled, keeps)
    return served


@pytest.fixture
def careless(tmp_path):
    return project(tmp_path, 80, keeps=lambda task: task["id"] % 3 == 0, size=200)


@pytest.fixture
def small(tmp_path):
    return project(tmp_path, 20, size=60)


def step(served):
    return re.search(r"What to do now</span><br>(.*?)</h2>", served.page())[1]


def spans_of(line):
    return [(span["start"], span["end"], span["label"]) for span in line["spans"]]


def test_an_audit_has_both_parts_with_their_chances_and_no_span(small):
    assert small.status()["audit"] is None
    said = small.draw_audit(12)
    assert "project 2: " in said and "/projects/2/data" in said
    assert small.status()["audit"] == {"project": 2, "items": 12, "read": 0}
    data = [task["data"] for task in small.audit.tasks.values()]
    sources = [small.studio.tasks[each["source_task"]] for each in data]
    assert [each["text"] for each in data] == [task["data"]["text"] for task in sources]
    assert {bool(task["annotations"]) for task in sources} == {True, False}
    assert all(0 < each["chance_of_being_drawn"] <= 1 for each in data)

    small.read_audit()
    small.draw_audit(5)
    small.settle("refresh")
    assert small.status()["audit"] == {"project": 2, "items": 17, "read": 12}
    assert len({task["data"]["source_task"] for task in small.audit.tasks.values()}) == 17
    assert not small.audit.rows() and not small.audit.backends
    assert not small.audit.project["show_collab_predictions"]
    asked = small.routes.post("/predict", json={"project": 2, "tasks": small.unread()[:1]})
    assert asked.json == {"results": [[]]}


def test_the_stated_f1_holds_the_truth_from_ignorance_to_mended_labels(careless):
    figures = [(careless.settle("review")["corpus"], careless.true_f1())]
    assert step(careless).startswith("Check the labels early: read 15 tasks")
    careless.draw_audit(40)
    figures.append((careless.read_audit()["corpus"], careless.true_f1()))
    figures.append((careless.settle_differences()["corpus"], careless.true_f1()))
    for stated, true in figures:
        assert stated["low"] <= true <= stated["high"]
    before, _, after = (stated["peoples_part"] for stated, _ in figures)
    assert after["high"] < 99 < before["high"] and after["fewest_errors"] > 0
    assert [stated["is_audited"] for stated, _ in figures] == [False, True, True]

    wrong = {
        id for id, line in careless.corpus().items()
        if line["by"] == "people" and spans_of(line) != gold_in(line["text"])
    }  # fmt: skip
    careless.draw_audit(25, likeliest=True)
    picked = {task["data"]["source_task"] for task in careless.unread()}
    audited = {task["data"]["source_task"] for task in careless.audit.tasks.values()} - picked
    labelled = {id for id, task in careless.studio.tasks.items() if task["annotations"]}
    read_once = len(labelled - audited)
    assert len(picked & wrong) / 25 > len(wrong) / read_once


def test_the_page_says_whose_work_has_errors_and_turns_prefills_off(careless):
    careless.draw_audit(60)
    careless.read_audit()
    careless.settle_differences()
    assert "the audit found" in careless.page()
    assert "Pre-fills harm their work" in careless.page("people")
    (body,) = careless.buttons("prefills", "people")
    assert '"order"' in careless.press("prefills", body)
    careless.settle()
    assert not careless.studio.order()[0]["result"]
    assert careless.buttons("prefills", "people") == [{"shown": True}]


def test_a_persons_scores_count_the_errors_that_an_audit_finds(tmp_path):
    served = project(tmp_path, 40, size=120)
    served.label_next(40, keeps=lambda task: True, person=2)
    served.draw_audit(60)
    served.read_audit(completed_by=1)
    served.settle_differences()
    rows = {row["source"]: row for row in Review.of(served.project).annotators}
    theirs = [
        (gold_in(task["data"]["text"]), spans_in(task["annotations"][0]["result"]))
        for task in served.studio.tasks.values()
        if task["annotations"] and task["annotations"][0]["completed_by"] == 2
    ]
    right = sum(len({*true} & {*given}) for true, given in theirs)
    recall = 100 * right / sum(len(true) for true, _ in theirs)
    stated, low, high = rows["2"]["recall"]
    assert low <= recall <= high and stated < rows["1"]["recall"][0]
    assert rows["2"]["error"]["count"] > 0


def test_a_target_is_reached_only_with_an_audit_and_the_steps_lead_there(tmp_path):
    served = project(tmp_path, 70, size=90)
    served.press("target", {"f1": 80})
    corpus = served.settle("review")["corpus"]
    assert corpus["f1"] > 90 and corpus["remaining"] > 0
    assert re.fullmatch(r"Confirm it: read \d+ tasks without pre-fills, about .*", step(served))
    (body,) = served.buttons("audit", "overview")
    served.press("audit", body)
    served.audit = served.studio.projects[2]
    served.settle("review")
    assert step(served) == f"Read the audit's {body['items']} tasks"
    served.read_audit()
    assert served.settle_differences()["corpus"]["remaining"] == 0
    assert "The target of 80 is reached" in served.page() and served.true_f1() > 80


def test_labelling_everything_is_not_called_perfect(tmp_path):
    served = ServedWithAudits(tmp_path, EXAMPLES[:40], 40)
    corpus = served.settle("review")["corpus"]
    assert corpus["low"] < 99 and corpus["taggers_part"] is None
    served.draw_audit(40)
    assert served.read_audit()["corpus"]["low"] > 99
    with pytest.raises(NextspanError, match="in the audit project already"):
        served.draw_audit(1)


def test_each_difference_is_settled_by_itself_and_can_be_undone(tmp_path):
    served = ServedWithAudits(tmp_path, EXAMPLES[1:9], 8)
    task = served.studio.add({"text": "Ann met Bob in Oslo"})
    served.studio.annotate(task, [region(0, 3, "Person"), region(15, 19, "Person")])
    served.settle()
    served.draw_audit(9)
    reading = [region(8, 11, "Person"), region(15, 19, "Place")]
    served.read_audit(lambda copy: true_result(copy) or reading)
    assert step(served) == "Settle 3 differences"
    assert spans_of(served.corpus()[task]) == [(0, 3, "Person"), (15, 19, "Person")]

    first_ann, _, _, second_bob, _, second_oslo = served.buttons("ruled")
    for body in (first_ann, second_bob, second_oslo):
        served.press("ruled", body)
    served.settle("review")
    mended = [(0, 3, "Person"), (8, 11, "Person"), (15, 19, "Place")]
    assert spans_of(served.corpus()[task]) == mended and not served.buttons("ruled")
    out = served.folder / "export"
    line = lines_of(out / "labelled.jsonl")[-1]
    assert spans_of(line) == mended and spans_of(line["second_reading"]) == spans_in(reading)
    imported = json.loads((out / "label-studio.json").read_text())[-1]
    assert spans_in(imported["predictions"][0]["result"]) == mended
    assert len(imported["annotations"][0]["result"]) == 2
    assert len(json.loads((out / "label-studio-audit.json").read_text())) == 9
    assert "2 were settled for the second reading, 1 for" in (out / "data-sheet.html").read_text()

    served.press("reopened", {"task": task})
    served.settle("review")
    assert step(served) == "Settle 3 differences"


def test_a_reading_of_the_taggers_part_is_peoples_work_and_is_served_last(small):
    small.draw_audit(20)
    copies = [task["data"]["source_task"] for task in small.unread()]
    new = [id for id in copies if not small.studio.tasks[id]["annotations"]]
    status = small.read_audit()
    assert status["labelled"] == status["learned"] == 30 + len(new)
    assert {row["task"] for row in small.studio.order()[-len(new) :]} == set(new)
    corpus = small.corpus()
    for id in new:
        assert corpus[id]["by"] == "people" and spans_of(corpus[id]) == gold_in(corpus[id]["text"])

    small.label(new[0])
    assert small.settle("review")["labelled"] == status["labelled"]
    assert small.corpus()[new[0]]["spans"] == corpus[new[0]]["spans"]


def test_a_team_is_asked_for_another_reader_and_a_skip_waits_for_one(small):
    small.label_next(10, person=2)
    assert "someone else can read it" in small.draw_audit(20)
    for task in small.unread():
        annotations = small.studio.tasks[task["data"]["source_task"]]["annotations"]
        named = re.findall(r"user (\d)", task["data"]["first_reader"])
        assert named == [str(annotation["completed_by"]) for annotation in annotations]
    status = small.read_audit(lambda task: [], was_cancelled=True)
    assert status["audit"]["read"] == 0 and step(small) == "Read the audit's 20 tasks"


def test_the_data_sheet_is_in_the_export_and_the_download(small):
    small.studio.project["title"] = "<script>alert(1)</script>"
    stated = small.settle("review", "corpus")["corpus"]
    said, out = small.export()
    sheet = (out / "data-sheet.html").read_text()
    assert "<script>" not in sheet and "No audit vouches" in sheet and "nextspan audit" in said
    assert f"F1 {stated['f1']:.1f}," in sheet and "both readers make" in sheet
    assert small.routes.get("/projects/1/corpus/data-sheet.html").text == sheet
    about = json.loads((out / "export.json").read_text())["corpus"]
    assert about["peoples_part"]["most_errors"] == stated["peoples_part"]["most_errors"] > 0
    small.export(everything=False)
    assert not (out / "data-sheet.html").exists()


def test_the_projects_own_timings_give_the_costs(tmp_path):
    served = ServedWithAudits(tmp_path, EXAMPLES[:80])
    for id in range(1, 61):
        example = served.gold[id]
        seconds = 6 + 0.3 * len(example.document) + 4 * len(example.spans)
        served.label(id, lead_time=7200 if id % 10 == 0 else seconds)
    served.settle("review")
    assert Review.of(served.project).costs.unaided(15, 2) == pytest.approx(18.5, rel=0.05)
    assert "That is fitted" in served.page("people")


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("audit", {"items": "many"}),
        ("audit", {"items": 0}),
        ("audit", {"items": 10**9}),
        ("prefills", {"shown": "no"}),
    ],
)
def test_a_bad_request_is_refused_and_makes_no_project(tmp_path, route, body):
    served = ServedWithAudits(tmp_path, EXAMPLES[:6], 3)
    served.settle()
    assert served.routes.post(f"/projects/1/{route}", json=body).status_code == 400
    assert list(served.studio.projects) == [1]


def test_a_project_with_no_label_has_nothing_to_audit(tmp_path):
    served = ServedWithAudits(tmp_path, EXAMPLES[:6])
    served.settle()
    with pytest.raises(NextspanError, match="Label some tasks first"):
        audit(served.settings, 1)
