"""`tag` and `redact` over many texts: bad records, stops, workers, and other people's programs."""

import gzip
import json
import pickle
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from nextspan import load
from nextspan.core import NextspanError
from nextspan.formats import source, texts
from nextspan.importing.tagged_audit import audit_tagged
from nextspan.inference import loaded, runs
from nextspan.inference.redaction import redact
from nextspan.inference.tagging import tag
from nextspan.service.web import tagging
from nextspan.settings import Settings
from tests.support.backend import environment, nextspan
from tests.support.datasets import EXAMPLES
from tests.support.letters import letters, names_in
from tests.support.pdfs import typeset
from tests.support.scoring import f1_of
from tests.support.standin import Served, lines_of
from tests.support.studio import region
from tests.support.waiting import until

NEW = letters(120, seed=1, rare=0.15)
TEXTS = [example.document.text for example in NEW]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    served = Served(tmp_path_factory.mktemp("project"), letters(110, rare=0.15), labelled=70)
    served.settle()
    return served.export()[1]


@pytest.fixture
def records(tmp_path):
    """JSON Lines whose 50th record is broken."""
    lines = [json.dumps({"id": number, "text": text}) for number, text in enumerate(TEXTS)]
    lines.insert(49, '{"text": "cut sh')
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    return tmp_path / "in.jsonl"


def stopped_at(chunk):
    """A stop after a chunk's outputs are written, and before its checkpoint is."""
    write_json = runs.files.write_json

    def stop(path, state):
        if state.get("chunks") == chunk:
            raise KeyboardInterrupt
        write_json(path, state)

    return mock.patch.object(runs.files, "write_json", stop)


@pytest.mark.parametrize(
    ("name", "content", "field", "faults"),
    [
        ("a.txt", b"Anna\r\nZo\xeb\r\nBob", None, {"line 2": "not utf-8"}),
        ("a.txt.gz", gzip.compress(b"Anna\nZo\xeb\nBob\n"), None, {"line 2": "not utf-8"}),
        (
            "a.jsonl",
            b'{"text": \n{"text": "Anna"}\n{"text": 5}\n{}\n"Zo\xeb"\n{"text": "Bob"}',
            "text",
            {"line 1": "broken JSON", "line 3": "no text", "line 4": "no text", "line 5": "utf-8"},
        ),
        (
            "a.csv",
            b'id,text\n1,Anna\n2,a,b\n3,"Zo\xeb\nx"\n4,"a"b\n5,Bob\n6,"open\nfor ever',
            "text",
            {"line 3": "3 cells", "line 4": "utf-8", "line 6": "quote", "line 8": "to line 9"},
        ),
    ],
    ids=["lines", "packed", "JSON Lines", "CSV"],
)
def test_a_bad_record_is_listed_and_the_rest_go_on(export, tmp_path, name, content, field, faults):
    (tmp_path / name).write_bytes(content)
    command = "tag", export, tmp_path / name, *(["--field", field] if field else [])
    done = nextspan(*command, "--out", tmp_path / "out.jsonl")
    assert done.returncode == 3 and "out.errors.jsonl" in done.stderr
    assert [line["text"] for line in lines_of(tmp_path / "out.jsonl")] == ["Anna", "Bob"]
    errors = {error["place"]: error["cause"] for error in lines_of(tmp_path / "out.errors.jsonl")}
    assert errors.keys() == faults.keys() and all(
        faults[place] in errors[place] for place in faults
    )
    assert nextspan(*command).returncode == 1  # with no file for the errors


def test_a_folders_bad_files_are_listed(export, tmp_path):
    (folder := tmp_path / "in").mkdir()
    typeset(folder / "a.pdf", TEXTS[0])
    (folder / "b.pdf").write_bytes(b"%PDF-1.4")
    (folder / "c.txt").write_bytes(b"Zo\xeb")
    assert (
        tag(export, folder, folder / "out.jsonl") == 2 == tag(export, folder, folder / "out.jsonl")
    )
    (line,) = lines_of(folder / "out.jsonl")
    assert line["file"] == "a.pdf" and {span["page"] for span in line["spans"]} == {1}
    assert [error["place"] for error in lines_of(folder / "out.errors.jsonl")] == [
        "b.pdf",
        "c.txt",
    ]


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv"])
def test_results_come_before_the_file_is_read(export, tmp_path, name):
    lines = [json.dumps({"text": text}) for text in TEXTS] if name == "a.jsonl" else TEXTS
    (tmp_path / name).write_text("\n".join(["text"] * (name == "a.csv") + lines * 20))
    file = source.Source(tmp_path / name)
    with mock.patch.object(source, "_HEAD", 1000), mock.patch.object(texts, "_HEAD", 1000):
        entries = runs.TagInput(file.path, texts_alone=True).entries(file)
        assert next(entries).text == TEXTS[0] and 0 < file.share_read < 0.1
        assert [entry.text for entry in entries] == (TEXTS * 20)[1:]


