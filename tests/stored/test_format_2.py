"""What 7c74efa stored opens whole.

That release wrote `format-2/` from 12 of the sample's sentences, with the `lexical` tagger, a
teacher, a term, a second annotator and an edited text. `expected.json` is what it then answered.
"""

import json
import shutil
from pathlib import Path

import nextspan
from nextspan import migrations
from nextspan.service.commands.export import export
from nextspan.settings import Settings
from tests.support.studio import spans_in

STORED = Path(__file__).with_name("format-2")
EXPECTED = json.loads((STORED / "expected.json").read_text())


def test_a_data_folder_exports_as_it_did(tmp_path):
    data, out = shutil.copytree(STORED / "data", tmp_path / "data"), tmp_path / "export"
    for _ in range(2):
        migrations.upgrade_data_folder(data)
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


def test_an_export_tags_as_it_did():
    assert nextspan.load(STORED / "export").tag(EXPECTED["texts"]) == EXPECTED["spans"]
