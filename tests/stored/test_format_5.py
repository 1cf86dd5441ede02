"""What 6db513a stored opens whole.

It wrote `format-5/data` from 30 of the sample's sentences, with the `lexical` tagger, a renamed
label, a team, a ruling, a term list and an LLM's answers. `expected.json` is what it then answered
and exported, and what Label Studio held.

It wrote `format-5-passages` likewise, from five documents of those sentences: one labelled whole,
16 labelled passages, an edit, a ruling, a dismissal, a vocabulary and an LLM's answers.
"""

import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from nextspan import migrations
from nextspan.service.commands.export import export
from nextspan.service.context import Context
from nextspan.service.store import Rulings, Sample
from nextspan.settings import Settings
from tests.support.passages import peoples_words
from tests.support.standin import lines_of
from tests.support.upgrading import upgraded

STORED = Path(__file__).with_name("format-5")
EXPECTED = json.loads((STORED / "expected.json").read_text())
PASSAGES = STORED.with_name("format-5-passages")
OF_PASSAGES = json.loads((PASSAGES / "expected.json").read_text())


@pytest.fixture
def data(tmp_path):
    return shutil.copytree(STORED / "data", tmp_path / "data")


def test_a_data_folder_goes_on_with_all_that_the_lead_said(data):
    served = upgraded(data, EXPECTED)
    assert served.status().items() >= EXPECTED["status"].items()
    served.settle("aggregate")
    assert lines_of(served.export()[1] / "labelled.jsonl") == EXPECTED["labelled"]
    context = Context(served.project, served.settings)
    assert context.method().terms == {"Town": ["Lima"]} and context.llm_answers.spent == 23


def test_a_ruling_holds_until_its_task_changes(data):
    served = upgraded(data, EXPECTED)
    (task,) = Rulings.of(served.project).settled

    def lapsed():
        served.settle()
        return Context(served.project, served.settings).load_data().answers.lapsed

    assert lapsed() == []
    served.studio.annotate(task, [], completed_by=3)
    assert lapsed() == [task]


@pytest.fixture
def with_passages(tmp_path):
    with tarfile.open(PASSAGES / "data.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "data"


def as_stored(lines):
    """Lines without the two fields that an export works out, by rules that have changed since."""
    return [line | {"random": None, "unknown_layers": None} for line in lines]


def all_is_there(served):
    """All that the folder with passages held, by what nextspan exports and shows."""
    served.settle("aggregate")
    out = served.export()[1]
    assert as_stored(lines_of(out / "labelled.jsonl")) == as_stored(OF_PASSAGES["labelled"])
    for line, then in zip(lines_of(out / "corpus.jsonl"), OF_PASSAGES["corpus"], strict=True):
        assert line["read_ranges"] == then["read_ranges"]
        assert peoples_words(line) == peoples_words(then)
    served.settle("review")
    page = re.sub("<[^>]*>", "", served.routes.get("/projects/1?view=review").text)
    assert f"#{OF_PASSAGES['settled']}: User 2 is right" in page
    assert f"#{OF_PASSAGES['dismissed']} is dismissed" in page
    context = Context(served.project, served.settings)
    assert context.llm_answers.spent == OF_PASSAGES["llm_answers"] > 0
    assert context.knowledge_base() and context.best_tagger().facts.knowledge_base
    tasks = context.load_data().tasks
    assert [tasks[id].id for id in Sample.of(served.project).drawn] == OF_PASSAGES["drawn"]
    return sorted(tasks[id].id for id in served.project.db.rows("held_out"))


def test_passages_open_with_their_rulings_a_vocabulary_and_the_llms_answers(with_passages):
    served = upgraded(with_passages, OF_PASSAGES, audit_share=0.3)
    status = served.status()
    assert status.pop("corpus") is None, "its figure took people's labels as the truth"
    for name in OF_PASSAGES["status"].keys() - {"corpus"}:
        then = OF_PASSAGES["status"][name]
        assert (
            status[name].items() >= then.items() if isinstance(then, dict) else status[name] == then
        )
    assert served.settle()["reviewing"]
    assert all_is_there(served) == OF_PASSAGES["held_out"]
    assert 'job="aggregate"' in served.routes.get("/metrics").text
    assert served.status()["corpus"]["peoples_part"]


def test_passages_are_exported_offline_from_a_read_only_folder(
    with_passages, tmp_path, monkeypatch
):
    before = {path: path.read_bytes() for path in with_passages.rglob("*") if path.is_file()}
    monkeypatch.setattr(os, "access", lambda path, _: with_passages not in Path(path).parents)
    with migrations.writable(Settings(data_dir=with_passages), 1) as settings:
        migrations.upgrade_data_folder(settings.data_dir)
        export(settings, 1, tmp_path / "out")
    lines = lines_of(tmp_path / "out/labelled.jsonl")
    assert as_stored(lines) == as_stored(OF_PASSAGES["labelled"])
    assert before == {
        path: path.read_bytes() for path in with_passages.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize("kept_bytes", [0, 20_000])
def test_a_damaged_database_is_upgraded_from_its_backup(with_passages, kept_bytes):
    path = with_passages / "projects/1/project.sqlite"
    path.write_bytes(path.read_bytes()[:kept_bytes])
    served = upgraded(with_passages, OF_PASSAGES, audit_share=0.3)
    assert "was damaged" in served.status()["last_fault"]["message"]
    all_is_there(served)
