"""Passages together with a document's choices, relations, a team, redactions and settings."""

import json
import re
import shutil
from xml.etree import ElementTree

import pytest

from nextspan.core import RELATIONS, FactType
from nextspan.importing.configs import label_config
from nextspan.service.commands.passages import stop_passages
from nextspan.service.commands.rename import rename
from nextspan.service.jobs import round as round_job
from nextspan.service.store import schedule
from tests.support import editor
from tests.support.datasets import paragraphs
from tests.support.passages import ServedInPassages, answer_to, gold_in, peoples_words
from tests.support.scoring import f1_of
from tests.support.standin import lines_of
from tests.support.studio import CONFIG, region, spans_in

DOCUMENTS = paragraphs(8, 12)
KIND = '<Choices name="kind" toName="text"><Choice value="News"/></Choices>'
WITH_A_CHOICE = CONFIG.replace("</View>", f"{KIND}</View>")
NEWS = editor.choice("kind", "News")


@pytest.fixture
def served(tmp_path):
    served = ServedInPassages(tmp_path, DOCUMENTS, config=WITH_A_CHOICE, audit_share=0.2)
    served.start()
    return served


def prediction_of(served, document):
    served.settle("refresh")
    (row,) = served.studio.tasks[document]["predictions"]
    return row


def a_document_with_spans(done):
    return max(done, key=lambda task: len(task["annotations"][0]["result"]))["data"]["source_task"]


def submit(served, document, row, result, **more):
    served.studio.annotate(document, result, parent_prediction=row["id"], **more)


def spans_by(line, who):
    spans = (span for span in line["spans"] if span.get("by", line["by"]) == who)
    return [(span["start"], span["end"], span["label"]) for span in spans]


def page(served, view="overview"):
    return " ".join(served.routes.get(f"/projects/1?view={view}").text.split())


def test_answering_a_documents_choice_vouches_for_no_span(served):
    served.label_passages(30)
    stated = served.settle("review")["corpus"]
    before = served.corpus()
    for id in before:
        row = prediction_of(served, id) if before[id]["read_ranges"] else {"id": 0, "result": []}
        submit(served, id, row, [*editor.on_screen(row), NEWS])
    status = served.settle("review")
    after = served.corpus()
    assert status["labelled"] == 30 and status["queue"]
    assert status["corpus"]["f1"] == pytest.approx(stated["f1"], abs=0.5)
    true = f1_of([gold_in(e["text"]) for e in after.values()], [e["spans"] for e in after.values()])
    assert status["corpus"]["low"] <= true <= status["corpus"]["high"] < 100
    for id, line in after.items():
        assert peoples_words(line) == peoples_words(before[id])
        assert line["read_ranges"] == before[id]["read_ranges"] and line["by"] != "people"
    exported = json.loads((served.folder / "export/label-studio.json").read_text())
    assert all(NEWS in task["annotations"][0]["result"] for task in exported)
    assert "In 8 submitted documents, only what people changed" in page(served)


def test_what_a_person_changes_in_a_document_is_theirs_and_is_learned(served):
    id = a_document_with_spans(served.label_passages(12))
    row = prediction_of(served, id)
    before = served.corpus()[id]
    (wrong, *_), (guess, *_) = spans_by(before, "people"), spans_by(before, "model")
    start = before["text"].rindex(" the ") + 1
    kept = [r for r in editor.on_screen(row) if r["value"]["start"] not in (wrong[0], guess[0])]
    submit(served, id, row, [*kept, editor.drawn(region(start, start + 3, "Place"))])
    served.settle("refresh")
    served.studio.edit(id, text=f"{before['text']} And so on.")
    after = served.corpus()[id]
    assert spans_by(after, "people") == sorted(
        {*spans_by(before, "people"), (start, start + 3, "Place")} - {wrong}
    )
    assert spans_by(after, "model") and not any(s[0] == guess[0] for s in spans_by(after, "model"))
    learned = [e for e in lines_of(served.folder / "export/labelled.jsonl") if e["document"] == id]
    assert wrong[0] not in {e["start"] + span["start"] for e in learned for span in e["spans"]}


