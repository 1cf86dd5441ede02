"""The parts of a round, and the review, on a data folder alone."""

import json
import shutil

import pytest

import nextspan
from nextspan.core import Labels, Span, files
from nextspan.core.scores import counts_by_label, overall
from nextspan.errors import NextspanError
from nextspan.formats.corpus import read_corpus
from nextspan.service.commands.export import export
from nextspan.service.context import Context
from nextspan.service.figures.habits import habits
from nextspan.service.jobs import aggregate, encode, review
from nextspan.service.round import encoding, queue_preview, train
from nextspan.service.store import Sample, Task, TaskTable, schedule
from tests.support.datasets import BANKS, EXAMPLES, paragraphs
from tests.support.stored import annotation, stored_project, tasks_of
from tests.support.studio import CONFIG, region, spans_in


def learn(project, settings):
    """A round, without Label Studio."""
    context = Context(project, settings)
    state, data = context.state, context.load_data()
    encoded = data.encoded(encoding.prepare(context, data))
    step, is_new = train.trained(context, encoded, 5)
    if is_new:
        train.adopt(context, encoded, step)
    state.round += 1
    state.queue = [encoded.ids[place] for place in step.result.ranking[:5]]
    queue_preview.save(context, encoded, state.queue, step.result.ranker)
    state.save(project)
    return state


def label(project, ids, spans=lambda id: EXAMPLES[id - 1].spans):
    table = TaskTable.of(project)
    table.put({id: table.tasks[id]._replace(annotations=[annotation(spans(id), id)]) for id in ids})


def test_the_next_paragraphs_are_cut_to_excerpts(tmp_path):
    project, _, settings = stored_project(tmp_path, tasks_of(paragraphs(8), 3), tagger="lexical")
    learn(project, settings)
    shown = [
        "".join(text for text, *_ in t["runs"]) for t in project.db.read("queue_preview")["tasks"]
    ]
    assert len(shown) == 5 and all("…" in each and len(each) < 320 for each in shown)


@pytest.mark.parametrize("at_once", [200, 40])
@pytest.mark.slow
def test_a_collapse_is_named_and_the_sound_tagger_is_exported(tmp_path, at_once):
    project, _, settings = stored_project(tmp_path, tasks_of(EXAMPLES, 60), tagger="lexical")
    learn(project, settings)
    label(project, range(61, 91))
    assert not learn(project, settings).collapsed
    for first in range(91, 291, at_once):
        label(project, range(first, first + at_once), lambda id: [])
        state = learn(project, settings)
    assert "collapsed" in state.collapse
    said = export(settings.model_copy(update={"label_studio_url": None}), 1, tmp_path / "out")
    assert "collapsed" in said and files.read_json(tmp_path / "out/export.json")["learned"] <= 90
    label(project, range(91, 291))
    assert not learn(project, settings).collapsed


def test_a_task_that_another_worker_deletes_during_a_review_is_no_fault(tmp_path, monkeypatch):
    project, _, settings = stored_project(tmp_path, tasks_of(EXAMPLES[:50], 25), tagger="lexical")
    learn(project, settings)
    real = review.fill_in

    def fill_in(*arguments):
        of_another_worker = TaskTable(project)
        of_another_worker._read()
        of_another_worker.put({3: None})
        return real(*arguments)

    monkeypatch.setattr(review, "fill_in", fill_in)
    review.run(Context(project, settings))
    assert not project.db.read("review") and schedule.markers_of(project).asked("review")
    assert 3 not in TaskTable.of(project).tasks


def test_a_lost_cache_costs_neither_the_tagger_nor_the_curve(tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "_NEW_LABEL_TOKENS", 50)
    project, _, settings = stored_project(tmp_path, tasks_of(EXAMPLES[:50], 25))

    def catch_up():
        for name in schedule.backlog(project):
            encode.run(Context(project, settings), name)
        return learn(project, settings)

    learn(project, settings)
    before = catch_up()
    review.run(Context(project, settings))
    stored = project.db.read("review")
    shutil.rmtree(settings.cache_dir)
    during = learn(project, settings)
    review.run(Context(project, settings))
    assert (during.models, during.learned) == (before.models, 25) and during.queue
    assert project.db.read("review") == stored and schedule.markers_of(project).asked("round")
    assert catch_up().models != before.models


def test_the_start_lasts_until_the_first_slices_are_encoded(tmp_path):
    project, _, settings = stored_project(tmp_path, tasks_of(EXAMPLES[:200], 0))
    state = learn(project, settings)
    for name in schedule.backlog(project):
        assert encoding.is_starting(project, state)
        encode.run(Context(project, settings), name)
    assert not encoding.is_starting(project, state) and schedule.markers_of(project).asked("round")


def test_the_score_is_on_the_random_tasks_and_needs_no_list_of_users(tmp_path):
    tasks = tasks_of(EXAMPLES[:90], 80)
    project, _, settings = stored_project(tmp_path, tasks, tagger="lexical")
    Sample(drawn=[*range(1, 21), 85], ranked=[*tasks]).save(project)
    review.run(Context(project, settings))
    stored = project.db.read("review")
    assert (stored["score"]["kind"], stored["score"]["tasks"]) == ("random", 20)
    assert stored["score"]["low"] < stored["score"]["f1"] < 95, "its tagger has not seen them"
    assert stored["curve"] == [{"labelled": 80, **stored["score"]}]
    assert [row["tasks"] for row in stored["annotators"]] == [80] and stored["names"] == {}


