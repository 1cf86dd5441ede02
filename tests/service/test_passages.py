"""A project with a passage project, on the stand-in."""

import json
import shutil

import pytest

from nextspan.core import Document, Segmenter
from nextspan.labelstudio import parse_config
from nextspan.models.finetuning.data import training_data
from nextspan.service.commands.connect import connect, disconnect, forget
from nextspan.service.commands.rename import rename
from nextspan.service.round import order_watch
from nextspan.service.serving.passages import serving
from nextspan.service.store import Sample, schedule
from nextspan.service.workers import runner
from tests.support.audits import ServedWithAudits
from tests.support.datasets import paragraphs
from tests.support.passages import (
    ServedInPassages,
    answer_to,
    gold_in,
    peoples_words,
)
from tests.support.scoring import f1_of
from tests.support.standin import lines_of
from tests.support.studio import CONFIG, region, spans_in

DOCUMENTS = paragraphs(20, 12)


@pytest.fixture
def served(tmp_path):
    (served := ServedInPassages(tmp_path, DOCUMENTS[:8])).start()
    return served


def words_in(task):
    text, (annotation,) = task["data"]["text"], task["annotations"]
    return [(text[start:end], label) for start, end, label in spans_in(annotation["result"])]


def all_peoples_words(served):
    return sorted(each for line in served.corpus().values() for each in peoples_words(line))


def a_passage_with_spans(done):
    task = max(done, key=lambda task: len(words_in(task)))
    return task, task["data"]["source_task"]


def tasks_of_document(served, id):
    return [
        task for task in served.passages.tasks.values() if task["data"].get("source_task") == id
    ]


def texts_of_labelled(served, items):
    labelled = (task["data"] for task in served.passages.tasks.values() if task["annotations"])
    return {data["text"] for data in labelled if int(data["source_item"]) in items}


def test_documents_come_back_whole_with_what_people_read(served):
    before = json.dumps([(t["data"], t["annotations"]) for t in served.studio.tasks.values()])
    done, corpus = served.label_passages(20), served.corpus()
    assert before == json.dumps(
        [(t["data"], t["annotations"]) for t in served.studio.tasks.values()]
    )
    assert [line["text"] for line in corpus.values()] == [e.document.text for e in DOCUMENTS[:8]]
    for id, line in corpus.items():
        own = sorted(
            (t["data"]["source_start"], t["data"]["text"])
            for t in done
            if t["data"]["source_task"] == id
        )
        read = [line["text"][start:end] for start, end in line["read_ranges"]]
        assert " ".join(read).split() == " ".join(text for _, text in own).split()
        assert line["by"] == ("both" if own else "model")

        def is_read(start, line=line):
            return any(a <= start < b for a, b in line["read_ranges"])

        given = [(s["start"], s["end"], s["label"]) for s in line["spans"]]
        assert [s for s in given if is_read(s[0])] == [
            s for s in gold_in(line["text"]) if is_read(s[0])
        ]
        assert all((s.get("by") == "people") == is_read(s["start"]) for s in line["spans"])
    assert sum(len(line["spans"]) for line in corpus.values()) > len(all_peoples_words(served)) > 10

    served.run("refresh")
    for id, line in corpus.items():
        (row,) = served.studio.tasks[id]["predictions"]
        assert spans_in(row["result"]) == [
            (s["start"], s["end"], s["label"]) for s in line["spans"]
        ]
    for line in lines_of(served.folder / "export" / "labelled.jsonl"):
        assert corpus[line["document"]]["text"].startswith(line["text"], line["start"])
    data = training_data(served.folder / "export", Segmenter(), 1)
    guessed = " ".join(each.document.text for each in data.guessed)
    assert guessed and not any(task["data"]["text"] in guessed for task in done)


def test_a_round_writes_a_passages_labels_to_its_document_at_once(served):
    served.label_passages(10)
    task = served.passages.tasks[served.passages.order()[0]["task"]]
    served.passages.annotate(task["id"], [region(0, 3, "Place")])
    served.settle()
    start, document = task["data"]["source_start"], served.studio.tasks[task["data"]["source_task"]]
    end, shown = start + len(task["data"]["text"]), spans_in(document["predictions"][0]["result"])
    assert [each for each in shown if start <= each[0] < end] == [(start, start + 3, "Place")]


