import csv
import json

import numpy as np
import pytest

from nextspan.errors import NextspanError
from nextspan.formats.facts import labels_as_json
from nextspan.formats.writing import as_record
from nextspan.importing.content import SAMPLE
from nextspan.settings import Method, Settings
from nextspan.simulation import report, study
from nextspan.simulation.annotator import Annotator
from nextspan.simulation.curves import scores
from nextspan.simulation.plan import Plan
from nextspan.simulation.runner import Simulation
from tests.support.backend import nextspan
from tests.support.browser import new_page
from tests.support.contracts import contract
from tests.support.datasets import EXAMPLES, paragraphs
from tests.support.facts import DRUGS, reports
from tests.support.letters import letters
from tests.support.llm import StandInLLM
from tests.support.standin import rows_of
from tests.support.studio import region, sample_tasks, spans_in


def simulation(folder, plan, **method):
    method = Method(tagger="lexical", **method)
    return Simulation(EXAMPLES[:250], EXAMPLES[250:], method, plan, out=folder, cache=folder)


def sizes(run):
    return [record["sentences"] for record in run.rounds]


@pytest.mark.slow
@pytest.mark.umap
def test_the_command_writes_curves_and_a_page_that_stands_alone(tmp_path, cache_dir, browser):
    flags = "--strategy", "coverage, rs,dpTE", "--seeds", 2, "--tokens", "300,500"
    done = nextspan(
        "simulate", SAMPLE, "--out", tmp_path, *flags, NEXTSPAN_DATA_DIR=cache_dir.parent
    )
    assert done.returncode == 0 and "dpTE" in done.stdout and "left" in done.stderr, done.stderr
    lines = (tmp_path / "curves.csv").read_text().splitlines()
    assert lines[0] == "strategy,seed,round,sentences,tokens,precision,recall,f1,seconds"
    rows = list(csv.DictReader(lines))
    firsts = {(row["seed"], row["tokens"], row["f1"]) for row in rows if row["round"] == "0"}
    assert len(firsts) == 2, "the strategies share a seed's first sentences"
    for budget in (300, 500):
        assert (
            len({(r["strategy"], r["seed"]) for r in rows if 0 <= int(r["tokens"]) - budget < 45})
            == 6
        )

    page = new_page(browser)
    page.set_content((tmp_path / "report.html").read_text())
    assert page.evaluate("[...document.images].map(each => each.naturalWidth > 0)") == [True] * 4
    assert all(word in page.inner_text("main") for word in ("Organisation", "recall", "roberta"))


def test_a_label_that_the_pool_lacks_gets_a_warning(tmp_path):
    (tmp_path / "test").write_text("Anna B-Person\naspirin B-Drug\n")
    flags = "--test", tmp_path / "test", "--tagger", "lexical", "--seeds", 1, "--sentences", 16
    done = nextspan("simulate", SAMPLE, "--out", tmp_path, *flags)
    assert done.returncode == 0 and "the pool lacks: Drug" in done.stderr


def test_a_killed_run_resumes_to_the_same_curve(tmp_path):
    def die_halfway(share):
        if share > 0.4:
            raise KeyboardInterrupt

    plan = Plan(sentences=70)
    with pytest.raises(KeyboardInterrupt):
        simulation(tmp_path / "a", plan, audit_share=0.2).run("hybrid", 1, die_halfway)
    shares = []
    resumed = simulation(tmp_path / "a", plan, audit_share=0.2).run("hybrid", 1, shares.append)
    whole = simulation(tmp_path / "b", plan, audit_share=0.2).run("hybrid", 1)
    assert min(shares) > 0.5 and resumed.chosen == whole.chosen
    assert [*map(scores, resumed.rounds)] == [*map(scores, whole.rounds)]
    assert len({*whole.draws["drawn"]} & {*whole.chosen[16:]}) >= 10


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        (Plan(sentences=40), [16, 23, 33, 40]),
        (Plan("doubling", sentences=46), [16, 18, 22, 30, 46]),
        (Plan("fixed", sentences=25), [5, 15, 25]),
        (Plan("fixed", 200), [5, 205, 250]),
    ],
)
def test_schedules(tmp_path, plan, expected):
    assert sizes(simulation(tmp_path, plan).run("RS", 0)) == expected


@pytest.mark.parametrize("plan", [Plan(target_f1=40), Plan(match_full=True)])
@pytest.mark.slow
def test_a_run_stops_at_its_target(tmp_path, plan):
    runs = simulation(tmp_path, plan)
    f1 = np.array([scores(record).f1 for record in runs.run("entropy", 0).rounds])
    assert np.flatnonzero(f1 >= (plan.target_f1 or runs.full_f1)).tolist() == [len(f1) - 1]


