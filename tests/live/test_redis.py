"""The same loop through RQ, on a real Redis."""

import json
import zlib
from collections import Counter
from pathlib import Path

import psutil
import pytest
from rq import Worker
from rq.serializers import JSONSerializer

from tests.live.test_browser import test_two_annotators_label_in_our_order as the_live_loop
from tests.live.test_faults import recovering, stays
from tests.support.faults import RedisServer
from tests.support.studio import sample_tasks
from tests.support.waiting import until

PAPER = Path(__file__).parents[2] / "docker" / "paper.env"


@pytest.fixture
def redis():
    with RedisServer() as server:
        yield server


def test_the_papers_system_on_two_workers(
    own_backend, redis, new_project, browser, ann, bob, tiny_encoder
):
    settings = dict(line.split("=") for line in PAPER.read_text().splitlines() if line[0] != "#")
    backend, made = own_backend(REDIS_URL=redis.url, NEXTSPAN_ENCODER=tiny_encoder, **settings), []
    workers = [backend.spawn("worker") for _ in range(2)]

    def project_with_an_estimate(*arguments):
        made.append(new_project(*arguments))
        return made[0]

    the_live_loop(backend, project_with_an_estimate, browser, ann, bob)
    until(lambda: backend.store.project(made[0].id).db.read("positive_set"))
    status = backend.fit(made[0])
    assert (status["strategy"], status["warnings"]) == ("dpTE", [])
    assert all(each.poll() is None for each in workers) and "is restarted" not in backend.log


def test_redis_is_restarted_and_emptied(own_backend, redis, new_project):
    settings = {"NEXTSPAN_TAGGER": "lexical", "NEXTSPAN_STRATEGY": "hybrid"}
    backend = own_backend(REDIS_URL=redis.url, **settings)
    project = new_project(sample_tasks(40, labelled=10))
    backend.connect(project)
    (key,) = until(lambda: redis.client.keys("rq:job:round*"))
    data, timeout = redis.client.hmget(key, "data", "timeout")
    assert json.loads(zlib.decompress(data))[2] == ["round", project.id]
    assert timeout == b"-1", "encoding may take any time"
    assert "nextspan worker" in backend.run("doctor").stdout
    redis.client.flushall()
    backend.spawn("worker")
    assert backend.settle(project)["strategy"] == "hybrid"

    with recovering(backend, project) as label:
        redis.__exit__()
        queue = label()
        assert "REDIS_URL" in backend.wait(project, state="failed")["error"]
        stays(backend, project, queue)
        redis.__enter__()
        assert "Workers: 1." in backend.run("doctor").stdout
    for _ in range(3):
        with recovering(backend, project) as label:
            label()
            redis.client.flushall()
    assert "is restarted" not in backend.log, "five rounds ran on one worker"


def test_rounds_stay_with_one_worker_until_it_is_gone(own_backend, redis, new_project):
    backend = own_backend(REDIS_URL=redis.url, NEXTSPAN_TAGGER="lexical")
    backend.spawn("worker"), backend.spawn("worker")
    until(lambda: "Workers: 2." in backend.run("doctor").stdout)
    project = new_project(sample_tasks(40, labelled=10))
    backend.connect(project)
    backend.settle(project)

    def jobs_done():
        workers = Worker.all(redis.client, serializer=JSONSerializer)
        quick = (each for each in workers if any("round" in name for name in each.queue_names()))
        return Counter({each.pid: each.successful_job_count for each in quick})

    before = jobs_done()
    for _ in range(4):
        backend.fit(project)
    (pid,) = jobs_done() - before
    (parent,) = (each for each in backend.processes if each.pid == psutil.Process(pid).ppid())
    parent.kill()
    until(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie")
    assert backend.fit(project)["warnings"] == []
    until(lambda: not redis.client.keys("rq:job:round*"))
