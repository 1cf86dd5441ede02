"""Attributes, concepts and relations in a project, on the stand-in."""

import json
from dataclasses import replace

import pytest
import spacy

import nextspan
from nextspan.core import CONCEPTS, RELATIONS, Document, Example, NextspanError
from nextspan.core.passages.joining import join
from nextspan.formats.corpus import read_corpus
from nextspan.importing.configs import label_config
from nextspan.importing.content import result_of
from nextspan.labelstudio import TaskText, parse_config
from nextspan.labelstudio.files.export_files import examples_in
from nextspan.labelstudio.results.annotations import annotation_of
from nextspan.service.commands.audit import audit
from nextspan.service.commands.concepts import replace_concepts
from nextspan.service.commands.rename import rename
from tests.support.facts import CONFIG, report, reports, said_by, said_in
from tests.support.passages import ServedInPassages
from tests.support.standin import Served, lines_of, rows_of

REPORTS = reports(60)


def project(folder, labelled=40, config=CONFIG, examples=REPORTS, **settings):
    served = Served(folder, examples, config=config, **settings)
    for task in range(1, labelled + 1):
        label(served, task, config)
    return served


def label(served, task, config=CONFIG, keep=lambda fact: True, **more):
    gold = served.gold[task]
    own = replace(gold, labels=replace(gold.labels, facts=[*filter(keep, gold.labels.facts)]))
    return served.studio.annotate(task, result_of(own, config), **more)


def shown(served, row, config=CONFIG):
    gold = served.gold[row["task"]]
    page = TaskText(parse_config(config), [gold.document.text])
    return said_by(Example(gold.document, annotation_of(row, page).labels))


def test_all_four_layers_are_prefilled_with_scores_and_come_out_everywhere(tmp_path):
    served = project(tmp_path)
    for id in served.studio.tasks:
        served.studio.edit(id, site="=1+1" if id % 2 else -4, label="@x")
    assert not served.settle("refresh")["warnings"]
    assert len(rows := served.studio.order()) == 20
    for row in rows:
        assert shown(served, row) == said_by(served.gold[row["task"]])
        assert all(0 < each["score"] <= 1 for each in row["result"])

    _, out = served.export()
    lines, gold = lines_of(out / "corpus.jsonl"), [*map(said_by, REPORTS)]
    assert [*map(said_in, lines)] == gold and [
        *map(said_in, lines_of(out / "labelled.jsonl"))
    ] == gold[:40]
    assert all(("score" in r) == (e["by"] == "model") for e in lines for r in e["relations"])
    assert [*map(said_by, read_corpus(out / "corpus.jsonl"))] == gold
    assert [*map(said_by, read_corpus(out / "label-studio.json", read_tasks=examples_in))] == gold[
        :40
    ]

    spans, relations = rows_of(out / "spans.csv"), rows_of(out / "relations.csv")
    assert len(spans) == 120 and len(relations) == 45
    assert {(r["site"], r["input_label"]) for r in spans + relations} == {
        ("'=1+1", "'@x"),
        ("-4", "'@x"),
    }
    for row in spans:
        said, by = gold[int(row["id"]) - 1], "people" if int(row["id"]) <= 40 else "model"
        assert (row["text"], "concept", row["concept"]) in said and row["by"] == row[
            "concept_by"
        ] == by
        assert (row["label"] == "Effect") == ((row["text"], "negated", row["negated"]) in said)
        assert row["text"] in row["sentence"] and row["sentence"].count(".") == 1
    for row in relations:
        assert (row["from_text"], row["label"], row["to_text"]) in gold[int(row["id"]) - 1]
        assert row["sentence"] == REPORTS[int(row["id"]) - 1].document.text

    new = report(3, "lumicort", "fever", 99)
    (found,) = nextspan.load(out).annotate([text := new.document.text])
    assert said_in(found | {"text": text}) == said_by(new)
    assert nextspan.load(out).tag([text]) == [found["spans"]]
    (nlp := spacy.blank("en")).add_pipe("nextspan", config={"path": str(out)})
    doc = nlp(text)
    assert [each.kb_id_ for each in doc.ents] == ["C4", "D3"]
    assert doc.spans["nextspan"].attrs["relations"] == found["relations"]
    assert doc.spans["nextspan"].attrs["attributes"] == [{}, {"negated": "no"}]