def test_kept_spans_are_counted_against_those_that_were_shown():
    shown = {"id": "ns-0-4-of3", "origin": "prediction"}
    tasks = tasks_of(EXAMPLES[:3], 0)
    tasks[1].annotations.append(annotation(result=[region(0, 4, "Person") | shown]))
    tasks[2].annotations.append(annotation([(0, 4, "Person")]))
    tasks[3].annotations.append(annotation(lead_time=None, parent_prediction=1))
    (row,) = habits(tasks.values()).values()
    assert (row["kept"], row["shown"]) == (1, 3)


def test_an_export_says_what_it_leaves_out(tmp_path):
    tasks = tasks_of(EXAMPLES[:5], 3)
    tasks[1].annotations.append(annotation(at=9))
    second = [region(0, 4, "Person"), region(0, 4, "Kind", from_name="kinds")]
    tasks[4].annotations.append(annotation(result=second))
    project, _, settings = stored_project(tmp_path, tasks, tagger="lexical")
    learn(project, settings)
    Sample(drawn=[*tasks]).save(project)
    said = export(settings.model_copy(update={"label_studio_url": None}), 1, tmp_path / "out")
    assert (
        "1 annotations that a later one has replaced; 1 spans of other tags or texts (kinds)"
        in said
    )
    assert (tmp_path / "out/train.conll").read_text()


@pytest.mark.slow
def test_the_whole_corpus_gets_a_figure_that_holds_a_target_and_an_export(tmp_path):
    tasks = tasks_of(EXAMPLES, 10) | {900: Task(900, "", []), 901: Task(901, "", [], "too_long")}
    project, _, settings = stored_project(tmp_path, tasks, tagger="lexical", target_f1=90)
    order = [*range(1, 11)]
    for _ in range(16):
        order += (queue := learn(project, settings).queue)
        label(project, queue)
    learn(project, settings)
    Sample(ranked=order[10:]).save(project)
    review.run(Context(project, settings))
    stated = project.db.read("review")["corpus"]
    assert stated["checked"] == 90 and 0 < stated["remaining"] < stated["unlabelled"]

    offline, out = settings.model_copy(update={"label_studio_url": None}), tmp_path / "out"
    said = export(offline, 1, out, everything=True)
    assert "90 labelled by people" in said and "1 more are too long" in said
    lines = [*map(json.loads, (out / "corpus.jsonl").read_text().splitlines())]
    assert [line["id"] for line in lines if line["by"] == "people"] == sorted(order)
    assert [line["by"] for line in lines[-2:]] == ["model", None]
    found = [[Span(**span) for span in line["spans"]] for line in lines[:-2]]
    true = overall(counts_by_label([each.spans for each in EXAMPLES], found)).f1
    for figures in (stated, files.read_json(out / "export.json")["corpus"]):
        assert figures["low"] < true < figures["high"] and abs(figures["f1"] - true) < 7
        # With no audit, only the upper side is narrow: people may have kept wrong pre-fills.
        assert figures["high"] - figures["f1"] < 7.5
    assert len(json.loads((out / "label-studio.json").read_text())) == len(tasks)
    assert len(read_corpus(out / "train.spacy")) == 90

    export(offline, 1, out)
    assert not (out / "corpus.jsonl").exists(), "it would not fit the rest"
    (out / "corpus.jsonl").write_text("mine")
    with pytest.raises(NextspanError, match="not from an export"):
        export(offline, 1, out, everything=True)


def test_texts_beyond_the_window_are_tagged_alike_and_stay_out_of_the_cache(tmp_path):
    project, _, settings = stored_project(tmp_path, tasks_of(EXAMPLES[:60], 20))
    settings = settings.model_copy(update={"label_studio_url": None, "pool_tokens": 100})
    learn(project, settings)
    cached = sorted(settings.cache_dir.rglob("*"))
    export(settings, 1, tmp_path / "out", everything=True)
    lines = [*map(json.loads, (tmp_path / "out/corpus.jsonl").read_text().splitlines())][20:]
    alone = nextspan.load(tmp_path / "out").tag(line["text"] for line in lines)
    places = [
        [[*span.values()][:3] for span in own] for own in (*alone, *(e["spans"] for e in lines))
    ]
    assert (
        places[:40] == places[40:]
        and any(places)
        and sorted(settings.cache_dir.rglob("*")) == cached
    )


@pytest.mark.slow
def test_a_team_with_a_teacher_on_nested_spans_and_two_tags_is_reviewed_and_exported(tmp_path):
    xml = CONFIG.replace(
        "<Text", '<Labels name="b" toName="text"><Label value="Start"/></Labels><Text'
    )

    def given(id, each, by):
        first = [region(0, int(each.document.ends[0]), "Start", from_name="b")]
        result = [region(*span[:3]) for span in each.spans[: 9 if by == 1 or id % 4 else 1]] + first
        return annotation(at=id, config=xml, result=result, completed_by=by)

    tasks = {
        id: Task(
            id,
            e.document.text,
            [given(id, e, by) for by in (1, 2) if id <= 48],
            predicted={"m": Labels(e.spans[:2])},
        )
        for id, e in enumerate(BANKS + EXAMPLES[:70], 1)
    }
    project, _, settings = stored_project(tmp_path, tasks, xml, tagger="lexical")
    assert learn(project, settings).teachers["m"]
    aggregate.run(Context(project, settings))
    review.run(Context(project, settings))
    stored = project.db.read("review")
    assert stored["score"]["f1"] > 70 and stored["items"] and stored["corpus"]["f1"]
    export(
        settings.model_copy(update={"label_studio_url": None}), 1, tmp_path / "o", everything=True
    )
    first, *_, last = json.loads((tmp_path / "o/label-studio.json").read_text())
    assert spans_in(first["annotations"][0]["result"]) == [
        (0, 3, "Start"),
        *(s[:3] for s in BANKS[0].spans),
    ]
    assert {each["from_name"] for each in last["predictions"][0]["result"]} == {"label", "b"}
