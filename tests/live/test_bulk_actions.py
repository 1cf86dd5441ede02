"""Label Studio's own buttons, and annotations that arrive by import."""

from collections import Counter

import pytest

from tests.support.datasets import EXAMPLES
from tests.support.standin import lines_of
from tests.support.studio import CONFIG, region, sample_tasks, spans_in
from tests.support.waiting import until

MIRA = "Mira sailed to Lima today."
PERSON, PLACE = (0, 4, "Person"), (15, 19, "Place")


def imported(*result, **data):
    return {"data": {"text": MIRA, **data}, "annotations": [{"result": list(result)}]}


def test_accepted_predictions_are_real_spans_and_are_not_learned(backend, new_project, tmp_path):
    project = new_project(sample_tasks(70))
    backend.connect(project, audit_share=0.2)
    backend.settle(project, labelled=0)  # with no tagger yet, the reserve is written empty
    project.mute()
    for task in project.ids[:30]:
        project.label(task, lead_time=3)
    drawn, rest = backend.fit(project)["queue"][0], project.ids[30:]
    rest.remove(drawn)
    wanted = [*map(spans_in, backend.predict(project, *map(project.data.get, rest)))]

    def stored():
        rows = {row["task"]: spans_in(row["result"]) for row in project.predictions()}
        return [rows[task] for task in rest]

    until(lambda: stored() == wanted, pause=1)
    project.act("retrieve_tasks_predictions", project.ids[30:])
    project.act("predictions_to_annotations", project.ids[30:], model_version="nextspan")
    status = backend.fit(project)
    assert (status["labelled"], status["adjusted"], status["queue"]) == (30, {"copied": 40}, [])
    assert "40 tasks" in status["warnings"][0] and f"#{drawn} has no spans" in status["warnings"][1]
    after = [*map(spans_in, backend.predict(project, *map(project.data.get, rest)))]
    assert status["learned"] == 30 and after == wanted

    copy = next(task for task in project.users_work() if task["id"] == rest[0])["annotations"][0]
    checked = {"result": project.gold(rest[0]), "lead_time": 4}
    project.api.call("PATCH", f"/api/annotations/{copy['id']}/", checked)
    done = backend.run("export", "--project", project.id, "--out", tmp_path)
    assert "31 labelled tasks" in done.stdout and "39 tasks whose annotations" in done.stdout


def test_a_bad_import_is_named_until_it_is_accepted(backend, new_project):
    project = new_project(sample_tasks(40, labelled=40))
    backend.connect(project)
    backend.settle(project, learned=40, warnings=[])
    empty = [{"result": []}]
    project.add(
        [{"data": {"text": e.document.text}, "annotations": empty} for e in EXAMPLES[40:140]]
    )
    assert "collapsed" in backend.settle(project, learned=140)["warnings"][0]
    assert "accepted" in backend.run("connect", "--project", project.id).stdout
    assert backend.fit(project)["warnings"] == []


def test_retrieving_predictions_twice_stores_them_once(backend, new_project):
    project = new_project(sample_tasks(8, labelled=8))
    backend.connect(project)
    backend.settle(project)
    for _ in range(2):
        project.act("retrieve_tasks_predictions", project.ids)
    assert Counter(row["task"] for row in project.predictions(None)) == Counter(project.ids)


@pytest.mark.alone
def test_edits_that_leave_the_tasks_time_alone_are_learned(backend, new_project):
    """A change within seconds of the last reading would be seen anyway, so that is waited out."""
    other = {"text": "Zorb sailed to Quil today."}
    both = region(*PERSON), region(*PLACE)
    project = new_project([imported(region(*PERSON)), imported(*both), other])
    backend.connect(project, tagger="dense")
    backend.settle(project, labelled=2)

    def quietly(action, tasks, **form):
        project.age(6)
        backend.fit(project)
        project.act(action, tasks, **form)
        return backend.fit(project)

    merged = quietly("remove_duplicates", project.ids)
    assert (merged["tasks"], merged["adjusted"]) == (2, {"several_annotations": 1})
    assert spans_in(*backend.predict(project, MIRA)) == [PERSON, PLACE]
    source = max(each["id"] for each in project.users_work()[0]["annotations"])
    spread = quietly("propagate_annotations", project.ids[2:], source_annotation_id=source)
    assert spread["labelled"] == 2
    names = {"old_label_name": "Place", "new_label_name": "Organisation", "control_tag": "label"}
    quietly("rename_labels", project.ids, **names)
    assert spans_in(*backend.predict(project, MIRA)) == [PERSON, (15, 19, "Organisation")]


def test_imports_that_would_teach_the_wrong_thing_are_named(backend, new_project, tmp_path):
    config = CONFIG.replace("</View>", '<Text name="title" value="$title"/></View>')
    shifted = region(5, 11, "Place")
    shifted["value"]["text"] = "Lima"
    results = (
        [region(*PERSON, from_name="ner")],
        [region(*PERSON), shifted],
        [region(*PERSON), region(*PLACE), region(10, 14, "Place", to_name="title")],
        [region(*PERSON), region(*PLACE)],
    )
    project = new_project([imported(*each, title="News from Oslo") for each in results], config)
    project.label(project.ids[3], [region(*PERSON)], lead_time=5)
    backend.connect(project)
    status = backend.settle(project, labelled=3)
    kinds = "unreadable_annotation", "misplaced", "elsewhere", "several_annotations"
    assert status["adjusted"] == dict.fromkeys(kinds, 1)
    told = "\n".join(status["warnings"])
    assert "from_name is 'ner', where the config's <Labels> is named 'label'" in told
    assert f"#{project.ids[1]}, a span's offsets" in told
    assert backend.run("export", "--project", project.id, "--out", tmp_path).returncode == 0
    *_, corrected = lines_of(tmp_path / "labelled.jsonl")
    assert [tuple(span.values()) for span in corrected["spans"]] == [PERSON], "not the import's"
