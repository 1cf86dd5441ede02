"""What has left Label Studio leaves us."""

import json
import os
import threading

import numpy as np
import pytest

from nextspan.encoders import Cache
from nextspan.encoders.cache import open_cache
from nextspan.service.commands.connect import disconnect, forget
from nextspan.service.round import encoding
from nextspan.service.store import ProjectRecord, RoundState, Task, TaskTable
from nextspan.service.sync import erase
from tests.support.datasets import EXAMPLES, example
from tests.support.pages import html_config
from tests.support.standin import Served, lines_of
from tests.support.studio import region

SECRET = example(
    "Zelda Quarn met Bob in Oslo.", ("Zelda Quarn", "Person"), ("Bob", "Person"), ("Oslo", "Place")
)


def everywhere(served):
    paths = served.export()[1].rglob("*")
    return served.stored() + b"".join(path.read_bytes() for path in paths if path.is_file())


def marked(line):
    return [(line["text"][span["start"] : span["end"]], span["label"]) for span in line["spans"]]


@pytest.mark.parametrize("read_first", [True, False])
@pytest.mark.slow
def test_a_redacted_name_is_gone_and_the_other_spans_stay(tmp_path, read_first):
    served = Served(tmp_path, [SECRET, *EXAMPLES[:40]], 36)
    record = {"type": "relation", "from_id": "r1-0", "to_id": "r1-2"}
    served.studio.tasks[1]["annotations"][0]["result"].append(record)
    if read_first:
        served.settle("review", "corpus")
        assert b"Quarn" in served.stored()
    served.studio.edit(1, text="[NAME] met Bob in Oslo.")
    served.settle()
    assert not served.project.download.exists() and b"Quarn" not in everywhere(served)
    served.studio.edit(1, text="Today, [NAME] met Bob in Oslo.")
    served.restart()
    served.settle("review")
    _, out = served.export()
    line, task = (
        lines_of(out / "labelled.jsonl")[0],
        json.loads((out / "label-studio.json").read_text())[0],
    )
    result = task["annotations"][0]["result"]
    assert [each.get("id") for each in result] == ["r1-0", "r1-1", "r1-2", None]
    assert b"Quarn" not in everywhere(served)
    if read_first:  # otherwise nothing tells how the text has moved
        assert marked(line) == [("Bob", "Person"), ("Oslo", "Place")]
        assert line["unknown_ranges"] == [[0, 6], [7, 13]] and result[3] == record
        values = [each["value"] for each in result[:3]]
        assert [line["text"][v["start"] : v["end"]] for v in values] == ["[NAME]", "Bob", "Oslo"]


def test_spans_are_carried_over_in_html_too(tmp_path):
    served = Served(tmp_path, config=html_config())
    value = {"start": "/p[1]/text()[1]", "end": "/p[1]/text()[1]", "hypertextlabels": ["Place"]}
    place = region(0, 0, from_name="ner") | {"type": "hypertextlabels"}
    result = [
        place | {"id": f"r{a}", "value": value | {"startOffset": a, "endOffset": b, "text": text}}
        for a, b, text in ((0, 5, "Quarn"), (12, 16, "Oslo"))
    ]
    served.studio.add({"text": "<p>Quarn is in Oslo</p>"}, [{"result": result}])
    served.settle()
    served.studio.edit(1, text="<p>is in <b>Oslo</b></p>")
    for _ in range(2):
        served.settle()
        assert marked(lines_of(served.export()[1] / "labelled.jsonl")[0]) == [("Oslo", "Place")]
    assert b"Quarn" not in everywhere(served)


def test_a_deleted_task_leaves_no_text_and_no_vector(tmp_path):
    served = Served(tmp_path, [SECRET, *EXAMPLES[:8]], 5, tagger="dense")
    served.settle("review", "corpus")
    cache = open_cache(served.settings.cache_dir, served.settings.spec.encoding)
    vector, other = (cache.vectors([e.document]).matrix() for e in (SECRET, EXAMPLES[0]))
    assert vector[0].astype(np.float16).tobytes() in served.stored()
    del served.studio.tasks[1]
    assert served.settle()["last_fault"] is None
    assert b"Quarn" not in everywhere(served) and not served.project.download.exists()
    assert vector[0].astype(np.float16).tobytes() not in served.stored()
    cache.refresh()
    assert not cache.damaged and (cache.vectors([EXAMPLES[0].document]).matrix() == other).all()


def test_forget_waits_for_the_download_and_leaves_no_vector(tmp_path):
    served = Served(tmp_path, EXAMPLES[:8], 5, tagger="dense")
    served.settle()
    disconnect(served.settings, 1)
    forgetting = threading.Thread(target=forget, args=(served.settings, 1))
    with served.project.locked("corpus"):
        forgetting.start()
        forgetting.join(0.5)
        assert served.project.db.path.exists()
    forgetting.join()
    assert not served.project.exists() and not [*served.settings.cache_dir.rglob("*.npy")]
    assert served.studio.rows() == []


def test_a_task_with_a_deleted_ones_id_is_no_random_draw(tmp_path):
    served = Served(tmp_path, EXAMPLES[:40], audit_share=0.5)
    for _ in range(20):
        served.label(served.settle()["queue"][0])
    served.settle()
    served.studio.tasks.clear()
    for each in EXAMPLES[40:80]:
        served.add(each)
    assert served.settle()["labelled"] == 0
    assert len(RoundState.of(served.project).drawn) <= 1


def test_no_other_local_user_can_read_the_texts(tmp_path):
    (tmp_path / "data/projects").mkdir(parents=True)  # as an earlier release left it
    os.chmod(tmp_path / "data/projects", 0o755)
    Served(tmp_path), Served(tmp_path / "new")
    for folder in ("data/projects", "data/cache", "new/data"):
        assert (tmp_path / folder).stat().st_mode & 0o077 == 0


def cached(served):
    encoding = served.settings.spec.encoding
    return SECRET.document in open_cache(served.settings.cache_dir, encoding)


@pytest.mark.slow
def test_vectors_stay_for_as_long_as_another_project_has_their_text(tmp_path):
    served = Served(tmp_path, [SECRET, *EXAMPLES[:5]], tagger="quick")
    served.settle()
    other = TaskTable.of(served.project.store.project(2))
    other.put({1: Task(1, SECRET.document.text, [])})
    del served.studio.tasks[1]
    served.settle()
    assert cached(served)
    other.put({1: None})
    erase.departed(other.project, ProjectRecord.of(other.project), served.settings)
    assert not cached(served)


@pytest.mark.slow
def test_a_text_that_is_deleted_while_it_is_encoded_leaves_no_vectors(tmp_path, monkeypatch):
    served = Served(tmp_path, EXAMPLES[:5], tagger="quick")
    served.settle()
    table, fill_until = TaskTable.of(served.project), Cache.fill_until
    table.put({99: Task(99, SECRET.document.text, [])})
    encoding.refill(served.project, [SECRET.document], served.settings.spec, 0)

    def after_a_deletion(*arguments):
        table.put({99: None})
        erase.departed(served.project, ProjectRecord.of(served.project), served.settings)
        return fill_until(*arguments)

    monkeypatch.setattr(Cache, "fill_until", after_a_deletion)
    served.run("encode")
    assert not cached(served)
