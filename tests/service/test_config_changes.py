"""Labels and tags that are added, renamed, removed, split or merged while people label."""

import json
import re
import zipfile
from collections import Counter

import pytest

import nextspan
from nextspan.errors import NextspanError
from nextspan.importing.configs import LABELS, label_config
from nextspan.service.commands.terms import replace_terms
from nextspan.service.context import Context
from tests.support.datasets import EXAMPLES
from tests.support.scoring import f1_of
from tests.support.standin import Served, labels_in_rows, lines_of
from tests.support.studio import CONFIG

WITHOUT_PLACE = {"Person": "Person", "Organisation": "Organisation"}
TOWN = CONFIG.replace('"Place"', '"Town"')
PLACES = CONFIG.replace('"Place"', '"Places"')


def rename(served, old, *new, **settings):
    from nextspan.service.commands.rename import rename

    return rename(served.settings.model_copy(update=settings), 1, old, new, drop=not new)


def prefilled(served):
    return {row["task"]: [each["value"] for each in row["result"]] for row in served.studio.order()}


def exported_labels(out):
    return {span["label"] for line in lines_of(out / "corpus.jsonl") for span in line["spans"]}


@pytest.fixture
def served(tmp_path):
    served = Served(tmp_path, EXAMPLES[:90], 60)
    served.settle("review")
    return served


@pytest.mark.parametrize(
    "xml",
    [
        label_config([*LABELS, "Dose"]),
        CONFIG.replace(
            "<Text", '<Labels name="b" toName="text"><Label value="Dose"/></Labels><Text'
        ),
    ],
    ids=["label", "tag"],
)
def test_a_label_with_no_example_is_never_given_and_spoils_no_other(tmp_path, xml):
    served = Served(tmp_path, EXAMPLES[:80], 40, tagger="dense")
    served.settle()
    before = labels_in_rows(served.studio.order())
    served.configure(xml)
    served.settle("refresh")
    after = labels_in_rows(served.studio.order())
    assert "Dose" not in after and abs(after.total() - before.total()) <= 2
    _, out = served.export()
    assert exported_labels(out) == {*LABELS}
    assert all(line["unknown_labels"] == ["Dose"] for line in lines_of(out / "labelled.jsonl"))


@pytest.mark.slow
def test_a_new_label_with_a_few_examples_is_not_given_freely(tmp_path):
    served = Served(tmp_path, EXAMPLES[:200], config=label_config(LABELS[:2]), tagger="dense")
    for id in range(1, 121):
        served.label(id, WITHOUT_PLACE)
    served.settle()
    served.configure(CONFIG)
    served.settle()
    for id in range(121, 129):
        served.label(id)
    served.settle()
    texts = [each.document.text for each in EXAMPLES[200:]]
    given = [
        (span["start"], span["end"], "Place", 1) in each.spans
        for each, spans in zip(
            EXAMPLES[200:], nextspan.load(served.export()[1]).tag(texts), strict=True
        )
        for span in spans
        if span["label"] == "Place"
    ]
    assert len(given) > 10 and sum(given) > 0.9 * len(given)


def test_a_term_is_evidence_for_a_new_label(tmp_path):
    served = Served(tmp_path, EXAMPLES[:80], 40, tagger="dense")
    served.settle()
    served.configure(label_config([*LABELS, "Thing"]))
    text = served.studio.tasks[70]["data"]["text"]
    served.studio.params = {"terms": {"Thing": [word := re.search(r" ([a-z]{5,}) ", text)[1]]}}
    served.settle("refresh")
    values = (value for own in prefilled(served).values() for value in own)
    assert {value["text"].lower() for value in values if value["labels"] == ["Thing"]} == {word}


@pytest.mark.parametrize(
    ("xml", "old", "new"),
    [
        (PLACES, '"Place"', '"Places"'),
        (CONFIG.replace('"Place"', '"Place" alias="LOC"'), '"Place"', '"LOC"'),
        (
            CONFIG.replace('name="label"', 'name="ner"'),
            '"from_name": "label"',
            '"from_name": "ner"',
        ),
        (CONFIG.replace('ame="text"', 'ame="body"'), '"to_name": "text"', '"to_name": "body"'),
    ],
    ids=["label", "alias", "tag", "text"],
)
def test_a_plain_rename_keeps_all_that_was_learned(served, xml, old, new):
    before, out = served.status(), served.export()[1]
    files = {name: (out / name).read_text() for name in ("corpus.jsonl", "label-studio.json")}
    annotations = json.dumps([task["annotations"] for task in served.studio.tasks.values()])
    served.configure(xml)
    after = served.settle("review")
    assert (after["labelled"], after["adjusted"]) == (60, {})
    assert after["corpus"]["f1"] == pytest.approx(before["corpus"]["f1"])
    assert all("is now" in each for each in after["warnings"])
    assert after["warnings"] or "to_name" in old
    served.export()
    for name, content in files.items():
        assert (out / name).read_text() == content.replace(old, new)
    assert annotations == json.dumps([t["annotations"] for t in served.studio.tasks.values()])