def test_the_command_is_safe_to_repeat_and_the_lead_sees_one_project(served):
    served.label_passages(5)
    assert "project 2:" in served.start() and [*served.studio.projects] == [1, 2]
    status = served.status()
    assert status == served.routes.get("/api/projects/2").json
    assert status["labelled"] == status["passages"]["labelled"] == 5 and status["tasks"] == 8
    assert status["queue"] == [
        row["task"] for row in served.passages.order()[: len(status["queue"])]
    ]
    assert served.routes.get("/").text.count("projects/") == 1
    assert "/projects/2/data?task=" in served.routes.get("/projects/1?view=labels").text

    schedule.ask(served.project.store.project(2))  # as its webhook does
    schedule.mark(served.project.store.project(2), "round", -60)
    assert served.status()["state"] == "working"
    runner.run_job("round", 2, served.settings)
    assert schedule.markers_of(served.project).asked("round")
    assert served.settle()["round"] == status["round"]

    disconnect(served.settings, 1)
    for each in served.studio.projects.values():
        assert not each.backends and each.project["sampling"] == "Sequential sampling"
        assert not any(row["result"] for row in each.rows())
    assert all_peoples_words(served)
    connect(served.settings, 1, None)
    assert served.settle()["queue"] and served.passages.order()
    disconnect(served.settings, 1)
    forget(served.settings, 1)
    assert not served.project.store.projects()


def test_long_tasks_are_offered_passages_and_short_ones_are_not(tmp_path):
    for name, examples in (("long", DOCUMENTS[:4]), ("short", paragraphs(20, 2))):
        (served := ServedInPassages(tmp_path / name, examples)).settle()
        said = connect(served.settings, 1, None), served.routes.get("/projects/1").text
        offers = "nextspan passages --project 1", "Make the passage project"
        assert [*map(str.__contains__, said, offers)] == [name == "long"] * 2


def test_a_document_labelled_whole_is_learned_and_overrules_its_passages(served):
    _, id = a_passage_with_spans(done := served.label_passages(10))
    served.studio.annotate(id, [region(0, 2, "Person")])
    served.settle("review")
    assert served.routes.post("/projects/1/read", json={"documents": [id]}).status_code == 200
    status, own = served.settle(), [t for t in done if t["data"]["source_task"] == id]
    assert status["labelled"] == status["learned"] == 10 - len(own) + 1
    assert not {task["id"] for task in tasks_of_document(served, id)} & {*status["queue"]}
    line = served.corpus()[id]
    assert line["by"] == "people" and len(line["spans"]) == 1
    assert line["read_ranges"] == [[0, len(line["text"])]]
    assert f"{len(own)} labelled passages of documents that were also" in served.export()[0]


def test_labels_follow_their_words_through_edits(served):
    task, id = a_passage_with_spans(served.label_passages(15))
    before, passage = all_peoples_words(served), task["data"]["text"]
    text = served.studio.tasks[id]["data"]["text"]
    served.studio.edit(
        id, text=(text := f"🚀 A new opening, with several more words in it.\n\n{text}")
    )
    served.settle()
    assert all_peoples_words(served) == before
    assert all(
        served.studio.tasks[data["source_task"]]["data"]["text"].count(data["context_before"])
        for data in (each["data"] for each in served.passages.tasks.values())
    )

    name, label = gone = words_in(task)[0]
    served.studio.edit(id, text=text.replace(passage, passage.replace(name, "Xyz", 1)))
    served.restart()
    served.settle()
    before.remove(gone)
    assert all_peoples_words(served) == before
    assert passage.encode() not in served.stored()


def test_labels_of_deleted_words_are_laid_nowhere_and_come_back_with_them(served):
    task, id = a_passage_with_spans(done := served.label_passages(15))
    before, document = all_peoples_words(served), served.studio.tasks.pop(id)
    status = served.settle()
    own = [each for each in done if each["data"]["source_task"] == id]
    assert (
        status["labelled"] == 15 - len(own) and "no longer in any document" in status["warnings"][0]
    )
    assert tasks_of_document(served, id) == sorted(own, key=lambda task: task["id"])
    assert task["data"]["text"].encode() not in served.stored()
    assert len(all_peoples_words(served)) == len(before) - sum(len(words_in(each)) for each in own)

    served.studio.add(document["data"])  # under another id
    assert not served.settle()["warnings"] and all_peoples_words(served) == before


def test_a_sentence_that_is_cut_out_takes_only_its_own_labels(served):
    task, id = a_passage_with_spans(served.label_passages(15))
    before, text = all_peoples_words(served), served.studio.tasks[id]["data"]["text"]
    served.studio.edit(id, text=text.replace(task["data"]["text"], ""))
    for each in words_in(task):
        before.remove(each)
    assert all_peoples_words(served) == before  # with no round in between


