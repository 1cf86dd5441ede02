"""What a round writes to Label Studio while a team is at work."""

from tests.support.datasets import EXAMPLES
from tests.support.standin import Served


def test_a_teams_open_tasks_cost_no_request_and_everyone_is_served_from_the_newest_queue(tmp_path):
    served, opened = Served(tmp_path, EXAMPLES[:200], 20), {}
    queue = served.settle()["queue"]
    for turn in range(8):
        for person in range(2, 8):
            if person in opened:
                served.label(opened.pop(person), completed_by=person, updated_by=person)
            free = (
                row["task"] for row in served.studio.order() if row["task"] not in opened.values()
            )
            opened[person] = next(free)
            assert turn < 4 or opened[person] in queue
        served.studio.calls.clear()
        queue = served.settle()["queue"]
        order = [row["task"] for row in served.studio.order()]
        free = [task for task in order if task in queue or task not in opened.values()]
        assert free[: len(queue)] == queue
    assert not {*queue} & {*opened.values()}
    assert sum(method != "GET" for method, *_ in served.studio.calls) <= len(queue) == 8