def test_a_run_resumes_to_the_same_bytes_and_keeps_off_other_files(export, records, tmp_path):
    def run(name, **options):
        return tag(export, records, tmp_path / f"{name}.jsonl", field="text", **options)

    assert run("whole") == 1
    for chunk in (1, 2, 3, 4):
        with stopped_at(chunk), pytest.raises(KeyboardInterrupt):
            run("broken")
    with mock.patch.object(loaded.LoadedTagger, "batch") as batch:
        assert run("whole") == 1 and not batch.called
    assert run("broken") == 1
    for ending in (".jsonl", ".errors.jsonl"):
        whole, broken = (tmp_path / f"{name}{ending}" for name in ("whole", "broken"))
        assert whole.read_bytes() == broken.read_bytes()
    assert [line["id"] for line in lines_of(tmp_path / "whole.jsonl")] == list(range(120))

    with pytest.raises(NextspanError, match="another tagger, input or options"):
        run("whole", target=99)
    with pytest.raises(NextspanError, match="no run of ours"):
        run("in")
    (tmp_path / "whole.jsonl").write_text("mine")
    with pytest.raises(NextspanError, match="has been edited"):
        run("whole")
    (tmp_path / "whole.jsonl").unlink()
    assert run("whole", target=99) == 1 and len(lines_of(tmp_path / "whole.jsonl")) == 120


def test_a_redaction_resumes_and_its_unfinished_folder_has_no_name(export, records, tmp_path):
    def run(name):
        return redact(export, records, tmp_path / name, key=tmp_path / f"{name}.json")

    whole = run("whole")
    with stopped_at(3), pytest.raises(KeyboardInterrupt):
        run("broken")
    failing = mock.patch.object(loaded.LoadedTagger, "batch", side_effect=NextspanError("Offline"))
    with failing, pytest.raises(NextspanError):
        run("broken")
    left = b"".join(path.read_bytes() for path in (tmp_path / "broken").glob("*/*"))
    assert b"[Person 1]" in left and names_in(NEW[0])[0].encode() not in left
    assert run("broken") == whole and (whole.documents, whole.left_out) == (120, 1)
    for name in ("{}/redacted.jsonl", "{}.json", "{}.errors.jsonl"):
        one, other = (tmp_path / name.format(side) for side in ("whole", "broken"))
        assert one.read_bytes() == other.read_bytes()
    assert len(json.loads((tmp_path / "broken.json").read_text())["key"]) == 120
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.slow
def test_two_workers_that_are_killed_give_the_bytes_of_one(export, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(TEXTS * 40))
    tag(export, tmp_path / "in.txt", tmp_path / "one.jsonl")
    out = tmp_path / "two.jsonl"
    command = [sys.executable, "-m", "nextspan", "tag", export, tmp_path / "in.txt", "--out", out]
    with subprocess.Popen([*command, "--workers", "2"], env=environment()) as process:
        until(out.exists)
        process.kill()
    subprocess.run([*command, "--workers", "2"], env=environment(), check=True)
    assert out.read_bytes() == (tmp_path / "one.jsonl").read_bytes()


def test_a_very_long_text_is_tagged_in_parts_on_its_own_offsets(export):
    text = "\n".join(TEXTS)
    (whole,) = load(export).tag([text], recall=99)
    with mock.patch.object(loaded, "_LONGEST", 3000):
        in_parts, short = load(export).tag([text, TEXTS[0]], recall=99)
    assert f1_of([[tuple(span.values()) for span in whole]], [in_parts]) > 97
    assert [short] == load(export).tag(TEXTS[:1], recall=99)


def test_a_pickle_is_small_and_loads_once_and_only_its_own_tagger(export, tmp_path):
    tagger = load(shutil.copytree(export / "tagger", tmp_path / "tagger"))
    pickled = pickle.dumps(tagger)
    assert len(pickled) < 1000 and pickle.loads(pickled)._loaded is pickle.loads(pickled)._loaded
    loaded.shared.cache_clear()
    (tmp_path / "tagger" / "recall.json").unlink()
    with pytest.raises(NextspanError, match="has been replaced"):
        pickle.loads(pickled)