def test_a_project_of_spans_alone_has_none_of_their_keys(tmp_path):
    served = project(tmp_path, 10, label_config(["Drug", "Effect"]))
    served.settle()
    for line in lines_of(served.export()[1] / "corpus.jsonl"):
        assert line.keys() == {"id", "text", "spans", "by"}
        assert all(span.keys() == {"start", "end", "label", "score"} for span in line["spans"])


def test_an_unanswered_attribute_is_unknown_unless_it_is_a_flag(tmp_path):
    lazy, flagging = project(tmp_path / "lazy", 0), project(tmp_path / "flag", 0)
    for task in range(1, 41):
        label(lazy, task, keep=lambda f, task=task: f.type != "negated" or task % 8 < 4)
        label(flagging, task, keep=lambda fact: fact.value != "no")
    for served, left_out in ((lazy, None), (flagging, "no")):
        served.settle("refresh")
        for row in served.studio.order():
            wanted = {each for each in said_by(served.gold[row["task"]]) if each[2] != left_out}
            assert shown(served, row) == wanted
    line = lines_of(lazy.export()[1] / "corpus.jsonl")[3]  # as it was submitted
    assert line["by"] == "people" and [span["attributes"] for span in line["spans"]] == [{}, {}]


@pytest.mark.parametrize("is_connected", [True, False])
def test_old_tasks_say_nothing_of_a_later_layer(tmp_path, is_connected):
    served = project(tmp_path, 30, label_config(["Drug", "Effect"]))
    if is_connected:
        served.settle()
    served.configure(CONFIG)
    served.settle()
    for task in range(31, 51):
        label(served, task)
    served.settle("refresh")
    for row in served.studio.order():
        assert shown(served, row) == said_by(served.gold[row["task"]])
    _, out = served.export()
    first, *_ = lines = lines_of(out / "corpus.jsonl")
    assert [*map(said_in, lines)] == [*map(said_by, REPORTS)]
    assert first["by"] == "both" and first["unknown_layers"] == ["concepts", "negated", "relations"]
    assert not said_in(lines_of(out / "labelled.jsonl")[0])
    row = rows_of(out / "spans.csv")[0]
    assert (row["by"], row["concept_by"], rows_of(out / "relations.csv")[0]["by"]) == (
        "people",
        "model",
        "model",
    )


def test_renamed_attributes_and_relations_are_followed_or_asked_about(tmp_path):
    served = project(tmp_path)
    served.settle()
    served.configure(
        config := CONFIG.replace('"negated"', '"denied"').replace('"causes"', '"Causes"')
    )
    assert "'causes' is now 'Causes'" in served.settle()["warnings"][0]
    served.configure(config := config.replace('<Relation value="treats"/>', ""))
    assert "rename --project 1 treats NEW" in served.settle()["warnings"][1]
    rename(served.settings, 1, "treats", ["Causes"], drop=False)
    assert len(served.settle("refresh")["warnings"]) == 1
    names = {"negated": "denied", "causes": "Causes", "treats": "Causes"}
    wanted = [{(a, names.get(b, b), c) for a, b, c in said_by(each)} for each in REPORTS]
    _, out = served.export()
    assert [*map(said_in, lines_of(out / "corpus.jsonl"))] == wanted
    assert [
        *map(said_by, read_corpus(out / "label-studio.json", read_tasks=examples_in))
    ] == wanted[:40]


def test_a_vocabulary_links_names_that_nobody_has_and_leaves_strange_ones_empty(tmp_path):
    served, path = project(tmp_path, 0), tmp_path / "concepts.tsv"
    for task in range(1, 41):
        label(served, task, keep=lambda fact: fact.type != CONCEPTS)
    served.settle()
    path.write_text("id\tname\tsynonyms\nM1\tExanthema\tRashes|skin eruption\nM2\tCough, dry\t\n")
    assert "2 concepts, with 4 names" in replace_concepts(served.settings, 1, path, "utf-8")
    wanted = {("rash", "concept", "M1"), ("dry cough", "concept", "M2")}
    _, out = served.export()  # with no round in between
    assert {
        e for line in lines_of(out / "corpus.jsonl") for e in said_in(line) if e[1] == "concept"
    } == wanted
    served.settle("refresh")
    assert {
        e for row in served.studio.order() for e in shown(served, row) if e[1] == "concept"
    } == wanted

    path.write_text("")
    replace_concepts(served.settings, 1, path, "utf-8")
    served.settle("refresh")
    assert not any(e[1] == "concept" for row in served.studio.order() for e in shown(served, row))
    (spans,) = nextspan.load(out).tag([report(0, "velorin", "rash").document.text])
    assert [span["concept"] for span in spans] == [None, "M1"]  # the export has its own copy