def test_a_folder_never_mixes_two_simulations(tmp_path):
    simulation(tmp_path, Plan(sentences=20))
    with pytest.raises(NextspanError, match="another sentences"):
        simulation(tmp_path, Plan(sentences=30))


@pytest.mark.slow
def test_an_exports_predictions_teach_from_before_the_first_label(tmp_path):
    tasks = sample_tasks(100, labelled=100)
    for task in tasks:
        result = [region(*span) for span in spans_in(task["annotations"][0]["result"])]
        task["predictions"] = [{"model_version": "llm", "result": result}]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    flags = "--tagger", "lexical", "--strategy", "coverage", "--seeds", 1, "--tokens", 300
    found = {}
    for teachers in ("all", "none"):
        out = tmp_path / teachers
        done = nextspan(
            "simulate", tmp_path / "export.json", "--out", out, *flags, NEXTSPAN_TEACHERS=teachers
        )
        assert done.returncode == 0, done.stderr
        found[teachers] = list(csv.DictReader((out / "curves.csv").read_text().splitlines()))
    assert (found["all"][0]["tokens"], float(found["all"][0]["f1"])) == ("0", 100)
    assert float(found["all"][-1]["f1"]) > 98 > float(found["none"][-1]["f1"])


@pytest.mark.slow
def test_the_whole_corpus_has_its_true_f1_and_an_interval_that_resuming_leaves_alone(tmp_path):
    def stop(share):
        if share > 0.3:
            raise KeyboardInterrupt

    whole, resumed = (simulation(tmp_path / name, Plan(), audit_share=0.1) for name in "ab")
    with pytest.raises(KeyboardInterrupt):
        resumed.run("coverage", 0, stop)
    for each in (whole, resumed):
        report.write(each, [each.run("coverage", 0)], ["sample"])
    first, second = ((tmp_path / name / "corpus.csv").read_text() for name in "ab")
    assert first == second and first.startswith(
        "strategy,seed,round,sentences,tokens,f1,low,high\n"
    )
    rows = [[row[name] for name in ("low", "f1", "high")] for row in csv.DictReader(first.split())]
    assert rows[0][::2] == ["", ""] and [*map(float, rows[-1][1:])] == [100] * 2
    assert float(rows[-1][0]) < 100, "no audit vouches for the annotator"
    low, f1, high = np.array([row for row in rows if row[0]], float).T
    assert len(f1) > 4 and ((low <= f1) & (f1 <= high)).mean() > 0.5 and (high - f1)[-2] < 5


def test_clauses_are_scored_by_overlap_too_and_choices_are_learned(tmp_path):
    contracts = [contract(number) for number in range(15)]
    runs = Simulation(
        contracts[:12],
        contracts[12:],
        Method(tagger="lexical"),
        Plan(),
        out=tmp_path,
        cache=tmp_path,
    )
    said = report.write(runs, [runs.run("coverage", 0)], ["contracts"])
    assert "By overlap, the last round has: coverage 100.0" in said
    assert float(rows_of(tmp_path / "overlap.csv")[-1]["f1"]) == 100
    last = rows_of(tmp_path / "structure.csv")[-1]
    assert (last["kind"], float(last["end_to_end"])) == ("choices", 100)


def test_passages_are_asked_for_and_whole_texts_are_scored(tmp_path):
    pool = [as_record(each) for each in paragraphs(10, 12)]
    # An edge cuts this span, so even a corpus that people label in full has an error.
    words = "It went on and on for days and days and days"
    start = len(words) - 4
    pool.append({"text": f"{words}! {words}.", "spans": [[start, start + 8, "Place"]]})
    for name, records in (("pool", pool), ("test", map(as_record, paragraphs(12, 12)[10:]))):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    flags = "--tagger", "lexical", "--strategy", "coverage", "--seeds", 1, "--out", tmp_path / "out"
    command = "simulate", tmp_path / "pool.jsonl", "--test", tmp_path / "test.jsonl", *flags
    done = nextspan(*command, "--passages")
    assert done.returncode == 0, done.stderr
    first, *_, last = csv.DictReader((tmp_path / "out" / "corpus.csv").read_text().split())
    assert 16 <= int(first["sentences"]) < 30 and int(last["sentences"]) > 110
    spans = sum(len(each["spans"]) for each in pool)
    assert float(last["f1"]) == pytest.approx(200 * (spans - 1) / (2 * spans + 1), abs=0.001)
    assert "another corpus" in nextspan(*command).stderr


