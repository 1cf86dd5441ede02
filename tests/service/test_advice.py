"""What the dashboard says and does when things are not as usual."""

import base64
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from nextspan.core import NextspanError
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.migrations.data_folder import writable
from nextspan.service.commands.export import export
from nextspan.service.context import Context
from nextspan.service.round import train
from nextspan.service.store import Review, outcomes, schedule
from nextspan.service.store.review import CorpusFigures
from nextspan.service.web import commands
from nextspan.service.web.next_step import Situation
from nextspan.service.web.predictor import Predictor
from nextspan.service.web.routes import create_app
from nextspan.service.workers.meanwhile import other_rounds
from tests.support.datasets import EXAMPLES
from tests.support.standin import Served, lines_of
from tests.support.waiting import until


def page(served, view="overview"):
    return served.routes.get(f"/projects/1?view={view}").text


def file(content, name="terms.csv"):
    return {"file": {"name": name, "content": base64.b64encode(content.encode()).decode()}}


def terms(served):
    return Context(served.project, served.settings).method().terms


@pytest.fixture
def served(tmp_path):
    served = Served(tmp_path, EXAMPLES[:120], 30)
    served.settle()
    return served


def test_submits_that_ignore_the_queue_are_noticed_until_they_follow_it(served):
    advice = "Label in nextspan&#39;s order"
    for id in range(31, 39):
        served.label(id)
        served.settle()
    assert advice in page(served)
    for _ in range(3):
        served.label(served.studio.order()[0]["task"])
        served.settle()
    assert advice not in page(served)


def test_submits_that_outrun_the_rounds_still_follow_the_order(served):
    for row in served.studio.order()[:30]:
        served.label(row["task"])
    served.settle()
    assert served.project.db.read("round")["followed"] == [True] * 5


BAD_UPLOADS = [
    file("term,label\n"),
    file(""),
    file("\ufeff\r\n"),
    file("term,label\nOslo,Place\n") | {"encoding": "utf\x008"},
    {"file": "terms.csv"},
    {"file": {"name": "terms.csv", "content": "!!!"}},
    {},
]


@pytest.mark.parametrize("body", BAD_UPLOADS)
def test_a_bad_upload_is_refused_and_the_list_stays(tmp_path, body):
    (served := Served(tmp_path, EXAMPLES[:3])).settle()
    served.routes.post("/projects/1/terms", json=file("term,label\nLima,Place\n"))
    for route in ("terms", "concepts"):
        assert served.routes.post(f"/projects/1/{route}", json=body).status_code == 400
    assert terms(served) == {"Place": ["Lima"]}
    assert served.routes.post("/projects/1/terms", json={"remove": True}).status_code == 200
    assert terms(served) == {}


def test_an_upload_says_what_it_left_out(served):
    answer = served.routes.post("/projects/1/terms", json=file("term,label\nA,Place\nB,\nC,\n"))
    assert "terms.csv: Left out: rows that lack a term or a label: 2" in answer.json["message"]


def test_a_request_does_not_wait_for_a_round_and_the_page_tells_the_outcome(served, monkeypatch):
    monkeypatch.setattr(commands, "_PATIENCE_SECONDS", 0.1)
    rename = {"old": "Nothing", "drop": True}
    with served.project.locked("round"):
        assert served.routes.post("/projects/1/renamed", json=rename).status_code == 202
        assert served.routes.post("/projects/1/renamed", json=rename).status_code == 409
        assert "still under way" in page(served, "setup")
    until(lambda: "has never had a label" in page(served, "setup"))


@pytest.mark.slow
def test_the_web_process_loads_no_task_for_a_command(served):
    served.restart()
    routes = create_app(served.settings.model_copy(update={"label_studio_url": None})).test_client()
    answer = routes.post("/projects/1/renamed", json={"old": "Nothing", "drop": True})
    until(lambda: "never had" in answer.text + routes.get("/projects/1?view=setup").text)
    assert served.project.remembered("tasks", lambda: None) is None


def test_a_project_in_which_only_a_skipped_task_is_left_is_finished(tmp_path):
    served = Served(tmp_path, EXAMPLES[:30], 29)
    served.label(30, was_cancelled=True)
    assert served.settle("review")["corpus"]["f1"] > 90
    assert "No task is left to serve" in page(served) and "Keep labelling" not in page(served)


def test_no_more_random_tasks_are_offered_than_are_left():
    assert Situation({}, Review(corpus=CorpusFigures(waiting=3)), 95, 0).draws == 3


