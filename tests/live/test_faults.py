"""Each fault leaves the last queue in place, is named, mends itself, and changes no annotation."""

import contextlib
import resource
import shutil
import signal

import pytest

from nextspan.demo.run import has_started
from tests.support.faults import Relay, Tripwire
from tests.support.studio import Person, sample_tasks
from tests.support.waiting import until


@pytest.fixture
def going(own_backend, new_project):
    """Starts a backend, and a project that has had a round."""

    def start(**settings):
        backend = own_backend(
            **{"NEXTSPAN_TAGGER": "lexical", "NEXTSPAN_POLL_SECONDS": 2} | settings
        )
        project = new_project(sample_tasks(40, labelled=10))
        backend.connect(project)
        backend.settle(project)
        return backend, project

    return start


@contextlib.contextmanager
def recovering(backend, project):
    """Lends a function that labels a task, and checks afterwards that nothing was lost."""
    before, work = backend.status(project), []

    def label():
        project.label(before["queue"][0])
        work.append(project.users_work())
        return before["queue"]

    yield label
    after = backend.settle(project, labelled=before["labelled"] + 1, error=None)
    assert [project.users_work()] == work
    waiting = set(project.ids) - {task["id"] for task in work[0] if task["annotations"]}
    assert [task for task in project.order() if task in waiting][:5] == after["queue"][:5]
    assert len(project.order()) == len(set(project.order()))


def stays(backend, project, queue):
    assert backend.status(project)["queue"] == queue == project.order()[: len(queue)]
    assert backend.predict(project, project.data[project.ids[0]]) != [[]]


def test_a_worker_dies_while_training_and_while_publishing(going, tmp_path):
    wire = Tripwire(tmp_path)
    backend, project = going(**wire.settings, NEXTSPAN_POLL_SECONDS=3600)
    for stage, moment, ending in (
        ("training", "weights.npz", "SIGSEGV"),
        ("publishing", "backup", "SIGKILL"),
    ):
        with recovering(backend, project) as label:
            # The next worker would mend it within seconds, perhaps before we have looked.
            wire.arm(ending, moment, worker=backend.worker().pid, then_hold="locks/predictions")
            queue = label()
            failed = backend.wait(project, state="failed")
            assert f"died during a round, while {stage}" in failed["error"]
            assert failed["queue"] == queue
            assert backend.predict(project, project.data[project.ids[0]]) != [[]]
            wire.release()


def test_a_round_that_kills_every_worker_starves_no_other_project(going, new_project, tmp_path):
    wire = Tripwire(tmp_path)
    backend, deadly = going(**wire.settings, NEXTSPAN_POLL_SECONDS=3600)
    wire.arm("crash", f"/{deadly.id}/locks/predictions")
    deadly.label(deadly.ids[20])
    assert "while reading" in backend.wait(deadly, state="failed")["error"]
    other = new_project(sample_tasks(20, labelled=5))
    backend.connect(other)
    backend.settle(other, labelled=5)
    assert backend.status(deadly)["state"] == "failed"


def test_ctrl_c_during_a_round_is_no_fault(going, tmp_path):
    wire = Tripwire(tmp_path)
    backend, project = going(**wire.settings)
    with recovering(backend, project) as label:
        wire.arm("hold", "weights.npz", worker=backend.worker().pid)
        label()
        until(wire.tripped)
        family = backend.family()
        for member in family:  # as a terminal does
            member.send_signal(signal.SIGINT)
        until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family))
        wire.release()
        backend.start()
        assert has_started(f"{backend.url}/api/projects/{project.id}")
    assert backend.status(project)["last_fault"] is None


def test_the_web_process_dies(going, ann):
    backend, project = going()
    with recovering(backend, project) as label:
        backend.web.kill()
        queue = label()
        assert ann.next_task(project)["id"] == queue[1]
        backend.start()


def test_label_studio_goes_away_and_comes_back(going, studio):
    with Relay(studio) as relay:
        backend, project = going(LABEL_STUDIO_URL=relay.url)
        with recovering(backend, project) as label, relay.down():
            backend.wait(project, state="failed")
            queue = label()
            error = backend.wait(project, lambda s: "Cannot reach" in s["error"], "failed")["error"]
            assert "LABEL_STUDIO_URL" in error and "container" in error
            stays(backend, project, queue)
    assert 'nextspan_errors_total{job="round"' in backend.get("/metrics").text


