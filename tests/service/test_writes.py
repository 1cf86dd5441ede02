"""Each prediction that we write costs Label Studio a request, so a round writes few."""

from nextspan.service.round import publish
from nextspan.service.store.records import SyncCursor
from nextspan.service.sync.changes import Sync
from tests.support.datasets import EXAMPLES
from tests.support.standin import Served


def writes(served):
    return [path for method, path, _ in served.studio.calls if method != "GET"]


def test_a_teams_waiting_tasks_keep_their_places_while_they_are_among_the_best(tmp_path):
    served = Served(tmp_path, EXAMPLES)
    for id in range(1, 101):
        served.label(id, completed_by=1 + id % 10)
    served.settle()
    written = []
    for person in range(1, 7):
        served.label(served.studio.order()[0]["task"], completed_by=person)
        served.studio.calls.clear()
        queue = served.settle()["queue"]
        written.append(len(writes(served)))
        order = [row["task"] for row in served.studio.order()]
        assert len(queue) == 10 and queue == [task for task in order if task in queue]
        assert set(queue) <= set(order[: len(queue) + 10]), "only open tasks lie between them"
    assert sum(written) < 6 * 8


def test_nothing_is_imported_into_a_large_project_of_which_little_is_read(tmp_path, monkeypatch):
    def first_page(self):
        next(self._pages(size=50))
        return False

    monkeypatch.setattr(publish, "_MOST_IMPORTED_INTO", 100)
    monkeypatch.setattr(Sync, "_read_new", first_page)
    served = Served(tmp_path, EXAMPLES, 10)
    served.run("round")
    assert served.status()["tasks"] == 50 and SyncCursor.of(served.project).tasks == len(EXAMPLES)
    assert len(served.studio.order()) > 30
    assert not any("import" in path for path in writes(served))
