"""A figure that we state is true, or we say that we cannot tell yet."""

import json
import random

import pytest

from nextspan.core import Example, Labels
from nextspan.service.doctor import FAULT, examine
from nextspan.service.store import Sample, schedule
from nextspan.settings import Settings
from nextspan.simulation import study
from nextspan.simulation.curves import scores
from nextspan.simulation.plan import Plan
from tests.support.audits import ServedWithAudits
from tests.support.datasets import EXAMPLES
from tests.support.scoring import f1_of
from tests.support.standin import Served, labels_in_rows, lines_of
from tests.support.studio import region


def cut_at_random(examples):
    """Spans that end inside a word, where no tagger can foresee it."""
    rng = random.Random(0)
    return [
        e.with_spans([s._replace(end=max(s.end - rng.randint(0, 3), s.start + 1)) for s in e.spans])
        for e in examples
    ]


def test_the_simulator_scores_peoples_own_offsets(tmp_path):
    whole = EXAMPLES[:30]
    short = [e.with_spans([s._replace(end=s.end - 1) for s in e.spans]) for e in whole]
    for pool, f1 in ((whole, 0), (short, 100)):
        out = tmp_path / str(f1)
        simulation = study.prepare([pool, short], Settings(tagger="lexical"), Plan(), out)
        assert scores(simulation.run("RS", 0).rounds[-1]).f1 == f1


@pytest.mark.slow
def test_the_dashboard_scores_peoples_own_offsets_spaces_aside(tmp_path):
    corpus = cut_at_random(EXAMPLES[:200])
    served = ServedWithAudits(tmp_path / "cut", corpus, 100)
    served.settle("review")
    status = served.audit_without_a_slip(50)
    lines = lines_of(served.export()[1] / "corpus.jsonl")
    true = f1_of([each.spans for each in corpus], [line["spans"] for line in lines])
    assert status["score"]["f1"] < 35 and abs(status["corpus"]["f1"] - true) < 5

    def padded(e):
        return [
            s._replace(end=s.end + (e.document.text[s.end : s.end + 1] == " ")) for s in e.spans
        ]

    plain, spaced = (
        Served(tmp_path / name, examples, 50).settle("review")["score"]
        for name, examples in (
            ("plain", EXAMPLES[:60]),
            ("spaced", [Example(e.document, Labels(padded(e))) for e in EXAMPLES[:60]]),
        )
    )
    assert plain == spaced and plain["f1"] > 30


def test_a_task_that_was_prefilled_is_no_unaided_draw(tmp_path):
    served = Served(tmp_path, EXAMPLES[:80], 30)
    served.settle()
    for row in served.studio.order()[:30]:
        kept = [each | {"origin": "prediction"} for each in row["result"]]
        served.studio.annotate(row["task"], kept, parent_prediction=row["id"])
    aided = [id for id, task in served.studio.tasks.items() if "origin" in str(task["annotations"])]
    served.settle()
    Sample(drawn=[*aided[:10], 1, 2, 3], ranked=aided).save(served.project)
    assert served.settle("review")["corpus"]["drawn"] == 3
    lines = lines_of(served.export()[1] / "labelled.jsonl")
    assert [line["id"] for line in lines if line["random"]] == [1, 2, 3]


def test_annotations_that_cannot_be_read_do_not_count_as_perfect(tmp_path):
    served = Served(tmp_path, EXAMPLES[:99], 10)
    for id in range(11, 100):
        for each in served.label(id)["result"]:
            each["value"] |= {"start": each["value"]["start"] + 2, "end": each["value"]["end"] + 2}
    assert served.settle("review")["corpus"] is None
    assert json.loads((served.export()[1] / "export.json").read_text())["corpus"]["f1"] is None


def test_a_figure_names_its_round_and_goes_when_the_project_is_another(tmp_path):
    served = Served(tmp_path, EXAMPLES[:150], 50)
    first = served.settle("review")
    assert "Up to date" in served.routes.get("/projects/1").text
    served.label(51)
    later, page = served.settle(), served.routes.get("/projects/1").text
    assert later["score"]["round"] == first["round"] < later["round"]
    assert "Up to date" not in page and f"tagger of round {first['round']}" in page
    for each in EXAMPLES[150:]:
        served.add(each)
    assert served.settle()["corpus"] is None and served.settle("review")["corpus"]
    assert len(served.project.db.read("review")["curve"]) == 2


def test_after_a_collapse_the_sound_tagger_prefills(tmp_path):
    served = Served(tmp_path, EXAMPLES, 60)
    served.settle()
    before = labels_in_rows(served.studio.rows("nextspan"))
    for id in range(61, 261):
        served.studio.annotate(id, [])
    assert "collapsed" in served.settle("refresh")["warnings"][0]
    rows = served.studio.order()
    assert labels_in_rows(rows).total() / len(rows) > 0.7 * before.total() / (len(EXAMPLES) - 60)


def test_doctor_finds_no_fault_straight_after_connect(tmp_path, monkeypatch):
    served = Served(tmp_path, EXAMPLES[:3])
    monkeypatch.setattr(Settings, "from_environment", lambda: served.settings)
    schedule.ask(served.project)

    def faults():
        return [
            each.subject for each in examine(1, Settings.from_environment) if each.level == FAULT
        ]

    assert faults() == []
    served.settle()
    served.studio.project["sampling"] = "Uniform sampling"
    assert faults() == ["Project 1, sampling"]


def test_texts_that_are_only_addresses_and_labels_from_the_data_are_named(tmp_path):
    served = Served(tmp_path)
    served.configure(
        served.studio.project["label_config"].replace("<Labels", '<Labels value="$options"')
    )
    for text in (
        "/data/upload/1/a.txt",
        "s3://b/c.txt",
        "/studio/data/local-files/?d=e",
        "a/b or c",
    ):
        served.studio.add({"text": text}, [{"result": [region(0, 1, "Person")]}])
    told = " ".join(served.settle()["warnings"])
    assert (
        "3 tasks hold only an address" in told and 'valueType="url"' in told and "$options" in told
    )


def test_a_prediction_that_was_rewritten_while_its_task_was_open_counts_for_nobodys_habits(
    tmp_path,
):
    served = Served(tmp_path, EXAMPLES[:60], 30)
    served.settle()
    early, late = [row for row in served.studio.order() if row["result"]][:2]
    early["updated_at"], late["updated_at"] = "2000-01-01T00:00:00.000000Z", served.studio.now()
    for row in (early, late):
        served.studio.annotate(row["task"], [], parent_prediction=row["id"])
    shown = len(early["result"])
    served.settle("review")
    assert served.project.db.read("review")["annotators"][0]["shown"] == shown


def test_the_first_few_checks_give_an_upper_limit_near_100(tmp_path):
    young, older = (
        Served(tmp_path / str(n), EXAMPLES, n).settle("review")["corpus"] for n in (30, 130)
    )
    assert young["f1"] < 70 and young["high"] > 95
    assert older["high"] - older["f1"] < 10
