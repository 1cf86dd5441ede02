"""What b143f7c stored opens whole.

That release wrote `format-1/` from 24 of the sample's sentences, with the `lexical` tagger: a data
folder, its export, and a simulation stopped halfway. `expected.json` is what it then answered.
"""

import json
import shutil
from pathlib import Path

import pytest

import nextspan
from nextspan import migrations
from nextspan.core import files
from nextspan.service.commands.export import export
from nextspan.service.store import ProjectRecord, Store
from nextspan.service.store.predictions import open_index
from nextspan.service.web.routes import create_app
from nextspan.settings import Settings
from nextspan.simulation import study
from nextspan.simulation.plan import Plan
from tests.support.datasets import EXAMPLES, round_of

STORED = Path(__file__).with_name("format-1")
EXPECTED = json.loads((STORED / "expected.json").read_text())
ID = EXPECTED["project"]


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(STORED, tmp_path / "stored")
    migrations.upgrade_data_folder(tmp_path / "stored/data")
    return tmp_path / "stored"


def test_a_data_folder_answers_and_exports_as_it_did(folder, tmp_path):
    settings, project = Settings(data_dir=folder / "data"), Store(folder / "data").project(ID)
    for stage in ("migrated", "migrated again"):
        routes = create_app(settings).test_client()
        status = routes.get(f"/api/projects/{ID}").json
        assert {name: status[name] for name in EXPECTED["status"]} == EXPECTED["status"], stage
        assert "Cross-validated" in routes.get(f"/projects/{ID}?view=labels").text
        assert ProjectRecord.of(project).connection.earlier["sampling"] == "Uniform sampling"
        export(settings, ID, tmp_path / "export")
        # The first task has been given another text, and the earlier one is no longer kept.
        for name, end in (
            ("labelled.jsonl", "\n"),
            ("train.conll", "\n\n"),
            ("test.conll", "\n\n"),
        ):
            first, *rest = (STORED / "export" / name).read_text().split(end)
            expected = end.join([first] * ("Curie" not in first) + rest)
            assert (tmp_path / "export" / name).read_text() == expected
        assert nextspan.load(tmp_path / "export").tag(EXPECTED["texts"]) == EXPECTED["spans"]

        migrations.upgrade_data_folder(folder / "data")
        project.release_memory()


def test_its_predictions_are_still_ours(folder):
    project = Store(folder / "data").project(ID)
    with open_index(project) as index:
        index.titles = ProjectRecord.of(project).connection.titles
        assert all(map(index.owns, EXPECTED["predictions"]))


def test_an_export_tags_as_it_did():
    assert nextspan.load(STORED / "export").tag(EXPECTED["texts"]) == EXPECTED["spans"]


def test_a_tagger_that_names_no_revision_reads_the_one_at_hand(tmp_path, cache_dir):
    round_of(EXAMPLES[:9], [], cache_dir).tagger.save(tmp_path / "tagger")
    expected, path = nextspan.load(tmp_path).tag(EXPECTED["texts"]), tmp_path / "tagger/tagger.json"
    about = json.loads(path.read_text()) | {"format": 1}
    del about["encoding"]["revision"]
    path.write_text(json.dumps(about))
    assert nextspan.load(tmp_path).tag(EXPECTED["texts"]) == expected and all(expected)


def test_a_simulation_resumes_on_the_split_that_it_began_with(folder, caplog):
    before = files.read_json(folder / "simulation/runs/RS-0.json")["rounds"]
    corpus, settings = EXAMPLES[:40] * 2, Settings(tagger="lexical")
    out = folder / "simulation"
    began = migrations.upgrade_simulation(out, [corpus], settings)
    run = study.prepare(*began, Plan(sentences=40), out).run("RS", 0)
    assert run.finished and run.rounds[: len(before)] == before and len(run.rounds) > len(before)
    assert "are in the pool too" in caplog.text
