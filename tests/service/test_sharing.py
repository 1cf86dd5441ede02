"""Sharing a project with its imports, its other models and the people at work in it."""

import pytest

from nextspan.service.commands.connect import disconnect, forget
from tests.support.datasets import BANKS, EXAMPLES
from tests.support.pages import EXTRAS, MOOD, RICH_CONFIG, THEIRS
from tests.support.standin import Served
from tests.support.studio import region, sample_tasks, spans_in

IMPORTED = {"action": "TASKS_CREATED", "project": {"id": 1}, "tasks": [{"total_annotations": 1}]}


def writes(served):
    """Reading `/api/ml/` has Label Studio save each backend's state."""
    return [call for call in served.studio.calls if call[0] != "GET" or call[1] == "/api/ml/"]


def test_a_poll_only_reads_and_has_no_prediction_made(tmp_path):
    served = Served(tmp_path, EXAMPLES[:9], 3)
    served.settle()
    served.studio.calls.clear()
    served.settle()
    listings = [query for _, path, query in served.studio.calls if path == "/api/tasks/"]
    assert writes(served) == [] and {query.get("review") for query in listings} == {"true"}


def test_nothing_is_written_while_imports_arrive(tmp_path):
    served = Served(tmp_path, EXAMPLES[:30], 9)
    served.settle()
    served.label(10)
    send = served.studio.send

    def import_at_the_first_write(request, **options):
        if request.method != "GET":
            served.routes.post("/webhook", json=IMPORTED)
        return send(request, **options)

    served.studio.send = import_at_the_first_write
    served.studio.calls.clear()
    served.run("round", "round", "refresh")
    status = served.status()
    assert len(writes(served)) == 1 and status["last_fault"] is None
    assert status["state"] == "working" and "being imported" in status["warnings"][0]
    served.studio.send = send
    served.project.store.importing.unlink()
    assert served.settle()["queue"] == [row["task"] for row in served.studio.order()[:5]]


def test_an_import_that_lost_its_annotations_is_noticed_and_restored(tmp_path):
    from nextspan.service.commands.restore import restore

    served, tasks = Served(tmp_path, EXAMPLES[:3], 3), sample_tasks(20, labelled=10)
    served.settle()
    tasks[15]["predictions"] = [{"model_version": "m", "result": [region(0, 4, "Place")]}]
    served.studio.uploads = {"ab-whole.json": tasks[:5], "cd-lost.json": tasks[5:]}
    for place, task in enumerate(tasks):
        kept = task["annotations"] * (place < 5)
        served.studio.add(task["data"], kept, upload="ab-whole.json" if kept else "cd-lost.json")
    (warning,) = served.settle()["warnings"]
    assert "dropped 6" in warning and "cd-lost.json" in warning and "restore --project 1" in warning
    served.studio.tasks[4]["annotations"].clear()  # by the user, on purpose
    assert "5 annotations and 1 predictions" in restore(served.settings, 1)
    assert "No uploaded file" in restore(served.settings, 1)
    found = [[each["result"] for each in t["annotations"]] for t in served.studio.tasks.values()]
    assert found[3:] == [[], *([each["result"] for each in t["annotations"]] for t in tasks[1:])]
    assert served.settle()["warnings"] == [] and len(served.studio.rows("m")) == 1


@pytest.mark.parametrize("labelled", [0, 40])
def test_what_another_model_prefilled_and_we_do_not_learn_is_still_shown(tmp_path, labelled):
    served = Served(tmp_path, EXAMPLES[:labelled], labelled, RICH_CONFIG)
    id = served.add(BANKS[0], predictions=[{"model_version": "m", "result": THEIRS}])
    assert served.settle("refresh")["warnings"] == []
    (row,) = served.studio.order()
    spans = [each for each in row["result"] if each["type"] == "labels"]
    assert row["result"][len(spans) :] == EXTRAS and spans_in(spans) == spans_in(THEIRS[:3])
    assert {"bank", "she"} <= {each["id"] for each in spans}
    assert len({each["id"] for each in spans}) == 3

    served.project.db.replace("predictions", {})
    served.project.db.write("predictions", {})
    served.restart()
    served.settle()
    disconnect(served.settings, 1)
    assert [row["result"] for row in served.studio.tasks[id]["predictions"]] == [THEIRS, []]


def test_a_random_draw_keeps_only_the_choices_of_the_whole_task(tmp_path):
    served = Served(tmp_path, config=RICH_CONFIG, audit_share=1)
    served.add(BANKS[0], predictions=[{"model_version": "m", "result": THEIRS}])
    served.settle("refresh")
    assert [row["result"] for row in served.studio.order()] == [[MOOD]]


@pytest.mark.parametrize(
    ("shift", "is_mended"), [((0, -1), True), ((-1, -1), True), ((99, 99), False)]
)
def test_a_model_whose_offsets_miss_is_mended_or_named(tmp_path, shift, is_mended):
    served = Served(tmp_path)
    for each in BANKS:
        start, end, label, _ = each.spans[1]
        found = region(start + shift[0], end + shift[1], label)
        found["value"]["text"] = each.document.text[start:end]
        served.add(each, predictions=[{"model_version": "m", "result": [found]}])
    warnings = served.settle("refresh")["warnings"]
    assert all(row["result"] for row in served.studio.order())
    if is_mended:
        shown = {row["task"]: spans_in(row["result"]) for row in served.studio.order()}
        assert shown == {id: [each.spans[1][:3]] for id, each in served.gold.items()}
    assert ["offsets far from" in each for each in warnings] == [True] * (not is_mended)


def test_an_interactive_call_never_gets_a_models_spans(tmp_path):
    served = Served(tmp_path)
    id = served.add(BANKS[0], predictions=[{"model_version": "m", "result": THEIRS[:1]}])
    served.studio.params = {"mode": "observe"}
    served.settle()
    body = {"project": "1.1", "tasks": [served.studio.tasks[id]]}
    plain, interactive = (
        served.routes.post("/predict", json=body | {"params": {"context": context}}).json["results"]
        for context in (None, {"result": [region(0, 3, "Person")]})
    )
    assert plain[0]["result"] and interactive == [{"result": []}]


def test_disconnect_keeps_every_prediction_that_may_be_on_a_screen(tmp_path):
    served = Served(tmp_path, EXAMPLES[:12], 3)
    served.settle()
    rows = {row["task"]: row["id"] for row in served.studio.rows()}
    served.label(4, updated_at="2026-01-01T00:00:00.000000Z")
    served.label(5)
    served.settle()
    assert "8 of our predictions are emptied" in disconnect(served.settings, 1)
    left = served.studio.rows()
    assert {row["task"]: row["id"] for row in left} == {id: rows[id] for id in range(5, 13)}
    assert {(row["model_version"], *row["result"]) for row in left} == {("nextspan-disconnected",)}
    forget(served.settings, 1)
    assert served.studio.rows() == []