def test_an_early_draft_of_a_document_drops_no_later_passage(served):
    id = served.label_passages(10)[0]["data"]["source_task"]
    row = prediction_of(served, id)
    draft = [*editor.on_screen(row), NEWS]
    served.label_passages(40)
    before = served.corpus()[id]
    assert spans_in(prediction_of(served, id)["result"]) != spans_in(draft[:-1])
    submit(served, id, row, draft)
    assert peoples_words(served.corpus()[id]) == peoples_words(before)


def test_a_document_that_was_read_whole_counts_so_until_that_is_undone(served):
    id = served.label_passages(10)[0]["data"]["source_task"]
    row = prediction_of(served, id)
    submit(served, id, row, editor.on_screen(row))
    opened = served.settle("review")["queue"]
    assert f'{{"documents": [{id}]}}' in page(served, "setup")
    for is_whole, by in ((True, "people"), (False, "both")):
        answer = served.routes.post("/projects/1/read", json={"documents": [id], "whole": is_whole})
        served.settle()
        assert answer.status_code == 200 and served.corpus()[id]["by"] == by
        assert served.passages.tasks.keys() >= {*opened}, "someone may have one open"
    assert served.routes.post("/projects/1/read", json={"documents": [99]}).status_code == 400


def test_a_document_that_was_labelled_whole_stays_so_when_its_choice_is_added(tmp_path):
    served = ServedInPassages(tmp_path, DOCUMENTS, labelled=1, config=WITH_A_CHOICE)
    served.start()
    result = served.studio.tasks[1]["annotations"][0]["result"]
    imported = served.add(DOCUMENTS[0], annotations=[{"result": result}])
    served.settle()
    for id in (1, imported):
        served.studio.update(id, served.studio.tasks[id]["annotations"][0], [*result, NEWS])
    assert served.settle()["passages"]["whole_documents"] == 2


def test_a_programs_choice_beside_the_prefilled_spans_is_no_copy(served):
    id = served.label_passages(10)[0]["data"]["source_task"]
    row = prediction_of(served, id)
    before = served.corpus()[id]
    answer = {key: value for key, value in NEWS.items() if key != "origin"}
    submit(served, id, row, [*row["result"], answer], lead_time=None)
    assert not served.settle()["warnings"]
    assert peoples_words(served.corpus()[id]) == peoples_words(before)
    exported = json.loads((served.folder / "export/label-studio.json").read_text())
    assert answer in exported[id - 1]["annotations"][0]["result"]


def test_a_documents_prefill_follows_a_deleted_annotation_at_once(served):
    task = served.passages.tasks[served.passages.order()[0]["task"]]
    served.label_passages(1)
    start, document = task["data"]["source_start"], task["data"]["source_task"]
    served.passages.update(task["id"], task["annotations"][0], [region(0, 1, "Place")])
    other = next(t for t in served.passages.tasks.values() if t["data"]["source_task"] != document)
    served.passages.annotate(other["id"], answer_to(other["data"]))
    for is_there in (True, False):
        served.settle()
        shown = spans_in(served.studio.tasks[document]["predictions"][0]["result"])
        assert ((start, start + 1, "Place") in shown) == is_there
        task["annotations"].clear()
        served.passages.edit(task["id"])


def test_many_documents_get_their_passages_labels_without_further_rounds(served, monkeypatch):
    monkeypatch.setattr(round_job, "_DOCUMENTS", 2)
    for task in list(served.passages.tasks.values()):
        served.passages.annotate(task["id"], answer_to(task["data"]))
    before = served.status()["round"]
    assert served.settle()["round"] == before + 1 and len(served.studio.rows()) <= 8
    assert schedule.markers_of(served.project).asked("refresh")
    assert served.settle("refresh")["round"] == served.settle()["round"] == before + 1
    for task in served.studio.tasks.values():
        assert spans_in(task["predictions"][0]["result"]) == gold_in(task["data"]["text"])


