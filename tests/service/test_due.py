"""The scheduler. The time is always 100."""

import math

import pytest

from nextspan.service.project import agenda
from nextspan.service.project.agenda import KINDS, Facts
from nextspan.service.project.folder import Store
from nextspan.service.workers import due
from nextspan.service.workers.watch import Watch

NEVER = math.inf

# Each project's markers and slices; then the jobs in order, and when the next one falls due.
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
        [({"refresh": 1, "review": 2, "estimate": 3, "round": 4}, 1)],
        "round 1, encode 1, estimate 1, review 1, refresh 1",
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
    jobs, next_time = due.due([Facts(id, *each) for id, each in enumerate(projects, 1)], KINDS, 100)
    assert ", ".join(f"{kind} {id}" for kind, id in jobs) == expected
    assert next_time == pytest.approx(later)


def test_the_waits():
    assert [due.rest_after("round", s) for s in (0, 1, 10, 30, 100)] == [0.2, 0.1, 10, 60, 120]
    assert [due.rest_after(kind, 10) for kind in agenda.SLOW] == [10, 30, 30, 5, 0]
    assert [due.retry_after(n, 30) for n in (1, 2, 5, 9999)] == [2, 4, 30, 30]
    assert [due.rest_after_crash(n) for n in (1, 2, 3, 9999)] == [2, 8, 32, 900]
    assert [due.poll_after(30, projects) for projects in (0, 5, 50)] == [30, 30, 300]


def test_a_watch_reads_the_projects_only_when_the_bell_rings(tmp_path, monkeypatch):
    store, read, facts_of = Store(tmp_path), [], agenda.facts_of
    monkeypatch.setattr(agenda, "facts_of", lambda each: read.append(each.id) or facts_of(each))
    project, watch = store.project(1), Watch(store, KINDS)
    agenda.poll_in(project, 3600)
    assert [watch.free_jobs() for _ in range(9)] == [[]] * 9 and read == [1]
    agenda.ask(project, "review")
    assert watch.free_jobs() == [("review", 1)]
    with project.locked("review"):
        assert agenda.take(project, "review") and watch.free_jobs() == []
    agenda.ring(store)
    assert watch.free_jobs() == [("review", 1)], "it was taken, and never finished"