def test_a_deleted_passage_project_loses_no_label_and_is_made_anew(tmp_path):
    (served := ServedInPassages(tmp_path, DOCUMENTS[:8], audit_share=0.3)).start()
    _, id = a_passage_with_spans(served.label_passages(20))
    before, sample = all_peoples_words(served), Sample.of(served.project)
    drawn = texts_of_labelled(served, sample.drawn)
    del served.studio.projects[2]
    served.settle()
    for each in DOCUMENTS[8:12]:  # they get the ids of passages
        served.label(served.add(each))
        before += [(each.document.text[s.start : s.end], s.label) for s in each.spans]
    served.studio.edit(id, text="Chapter 1\n\n" + served.studio.tasks[id]["data"]["text"])
    status = served.settle("review", "refresh")
    assert status["labelled"] == 24 and "was deleted" in status["warnings"][0]
    assert status["queue"] and {*status["queue"]} <= {*range(1, 9)}
    assert all_peoples_words(served) == sorted(before)

    assert "project 3:" in served.start()
    assert sum(len(task["annotations"]) for task in served.passages.tasks.values()) == 20
    status = served.status()
    assert status["labelled"] == 24 and status["queue"] and not status["warnings"]
    assert all_peoples_words(served) == sorted(before)
    assert drawn and drawn == texts_of_labelled(served, Sample.of(served.project).drawn)
    assert [each.id for each in served.project.store.projects()] == [1, 3]


def test_a_lost_data_folder_finds_the_passage_project_again(served):
    served.label_passages(10)
    before = all_peoples_words(served)
    served.restart()
    shutil.rmtree(served.project.store.folder)
    served.settle()
    schedule.mark(served.project.store.project(2), "round", -60)  # as its next event does
    runner.run_job("round", 2, served.settings)
    assert served.settle()["labelled"] == 10 and all_peoples_words(served) == before


def test_the_passages_config_follows_the_documents(served):
    served.label_passages(15)
    before = all_peoples_words(served)
    served.configure(CONFIG.replace('name="label"', 'name="ner"').replace('"Place"', '"Places"'))
    served.settle()
    xml = served.passages.project["label_config"]
    assert (
        "Places" in parse_config(xml, "ner").labels
        and 'name="label"' in xml.split("display: none")[1]
    )
    before = [(words, label.replace("Place", "Places")) for words, label in before]
    assert all_peoples_words(served) == sorted(before)
    assert {r["from_name"] for row in served.passages.order()[:5] for r in row["result"]} == {"ner"}

    rename(served.settings, 1, "Place", ["Person"], drop=False)
    assert all_peoples_words(served) == sorted(
        (w, n.replace("Places", "Person")) for w, n in before
    )
    served.configure(CONFIG.replace("</Labels>", '<Label value="Date"/></Labels>'))
    served.settle()
    assert all(
        line["unknown_labels"] == ["Date", "Place"]  # the old Place is Person now
        for line in served.corpus().values()
        if line["by"] == "both"
    )


def test_only_passages_that_are_about_to_be_served_become_tasks(tmp_path, monkeypatch):
    for name, value in {"_FEWEST_WAITING": 10, "_ADDED": 8, "_MOST_WAITING": 20}.items():
        monkeypatch.setattr(serving, name, value)
    (served := ServedInPassages(tmp_path, DOCUMENTS, strategy="RS", pool_tokens=1500)).start()
    drafted = served.passages.tasks[served.passages.order()[-1]["task"]]
    served.passages.draft(drafted["id"], [], person=2)
    monkeypatch.setattr(order_watch, "_REMEMBERED", 10)
    served.label_passages(20, at_once=1)
    assert len(served.passages.tasks) <= 20 + 21 and drafted in served.passages.tasks.values()
    assert served.status()["labelled"] == 20


@pytest.mark.slow
@pytest.mark.parametrize("pool_tokens", [400_000, 1800])
def test_the_stated_f1_is_that_of_the_whole_documents(tmp_path, pool_tokens):
    chosen = {"audit_share": 0.2, "pool_tokens": pool_tokens, "target_f1": 95}
    (served := ServedWithAudits(tmp_path, DOCUMENTS, **chosen)).start()
    served.label_passages(40)
    served.draw_audit(30)
    served.read_audit()
    served.settle_differences()
    held = []
    for _ in range(4):
        served.label_passages(20, at_once=10)
        stated, lines = served.settle("review")["corpus"], served.corpus().values()
        true = f1_of([gold_in(each["text"]) for each in lines], [each["spans"] for each in lines])
        held.append(stated["low"] <= true <= stated["high"])
        assert (
            stated["high"] - stated["low"] < 25 and 0 < stated["remaining"] <= stated["unlabelled"]
        )
    assert sum(held) >= 3  # it is a 90% interval
    assert "more passages" in served.routes.get("/projects/1").text