def test_a_redacted_name_leaves_our_copies_or_the_tasks_that_keep_it_are_named(tmp_path):
    name = "Zelda Quarnberg"
    middle = f"On that day the witness {name} came to the court in person."
    texts = [
        f"{e.document.text} {middle} It rained all day in the town by the sea."
        for e in paragraphs(4, 2)
    ]
    served = ServedInPassages(tmp_path)
    for text in texts:
        served.studio.add({"text": text})
    served.start()
    tasks = served.passages.tasks
    labelled, skipped, drafted, waiting = (
        t["id"] for t in tasks.values() if name in t["data"]["text"]
    )
    for id, task in tasks.items():
        if name not in task["data"]["text"]:
            served.passages.annotate(id, answer_to(task["data"]))
    served.passages.annotate(labelled, [])
    served.passages.annotate(skipped, [], was_cancelled=True)
    served.passages.draft(drafted, [], person=2)
    served.settle()
    before = json.dumps(
        {id: task["annotations"] for id, task in tasks.items() if task["annotations"]}
    )
    for id, text in enumerate(texts, 1):
        served.studio.edit(id, text=text.replace(name, "[X]"))
    (warning,) = served.settle()["warnings"]
    holding = {id for id, task in tasks.items() if "Quarnberg" in json.dumps(task)}
    assert holding == {*map(int, re.findall(r"#(\d+)", warning))} == {labelled, skipped, drafted}
    assert before == json.dumps(
        {id: t["annotations"] for id, t in tasks.items() if t["annotations"]}
    )
    served.passages.annotate(waiting, [], was_cancelled=True)  # it may have been open

    for id in holding:
        del tasks[id]
    assert not served.settle()["warnings"] and b"Quarnberg" not in served.stored()


def test_rulings_outlive_a_rename_and_a_passage_project_that_is_made_anew(served):
    done = [task for task in served.label_passages(12) if len(task["annotations"][0]["result"]) > 1]
    for task in done[:2]:
        served.passages.annotate(task["id"], task["annotations"][0]["result"], completed_by=2)
        served.passages.annotate(task["id"], [], completed_by=3)
    served.settle("aggregate", "review")
    settled = {"task": done[0]["id"], "annotator": "3"}
    assert served.routes.post("/projects/1/settled", json=settled).status_code == 200
    assert (
        served.routes.post("/projects/1/dismissed", json={"task": done[1]["id"]}).status_code == 200
    )
    del served.studio.projects[2]
    served.start()
    served.settle("aggregate", "review")
    new_id = {task["data"]["text"]: id for id, task in served.passages.tasks.items()}
    first, second = (new_id[task["data"]["text"]] for task in done[:2])
    shown = re.sub("<[^>]*>", "", page(served, "review"))
    assert f"#{first}: User 3 is right" in shown and f"#{second} is dismissed" in shown

    served.configure(WITH_A_CHOICE.replace('"Place"', '"Places"').replace('"Person"', '"Persons"'))
    served.settle("aggregate")
    lines = {line["id"]: line for line in lines_of(served.export()[1] / "labelled.jsonl")}
    assert lines[first]["spans"] == [] and lines[second]["spans"]
    served.routes.post("/projects/1/reopened", json={"task": first})
    served.settle("aggregate")
    assert {e["id"]: e for e in lines_of(served.export()[1] / "labelled.jsonl")}[first]["spans"]


def test_a_split_label_stays_in_the_corpus(served):
    served.label_passages(25)
    places = {
        (id, *s[:2])
        for id, e in served.corpus().items()
        for s in spans_by(e, "people")
        if s[2] == "Place"
    }
    served.configure(
        WITH_A_CHOICE.replace('"Place"', '"City"').replace(
            "</Labels>", '<Label value="Country"/></Labels>'
        )
    )
    rename(served.settings, 1, "Place", ["City", "Country"], drop=False)
    served.settle()
    now = {
        (id, span["start"], span["end"])
        for id, line in served.corpus().items()
        for span in line["spans"]
        if span["label"] in ("City", "Country")
    }
    assert len(places) > 10 and places <= now


