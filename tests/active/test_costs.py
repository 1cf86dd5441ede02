import numpy as np
import pytest

from nextspan.active.costs import Costs, Timing, fit_costs
from nextspan.active.learning import rank, train
from nextspan.settings import Method
from tests.support.datasets import EXAMPLES, dataset_of


def timings(costs, count):
    """One in ten is of a tab that was left open."""
    rng = np.random.default_rng(0)
    for number in range(count):
        amounts = int(rng.integers(4, 60)), int(rng.poisson(2)), int(rng.poisson(1))
        away = rng.uniform(60, 5000) * (number % 10 == 0)
        yield Timing(costs.seconds(*amounts) * rng.lognormal(0, 0.25) + away, *amounts)


def test_the_costs_are_found_although_tabs_are_left_open():
    true = Costs(task=5, word=0.2, kept=0.8, correction=6)
    assert fit_costs(list(timings(true, 500))) == pytest.approx(true, rel=0.3)
    assert fit_costs(list(timings(true, 20))) is None


def test_where_opening_a_task_is_slow_longer_ones_come_first():
    method = Method(tagger="lexical")
    dataset = dataset_of(EXAMPLES[:20], EXAMPLES[20:200], method, None)
    tagger = train(dataset, method, seed=0)

    def length_of_the_first(costs):
        ranking = rank(dataset._replace(costs=costs), method, tagger, seed=0, batch=20).ranking
        return dataset.tasks.lengths[ranking[:20]].mean()

    assert length_of_the_first(Costs(task=10)) > length_of_the_first(Costs(task=0.01)) + 1
