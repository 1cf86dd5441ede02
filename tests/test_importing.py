"""`nextspan import`, on the stand-in: a file's texts and labels arrive whole, and only once."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from nextspan.core import NextspanError
from nextspan.formats.corpus import read_corpus
from nextspan.formats.writing import as_record
from nextspan.importing.command import import_file
from nextspan.importing.content import own_texts, task_of
from nextspan.labelstudio import parse_config
from nextspan.labelstudio.files.export_files import examples_in
from tests.support.facts import CONFIG, reports, said_by
from tests.support.standin import Served

TEXT = "Anna met Bob"
SPANS = [[0, 4, "PER"], [9, 12, "PER"]]


def imported(served, path, project=None, labels=""):
    import_file(served.settings, path, project, labels, "utf-8", None)
    return served.studio.projects[project or 2]


def read_back(studio, folder):
    (path := folder / "back.json").write_text(json.dumps([*studio.tasks.values()]))
    return read_corpus(path, read_tasks=examples_in)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.conll", "Anna B-PER\nmet O\nBob B-PER\n"),
        ("a.txt", "Anna\tB-PER\nmet\tO\nBob\tB-PER\n"),
        ("a.csv", "word,tag\nAnna,B-PER\nmet,O\nBob,B-PER\n"),
        ("a.csv", f'text,spans\n{TEXT},"[[0, 4, ""PER""], [9, 12, ""PER""]]"\n'),
        ("a.jsonl", json.dumps({"id": 3, "text": TEXT, "label": SPANS})),
        ("a.json", json.dumps([[TEXT, {"entities": SPANS}]])),
        ("a.jsonl", json.dumps({"tokens": TEXT.split(), "tags": ["B-PER", "O", "B-PER"]})),
        ("a.txt", f"1|t|{TEXT}\n1\t0\t4\tAnna\tPER\n1\t9\t12\tBob\tPER\n"),
    ],
)
def test_another_tools_labels_become_annotations(tmp_path, name, content):
    (path := tmp_path / name).write_text(content)
    (example,) = read_back(imported(Served(tmp_path), path), tmp_path)
    assert (example.document.text, [[*span.key] for span in example.spans]) == (TEXT, SPANS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Anna met Bob.\nGroup O was late.\n"),
        ("a.csv", "text,label\nAnna has it too,O\nBob has it as well,O\nSo has Cy,B-Rh\n"),
        ("a.jsonl", '{"text": "Anna met Bob.", "label": ["news"]}\n{"text": "Hi.", "label": []}'),
    ],
)
def test_plain_texts_are_not_taken_for_a_corpus(tmp_path, name, content):
    (path := tmp_path / name).write_text(content)
    tasks = own_texts(path, "A", "utf-8").tasks
    assert len(tasks) > 1 and not any(task.get("annotations") for task in tasks)


def test_nobody_is_said_to_have_labelled_what_a_model_did_or_nobody_reached(tmp_path):
    scored = [{"start": 0, "end": 4, "label": "PER", "score": 0.9}]
    rows = [{"text": f"{TEXT} {n}", "ward": n, "spans": SPANS * (n < 12)} for n in range(30)]
    rows[1], rows[2] = {"text": "New.", "ward": 1}, rows[2] | {"spans": scored}
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    tasks = [*imported(Served(tmp_path), path).tasks.values()]
    assert [task["data"]["ward"] for task in tasks] == [*range(30)]
    assert [n for n, task in enumerate(tasks) if task["annotations"]] == [0, *range(3, 12)]
    assert [n for n, task in enumerate(tasks) if task["predictions"]] == [2]


@pytest.mark.parametrize("form", ["Label Studio's", "ours"])
def test_the_config_has_every_layer_of_the_file(tmp_path, form):
    examples, path = reports(8), tmp_path / "a.json"
    records = [task_of(example, CONFIG, labelled=True) for example in examples]
    rating = {"from_name": "stars", "to_name": "text", "type": "rating", "value": {"rating": 7}}
    records[0]["annotations"][0]["result"].append(rating)
    path.write_text(json.dumps([*map(as_record, examples)] if form == "ours" else records))
    studio = imported(Served(tmp_path), path)
    config = parse_config(studio.project["label_config"])
    assert {type.title for type in config.fact_types} == {"negated", "concepts", "relations"}
    results = [r for task in studio.tasks.values() for r in task["annotations"][0]["result"]]
    assert {result.get("from_name", "text") for result in results} <= {*config.names}
    assert [*map(said_by, read_back(studio, tmp_path))] == [*map(said_by, examples)]


def test_a_project_gets_answers_under_its_own_names_or_refuses_them(tmp_path):
    (path := tmp_path / "a.json").write_text(
        json.dumps([task_of(reports(1)[0], CONFIG, labelled=True)])
    )
    served = Served(tmp_path, config=CONFIG.replace('name="negated"', 'name="other"'))
    with pytest.raises(NextspanError, match="'negated', which the project lacks"):
        imported(served, path, 1)
    assert not served.studio.tasks
    served.configure(CONFIG.replace('ame="text"', 'ame="body"').replace('e="concept"', 'e="mesh"'))
    results = imported(served, path, 1).tasks[1]["annotations"][0]["result"]
    names = {(r["from_name"], r["to_name"]) for r in results if r["type"] != "relation"}
    assert names == {("label", "body"), ("negated", "body"), ("mesh", "body")}


def test_no_text_is_added_twice(tmp_path):
    served, path = Served(tmp_path), tmp_path / "a.csv"
    served.studio.add({"text": "\ufeffOne\nline."})
    path.write_bytes(b'\xef\xbb\xbftext\r\n"One\r\nline."\r\n"Two\r\nlines."\r\n')
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda _: imported(served, path, 1), range(4)))
    assert [task["data"]["text"] for task in served.studio.tasks.values()][1:] == ["Two\r\nlines."]


def test_a_label_that_is_asked_for_later_is_added_to_the_config_as_it_is(tmp_path):
    (path := tmp_path / "a.txt").write_text(TEXT)
    project = imported(served := Served(tmp_path), path, labels="A").project
    project["label_config"] = project["label_config"].replace("<View>", "<View><Header value='x'/>")
    imported(served, path, labels="A,B")
    assert parse_config(project["label_config"]).labels == ("A", "B")
    assert "<Header" in project["label_config"]


def test_an_import_that_runs_in_the_background_is_awaited(tmp_path):
    """As in every edition but Community."""
    (path := tmp_path / "a.txt").write_text(TEXT)
    (served := Served(tmp_path)).studio.background_import = ["in_progress", "completed"]
    assert len(imported(served, path, 1).tasks) == 1 and not served.studio.background_import
    path.write_text("Another.")
    served.studio.background_import = ["failed"]
    with pytest.raises(NextspanError, match="The import failed"):
        imported(served, path, 1)