def test_a_passage_project_is_known_without_its_folder_and_its_description(served):
    served.label_passages(5)
    served.passages.project["description"] = "Ours."
    served.restart()
    shutil.rmtree(served.project.store.project(2).folder)
    assert served.settle()["labelled"] == 5 and "project 2:" in served.start()


def test_after_the_data_folder_is_lost_the_first_round_knows_of_the_passages(served):
    id = served.label_passages(5)[0]["data"]["source_task"]
    row = prediction_of(served, id)
    submit(served, id, row, [*editor.on_screen(row), NEWS])
    served.restart()
    shutil.rmtree(served.project.store.folder)
    served.run("round")
    assert served.status()["passages"].items() >= {"labelled": 5, "whole_documents": 0}.items()


def test_the_documents_settings_reach_the_passages_whenever_they_change(served):
    changes = {"expert_instruction": "Mark names.", "maximum_annotations": 3}
    changes |= {"overlap_cohort_percentage": 10, "show_skip_button": False}
    served.studio.project |= changes
    served.settle()
    assert changes.items() <= served.passages.project.items()


def test_a_mode_without_prefills_promises_none_and_a_submit_there_costs_no_label(tmp_path):
    served = ServedInPassages(tmp_path, DOCUMENTS, config=WITH_A_CHOICE, mode="order")
    assert "pre-filled" not in served.start()
    id = a_document_with_spans(served.label_passages(10))
    before = served.corpus()[id]
    served.studio.annotate(id, [NEWS])
    assert peoples_words(served.corpus()[id]) == peoples_words(before) != []


def test_the_passages_annotations_are_exported_for_another_project(served):
    done = sorted(served.label_passages(15), key=lambda task: task["id"])
    out = served.export()[1]
    exported = json.loads((out / "label-studio-passages.json").read_text())
    assert [task["data"] for task in exported] == [task["data"] for task in done]
    assert [task["annotations"][0]["result"] for task in exported] == [
        task["annotations"][0]["result"] for task in done
    ]
    assert (out / "label-studio-passages.xml").read_text() == served.passages.project[
        "label_config"
    ]


def test_whole_documents_are_served_again_with_the_passages_labels(served):
    served.label_passages(30)
    before = served.corpus()
    stop_passages(served.settings, 1)
    status = served.settle("review", "refresh")
    assert not served.passages.backends and status["labelled"] == status["learned"] == 30
    assert status["corpus"]["unlabelled"] == 8 and not status["passages"]["served"]
    assert status["queue"] == [row["task"] for row in served.studio.order()[: len(status["queue"])]]
    assert all(peoples_words(e) == peoples_words(before[id]) for id, e in served.corpus().items())
    row = next(
        row for row in served.studio.order() if row["result"] and before[row["task"]]["read_ranges"]
    )
    assert {*spans_by(before[row["task"]], "people")} <= {*spans_in(row["result"])}
    submit(served, row["task"], row, editor.on_screen(row))
    assert served.settle()["passages"]["whole_documents"] == 1

    assert "project 2:" in served.start() and served.corpus()[row["task"]]["by"] == "people"
    assert {*served.status()["queue"]} <= served.passages.tasks.keys() and served.status()["queue"]


def test_a_skipped_random_draw_does_not_wait_under_the_other_way_of_serving(served):
    def skip_a_draw(project):
        assert served.routes.post("/projects/1/draws", json={"tasks": 2}).status_code < 300
        project.annotate(served.settle()["queue"][0], [], was_cancelled=True)
        served.settle()

    served.label_passages(5)
    skip_a_draw(served.passages)
    stop_passages(served.settings, 1)
    assert {*served.settle()["queue"]} <= served.studio.tasks.keys()
    skip_a_draw(served.studio)
    served.start()
    assert {*served.status()["queue"]} <= served.passages.tasks.keys()


def test_auto_annotation_marks_nothing_in_a_document_beside_its_passages(served):
    text = "Lima is far. We like Lima."
    drawn = editor.drawn(region(0, 4, "Place"))
    drawn["value"]["text"] = "Lima"
    body = {
        "tasks": [{"id": 1, "data": {"text": text}}],
        "params": {"context": {"result": [drawn]}},
    }
    answers = [served.routes.post("/predict", json=body | {"project": id}).json for id in (1, 2)]
    assert [len(answer["results"][0]["result"]) for answer in answers] == [0, 1]


