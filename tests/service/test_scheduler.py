"""The scheduler. The time is always 100."""

import math

import pytest

from nextspan.service.jobs.round import poll_after
from nextspan.service.jobs.table import JOBS, SLOW
from nextspan.service.store import Store, schedule
from nextspan.service.store.schedule import Markers
from nextspan.service.workers import scheduler
from nextspan.service.workers.watch import Watch
from nextspan.settings import Settings

NEVER = math.inf

# Each project's markers and backlog; then the jobs in order, and when the next one falls due.
CASES = {
    "nothing is asked": ([({}, 0)], "", NEVER),
    "an event": ([({"round": 99}, 0)], "round 1", NEVER),
    "a burst gathers": ([({"round": 99.99}, 0)], "", 100.02),
    "a review waits for a pause": ([({"review": 95, "rest-round": 99}, 0)], "", 100.5),
    "but not for ever": ([({"refresh": 80, "rest-round": 99}, 0)], "refresh 1", NEVER),
    "an event waits for the rest": ([({"round": 90, "rest-round": 103}, 0)], "", 103),
    "a poll waits": ([({"poll": 130}, 0)], "", 130),
    "a poll is due": ([({"poll": 99}, 0)], "round 1", NEVER),
    "an event does not wait for a retry": ([({"poll": 130, "round": 99}, 0)], "round 1", NEVER),
    "a job that was cut short": ([({"running-review": 5}, 0)], "review 1", NEVER),
    "texts wait": ([({}, 3)], "encode 1", NEVER),
    "encoding failed": ([({"rest-encode": 104}, 3)], "", 104),
    "kinds have an order": (
        [({"refresh": 1, "review": 2, "cluster": 3, "round": 4}, 1)],
        "round 1, encode 1, cluster 1, review 1, refresh 1",
        NEVER,
    ),
    "a round goes before another project's encoding": (
        [({}, 1), ({"round": 99}, 0)],
        "round 2, encode 1",
        NEVER,
    ),
    "the longest wait goes first": (
        [({"round": 1, "rest-round": 95}, 0), ({"round": 99, "rest-round": 90}, 0)],
        "round 2, round 1",
        NEVER,
    ),
    "an event goes before a poll": (
        [({"poll": 1}, 0), ({"round": 99, "rest-round": 90}, 0)],
        "round 2, round 1",
        NEVER,
    ),
    "what killed a worker goes last": (
        [({"running-round": 1, "crashed-round": 1}, 0), ({}, 1), ({"poll": 99}, 0)],
        "round 3, encode 2, round 1",
        NEVER,
    ),
    "and no event shortens its rest": (
        [({"round": 99, "running-round": 1, "crashed-round": 1, "rest-round": 900}, 0)],
        "",
        900,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_what_is_due(name):
    projects, expected, later = CASES[name]
    jobs, next_time = scheduler.due(
        [
            Markers(id, times | {f"encode-{n}": 0 for n in range(chunks)})
            for id, (times, chunks) in enumerate(projects, 1)
        ],
        [*JOBS],
        100,
    )
    assert ", ".join(f"{kind} {id}" for kind, id in jobs) == expected
    assert next_time == pytest.approx(later)


def test_the_waits():
    assert [JOBS["round"].rest(s) for s in (0, 1, 10, 30, 100)] == [
        0.2,
        0.1,
        10,
        60,
        120,
    ]
    assert [JOBS[kind].rest(10) for kind in SLOW] == [10, 30, 30, 5, 0, 1, 0]
    assert [scheduler.retry_after(n, 30) for n in (1, 2, 5, 9999)] == [2, 4, 30, 30]
    assert [scheduler.rest_after_crash(n) for n in (1, 2, 3, 9999)] == [2, 8, 32, 900]
    assert [poll_after(30, projects) for projects in (0, 5, 50)] == [30, 30, 300]


def test_a_watch_reads_the_projects_only_when_it_is_woken(tmp_path, monkeypatch):
    store, read, markers_of = Store(tmp_path), [], schedule.markers_of
    monkeypatch.setattr(
        schedule, "markers_of", lambda each: read.append(each.id) or markers_of(each)
    )
    project, watch = store.project(1), Watch(Settings(data_dir=tmp_path), [*JOBS])
    schedule.mark(project, "poll", 3600)
    assert [watch.free_jobs() for _ in range(9)] == [[]] * 9 and read == [1]
    schedule.ask(project, "review")
    assert watch.free_jobs() == [("review", 1)]
    with project.locked("review"):
        assert schedule.take(project, "review") and watch.free_jobs() == []
    schedule.wake_workers(store)
    assert watch.free_jobs() == [("review", 1)], "it was taken, and never finished"