def test_terms_and_teachers_follow_a_rename(tmp_path):
    served = Served(tmp_path, EXAMPLES[2:3], terms={"Place": ["Tallinn"]})
    value = {"start": 0, "end": 4, "labels": ["Place"]}
    result = [
        {"id": "a", "from_name": "label", "to_name": "text", "type": "labels", "value": value}
    ]
    served.studio.add({"text": "Lima won."}, predictions=[{"model_version": "m", "result": result}])
    served.settle()
    served.configure(PLACES)
    assert len(served.settle()["warnings"]) == 1
    assert labels_in_rows(served.studio.order()) == {"Places": 2}


@pytest.mark.slow
def test_what_is_not_plain_is_asked_and_held_meanwhile(served):
    before = served.status()["corpus"]["f1"]
    served.configure(label_config(["Person", "Organisation", "Town", "Dose"]))
    status = served.settle()
    assert status["corpus"] is None and status["score"] is None, "they were of another tagger"
    status = served.settle("refresh", "review")
    assert (
        status["corpus"] is None
        and "nextspan rename --project 1 Place NEW" in status["warnings"][0]
    )
    assert labels_in_rows(served.studio.order()).keys() == {"Person", "Organisation"}
    said, out = served.export()
    assert "Place" in exported_labels(out) and "nextspan rename" in said
    assert json.loads((out / "export.json").read_text())["corpus"]["f1"] is None

    with pytest.raises(NextspanError, match="Did you mean Town"):
        rename(served, "Place", "Towns")
    with pytest.raises(NextspanError, match="still in the config"):
        rename(served, "Person", "Town")
    assert "exported as 'Town'" in rename(served, "Place", "town")
    assert exported_labels(served.export()[1]) == {"Person", "Organisation", "Town"}, (
        "with no round"
    )
    served.configure(TOWN)
    status = served.settle("refresh", "review")
    assert status["warnings"] == [] and status["corpus"]["f1"] == pytest.approx(before, abs=1)
    assert "Town" in labels_in_rows(served.studio.order())


def test_the_curve_outlives_a_change_and_a_rename_needs_only_the_data_folder(served):
    served.label(served.status()["queue"][0])
    served.configure(label_config(["Person", "Organisation", "Town", "Dose"]))
    served.settle("review")
    assert 'aria-label="F1 against' in served.routes.get("/projects/1?view=labels").text
    rename(served, "Place", "Town", label_studio_url="")
    assert served.settle("refresh")["warnings"] == []
    assert "Town" in labels_in_rows(served.studio.order())


def test_labels_are_merged_dropped_and_split(served):
    served.configure(label_config(["Name", "City", "Country"]).replace("#", "#f"))
    served.settle()
    (
        rename(served, "Person", "Name"),
        rename(served, "Organisation"),
        rename(served, "Place", "City", "Country"),
    )
    served.label(61, {"Person": "Name", "Place": "City"})
    assert served.settle()["warnings"] == []
    _, out = served.export()
    for line, example in zip(lines_of(out / "corpus.jsonl")[:60], EXAMPLES, strict=False):
        found = {(span["start"], span["end"]): span for span in line["spans"]}
        assert found.keys() == {span[:2] for span in example.spans if span.label != "Organisation"}
        for span in (span for span in example.spans if span.label == "Place"):
            assert (found[span[:2]]["by"], line["by"]) == ("model", "both")
            assert found[span[:2]]["label"] in ("City", "Country")
    assert '"Organisation"' in (out / "label-studio.json").read_text()


def test_a_label_that_comes_back_is_itself_again(served):
    for xml in (TOWN, label_config([*LABELS, "Town"])):
        served.configure(xml)
        served.settle()
    lines = lines_of(served.export()[1] / "labelled.jsonl")
    assert {span["label"] for line in lines for span in line["spans"]} == {*LABELS}
    assert all(line["unknown_labels"] == ["Town"] for line in lines)


@pytest.mark.slow
def test_the_tagger_fills_in_a_new_label_and_the_stated_f1_counts_its_errors(tmp_path):
    served = Served(tmp_path, EXAMPLES, config=label_config(LABELS[:2]))
    for id in range(1, 151):
        served.label(id, WITHOUT_PLACE)
    served.settle("review")
    served.configure(CONFIG)
    assert served.settle("review")["corpus"] is None
    for id in range(151, 241):  # with fewer checks, the interval's upper limit is near 100
        served.label(id)
    stated = served.settle("review")["corpus"]
    said, out = served.export()
    lines = lines_of(out / "corpus.jsonl")
    true = f1_of([each.spans for each in EXAMPLES], [line["spans"] for line in lines])
    for figures in (stated, json.loads((out / "export.json").read_text())["corpus"]):
        assert figures["low"] - 1 < true < figures["high"] + 1 < true + 8
    added = [span for line in lines[:150] for span in line["spans"] if span.get("by") == "model"]
    assert {span["label"] for span in added} == {"Place"} and f"added {len(added)} spans" in said
    by_people = (line for line in lines[:150] if line["by"] == "people")
    assert not any(span["label"] == "Place" for line in by_people for span in line["spans"])
    old = lines_of(out / "labelled.jsonl")[:150]
    assert sum(line["tags"].count("B-Place") for line in old) == len(added)
    assert sum(len(line.get("filled", ())) for line in old) == len(added)