def test_labelling_every_passage_gives_the_gold_documents(tmp_path):
    twice = [*DOCUMENTS[:3], DOCUMENTS[0]]
    (served := ServedInPassages(tmp_path, twice, audit_share=0.1, pool_tokens=200)).start()
    served.label_passages(1000, at_once=8)
    for line in served.corpus().values():
        assert line["by"] == "people" and line["read_ranges"] == [[0, len(line["text"].rstrip())]]
        assert [(s["start"], s["end"], s["label"]) for s in line["spans"]] == gold_in(line["text"])
    corpus = served.settle("review")["corpus"]
    assert corpus["high"] == 100 and corpus["taggers_part"] is None


MARKUP = {
    "html": (
        CONFIG.replace("<Text ", "<HyperText ").replace("Labels", "HyperTextLabels"),
        lambda text: {"text": "".join(f"<p><b>{each}</b></p>" for each in text.split("\n\n"))},
    ),
    "turns": (
        CONFIG.replace("<Text ", "<Paragraphs ").replace("Labels", "ParagraphLabels"),
        lambda text: {"text": [{"author": "A", "text": each} for each in text.split("\n\n")]},
    ),
    "two texts": (
        CONFIG.replace(
            "</View>",
            CONFIG[CONFIG.index("<View>") + 6 :]
            .replace("text", "body")
            .replace('"label"', '"more"'),
        ),
        lambda text: dict(zip(("text", "body"), text.split("\n\n", 1), strict=True)),
    ),
}


@pytest.mark.parametrize("kind", MARKUP)
def test_passages_of_markup_go_back_to_their_places_in_it(tmp_path, kind):
    config, data_of = MARKUP[kind]
    served = ServedInPassages(tmp_path, config=config)
    for number, each in enumerate(DOCUMENTS[:5]):
        served.studio.add(data_of(each.document.text) | {"title": f"Report {number}"})
    served.start()
    shown = parse_config(served.passages.project["label_config"])
    assert shown.is_plain and shown.labels == parse_config(config).labels
    done = served.label_passages(15)
    assert all(task["data"]["source_title"].startswith("Report") for task in done)
    assert all_peoples_words(served) == sorted(each for task in done for each in words_in(task))
    for task in done:
        (row,) = served.studio.tasks[task["data"]["source_task"]]["predictions"]
        quoted = {region["value"]["text"] for region in row["result"]}
        assert {words for words, _ in words_in(task)} <= quoted


def test_a_teams_passages_are_merged(served):
    for task in served.label_passages(6):
        for person, result in ((2, answer_to(task["data"])), (3, [])):
            served.passages.annotate(task["id"], result, completed_by=person)
    wanted = sorted(
        (t["data"]["text"][a:b], label)
        for t in served.passages.tasks.values()
        for a, b, label in spans_in(t["annotations"][0]["result"] if t["annotations"] else [])
    )
    served.settle("aggregate", "review")
    assert all_peoples_words(served) == wanted
    assert len(served.project.db.read("review")["annotators"]) == 3


def test_a_passage_grows_where_the_tagger_expects_a_span_across_its_edge(tmp_path):
    def text(n):
        return (
            f"On day {n} we all went out to see the band "
            "Panic! At The Disco and then went back home again, as we do."
        )

    (served := ServedInPassages(tmp_path)).studio.add({"text": "Nothing here."})
    for n in range(40):
        id, start = served.studio.add({"text": text(n)}), text(n).index("Panic")
        if n < 30:
            served.studio.annotate(id, [region(start, start + 19, "Organisation")])
    assert len(Document.from_text(text(0)).sentences) == 3
    served.start()
    shown = {task["data"]["text"] for task in served.passages.tasks.values()}
    assert shown == {"Nothing here.", *map(text, range(30, 40))}


def test_no_passage_of_the_test_split_is_from_a_document_that_is_trained_on(tmp_path):
    (served := ServedInPassages(tmp_path, paragraphs(40, 7), audit_share=0.5)).start()
    served.label_passages(30)
    said, out = served.export()
    lines = lines_of(out / "labelled.jsonl")
    test, train = ({e["document"] for e in lines if e["random"] == side} for side in (True, False))
    assert test and not test & train
    assert " 0 " not in said.split("corpus.jsonl has")[1].split("\n")[0]
