"""What ecf579c stored opens whole.

It wrote `format-4/` from 30 of the sample's sentences, with the `lexical` tagger, a renamed label,
a team, a term list, a dismissed item and an edited text. `expected.json` is what it then answered
and exported, and what Label Studio held.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.backend import nextspan_process
from tests.support.standin import lines_of
from tests.support.upgrading import upgraded

STORED = Path(__file__).with_name("format-4")
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture
def data(tmp_path):
    return shutil.copytree(STORED / "data", tmp_path / "data")


def test_a_data_folder_goes_on_with_all_that_the_lead_said(data):
    served = upgraded(data, EXPECTED, audit_share=0.5)
    assert served.status().items() >= EXPECTED["status"].items()
    rows, db = len(served.studio.rows()), served.project.db
    assert db.read("terms")["file"] == "terms.csv" and db.read("rulings")["dismissed"]
    served.settle()
    assert lines_of(served.export()[1] / "labelled.jsonl") == EXPECTED["labelled"]
    assert len(served.studio.rows()) == rows
    assert [path.name for path in served.project.folder.glob("*.json*")] == ["connection.json"]


def test_a_command_upgrades_first(data, tmp_path):
    done = nextspan_process(
        "export", "--project", 1, "--out", tmp_path / "out", NEXTSPAN_DATA_DIR=data
    )
    assert lines_of(tmp_path / "out/labelled.jsonl") == EXPECTED["labelled"], done.stderr


@pytest.mark.parametrize("name", ["tasks.jsonl", "state.json", "ledger.json", "sample.json"])
def test_a_damaged_file_is_named_and_kept_and_its_labels_fetched_again(data, name):
    path = data / "projects/1" / name
    path.write_bytes(damaged := path.read_bytes().replace(b'"', b"", 41))
    served = upgraded(data, EXPECTED, audit_share=0.5)
    assert f"{name} was damaged" in served.status()["last_fault"]["message"]
    assert path.with_name(f"damaged-{name}").read_bytes() == damaged
    served.settle("aggregate")
    found = lines_of(served.export()[1] / "labelled.jsonl")
    assert [line["id"] for line in found] == [line["id"] for line in EXPECTED["labelled"]]


def test_the_database_that_format_5_made_of_it_opens(tmp_path):
    """`format-5` holds the database that this folder was upgraded to."""
    folder = shutil.copytree(STORED / "data/projects/1/models", tmp_path / "data/projects/1/models")
    shutil.copy(STORED.with_name("format-5") / "project.sqlite", folder.parent)
    served = upgraded(tmp_path / "data", EXPECTED, audit_share=0.5)
    assert served.status().items() >= EXPECTED["status"].items()
    served.settle()
    assert lines_of(served.export()[1] / "labelled.jsonl") == EXPECTED["labelled"]


def test_a_project_that_was_set_aside_is_upgraded_too(data):
    (data / "projects/1").rename(data / "replaced-7")
    (data / "projects/1").mkdir()
    (data / "replaced-7").rename(data / "projects/1/replaced-7")
    served = upgraded(data, EXPECTED, audit_share=0.5)
    served.settle()
    assert lines_of(served.export()[1] / "labelled.jsonl") == EXPECTED["labelled"]
