"""A made-up tagger, whose errors follow its uncertainty by a rule that the estimate is not told."""

import numpy as np
from scipy.special import expit

from nextspan.core import Span
from nextspan.core.passages.joining import example_within
from nextspan.core.scores import Counts
from nextspan.evaluation.calibration import FLAWLESS, Calibration, CheckedPrediction
from nextspan.evaluation.cut_spans import cut_spans
from nextspan.evaluation.error_estimate import (
    Errors,
    expected_errors,
    has_enough,
    places_by_cell,
    upper_limit_weight,
)
from nextspan.evaluation.held_out import CELLS, ODDS, HeldOutPrediction, from_decodings
from nextspan.models import Batch
from nextspan.models.crf.decoding import Decoding
from tests.support.datasets import example, flat

PEOPLE = Errors.known(Counts(200, 200, 200))


def tasks(rng, count, level, doubt=-3):
    """Each with two spans and twenty tokens: its held-out prediction, and its errors by cell."""
    for _ in range(count):
        odds = np.append(rng.normal(doubt, 2, 2), rng.normal(doubt - 4, 2, 20))
        steps = np.searchsorted(ODDS[:-1], odds)
        cells = steps + 2 * len(ODDS) * (np.arange(22) >= 2)
        errors = np.bincount(cells, rng.random(22) < expit(level + 0.7 * ODDS[steps]), CELLS)
        yield HeldOutPrediction([Span(0, 1, "A")] * 2, bytes(cells.tolist()), 100), errors


def checks(made, drawn, way="unaided"):
    return [
        CheckedPrediction(np.bincount([*each.cells], minlength=CELLS), errors, 100, drawn, way)
        for each, errors in made
    ]


def outcome(rng, known, level):
    pool, errors = zip(*tasks(rng, 300, level), strict=True)
    wrong, missed = np.sum(errors, axis=0).reshape(2, -1).sum(axis=1)
    true = 200 * (800 - wrong) / (1600 - wrong + missed)
    found = expected_errors(Calibration(known, places_by_cell(pool), 100), pool, FLAWLESS).errors
    return true, found._replace(upper_limit_weight=upper_limit_weight(known)).plus(
        PEOPLE
    ).estimate()


def test_the_interval_holds_whatever_the_level():
    rng, held = np.random.default_rng(0), []
    for level in np.linspace(-1, 1, 40):
        known = checks(tasks(rng, 90, level), False) + checks(tasks(rng, 10, level), True)
        true, stated = outcome(rng, known, level)
        held.append(stated.low <= true <= stated.high)
        assert stated.high - stated.low < 14
    assert np.mean(held) >= 0.8


def test_the_interval_holds_a_tagger_that_has_improved_since_its_first_checks():
    rng = np.random.default_rng(0)
    true, stated = outcome(rng, checks(tasks(rng, 12, 1), False), -3)
    assert stated.f1 + 5 < true < stated.high


def test_random_tasks_overrule_people_who_accept_whatever_they_are_shown():
    rng = np.random.default_rng(0)
    known = checks(tasks(rng, 400, -20), False, "aided") + checks(tasks(rng, 40, 0), True)
    true, stated = outcome(rng, known, 0)
    assert stated.low < true < 90
    pool = places_by_cell([prediction for prediction, _ in tasks(rng, 300, 0)])
    careful, careless = Calibration(known, pool, 100).log_likelihood(np.array([0, 0.99]))
    assert careless > careful + 10


def test_errors_that_a_fine_tuned_model_mends_are_not_taken_for_kept_ones():
    rng = np.random.default_rng(0)
    pool = places_by_cell([prediction for prediction, _ in tasks(rng, 300, 0)])
    drawn = checks(tasks(rng, 100, 0), True)
    chosen = checks(tasks(rng, 1000, 0.2, doubt=0), False, "aided")
    odds = np.tile(ODDS, 4)
    unmended = np.where(odds > 0, 0.5 / expit(0.7 * odds), 1)  # a span errs half the time at most

    def log_odds_of_keeping(share, *, kept, is_tuned):
        corrected = [check._replace(errors=(1 - kept) * check.errors) for check in chosen]
        known = [
            check._replace(errors=unmended * check.errors, is_tuned=is_tuned)
            for check in (*corrected, *drawn)
        ]
        careful, careless = Calibration(known, pool, 100).log_likelihood(np.array([0, share]))
        return careless - careful

    assert log_odds_of_keeping(0.4, kept=0, is_tuned=False) > 3
    assert log_odds_of_keeping(0.4, kept=0, is_tuned=True) < 0
    assert log_odds_of_keeping(0.8, kept=0.8, is_tuned=True) > 3


def test_a_prediction_that_an_earlier_release_stored_had_no_fine_tuned_model():
    tuned = HeldOutPrediction([Span(0, 1, "A")], b"\0\1", 7, is_tuned=True)
    assert HeldOutPrediction.from_json(tuned.as_json()) == tuned
    assert HeldOutPrediction.from_json([[[0, 1, "A"]], "0001", 7]) == tuned._replace(is_tuned=False)


def test_few_checks_say_nothing_nor_do_those_of_a_much_surer_tagger():
    rng = np.random.default_rng(0)
    known = checks(tasks(rng, 100, 0, doubt=-8), False)
    assert has_enough(known) and not has_enough(known[:4])
    alike, unsure = ([p for p, _ in tasks(rng, 100, 0, doubt)] for doubt in (-8, -2))
    assert Calibration(known, places_by_cell(alike), 100).covers_the_pool
    assert not Calibration(known, places_by_cell(unsure), 100).covers_the_pool


def test_spans_that_meet_at_a_passages_edge_may_be_errors():
    text = "It ends here . It goes on . Bob left ."
    whole = example(text, ("ends here . It goes", "Clause"), ("left", "Clause"))
    passages = [example_within(whole, *offsets) for offsets in ((0, 14), (15, 27), (28, 38))]
    assert cut_spans(passages).meetings == 1 and np.median(cut_spans(passages).errors.total) > 2
    assert not cut_spans([whole]).errors.total.any()


def test_a_wrong_edge_is_a_wrong_span_and_a_missed_one():
    truth = example("Anna Lee met Bob", ("Anna Lee", "A"), ("Bob", "A"))
    given = np.array([1, 0, 0, 1])
    marginals = 0.85 * np.eye(3)[given] + 0.05
    batch = Batch.of([truth.document])
    (found,) = from_decodings(batch, [Decoding.by_viterbi(*flat("A"), given, marginals, batch)], 5)
    places, errors = (
        x.reshape(2, -1).sum(axis=1)
        for x in HeldOutPrediction.from_json(found.as_json()).outcome(truth)
    )
    assert (places.tolist(), errors.tolist()) == ([2, 4], [1, 1])