def test_a_label_in_anothers_place_and_colour_does_not_take_its_spans(served):
    served.configure(TOWN)
    assert "'Place'" in served.settle("refresh")["warnings"][0]
    assert "Town" not in exported_labels(served.export()[1])


def test_one_save_may_spell_a_label_out_and_add_another(tmp_path):
    served = Served(tmp_path, EXAMPLES[:90], config=label_config(["PER", *LABELS[1:]]))
    for id in range(1, 61):
        served.label(id, {name: name for name in LABELS} | {"Person": "PER"})
    served.settle()
    before = labels_in_rows(served.studio.order())
    served.configure(label_config([*LABELS, "Date"]))
    served.settle("refresh")
    assert labels_in_rows(served.studio.order())["Person"] == before["PER"] > 0


@pytest.mark.parametrize("labels", [["Human", *LABELS[1:], "Date"], LABELS[1:]])
def test_a_label_whose_fate_is_open_is_learned_as_no_other(tmp_path, labels):
    served = Served(tmp_path, EXAMPLES[:120], 60, tagger="quick")
    served.settle()
    served.configure(label_config(labels))
    served.settle("refresh", "review", "corpus")
    names = {
        (row["task"], *span[:2])
        for row in served.studio.order()
        for span in served.gold[row["task"]].spans
        if span.label == "Person"
    }
    given = {(id, v["start"], v["end"]) for id, own in prefilled(served).items() for v in own}
    assert len(names) > 20 and len(names & given) <= 1 and len(given) > 30

    assert "This corpus is incomplete" in served.routes.get("/projects/1?view=downloads").text
    with zipfile.ZipFile(served.project.download) as archive:
        assert "Person" in archive.read("INCOMPLETE.txt").decode()
    said, out = served.export()
    assert "This corpus is incomplete" in said
    assert lines_of(out / "corpus.jsonl")[-1]["unknown_labels"] == sorted(
        {"Person", *labels} - {"Place", "Organisation"}  # the new ones have no example
    )
    page = served.routes.get("/projects/1").text
    assert "nextspan rename" not in page and 'Answer under <a href="?view=setup">' in page


def test_an_old_name_may_be_given_to_a_new_label(served):
    def spans_by_people():
        lines = lines_of(served.export()[1] / "labelled.jsonl")
        return Counter((line["id"] > 60, s["label"]) for line in lines for s in line["spans"])

    (terms := served.folder / "terms.csv").write_text("term,label\nLima,Place")
    replace_terms(served.settings, 1, terms, "utf-8")
    places = spans_by_people()[False, "Place"]
    served.configure(TOWN)
    rename(served, "Place", "Town")
    served.configure(label_config([*LABELS, "Town"]))
    for id in range(61, 71):  # before any round has seen that config
        served.label(id)
    served.settle()
    counts = spans_by_people()
    assert (counts[False, "Town"], counts[False, "Place"]) == (places, 0)
    assert counts[True, "Place"] > 0 == counts[True, "Town"]
    assert lines_of(served.folder / "export/labelled.jsonl")[0]["unknown_labels"] == ["Place"]
    assert Context(served.project, served.settings).method().terms == {"Town": ["Lima"]}

    rename(served, "Place", "Place")  # the lead says that it is the same label after all
    assert spans_by_people()[False, "Place"] == places


def test_a_dropped_label_comes_back_with_its_spans_from_before_the_tag_was_renamed(served):
    def places():
        lines = lines_of(served.export()[1] / "labelled.jsonl")
        return sum(span["label"] == "Place" for line in lines for span in line["spans"])

    def configure(labels):
        served.configure(label_config(labels).replace('name="label"', 'name="ner"'))
        served.settle()

    before = places()
    configure(LABELS)
    configure([label for label in LABELS if label != "Place"])
    rename(served, "Place", drop=True)
    assert places() == 0
    configure(LABELS)
    assert places() == before > 0


def test_the_figures_outlive_a_merge_in_a_young_project(tmp_path):
    served = Served(tmp_path, EXAMPLES[:120])
    for _ in range(10):
        for id in served.settle()["queue"][:3]:
            served.label(id)
    assert served.settle("review")["corpus"]
    served.configure(label_config(LABELS[:2]))
    rename(served, "Place", "Organisation")
    assert served.settle("review")["corpus"]