def test_a_vocabulary_needs_a_field(tmp_path):
    served = project(tmp_path, 1, label_config(["Drug", "Effect"]))
    served.settle()
    (path := tmp_path / "concepts.csv").write_text("id,name\n1,rash\n")
    with pytest.raises(NextspanError, match=r'Add one .*<TextArea name="concept"'):
        replace_concepts(served.settings, 1, path, "utf-8")


def test_each_layer_is_scored_and_the_target_names_those_it_speaks_of(tmp_path):
    examples = reports(200)
    served = project(tmp_path, 0, examples=examples, target_f1=90, audit_share=0.5)
    for _ in range(16):
        served.settle()
        for row in served.studio.order()[:5]:
            label(served, row["task"], keep=lambda fact: fact.type != CONCEPTS)
    layers = {each["name"]: each for each in served.settle("review")["layers"]}
    for name in ("negated", "relations"):
        score = layers[name]["score"]
        assert (
            score["kind"] == "random" and score["low"] < 100 == score["high"] and score["f1"] > 90
        )
    assert layers["concepts"]["score"] is None
    audit(served.settings, 1, 20)
    copies = served.studio.projects[2]
    for id, task in copies.tasks.items():
        copies.annotate(id, result_of(served.gold[task["data"]["source_task"]]))
    served.settle("review")
    page = " ".join(served.routes.get("/projects/1").text.split())
    assert (
        "is reached for spans, negated" in page and "not known to be reached for concepts" in page
    )


def test_a_wrong_attribute_and_a_missed_relation_are_listed_for_review(tmp_path):
    served = project(tmp_path, 0, examples=reports(120))
    for task in range(1, 121):
        made = label(served, task, keep=lambda fact, task=task: task != 5 or fact.type != RELATIONS)
        for each in made["result"] if task == 7 else ():
            each.get("value", {}).update({"choices": ["no"]} if each["type"] == "choices" else {})
    served.settle("review")
    items = {
        each["task"]: json.dumps(each, ensure_ascii=False)
        for each in served.project.db.read("review")["items"]
    }
    assert items.keys() == {5, 7} and "causes →" in items[5] and "negated: yes" in items[7]


def test_a_team_votes_on_facts_and_its_disagreements_are_listed(tmp_path):
    served = project(tmp_path, 8)
    for task in range(1, 9):
        label(served, task, completed_by=2)
        made = label(served, task, completed_by=3, keep=lambda fact: fact.type != RELATIONS)
        for each in (each for each in made["result"] if each["type"] == "textarea"):
            each["value"]["text"] = ["X"]
    served.settle("aggregate", "review")
    lines = lines_of(served.export()[1] / "labelled.jsonl")
    assert [*map(said_in, lines)] == [*map(said_by, REPORTS[:8])]
    assert [len(each["relations"]) for each in lines[0]["annotations"]] == [1, 1, 0]
    assert {each["task"] for each in served.project.db.read("review")["items"]} == {*range(1, 9)}


def test_a_teachers_facts_are_learned_before_any_label(tmp_path):
    served = Served(tmp_path, config=CONFIG, tagger="lexical")
    for each in REPORTS[:40]:
        result = [
            r | {k: f"t{r[k]}" for k in ("id", "from_id", "to_id") if k in r}
            for r in result_of(each, CONFIG)
        ]
        served.add(each, predictions=[{"model_version": "llm", "result": result}])
    for task in range(1, 5):
        label(served, task, keep=lambda fact: fact.type == CONCEPTS)
    served.settle("refresh")
    for row in served.studio.order():
        assert shown(served, row) == said_by(served.gold[row["task"]])
    assert [*map(said_in, lines_of(served.export()[1] / "corpus.jsonl")[4:])] == [
        *map(said_by, REPORTS[4:40])
    ]