def test_a_label_studio_that_does_not_answer_is_named(served):
    with other_rounds(served.settings):
        status = until(lambda: (now := served.status())["stage"] and now)
        assert status["state"] == "working" and "Waiting for Label Studio, for" in page(served)
    assert served.status()["state"] == "idle"


def test_a_round_says_what_it_is_at(served, monkeypatch):
    stages, trained = [], train.trained
    monkeypatch.setattr(
        train, "trained", lambda *a: stages.append(served.status()["stage"]) or trained(*a)
    )
    served.label(31)
    assert served.settle()["stage"] is None and stages[0]["name"] == "training"


def test_faults_show_on_the_page_of_downloads(served):
    schedule.ask(served.project, "corpus")
    outcomes.note_job(served.project, "corpus", 0, "The disk is full.")
    outcomes.note_job(served.project, "round", 0, "Cannot reach Label Studio.")
    shown = page(served, "downloads")
    assert "The disk is full." in shown and "Cannot reach" in shown
    assert "Labelling the whole corpus" not in shown and " download>" not in shown


def test_a_pause_is_not_called_a_broken_connection(served):
    served.studio.project["sampling"] = "Uniform sampling"
    served.settle()
    assert "Resume when you are ready" in page(served)


def test_texts_are_not_asked_for_while_they_are_being_read(tmp_path):
    (served := Served(tmp_path)).settle()
    assert "Import your texts" in page(served)
    served.add(EXAMPLES[0])
    served.routes.post("/webhook", json={"action": "TASKS_CREATED", "project": 1})
    assert "Import your texts" not in page(served)


def test_a_fault_in_the_extra_params_is_named_as_it_was_written(served):
    with pytest.raises(NextspanError, match='"audit_share": Input') as raised:
        served.settings.for_project({"audit_share": 5})
    assert "NEXTSPAN" not in str(raised.value)


def test_the_taggers_f1_is_that_of_its_precision_and_recall(tmp_path):
    served = Served(tmp_path, EXAMPLES[:150], 40, audit_share=1)
    served.label(served.settle()["queue"][0])
    score = served.settle("review")["score"]
    precision, recall = score["precision"], score["recall"]
    assert score["checked"] and score["f1"] == pytest.approx(2 / (1 / precision + 1 / recall))


def test_an_export_takes_the_reviews_figures_and_else_writes_its_files_first(served, monkeypatch):
    stated = served.settle("review")["corpus"]["f1"]
    out = served.folder / "export"

    def cross_validate(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(CrossValidation, "predictions", cross_validate)
    assert f"{stated:.1f}" in served.export()[0]
    served.label(31)
    with pytest.raises(KeyboardInterrupt):
        served.export()
    assert sum(line["by"] == "people" for line in lines_of(out / "corpus.jsonl")) == 31
    assert json.loads((out / "export.json").read_text())["corpus"]["f1"] is None


def test_a_read_only_backup_that_was_copied_during_a_write_is_exported(served, monkeypatch):
    backup = served.folder / "backup"
    with closing(sqlite3.connect(served.project.db.path, isolation_level=None)) as database:
        database.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE tasks SET value = '';")
        shutil.copytree(served.settings.data_dir, backup)
    journal = backup / "projects/1/project.sqlite-journal"
    assert journal.stat().st_size
    monkeypatch.setattr(os, "access", lambda path, _: backup not in Path(path).parents)
    chosen = served.settings.model_copy(update={"data_dir": backup, "label_studio_url": None})
    with writable(chosen, 1) as settings:
        assert "30 labelled tasks" in export(settings, 1, served.folder / "export")
    assert journal.exists(), "the backup itself was opened"


def test_a_double_click_on_connect_leaves_one_model(served):
    served.studio.backends.append(served.studio.backends[0] | {"id": 2})
    assert served.settle()["warnings"] == []
    assert [row["id"] for row in served.studio.backends] == [1]


def test_a_task_that_is_reloaded_gets_no_second_live_tab(served):
    task = {"id": 999, "data": {"text": "Anna left."}, "predictions": []}

    def version_answered():
        answer = served.routes.post("/predict", json={"project": 1, "tasks": [task]}).json
        task["predictions"] += answer["results"]
        return answer["results"][0]["model_version"]

    with patch.object(Predictor, "predict", lambda *_: [[]]):
        assert [version_answered(), version_answered()] == ["nextspan-live", "nextspan"]
    assert task["predictions"][1]["score"] > max(row["score"] for row in served.studio.order()[:50])