@pytest.mark.slow
def test_the_command_python_the_service_dask_and_spacy_agree(export, tmp_path):
    import dask.bag
    import spacy
    from dask.distributed import Client

    tagger = load(export)
    wanted = tagger.annotate(TEXTS)
    (tmp_path / "in.txt").write_text("\n".join(TEXTS))
    printed = nextspan("tag", export, tmp_path / "in.txt").stdout.splitlines()
    assert [json.loads(line) for line in printed] == [
        {"text": text, "spans": line["spans"], "tagger": tagger.version}
        for text, line in zip(TEXTS, wanted, strict=True)
    ]
    client = tagging.create_app(Settings(), loaded.LoadedTagger(export)).test_client()
    assert client.post("/tag", json={"texts": TEXTS}).json["results"] == wanted
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None):
        bag = dask.bag.from_sequence(TEXTS, npartitions=6)
        assert bag.map_partitions(tagger.annotate).compute() == wanted
    nlp = spacy.blank("en")
    nlp.add_pipe("nextspan", config={"path": str(export)})
    assert [doc.spans["nextspan"].attrs["offsets"] for doc in nlp.pipe(TEXTS)] == [
        [[span["start"], span["end"]] for span in line["spans"]] for line in wanted
    ]


def test_the_service_has_the_guards_and_limits_and_answers_while_it_is_full(export):
    tagger = loaded.LoadedTagger(export)
    settings = Settings(basic_auth_user="a", basic_auth_pass="b", max_task_characters=500)
    app = tagging.create_app(settings, tagger)

    def post(body, auth=("a", "b")):
        return app.test_client().post("/tag", json=body, auth=auth)

    def metrics():
        return app.test_client().get("/metrics", auth=("a", "b")).text

    assert post({"texts": []}, auth=None).status_code == 401
    bad = {"texts": "a"}, {"texts": [1]}, {"texts": [], "recall": 100}, {"texts": TEXTS}
    assert [post(body).status_code for body in bad] == [400, 400, 400, 413]

    go_on = threading.Event()
    with (
        mock.patch.object(tagger, "lines", lambda *_: [go_on.wait()]),
        ThreadPoolExecutor(tagging.MOST_WAITING) as pool,
    ):
        try:
            waiting = [pool.submit(post, {"texts": ["a"]}) for _ in range(tagging.MOST_WAITING)]
            until(lambda: f"nextspan_queue_depth {tagging.MOST_WAITING}" in metrics())
            assert post({"texts": ["a"]}).status_code == 503
            assert app.test_client().get("/health").json["tagger"] == tagger.version
        finally:
            go_on.set()
    assert {answer.result().status_code for answer in waiting} == {200}
    assert f"nextspan_texts_total {tagging.MOST_WAITING}" in metrics()
    assert "Anyone who" in nextspan("serve", "--tagger", export, "--host", "0.0.0.0").stderr


def test_tag_says_what_errors_to_expect_or_that_the_texts_are_unlike(export, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join(TEXTS))
    done = nextspan("tag", export, tmp_path / "in.txt")
    lines = map(json.loads, done.stdout.splitlines())
    errors = sum(
        len({tuple(span.values())[:3] for span in line["spans"]} ^ {s.key for s in example.spans})
        for example, line in zip(NEW, lines, strict=True)
    )
    low, high = map(int, re.search(r"errors \((\d+) to (\d+)\)", done.stderr).groups())
    assert low <= errors <= high < 100 and "unlike" not in done.stderr

    (tmp_path / "in.txt").write_text("\n".join(example.document.text for example in EXAMPLES))
    said = nextspan("tag", export, tmp_path / "in.txt").stderr
    assert "unlike those that the tagger learned from" in said and "Expect" not in said
    redaction = redact(export, tmp_path / "in.txt", tmp_path / "out")
    assert redaction.recall is None and "unlike" in redaction.shortfall


def test_an_audit_of_tagged_texts_measures_them(export, tmp_path):
    (tmp_path / "in.txt").write_text("\n".join([*TEXTS[:30], " ".join(TEXTS[30:])]))
    tag(export, tmp_path / "in.txt", tmp_path / "out.jsonl")
    served = Served(tmp_path)

    def audit(items=None):
        return audit_tagged(served.settings, tmp_path / "out.jsonl", items)

    assert "has 20 of" in audit(20) and "has 20 of" in audit() and "Mark every" in audit(500)
    tasks = served.studio.projects[2].tasks.values()
    names = {
        example.document.text[span.start : span.end]: span.label
        for example in NEW
        for span in example.spans
    }
    gold = []
    for task in tasks:
        found = re.finditer("|".join(names), task["data"]["text"])
        gold.append([(*name.span(), names[name[0]]) for name in found])
        served.studio.projects[2].annotate(task["id"], [region(*span) for span in gold[-1]])
    assert sum(map(len, gold)) == sum(len(example.spans) for example in NEW)
    assert not any(task["predictions"] for task in tasks)
    lines = lines_of(tmp_path / "out.jsonl")
    truth = [
        [(*name.span(), names[name[0]]) for name in re.finditer("|".join(names), line["text"])]
        for line in lines
    ]
    said = audit()
    assert f"F1 is {f1_of(truth, [line['spans'] for line in lines]):.1f} " in said
    assert "Mark every" not in said