@pytest.mark.slow
def test_attributes_concepts_and_relations_are_scored(tmp_path):
    lines = [{"text": e.document.text} | labels_as_json(e.labels, ()) for e in reports(100)]
    (corpus := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    rows = "".join(f"{id},{name}\n" for name, id in DRUGS.items())
    (concepts := tmp_path / "concepts.csv").write_text(f"id,name\n{rows}")
    flags = "--tagger", "lexical", "--strategy", "coverage", "--seeds", 1, "--sentences", 40
    done = nextspan("simulate", corpus, "--out", tmp_path, "--concepts", concepts, *flags)
    assert done.returncode == 0 and "End-to-end F1 of relations" in done.stdout, done.stderr
    header, *rows = (tmp_path / "structure.csv").read_text().splitlines()
    assert header == "strategy,seed,round,sentences,tokens,kind,given,end_to_end"
    assert sorted(row.split(",")[5:] for row in rows[-3:]) == [
        [kind, "100.0", "100.0"] for kind in ("attributes", "concepts", "relations")
    ]


@pytest.mark.slow
def test_an_llm_teaches_all_runs_for_one_budget_and_is_not_asked_again(tmp_path, cache_dir):
    with StandInLLM({each.document.text: each.spans for each in EXAMPLES}) as llm:
        settings = Settings(**llm.settings, llm_budget=100, data_dir=cache_dir.parent)
        for _ in range(2):
            found = study.prepare([EXAMPLES], settings, Plan(tokens=(50,)), tmp_path, runs=2)
            firsts = [run.rounds[0] for run in study.run_all(found, ["coverage", "RS"], 1)]
    assert 80 < len(llm.answered) == len({*llm.answered}) <= 100
    assert not {*llm.answered} & {each.document.text for each in found.test}
    assert all(each["tokens"] == 0 and scores(each).f1 > 75 for each in firsts)


def test_the_annotator_keeps_and_slips_as_often_as_asked():
    truths = [example for example in EXAMPLES if len(example.spans) == 1] * 8

    def errors(annotator, prefill):
        answers = (annotator.label(each, prefill(each), [n]) for n, each in enumerate(truths))
        return np.mean([a.spans != each.spans for a, each in zip(answers, truths, strict=True)])

    assert errors(Annotator("AB", accept=0.2), lambda _: []) == pytest.approx(0.2, abs=0.04)
    assert errors(Annotator("AB", accept=1), lambda _: None) == 0
    assert errors(Annotator("AB", slip=0.1), lambda e: e.spans) == pytest.approx(0.1, abs=0.03)


def test_with_a_target_recall_a_run_stops_once_that_is_confirmed(tmp_path):
    texts = letters(200, rare=0.15)
    method = Method(tagger="lexical", audit_share=0.1)
    plan = Plan(corpus_recall=92)
    runs = Simulation(texts[:190], texts[190:], method, plan, out=tmp_path, cache=tmp_path)
    run = runs.run("coverage", 0)
    assert "confirmed a corpus of recall 92 in 1 of 1 runs" in report.write(runs, [run], ["made"])
    recall = run.rounds[-1]["recall"]
    assert 92 <= recall["low"] <= recall["true"] and run.audits and len(run.chosen) < 120


def test_with_a_target_a_run_audits_until_it_is_reached_and_resumes_to_the_same_end(tmp_path):
    plan = Plan(accept=0.3, slip=0.02, corpus_f1=88)

    def made(folder):
        method = Method(tagger="lexical", audit_share=0.1)
        return Simulation(EXAMPLES[:120], EXAMPLES[290:], method, plan, out=folder, cache=folder)

    whole = made(tmp_path / "whole")
    run = whole.run("coverage", 0)
    assert "confirmed a corpus of F1 88 in 1 of 1 runs" in report.write(whole, [run], ["sample"])
    lines = (tmp_path / "whole" / "effort.csv").read_text().splitlines()
    assert lines[0] == "strategy,seed,round,tokens,audited_tokens,minutes,reached"
    *earlier, last = csv.DictReader(lines)
    assert {row["reached"] for row in earlier} == {"0"} and last["reached"] == "1"
    assert int(last["audited_tokens"]) > 0 and run.rounds[-1]["corpus"]["true"] >= 88
    assert np.all(np.diff([float(row["minutes"]) for row in (*earlier, last)]) > 0)

    def stop_after_an_audit(_):
        if json.loads((tmp_path / "stopped/runs/coverage-0.json").read_text())["audits"]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        made(tmp_path / "stopped").run("coverage", 0, stop_after_an_audit)
    resumed = made(tmp_path / "stopped").run("coverage", 0)
    for name in ("corpus", "minutes"):
        assert [each[name] for each in resumed.rounds] == [each[name] for each in run.rounds]
