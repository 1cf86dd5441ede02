"""A made-up tagger, whose errors follow its doubts by a rule that the forecast is not told."""

import numpy as np
from scipy.special import expit

from nextspan.core import Span
from nextspan.core.scores import Counts
from nextspan.evaluation.error_estimate import CheckedPrediction, estimate_errors
from nextspan.evaluation.held_out import CELLS, ODDS, HeldOutPrediction, from_decodings
from nextspan.models import Batch
from nextspan.models.crf.decoding import Decoding
from tests.support.datasets import example, flat

PEOPLE = Counts(200, 200, 200)


def tasks(rng, count, level, doubt=-3):
    """Each with two spans and twenty tokens: its held-out prediction, and its errors by cell."""
    for _ in range(count):
        odds = np.append(rng.normal(doubt, 2, 2), rng.normal(doubt - 4, 2, 20))
        steps = np.searchsorted(ODDS[:-1], odds)
        cells = steps + 2 * len(ODDS) * (np.arange(22) >= 2)
        errors = np.bincount(cells, rng.random(22) < expit(level + 0.7 * ODDS[steps]), CELLS)
        yield HeldOutPrediction([Span(0, 1, "A")] * 2, bytes(cells.tolist()), 100), errors


def checks(made, drawn):
    return [
        CheckedPrediction(np.bincount([*each.cells], minlength=CELLS), errors, 100, drawn)
        for each, errors in made
    ]


def outcome(rng, known, level):
    pool, errors = zip(*tasks(rng, 300, level), strict=True)
    wrong, missed = np.sum(errors, axis=0).reshape(2, -1).sum(axis=1)
    true = 200 * (800 - wrong) / (1600 - wrong + missed)
    return true, estimate_errors(known, pool, 100)


def test_the_interval_holds_whatever_the_level():
    rng, held = np.random.default_rng(0), []
    for level in np.linspace(-1, 1, 40):
        known = checks(tasks(rng, 90, level), False) + checks(tasks(rng, 10, level), True)
        true, found = outcome(rng, known, level)
        stated = found.corpus(PEOPLE)
        held.append(stated.low <= true <= stated.high)
        assert stated.sure < stated.low and stated.high - stated.low < 14
    assert np.mean(held) >= 0.8


def test_the_interval_holds_a_tagger_that_has_improved_since_its_first_checks():
    rng = np.random.default_rng(0)
    true, found = outcome(rng, checks(tasks(rng, 12, 1), False), -3)
    assert found.corpus(PEOPLE).f1 + 5 < true < found.corpus(PEOPLE).high


def test_random_tasks_overrule_people_who_accept_whatever_they_are_shown():
    rng = np.random.default_rng(0)
    known = checks(tasks(rng, 400, -20), False) + checks(tasks(rng, 40, 0), True)
    true, found = outcome(rng, known, 0)
    assert found.corpus(PEOPLE).low < true < 90


def test_a_higher_target_is_further_and_few_tasks_say_nothing():
    rng = np.random.default_rng(0)
    known = checks(tasks(rng, 100, 0), False)
    _, found = outcome(rng, known, 0)
    passed, near, far, all = (found.remaining(target, PEOPLE, 2000) for target in (50, 90, 98, 100))
    assert passed == 0 < near < far < all == 300
    assert outcome(rng, known[:4], 0)[1] is None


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