def test_passages_ask_for_facts_and_give_them_back_to_their_documents(tmp_path):
    parts = [
        report(n % 3, drug, effect, n)
        for n, (drug, effect) in enumerate([("velorin", "rash"), ("lumicort", "fever")] * 24)
    ]
    served = ServedInPassages(tmp_path, config=CONFIG)
    for first in range(0, 48, 8):
        served.studio.add(
            {"text": " ".join(each.document.text for each in parts[first : first + 8])}
        )
    served.start()
    config = served.passages.project["label_config"]
    assert parse_config(config).fact_types == parse_config(CONFIG).fact_types
    for task in [served.passages.tasks[row["task"]] for row in served.passages.order()[:8]]:
        text = task["data"]["text"]
        within = [(text.index(e.document.text), e) for e in parts if e.document.text in text]
        served.passages.annotate(
            task["id"], result_of(join(Document.from_text(text), within), config)
        )
    served.settle("refresh")
    for number, line in enumerate(served.corpus().values()):
        own = parts[8 * number : 8 * number + 8]
        assert said_in(line) == set().union(*map(said_by, own))
        count = sum(fact.type == RELATIONS for each in own for fact in each.labels.facts)
        (row,) = served.studio.tasks[line["id"]]["predictions"]
        by_people = sum("score" not in relation for relation in line["relations"])
        assert len(line["relations"]) == count
        assert sum(result["type"] == "relation" for result in row["result"]) == by_people
        for relation in line["relations"]:
            by = line["spans"][relation["from"]].get("by", line["by"])
            assert ("score" in relation) == (by == "model")


@pytest.mark.parametrize("is_connected", [True, False])
def test_a_first_relation_that_comes_late_invents_no_earlier_one(tmp_path, is_connected):
    served = project(tmp_path, 0)
    if is_connected:
        served.settle()
    for task in range(1, 31):
        label(served, task, keep=lambda fact: fact.type != RELATIONS)
    for task in (32, 33, 34, 36, 37) if is_connected else (32,):
        label(served, task)
    served.settle()
    for line in lines_of(served.export()[1] / "corpus.jsonl")[:30]:
        assert (line["by"], line["relations"]) == ("people", []) and "unknown_layers" not in line


@pytest.mark.parametrize(
    ("name", "typed", "is_learned"),
    [
        ("real_identity", "Zelda Quarn born 1961-03-04", False),
        ("patient_id", "MRN4411", False),
        ("entry", "D001241", True),
        ("concept", "Zelda Quarn", True),
    ],
)
def test_a_text_field_is_learned_only_if_it_holds_ids(tmp_path, name, typed, is_learned):
    served = project(tmp_path, config=CONFIG.replace('name="concept"', f'name="{name}"'))
    for task in served.studio.tasks.values():
        for result in (r for each in task["annotations"] for r in each["result"]):
            if result["type"] == "textarea":
                result["value"]["text"] = [typed]
    served.settle("refresh")
    _, out = served.export()
    tagger = b"".join(path.read_bytes() for path in (out / "tagger").glob("*.json"))
    assert (typed.encode() in tagger) == (typed in str(served.studio.order())) == is_learned
    assert typed in (out / "label-studio.json").read_text()


def test_a_span_that_was_given_another_label_loses_what_is_not_asked_of_that(tmp_path):
    served = project(tmp_path)
    for result in served.studio.tasks[1]["annotations"][0]["result"]:
        if result["type"] == "labels":
            result["value"]["labels"] = ["Drug"]
    served.settle()
    spans = lines_of(served.export()[1] / "corpus.jsonl")[0]["spans"]
    assert [span["attributes"] for span in spans] == [{}, {}]


def test_a_prefilled_answer_that_nobody_saw_stays_the_models(tmp_path):
    served = project(tmp_path)
    given = served.settle("refresh", "review")["layers"][0]["given"]
    kept, edited = served.studio.order()[:2]
    for row, origin in ((kept, "prediction"), (edited, "prediction-changed")):
        result = [each | {"origin": origin} for each in row["result"]]
        served.studio.annotate(row["task"], result, parent_prediction=row["id"])
    assert served.settle("review")["layers"][0]["given"] == given + 1
    rows = [row for row in rows_of(served.export()[1] / "spans.csv") if row["label"] == "Effect"]
    givers = {int(r["id"]): (r["by"], r["negated_by"], r["concept_by"]) for r in rows}
    assert givers[kept["task"]] == ("people", "model", "model")
    assert givers[edited["task"]] == ("people", "people", "people")


def test_a_blank_is_not_read_as_no_where_people_can_say_no(tmp_path):
    served = project(tmp_path, 0)
    for task in range(1, 41):
        label(served, task, keep=lambda fact, task=task: fact.type != "negated" or task <= 8)
    layers = served.settle("review")["layers"]
    assert not next(layer for layer in layers if layer["name"] == "negated")["is_flag"]
