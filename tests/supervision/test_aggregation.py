from dataclasses import replace

import pytest

from nextspan.core import Answer, Labels, Span
from nextspan.core.scores import counts_by_label, overall
from nextspan.evaluation import review_list, team
from nextspan.models.batch import encoded_batch
from nextspan.settings import Method
from nextspan.supervision import aggregation
from tests.support.datasets import EXAMPLES, LABELS, example, flat
from tests.support.teams import answered, careless, two_careful_and_cy


@pytest.fixture
def aggregate_all(cache_dir):
    def with_taggers(examples, labels=LABELS, tagger="dense"):
        spec = Method(tagger=tagger).spec
        batch = encoded_batch([each.document for each in examples], spec.encoding, cache_dir)
        return aggregation.aggregate_all(examples, flat(labels), batch, spec)

    return with_taggers


def f1(found):
    truth = (each.spans for each in EXAMPLES[: len(found)])
    return overall(counts_by_label(truth, (each.labels.spans for each in found))).f1


@pytest.mark.parametrize(
    ("count", "tagger"), [(1, "dense"), (8, "dense"), (40, "dense"), (40, "lexical")]
)
def test_two_careful_people_outweigh_a_careless_one(aggregate_all, count, tagger):
    assert f1(aggregate_all(two_careful_and_cy(EXAMPLES[:count]), tagger=tagger)) == 100


def test_a_careless_person_shows_where_no_task_is_shared(aggregate_all):
    examples = [
        answered(e, **({"cy": careless(e, 1)} if n % 3 == 0 else {"ab"[n % 2]: e.spans}))
        for n, e in enumerate(EXAMPLES[:120])
    ]
    aggregated = aggregate_all(examples)
    assert f1(aggregated) > f1(examples) + 5
    by_task = dict(enumerate(examples)), dict(enumerate(aggregated))
    worst, *others = team.annotators(*by_task)
    assert (worst["source"], worst["stands_out"], worst["error"]["kind"]) == ("cy", True, "missed")
    assert worst["recall"][0] < 60 and worst["recall"][2] < min(row["recall"][1] for row in others)
    listed = review_list.of_a_team(*by_task)
    assert len(listed) > 10 and all(examples[n].spans != EXAMPLES[n].spans for n in listed[:10])
    assert [
        aggregation.exported(*pair) for pair in zip(examples, aggregated, strict=True)
    ] == examples


def test_careful_people_are_left_as_they_are(aggregate_all):
    examples = [answered(e, **{"ab"[n % 2]: e.spans}) for n, e in enumerate(EXAMPLES[:60])]
    aggregated = aggregate_all(examples)
    assert [*map(aggregation.learned, examples, aggregated)] == examples
    assert not any(
        "stands_out" in row
        for row in team.annotators(*map(dict, map(enumerate, (examples, aggregated))))
    )
    assert not aggregation.is_team([answered(e, ann=e.spans) for e in EXAMPLES])


def test_a_rare_label_that_one_person_knows_is_kept(aggregate_all):
    text = example("Anna took aspirin in Lima.", ("Anna", "Person"), ("Lima", "Place"))
    drug = Span(10, 17, "Drug")
    rare = answered(text, ann=[*text.spans, drug], bob=text.spans, cy=text.spans)
    aggregated = aggregate_all([*two_careful_and_cy(EXAMPLES[:40]), rare], [*LABELS, "Drug"])
    assert {*aggregated[-1].labels.spans} == {*text.spans, drug}


def test_a_ground_truth_is_decisive_and_counts_against_the_others(aggregate_all):
    examples = [
        replace(
            e,
            answers=[
                Answer("lead", Labels(e.spans), is_truth=True),
                Answer("a", Labels([])),
                Answer("b", Labels([])),
            ],
        )
        for e in EXAMPLES[:12]
    ]
    aggregated = aggregate_all(examples)
    by_task = dict(enumerate(examples)), dict(enumerate(aggregated))
    assert f1(aggregated) == 100 and review_list.of_a_team(*by_task) == []
    assert [row["recall"][0] for row in team.annotators(*by_task)[:2]] == [0, 0]


def test_what_tags_cannot_hold_stays_if_most_gave_it():
    bank = example("Bank of Oslo paid Anna", ("Bank of Oslo", "Organisation"), ("Oslo", "Place"))
    anna = Span(18, 22, "Person")
    both = [*bank.spans, anna]
    (aggregate,) = aggregation.aggregate_all(
        [answered(bank, a=both, b=both, c=bank.spans[:1])], flat()
    )
    assert aggregate.labels.spans == both


def test_blank_texts_and_empty_answers_are_normal():
    examples = [answered(example(text), a=[], b=[]) for text in ("", "It rained.")]
    assert [
        aggregate.labels.spans for aggregate in aggregation.aggregate_all(examples, flat())
    ] == [
        [],
        [],
    ]
    assert aggregation.aggregate_all(examples[:1], flat())[0].labels.spans == []


def test_agreement_is_by_pair_and_by_label():
    found = team.agreement(dict(enumerate(two_careful_and_cy(EXAMPLES[:40]))))
    pairs = {pair["who"]: pair["f1"] for pair in found["pairs"]}
    assert pairs["ann", "bob"] == 100 and pairs["ann", "cy"] == pairs["bob", "cy"] < 70
    assert found["overlapping"] == 40 > found["disagreeing"] > 20
    assert [row["label"] for row in found["labels"] if 50 < row["f1"] < 95] == sorted(LABELS)
