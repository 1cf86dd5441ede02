from dataclasses import replace

import pytest

from nextspan.evidence import consensus
from nextspan.model.cache import encoded_batch
from nextspan.review import checklist, team
from nextspan.settings import Method
from nextspan.text.scores import counts_by_label, overall
from nextspan.text.spans import Answer, Span
from tests.support.lessons import EXAMPLES, LABELS, example, flat
from tests.support.teams import answered, careless, two_careful_and_cy


@pytest.fixture
def weigh(cache_dir):
    def with_taggers(examples, labels=LABELS, tagger="dense"):
        recipe = Method(tagger=tagger).recipe
        batch = encoded_batch([each.document for each in examples], recipe.encoding, cache_dir)
        return consensus.weigh(examples, flat(labels), batch, recipe)

    return with_taggers


def f1(found):
    truth = (each.spans for each in EXAMPLES[: len(found)])
    return overall(counts_by_label(truth, (each.spans for each in found))).f1


@pytest.mark.parametrize(
    ("count", "tagger"), [(1, "dense"), (8, "dense"), (40, "dense"), (40, "lexical")]
)
def test_two_careful_people_outweigh_a_careless_one(weigh, count, tagger):
    assert f1(weigh(two_careful_and_cy(EXAMPLES[:count]), tagger=tagger)) == 100


def test_a_careless_person_shows_where_no_task_is_shared(weigh):
    examples = [
        answered(e, **({"cy": careless(e, 1)} if n % 3 == 0 else {"ab"[n % 2]: e.spans}))
        for n, e in enumerate(EXAMPLES[:120])
    ]
    verdicts = weigh(examples)
    assert f1(verdicts) > f1(examples) + 5
    by_task = dict(enumerate(examples)), dict(enumerate(verdicts))
    worst, *others = team.annotators(*by_task)
    assert (worst["source"], worst["stands_out"], worst["error"]["kind"]) == ("cy", True, "missed")
    assert worst["recall"][0] < 60 and worst["recall"][2] < min(row["recall"][1] for row in others)
    listed = checklist.of_a_team(*by_task)
    assert len(listed) > 10 and all(examples[n].spans != EXAMPLES[n].spans for n in listed[:10])
    assert [consensus.exported(*pair) for pair in zip(examples, verdicts, strict=True)] == examples


def test_careful_people_are_left_as_they_are(weigh):
    examples = [answered(e, **{"ab"[n % 2]: e.spans}) for n, e in enumerate(EXAMPLES[:60])]
    verdicts = weigh(examples)
    assert [*map(consensus.learned, examples, verdicts)] == examples
    assert not any(
        "stands_out" in row
        for row in team.annotators(*map(dict, map(enumerate, (examples, verdicts))))
    )
    assert not consensus.is_team([answered(e, ann=e.spans) for e in EXAMPLES])


def test_a_rare_label_that_one_person_knows_is_kept(weigh):
    text = example("Anna took aspirin in Lima.", ("Anna", "Person"), ("Lima", "Place"))
    drug = Span(10, 17, "Drug")
    rare = answered(text, ann=[*text.spans, drug], bob=text.spans, cy=text.spans)
    verdicts = weigh([*two_careful_and_cy(EXAMPLES[:40]), rare], [*LABELS, "Drug"])
    assert {*verdicts[-1].spans} == {*text.spans, drug}


def test_a_ground_truth_is_decisive_and_counts_against_the_others(weigh):
    examples = [
        replace(
            e, answers=[Answer("lead", e.spans, is_truth=True), Answer("a", []), Answer("b", [])]
        )
        for e in EXAMPLES[:12]
    ]
    verdicts = weigh(examples)
    by_task = dict(enumerate(examples)), dict(enumerate(verdicts))
    assert f1(verdicts) == 100 and checklist.of_a_team(*by_task) == []
    assert [row["recall"][0] for row in team.annotators(*by_task)[:2]] == [0, 0]


def test_what_tags_cannot_hold_stays_if_most_gave_it():
    bank = example("Bank of Oslo paid Anna", ("Bank of Oslo", "Organisation"), ("Oslo", "Place"))
    anna = Span(18, 22, "Person")
    both = [*bank.spans, anna]
    (verdict,) = consensus.weigh([answered(bank, a=both, b=both, c=bank.spans[:1])], flat())
    assert verdict.spans == both


def test_blank_texts_and_empty_answers_are_normal():
    examples = [answered(example(text), a=[], b=[]) for text in ("", "It rained.")]
    assert [verdict.spans for verdict in consensus.weigh(examples, flat())] == [[], []]
    assert consensus.weigh(examples[:1], flat())[0].spans == []


def test_agreement_is_by_pair_and_by_label():
    found = team.agreement(dict(enumerate(two_careful_and_cy(EXAMPLES[:40]))))
    pairs = {pair["who"]: pair["f1"] for pair in found["pairs"]}
    assert pairs["ann", "bob"] == 100 and pairs["ann", "cy"] == pairs["bob", "cy"] < 70
    assert found["overlapping"] == 40 > found["disagreeing"] > 20
    assert [row["label"] for row in found["labels"] if 50 < row["f1"] < 95] == sorted(LABELS)
