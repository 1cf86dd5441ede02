"""The loop on a real Label Studio, with the real encoder."""

from collections import Counter

from nextspan.labelstudio.api.ordering import RESERVE
from tests.support.faults import Relay, Tripwire
from tests.support.studio import SAMPLE, region, sample_tasks, spans_in
from tests.support.waiting import until


def test_our_first_task_is_served_first_and_two_people_get_different_ones(
    backend, new_project, ann, bob
):
    project = new_project(sample_tasks(200, labelled=30))
    backend.connect(project)
    status = backend.settle(project, labelled=30)
    assert (status["strategy"], status["error"], status["learned"]) == ("coverage", None, 30)
    first, second = ann.next_task(project), bob.next_task(project)
    assert [first["id"], second["id"]] == status["queue"][:2]
    order = project.order()  # all of it, since a queue of five may rise by chance
    assert order != sorted(order) and set(status["queue"]) != set(project.ids[30:35])
    assert first["predictions"][0]["result"]
    assert project.settings()["sampling"] == "Uncertainty sampling"
    assert set(project.order()) == set(project.ids[30:]), "the rest of the pool is the reserve"


def test_a_project_without_labels_serves_everyone(backend, new_project, ann, bob):
    project = new_project(sample_tasks(20))
    backend.connect(project)
    backend.settle(project, labelled=0)
    first, second = ann.next_task(project), bob.next_task(project)
    assert first["id"] != second["id"]
    assert backend.predict(project, "Anna met Bob.") == [[]]
    ann.submit(first, project.gold(first["id"]))
    backend.settle(project, labelled=1)


def test_three_rounds_leave_one_score_a_task_and_the_newest_spans(backend, new_project, ann):
    project = new_project(sample_tasks(60, labelled=4))
    backend.connect(project)
    status = backend.settle(project)
    rows = {row["id"] for row in project.predictions()}
    for labelled in (5, 6, 7):
        task = ann.next_task(project)
        assert task["id"] == status["queue"][0]
        ann.submit(task, project.gold(task["id"]))
        status = backend.settle(project, labelled=labelled)
    predictions = project.predictions(version=None)
    assert set(Counter(row["task"] for row in predictions).values()) == {1}
    assert rows <= {row["id"] for row in predictions}, "no prediction is ever deleted"
    stored = {row["task"]: row["result"] for row in predictions}
    newest = backend.predict(project, *(project.data[task] for task in status["queue"]))
    assert [stored[task] for task in status["queue"]] == newest


def test_start_training_runs_a_round_on_three_labels(backend, new_project):
    project = new_project(sample_tasks(20))
    backend.connect(project)
    before = backend.settle(project)["round"]
    project.mute()
    for task in project.ids[:3]:
        project.label(task)
    project.api.call("POST", f"/api/ml/{project.backend()['id']}/train")
    assert backend.settle(project, labelled=3, learned=3)["round"] == before + 1
    (result,) = backend.predict(project, SAMPLE[0].document.text)
    assert spans_in(result) == spans_in(project.gold(project.ids[0]))


def test_edits_and_deletions_are_learned(backend, new_project):
    project = new_project(sample_tasks(20, labelled=5))
    backend.connect(project)
    task, text = project.ids[10], project.data[project.ids[10]]["text"]
    assert text[4:10] == "kettle"
    annotation = project.label(task, [region(4, 10, "Person")])
    before = backend.settle(project, labelled=6)["round"]
    assert spans_in(*backend.predict(project, text)) == [(4, 10, "Person")]
    project.api.call(
        "PATCH", f"/api/annotations/{annotation}/", {"result": [region(4, 10, "Place")]}
    )
    backend.wait(project, lambda status: status["round"] > before)
    assert spans_in(*backend.predict(project, text)) == [(4, 10, "Place")]
    project.api.call("DELETE", f"/api/annotations/{annotation}/")
    gone = backend.settle(project, labelled=5)["queue"][0]
    assert backend.predict(project, text) == [[]]
    project.api.call("DELETE", f"/api/tasks/{gone}/")
    project.api.call("DELETE", f"/api/tasks/{project.ids[0]}/")
    assert gone not in backend.settle(project, labelled=4, tasks=18)["queue"]


def test_a_skip_is_not_learned_and_leaves_the_top_with_its_copies(backend, new_project, ann, bob):
    project = new_project(sample_tasks(30, labelled=8) + sample_tasks(30)[8:])
    backend.connect(project)
    before = backend.settle(project)["round"]
    skipped = ann.next_task(project)
    ann.submit(skipped, [region(0, 1, "Person")], was_cancelled=True)
    status = backend.wait(project, lambda status: status["round"] > before, labelled=8, learned=8)
    same = {task for task in project.ids if project.data[task] == skipped["data"]}
    assert len(same) == 2 and not same & set(project.order()[:20])
    blank = bob.next_task(project)
    assert blank["id"] == status["queue"][0]
    bob.submit(blank, [])
    backend.settle(project, labelled=9, learned=9)
    assert backend.predict(project, blank["data"]) == [[]]


