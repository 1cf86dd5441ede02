"""A young team: nobody is ranked or overruled before the evidence can tell, and rulings end."""

import pytest

from nextspan.core import Answer, Document, Example, Labels, Span
from nextspan.evaluation.review_list import team_items
from nextspan.service.context import Context
from nextspan.supervision.aggregation import AggregatedLabels
from tests.support.datasets import EXAMPLES
from tests.support.standin import Served, lines_of

CARELESS = {"Person": "Person"}  # and misses the other labels


def team(folder, shared):
    served = Served(folder, EXAMPLES[:60])
    for id in range(1, shared + 1):
        served.label(id, completed_by=1)
        served.label(id, CARELESS, completed_by=2)
    served.settle("aggregate")
    served.settle("review")
    return served


def exported(served):
    lines = lines_of(served.export()[1] / "labelled.jsonl")
    return {e["id"]: [(s["start"], s["end"], s["label"]) for s in e["spans"]] for e in lines}


def test_with_few_shared_tasks_nobody_is_ranked_and_no_span_is_dropped(tmp_path):
    served = team(tmp_path, 25)
    assert exported(served) == {id: [s.key for s in served.gold[id].spans] for id in range(1, 26)}
    people = served.routes.get("/projects/1?view=people").text
    assert "Least reliable" not in people and people.count("Too little to judge yet") == 2


def test_a_newcomers_one_odd_answer_is_learned_as_it_is(tmp_path):
    served = Served(tmp_path, EXAMPLES[:60], 40, tagger="quick")
    served.label(
        41, dict.fromkeys(("Person", "Organisation", "Place"), "Organisation"), completed_by=2
    )
    served.settle("aggregate")
    learned = Context(served.project, served.settings).load_data().labelled[41]
    assert {span.label for span in learned.spans} == {"Organisation"}
    assert {span.label for span in served.gold[41].spans} != {"Organisation"}


@pytest.mark.parametrize("change", ["corrects", "empties", "adds", "only saves"])
def test_a_ruling_ends_when_someone_changes_the_tasks_labels(tmp_path, change):
    served = team(tmp_path, 12)
    items = served.project.db.read("review")["items"]
    task = next(item["task"] for item in items if len(served.gold[item["task"]].spans) > 1)
    served.routes.post("/projects/1/settled", json={"task": task, "annotator": "2"})
    served.settle()
    assert {label for *_, label in exported(served)[task]} <= {"Person"}

    first, chosen = served.studio.tasks[task]["annotations"]
    if change == "adds":
        served.label(task, completed_by=3)
    else:
        changed = chosen if change == "empties" and chosen["result"] else first
        result = {"corrects": first["result"][1:], "empties": []}.get(change, first["result"])
        changed |= {"result": result, "updated_at": served.studio.now()}
        served.studio.edit(task)
    served.settle("aggregate")
    served.settle("review")
    counted = Context(served.project, served.settings).load_data().answers.counted[task]
    review = served.routes.get("/projects/1?view=review").text
    is_settled = change == "only saves"
    assert (
        any(each.ground_truth for each in counted)
        == (f"Undo for task {task}" in review)
        == is_settled
    )
    assert not (is_settled and f'id="task-{task}"' in review)


def test_an_item_shows_and_marks_every_place_where_answers_differ():
    text = f"Anna met Bob. {'Nothing happened. ' * 40}Then Cy left."
    anna, bob, cy = Span(0, 4, "P"), Span(9, 12, "P"), Span(text.index("Cy"), len(text) - 6, "P")
    answers = [Answer("1", Labels([anna, bob, cy])), Answer("2", Labels([anna]))]
    example = Example(Document.from_text(text), answers[0].labels, answers)
    (item,) = team_items([1], {1: example}, {1: AggregatedLabels(answers[0].labels)})
    for _, runs in item["answers"]:
        assert [run.text for run in runs if run.is_contested] == ["Bob", "Cy"]
        assert len("".join(run.text for run in runs)) < len(text)
