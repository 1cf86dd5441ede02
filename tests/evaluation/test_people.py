"""The estimate and the advice, for made-up people beside a made-up tagger."""

from dataclasses import replace

import numpy as np
import pytest

from nextspan.active.costs import Costs
from nextspan.core import Answer, Document, Example, Labels, Span
from nextspan.evaluation.advice import Adviser
from nextspan.evaluation.audit import Auditor, Sampling
from nextspan.evaluation.corpus_estimate import CorpusEstimate
from nextspan.evaluation.held_out import ODDS, HeldOutPrediction
from nextspan.evaluation.labelled_items import LabelledItem
from nextspan.simulation.annotator import Annotator, is_second_right
from nextspan.supervision.second_readings import SecondReading
from tests.support.scoring import f1_of

TRUTH = Example(
    Document.from_words(["word"] * 12), Labels([Span(n, n + 4, "A") for n in (5, 20, 35)])
)


def prediction(rng, chance):
    """Each span has the wrong label with this chance, which is about what its cell says."""
    spans = [span._replace(label="B") if rng.random() < chance else span for span in TRUTH.spans]
    step = int(np.searchsorted(ODDS, np.log(chance / (1 - chance)) / 0.66))
    of_tokens = [3 * len(ODDS) + step if n in (1, 4, 7) else 2 * len(ODDS) + 4 for n in range(12)]
    return HeldOutPrediction(spans, bytes([step] * 3 + of_tokens), 400)


def project(accept=0, slip=0, audited=0, *, seed=0, readers_slip=None, settles=True, pool=0.05):
    """Its estimate, with 400 labelled items and as many others, and people's true F1."""
    rng = np.random.default_rng(seed)
    reader = Annotator("AB", slip=slip if readers_slip is None else readers_slip)
    items = []
    for number in range(400):
        is_drawn = number % 10 == 0
        shown = prediction(rng, pool if is_drawn else 0.3)
        prefill = None if is_drawn else shown.spans
        first = Annotator("AB", accept, slip).label(TRUTH, prefill, [seed, number])
        second = None
        if number < audited:
            second = SecondReading(reader.label(TRUTH, None, [seed, number, 1]), {}, not is_drawn)
            rulings = {
                place.key: is_second_right(place, TRUTH) for place in second.differences(first)
            }
            second = second._replace(rulings=rulings if settles else {})
        items.append(LabelledItem(first, not is_drawn, is_drawn, shown, second=second))
    return estimated(items, [prediction(rng, pool) for _ in range(400)])


def estimated(items, pool):
    final = [
        item.second.applied_to(item.example) if item.second else item.example for item in items
    ]
    true = f1_of([TRUTH.spans] * len(final), [[s._asdict() for s in each.spans] for each in final])
    return CorpusEstimate.of(items, final, pool, learned=400), true


def auditor(estimate, seed=0):
    return Auditor(estimate, range(400), range(400, 800), Costs(), seed=seed)


def adviser(estimate):
    return Adviser(estimate, auditor(estimate), Costs(), prefills=True)


def width(estimate):
    _, low, high = estimate.peoples.estimate()
    return high - low


def test_peoples_interval_holds_with_and_without_an_audit_which_narrows_it():
    held = []
    for seed, (accept, slip) in enumerate([(0, 0), (0, 0.05), (0.2, 0), (0.2, 0.05), (0.5, 0)]):
        both = [project(accept, slip, audited, seed=seed) for audited in (0, 100)]
        held += [e.peoples.estimate().low <= true <= e.peoples.estimate().high for e, true in both]
        assert width(both[1][0]) < width(both[0][0]) / 2
    assert sum(held) >= 9


@pytest.mark.parametrize(("slip", "readers_slip"), [(0.2, 0), (0, 0.2)])
def test_until_differences_are_settled_either_reader_may_be_right(slip, readers_slip):
    still_open, true = project(0, slip, 100, readers_slip=readers_slip, settles=False)
    settled, _ = project(0, slip, 100, readers_slip=readers_slip)
    assert still_open.peoples.estimate().low <= true <= still_open.peoples.estimate().high
    assert width(settled) < width(still_open)


def test_overlap_is_evidence_of_slips():
    def with_overlap(slip):
        items = []
        for number in range(100):
            labels = [
                Annotator("AB", slip=slip).label(TRUTH, None, [number, n]).labels for n in (0, 1)
            ]
            answers = list(map(Answer, "12", labels))[: 1 + (number < 30)]
            items.append(LabelledItem(replace(TRUTH, labels=labels[0], answers=answers)))
        return estimated(items, [])

    (careful, _), (careless, true) = with_overlap(0), with_overlap(0.3)
    assert careless.peoples.estimate().low < true < careless.peoples.estimate().high < 90
    assert careful.peoples.estimate().low > 97


def test_items_are_drawn_as_often_as_their_chances_say():
    estimate, _ = project()
    samples = [[d for d in auditor(estimate, seed).draw(60) if d.is_labelled] for seed in range(60)]
    # Each sample's sum of 1 / chance estimates the number of items that there are.
    sizes = [sum(1 / draw.chance for draw in draws) for draws in samples]
    assert np.mean(sizes) == pytest.approx(400, rel=0.05)
    aided = [estimate.annotators.items[draw.place].is_aided for draws in samples for draw in draws]
    assert np.mean(aided) > 0.9


def test_an_early_audit_stands_for_little_of_the_later_work():
    early, late = Sampling(rate=1.0, labelled=60), Sampling(rate=0.2, labelled=600)
    assert early.weight_of(1.0, 60) == late.weight_of(0.2, 600) == 1
    assert (early.weight_of(1.0, 600), late.weight_of(1.0, 600)) == (0.1, 0.2)


def test_the_advice_follows_the_evidence():
    unaudited, careful, careless = (project(a, 0, n)[0] for a, n in ((0, 0), (0, 60), (0.4, 60)))
    assert adviser(unaudited).advice(94).action == "audit"
    assert adviser(careful).advice(94).action == "stop"
    assert adviser(careless).advice(94).action == "reread"
    near, far = (adviser(careful).advice(target).remaining for target in (98, 99))
    assert 0 < near < far <= 400


def test_it_is_said_when_people_do_no_better_than_the_tagger():
    careful, sloppy = (adviser(project(0, slip, 150, pool=0.02)[0]) for slip in (0, 0.15))
    assert sloppy.is_as_good_as_people() and not careful.is_as_good_as_people()
    assert sloppy.if_all_were_labelled().high < 95 < careful.if_all_were_labelled().low