def test_a_queue_holds_one_copy_of_a_hard_text(backend, new_project):
    hard = "Zxq Vorbl of Quux Ltd met Yarrow Tuck at Blen Moor, Fenwick and Oss."
    project = new_project(sample_tasks(15, labelled=10) + [{"text": hard}] * 20)
    backend.connect(project, strategy="tTE")
    queue = backend.settle(project)["queue"]
    texts = [project.data[task]["text"] for task in queue]
    assert texts[0] == hard and texts.count(hard) == 1
    project.label(queue[0], [])
    queue = backend.settle(project, labelled=11)["queue"]
    assert hard not in [project.data[task]["text"] for task in queue]


def test_a_changed_setting_takes_effect_and_loses_nothing(backend, new_project):
    project = new_project(sample_tasks(40, labelled=10))
    backend.connect(project)
    backend.settle(project)
    project.set_params({"Strategy": " lss ", "tagger": "LEXICAL"})
    status = backend.settle(project, strategy="LSS", learned=10)
    lengths = {task: len(each.document) for task, each in zip(project.ids, SAMPLE, strict=False)}
    assert lengths[status["queue"][0]] == max(lengths[task] for task in project.ids[10:])


def test_any_title_works_and_may_change(backend, new_project, ann):
    project = new_project(sample_tasks(20, labelled=5))
    body = {"project": project.id, "url": backend.url, "title": "Mon modèle"}
    row = project.api.call("POST", "/api/ml/", body)
    backend.settle(project)
    assert len(project.predictions("Mon modèle")) == 15
    project.api.call("PATCH", f"/api/ml/{row['id']}", body | {"title": "second"})
    status = backend.fit(project)
    assert ann.next_task(project)["id"] == status["queue"][0]
    assert status["warnings"] == [], "the rows under the old name are ours too"


def test_a_slow_encoder_holds_up_nothing_and_a_restart_carries_on(
    own_backend, new_project, tmp_path
):
    wire = Tripwire(tmp_path)
    wire.arm("hold", "nextspan.encoders.transformer")
    backend = own_backend(**wire.settings)
    project = new_project(sample_tasks(40, labelled=10))
    assert backend.run("connect", "--project", project.id, "--url", backend.url).returncode == 0
    until(wire.tripped)
    assert project.backend()["state"] == "CO", "health and setup answer while the encoder loads"
    assert backend.status(project)["state"] == "working"
    wire.release()
    before = backend.settle(project)
    shards = set(backend.store.root.glob("cache/*/*"))

    family = backend.family()
    backend.web.kill()
    until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family))
    project.label(before["queue"][0])
    wire.arm("hold", "nextspan.encoders.transformer")
    after = backend.start().settle(project, labelled=11)
    assert after["round"] == before["round"] + 1
    assert set(backend.store.root.glob("cache/*/*")) == shards and not wire.tripped()


def test_without_uncertainty_sampling_we_prefill_and_say_so(own_backend, new_project, studio, ann):
    with Relay(studio) as relay:
        relay.intercept = lambda method, path, body, headers: b"Uncertainty" in body and 400
        backend = own_backend(LABEL_STUDIO_URL=f" {relay.url}/ ", NEXTSPAN_TAGGER="lexical")
        project = new_project(sample_tasks(10, labelled=10) + sample_tasks(10))
        backend.connect(project)
        status = backend.settle(project)
        assert "refuses Uncertainty sampling" in status["error"] and status["queue"] == []
        assert backend.log.count("refuses Uncertainty sampling") == 1
        task = ann.next_task(project)
        assert spans_in(task["predictions"][0]["result"]) == spans_in(project.gold(task["id"]))


def test_the_reserve_outlasts_a_stopped_backend(own_backend, new_project, ann, bob):
    texts = [{"text": f"Item {number} went to Anna."} for number in range(RESERVE + 100)]
    project = new_project(sample_tasks(10, labelled=10) + texts)
    backend = own_backend(NEXTSPAN_TAGGER="lexical")
    backend.connect(project)
    queue = backend.settle(project)["queue"]
    backend.stop()
    order = project.order()
    assert order[: len(queue)] == queue and len(order) == len(queue) + RESERVE
    assert bob.next_task(project)["id"] == order[0]
    for expected in order[1:9]:
        task = ann.next_task(project)
        assert task["id"] == expected
        ann.submit(task, [])
    assert project.order() == order and project.settings()["total_annotations_number"] == 18
