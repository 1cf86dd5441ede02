"""What people said comes out whole, and an export is whole or not there."""

import json
import zipfile

import pytest

from nextspan.core import files
from nextspan.errors import NextspanError
from nextspan.importing.configs import label_config
from nextspan.service.commands import merge, train
from nextspan.service.export import corpus as corpus_export
from nextspan.service.store import Sample
from tests.support.datasets import EXAMPLES, example
from tests.support.standin import Served, lines_of
from tests.support.studio import region

RICH = [
    region(0, 11, "Person") | {"id": "a", "meta": {"text": ["sure"]}},
    region(17, 23, "Place") | {"id": "b"},
    {"type": "relation", "from_id": "a", "to_id": "b", "direction": "right", "labels": ["left"]},
    {"id": "a", "from_name": "note", "to_name": "text", "type": "textarea"}
    | {"value": {"start": 0, "end": 11, "text": ["Q7186"]}},
    {"id": "c", "from_name": "mood", "to_name": "text", "type": "choices"}
    | {"value": {"choices": ["calm"]}},
]


@pytest.fixture
def served(tmp_path):
    served = Served(tmp_path, EXAMPLES[:30], 20)
    served.settle()
    return served


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("offline", [False, True])
def test_every_result_of_every_annotation_is_exported_with_its_id(served, offline):
    served.studio.annotate(1, RICH, completed_by=2)
    served.studio.annotate(2, RICH[4:], was_cancelled=True)
    served.settle()
    if offline:
        served.settings = served.settings.model_copy(update={"label_studio_url": None})
    tasks = json.loads((served.export()[1] / "label-studio.json").read_text())
    for found, task in zip(tasks, served.studio.tasks.values(), strict=True):
        both = (
            {each["id"]: (each["result"], each["was_cancelled"]) for each in side["annotations"]}
            for side in (found, task)
        )
        assert next(both) == next(both)


@pytest.mark.slow
def test_what_every_annotator_said_stands_and_nothing_is_added_in_their_name(tmp_path):
    served = Served(tmp_path, EXAMPLES[:60] * 2)
    for id, each in served.gold.items():
        for person in (1, 2):
            spans = [s for n, s in enumerate(each.spans) if (id + n + person) % 4]
            result = [region(*span[:3]) for span in (spans if id > 1 else [(12, 16, "Place")])]
            served.studio.annotate(id, result, completed_by=person)
    served.settle("aggregate", "review")
    lines = lines_of(served.export()[1] / "corpus.jsonl")
    for line, task in zip(lines, served.studio.tasks.values(), strict=True):
        views = [
            {(v["start"], v["end"], *v["labels"]) for v in (r["value"] for r in each["result"])}
            for each in task["annotations"]
        ]
        found = {(span["start"], span["end"], span["label"]) for span in line["spans"]}
        assert line["by"] == "people" and views[0] & views[1] <= found <= views[0] | views[1]
    assert 1 in [item["task"] for item in served.project.db.read("review")["items"]]


def test_a_correction_beats_an_import_that_label_studio_marked_as_ground_truth(served):
    id = served.add(EXAMPLES[40], annotations=[{"result": [region(0, 3, "Place")]}])
    served.label(id, completed_by=2)
    assert served.settle()["warnings"] == []
    spans = lines_of(served.export()[1] / "labelled.jsonl")[-1]["spans"]
    assert [tuple(span.values()) for span in spans] == [span[:3] for span in EXAMPLES[40].spans]


def test_no_copy_of_a_test_text_is_in_the_training_file(tmp_path):
    served = Served(tmp_path, EXAMPLES[:30] + EXAMPLES[:3], 33)
    served.settle()
    Sample(drawn=[1, 31, 2, 4, 5]).save(served.project)
    _, out = served.export()
    assert [line["id"] for line in lines_of(out / "labelled.jsonl") if line["random"]] == [
        1,
        4,
        5,
        31,
    ]
    train, test = (
        {*(out / f"{n}.conll").read_text().strip().split("\n\n")} for n in ("train", "test")
    )
    assert len(test) == 3 and not train & test


def test_any_line_is_one_line_and_no_two_labels_merge_in_tags(tmp_path):
    text = "Anna\u2028met\x85Bob \ud83d"
    odd = example(text, ("Anna", "a b"), ("Bob", "a_b"))
    served = Served(tmp_path, [odd, odd], 1, label_config(["a b", "a_b"]))
    served.settle()
    said, out = served.export()
    assert [line["text"] for line in lines_of(out / "corpus.jsonl")] == [text] * 2
    (line,) = lines_of(out / "labelled.jsonl")
    assert (line["text"], line["tags"][:3]) == (text, ["B-a_b_", "O", "B-a_b"])
    assert "Anna\tB-a_b_\n" in (out / "train.conll").read_text() and "'a b' is spelt a_b_" in said


@pytest.mark.parametrize("content", ['{"files": ["notes.txt"]}', '{"format": 1}', "[]", "mine"])
def test_a_file_that_only_has_our_manifests_name_is_the_users(served, tmp_path, content):
    tasks = tmp_path / "tasks.json"
    tasks.write_text(json.dumps([*served.studio.tasks.values()]))
    exported_to = served.export()[1].rename(tmp_path / "earlier")
    out = tmp_path / "export"
    commands = {
        "export.json": served.export,
        "merge.json": lambda: merge.merge(tasks, out, served.settings, "utf-8", None),
        "nextspan.json": lambda: train.train(exported_to, out, str(tmp_path / "no encoder")),
    }
    for manifest, command in commands.items():
        files.remove(out)
        out.mkdir()
        for name in (manifest, "labelled.jsonl", "notes.txt"):
            (out / name).write_text(content)
        before = contents(out)
        with pytest.raises(NextspanError, match="not from"):
            command()
        assert contents(out) == before


def test_an_export_that_fails_halfway_leaves_the_earlier_one(served, monkeypatch):
    _, out = served.export()
    before = contents(out)
    served.label(21)
    served.settle()
    monkeypatch.setattr("nextspan.service.commands.export.save_tagger", lambda *_: 1 / 0)
    for everything in (True, False):
        with pytest.raises(ZeroDivisionError):
            served.export(everything=everything)
        assert contents(out) == before and not [*out.glob(".*")]


def test_the_download_has_the_newest_labels_is_marked_when_outdated_and_survives_a_failure(
    served, monkeypatch
):
    def page():
        return served.routes.get("/projects/1?view=downloads").text

    served.label(21)  # and no round has read it
    served.run("corpus")
    lines = zipfile.ZipFile(served.project.download).read("corpus.jsonl").splitlines()
    assert [json.loads(line)["by"] for line in lines].count("people") == 21
    served.settle()
    assert "Download it" in page() and "Outdated" not in page()
    served.label(22)
    served.settle()
    assert "Outdated" in page()
    before = served.project.download.read_bytes()
    monkeypatch.setattr(corpus_export, "final_labels", lambda *_: 1 / 0)
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        served.run("corpus")
    assert served.project.download.read_bytes() == before and "Download it" in page()
