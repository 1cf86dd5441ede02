"""What 12c9883 stored opens whole.

That release wrote `format-3/` from 14 of the sample's sentences, with the `lexical` tagger, a label
that was added after four tasks, a teacher, a second annotator and a redacted name. `expected.json`
is what it then answered, and what Label Studio held.
"""

import json
import shutil
from datetime import datetime
from itertools import count
from pathlib import Path

import pytest

import nextspan
from nextspan import migrations
from nextspan.service.store import ProjectRecord
from tests.support.standin import Served, lines_of

STORED = Path(__file__).with_name("format-3")
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.slow
def test_a_data_folder_goes_on_and_drops_only_the_redacted_name(tmp_path):
    shutil.copytree(STORED / "data", tmp_path / "data")
    migrations.upgrade_data_folder(tmp_path / "data")
    served = Served(tmp_path, audit_share=0.5, terms={"Person": ["Ingrid Solheim"]})
    studio, online = served.studio, served.settings
    studio.project, studio.time = EXPECTED["project"], datetime.fromisoformat(EXPECTED["time"])
    studio.tasks, studio.ids = {task["id"]: task for task in EXPECTED["tasks"]}, count(1000)
    assert served.status().items() >= EXPECTED["status"].items()
    assert sorted(served.project.db.rows("held_out")) == [5, 6, 7, 8, 9]
    rows, stored = len(studio.rows()), lines_of(STORED / "export/labelled.jsonl")

    served.settings = online.model_copy(update={"label_studio_url": None})
    for stage in ("migrated", "read again"):
        first, *rest = lines = lines_of(served.export()[1] / "labelled.jsonl")
        assert [(e["id"], e["text"], e["spans"], e.get("annotations")) for e in rest] == [
            (e["id"], e["text"], e["spans"], e.get("annotations")) for e in stored[1:]
        ], stage
        assert [first["text"][s["start"] : s["end"]] for s in first["spans"]] == [
            "University of Paris"
        ]
        assert [e.get("unknown_labels") for e in lines] == [["Place"]] * 4 + [None] * 5
        served.settings = online
        assert served.settle("review")["warnings"] == []
        served.restart()
    assert b"Curie" not in served.stored() and len(studio.rows()) == rows
    assert ProjectRecord.of(served.project).connection.earlier["sampling"] == "Sequential sampling"


def test_an_export_tags_as_it_did():
    assert nextspan.load(STORED / "export").tag(EXPECTED["texts"]) == EXPECTED["spans"]