def test_the_disk_fills_up(going, tmp_path):
    wire = Tripwire(tmp_path)
    backend, project = going(**wire.settings)
    backend.settle(project, refreshing=False, reviewing=False)  # so that the round meets it first
    with recovering(backend, project) as label, wire.full_disk(backend.store.root):
        queue = label()
        assert "disk is full" in backend.wait(project, state="failed")["error"]
        stays(backend, project, queue)


def test_a_write_is_cut_short(going):
    backend, project = going()
    worker, unlimited = backend.worker(), resource.RLIM_INFINITY
    with recovering(backend, project) as label:
        worker.rlimit(resource.RLIMIT_FSIZE, (5000, unlimited))
        queue = label()
        assert "disk is full" in backend.wait(project, state="failed")["error"]
        stays(backend, project, queue)
        worker.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))


def test_a_cache_file_and_a_model_file_are_damaged(going):
    backend, project = going(NEXTSPAN_TAGGER="dense", NEXTSPAN_POLL_SECONDS=3600)
    for pattern, named in (
        ("cache/*/*/vectors.npy", "cache"),
        ("projects/*/models/*/*.npz", "tagger"),
    ):
        queue, path = backend.fit(project)["queue"], max(backend.store.root.glob(pattern))
        with recovering(backend, project) as label:
            path.write_bytes(path.read_bytes()[:300])
            stays(backend, project, queue)
            label()
        message = backend.status(project)["last_fault"]["message"]
        assert named in message and "damaged" in message
    assert len([*backend.store.root.glob("projects/*/models/*")]) <= 4, "old models are pruned"


def test_fifty_events_make_one_round_and_a_lost_one_is_learned(going, tmp_path):
    wire = Tripwire(tmp_path)
    backend, project = going(**wire.settings)
    before = backend.status(project)["round"]
    project.mute()
    wire.arm("hold", "weights.npz", worker=backend.worker().pid)
    project.label(project.ids[20])
    until(wire.tripped)
    project.label(project.ids[21])
    for _ in range(50):
        backend.post("/webhook", {"action": "START_TRAINING", "project": {"id": project.id}})
    wire.release()
    assert backend.settle(project, labelled=12)["round"] == before + 2


def test_a_personal_token_may_expire_and_a_wrong_one_is_named(going, studio, own_backend):
    token = Person(studio).post("/api/token/")["token"]
    with Relay(studio) as relay:
        backend, project = going(LABEL_STUDIO_URL=relay.url, LABEL_STUDIO_API_KEY=token)
        expired = []

        def expire_mid_round(method, path, body, headers):
            if method == "PATCH" and not expired:
                expired.append(headers["Authorization"])
            return headers.get("Authorization") in expired and 401

        relay.intercept = expire_mid_round
        with recovering(backend, project) as label:
            label()
        assert relay.calls.count(("POST", "/api/token/refresh/")) >= 2 and expired
        assert backend.status(project)["last_fault"] is None
        relay.intercept = lambda *_: 401  # it is revoked
        backend.post("/fit", {"project": project.id})
        refusal = backend.wait(project, state="failed")["error"]
    assert "LABEL_STUDIO_API_KEY" in refusal and "restart `nextspan serve`" in refusal
    wrong = backend.run("serve", LABEL_STUDIO_URL=studio.url, LABEL_STUDIO_API_KEY="0" * 40)
    assert wrong.returncode == 1 and "refused the token" in wrong.stderr
    logs = backend.log + wrong.stderr
    assert not any(secret in logs for secret in (token, "0" * 40, "Marie Curie"))


def test_a_restored_data_folder_still_leads_the_order(going, tmp_path):
    backend, project = going()
    backend.stop()
    shutil.copytree(backend.store.root, tmp_path / "backup")
    backend.start()
    with recovering(backend, project) as label:
        label()
    with recovering(backend, project) as label:
        backend.stop()
        shutil.rmtree(backend.store.root)
        (tmp_path / "backup").rename(backend.store.root)
        label()
        backend.start()
