"""The order and the prediction index, against a dictionary; tests/live uses Label Studio."""

import pytest

from nextspan.labelstudio.api.client import LabelStudioError
from nextspan.labelstudio.api.ordering import RESERVE, Order
from nextspan.labelstudio.api.prediction_index import PredictionIndex
from nextspan.labelstudio.api.predictions import Predictions
from nextspan.labelstudio.results.signature import signed
from tests.support.studio import region

OUR_SPAN = [region(0, 4, "A") | {"id": "ns-0-4-of1"}]


class Rows(dict):
    """By id."""

    def add(self, row):
        id = max(self, default=0) + 1
        self[id] = row | {"id": id}
        return self[id]

    def call(self, method, path, body):
        if "import" in path:
            return {"created": len([*map(self.add, body)])}
        if method == "POST":
            return self.add(body)
        if (id := int(path.split("/")[-2])) not in self:
            raise LabelStudioError("gone", 404)
        return self[id].update(body)

    def task_pages(self, *_):
        yield [{"id": row["task"], "predictions": [row]} for row in self.values()]

    def served(self):
        return [row["task"] for row in sorted(self.values(), key=lambda row: row["score"])]


@pytest.fixture
def order():
    return Order(Predictions(Rows(), 1, PredictionIndex(titles=["ours"], total=0)), "ours")


def test_a_queue_leads_its_reserve_which_leads_the_last_queue(order):
    rows = order.predictions.client
    order.lead_with({1: [], 2: []}, 1)
    order.lead_with({3: OUR_SPAN, 2: []}, 2)
    order.top_up(order.reserve([3, 2], [2, 5, 4], [9]), {5: OUR_SPAN}, 2)
    assert rows.served() == [3, 2, 5, 4, 1, 9] and order.predictions.index.total == 6
    fresh = {row.task for row in order.predictions.index.rows.values() if row.round == 2}
    assert fresh == {3, 2, 5}
    assert not order.demote({3}) and rows.served() == [2, 5, 4, 1, 3, 9]
    assert len(order.reserve([], range(5000), [])) == RESERVE


def test_a_deleted_row_is_written_again_and_demoting_takes_turns(order):
    rows = order.predictions.client
    order.lead_with(dict.fromkeys(range(30), []), 1)
    del rows[1]
    order.lead_with({0: []}, 2)
    assert rows.served() == [*range(30)]
    assert [order.demote(range(30)) for _ in range(3)] == [True, False, False]


def test_the_order_holds_after_many_rounds(order):
    for round in range(3000):
        order.lead_with({round % 3: [], 9: []}, round)
        assert order.predictions.client.served()[:2] == [round % 3, 9]


@pytest.mark.parametrize(
    ("version", "result", "score", "ours"),
    [
        ("ours", OUR_SPAN, None, True),
        ("ours", [], signed(0.5), True),
        ("older-live", [], 1.0, True),
        ("ours", [region(0, 4, "A")], 0.5, False),
        ("ours", [region(0, 4, "A")], signed(0.5), True),  # all that it holds is passed on
        ("ours", [*OUR_SPAN, {"type": "relation", "from_id": "a", "to_id": "b"}], None, True),
        ("older", [], 0.5, False),
        ("ours", [], None, False),
        ("ours", {"odd": 1}, 0.9, False),
        ("theirs", OUR_SPAN, signed(0.5), False),
    ],
)
def test_a_name_does_not_make_a_row_ours(version, result, score, ours):
    row = {"id": 1, "model_version": version, "result": result, "score": score}
    assert PredictionIndex(titles=["older", "ours"]).owns(row) == ours
