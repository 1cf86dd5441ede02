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
from tests.support.studio import spans_in

STORED = Path(__file__).with_name("format-2")
EXPECTED = json.loads((STORED / "expected.json").read_text())
NOWHERE = {"label_studio_url": "http://127.0.0.1:1", "label_studio_api_key": "x"}


def test_a_data_folder_exports_as_it_did(tmp_path):
    data, out = shutil.copytree(STORED / "data", tmp_path / "data"), tmp_path / "export"
    project = Store(data).project(1)
    for _ in ("as found", "migrated"):
        export(Settings(data_dir=data), 1, out, everything=True)
        # One task has been given another text, and the earlier one is no longer kept.
        for name, end in (
            ("labelled.jsonl", "\n"),
            ("train.conll", "\n\n"),
            ("corpus.jsonl", "\n"),
        ):
            found, stored = (
                (each / name).read_text().split(end) for each in (out, STORED / "export")
            )
            assert found == [each for each in stored if "Tallinn" not in each], name
        found, stored = (
            json.loads((e / "label-studio.json").read_text()) for e in (out, STORED / "export")
        )
        for task, before in zip(found, stored, strict=True):
            assert task["data"] == before["data"]
            results = [each["result"] for each in task["predictions"] + task["annotations"]]
            (earlier,) = before.get("annotations") or before["predictions"]
            assert spans_in(earlier["result"]) == spans_in(results[0])
        Sync(project, Link.of(project), Ledger(), Settings(data_dir=data, **NOWHERE))
        assert Journal.of(project).header["format"] == files.FORMAT


def test_a_second_tag_has_all_read_again_and_loses_nothing(tmp_path):
    project = Store(shutil.copytree(STORED / "data", tmp_path / "data")).project(1)
    link, more = Link.of(project), '<Labels name="b" toName="text"><Label value="X"/></Labels>'
    link.xml, before = (
        link.xml.replace("</View>", f"{more}</View>"),
        dict(Journal.of(project).tasks),
    )
    assert Sync(project, link, Ledger(), Settings(data_dir=tmp_path, **NOWHERE)).cursor == {
        "read": 0
    }
    assert Journal.of(project).tasks == before and "Tallinn" not in project.journal.read_text()


def test_an_export_tags_as_it_did():
    assert nextspan.load(STORED / "export").tag(EXPECTED["texts"]) == EXPECTED["spans"]