def test_a_dependent_attribute_shows_in_a_passage_and_needs_no_field_of_the_document(tmp_path):
    controls = """
      <Choices name="negated" toName="text" perRegion="true"><Choice value="yes"/></Choices>
      <Choices name="how" toName="text" perRegion="true" visibleWhen="choice-selected"
               whenTagName="negated" value="$options"><Choice value="firmly"/></Choices>
      <View visibleWhen="choice-selected" whenTagName="kind">
        <Choices name="topic" toName="text" perRegion="true"><Choice value="sport"/></Choices>
      </View></View>"""
    config = WITH_A_CHOICE.removesuffix("\n").removesuffix("</View>") + controls
    served = ServedInPassages(tmp_path, DOCUMENTS[:2], config=config)
    served.start()
    xml = served.passages.project["label_config"]
    root = ElementTree.fromstring(xml)
    assert [tag.get("name") for tag in root.iter() if "whenTagName" in tag.attrib] == ["how"]
    assert "$options" not in xml and 'name="topic"' in xml


class Cases:
    """Documents in which each drug is related to the effect in the next sentence."""

    CONFIG = label_config(["Drug", "Effect"], [FactType(RELATIONS, ("causes",))])
    OPENING = "This is the report of a case that came to the clinic last year. "
    CASE = (
        "The patient was given velorin on day {} of the stay. "
        "Soon afterwards there came a rash all over the arms. "
    )

    @classmethod
    def text(cls, number):
        return (cls.OPENING + "".join(cls.CASE.format(10 * number + n) for n in range(4))).strip()

    @staticmethod
    def result(text):
        marks = re.finditer("velorin|rash", text)
        regions = [region(*m.span(), "Drug" if m[0] == "velorin" else "Effect") for m in marks]
        pairs = zip(regions, regions[1:], strict=False)
        return regions + [
            editor.relation(a, b, "causes") for a, b in pairs if a["value"]["labels"] == ["Drug"]
        ]


@pytest.fixture
def cases(tmp_path):
    served = ServedInPassages(tmp_path, config=Cases.CONFIG, target_f1=95)
    for number in range(12):
        served.studio.add({"text": Cases.text(number)})
    served.start()
    return served


def label_every_case(served):
    while rows := served.passages.order():
        for row in rows:
            text = served.passages.tasks[row["task"]]["data"]["text"]
            served.passages.annotate(row["task"], Cases.result(text))
        served.settle()


def test_relations_that_no_passage_showed_are_the_taggers_and_keep_the_target_open(cases):
    label_every_case(cases)
    status = cases.settle("review")
    (layer,) = status["layers"]
    assert not status["corpus"]["unlabelled"] and layer["between_passages"] and not layer["reached"]
    assert "Check the relations between passages" in page(cases)
    for line in cases.corpus().values():
        assert [(r["from"], r["to"]) for r in line["relations"]] == [(0, 1), (2, 3), (4, 5), (6, 7)]
        assert sum("score" in relation for relation in line["relations"]) == 2
        assert line["by"] == "both" and line["unknown_layers"] == ["relations"]


def test_a_relation_drawn_across_passages_vouches_only_for_its_two_spans(cases):
    for task in list(cases.passages.tasks.values()):
        if task["data"]["source_start"] == 0:
            cases.passages.annotate(task["id"], Cases.result(task["data"]["text"]))
    row = prediction_of(cases, 1)
    shown = editor.on_screen(row)
    regions = [result for result in shown if result["type"] == "labels"]
    submit(cases, 1, row, [*shown, editor.relation(regions[2], regions[3], "causes")])

    def by_people():
        line = cases.corpus()[1]
        related = [(r["from"], r["to"]) for r in line["relations"] if "score" not in r]
        return len(spans_by(line, "people")), related

    assert by_people() == (4, [(0, 1), (2, 3)])
    label_every_case(cases)
    assert by_people() == (8, [(0, 1), (2, 3), (4, 5)])
