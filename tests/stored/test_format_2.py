"""What 7c74efa stored opens whole.

That release wrote `format-2/` from 12 of the sample's sentences, with the `lexical` tagger, a
teacher, a term, a second annotator and an edited text. `expected.json` is what it then answered.
"""

import json
import shutil
from pathlib import Path

import nextspan
from nextspan import files
from nextspan.labelstudio.ledger import Ledger
from nextspan.service.commands.export import export
from nextspan.service.jobs.sync import Sync
from nextspan.service.project.folder import Store
from nextspan.service.project.journal import Journal
from nextspan.service.project.state import Link
from nextspan.settings import Settings

STORED = Path(__file__).with_name("format-2")
EXPECTED = json.loads((STORED / "expected.json").read_text())
NOWHERE = {"label_studio_url": "http://127.0.0.1:1", "label_studio_api_key": "x"}


def test_a_data_folder_exports_as_it_did(tmp_path):
    data, out = shutil.copytree(STORED / "data", tmp_path / "data"), tmp_path / "export"
    project = Store(data).project(1)
    for _ in ("as found", "migrated"):
        export(Settings(data_dir=data), 1, out, everything=True)
        for name in ("labelled.jsonl", "train.conll", "corpus.jsonl", "label-studio.json"):
            found, stored = ((folder / name).read_text() for folder in (out, STORED / "export"))
            assert found == stored, name
        Sync(project, Link.of(project), Ledger(), Settings(data_dir=data, **NOWHERE))
        assert Journal.of(project).header["format"] == files.FORMAT


def test_a_second_tag_is_read_without_losing_an_earlier_text(tmp_path):
    project = Store(shutil.copytree(STORED / "data", tmp_path / "data")).project(1)
    link, more = Link.of(project), '<Labels name="b" toName="text"><Label value="X"/></Labels>'
    link.xml = link.xml.replace("</View>", f"{more}</View>")
    assert Sync(project, link, Ledger(), Settings(**NOWHERE)).cursor == {"read": 0}
    assert Journal.of(project).tasks[3].annotations[0].earlier_text


def test_an_export_tags_as_it_did():
    assert nextspan.load(STORED / "export").tag(EXPECTED["texts"]) == EXPECTED["spans"]
