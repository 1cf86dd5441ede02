"""What the report concludes, from made-up curves."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from nextspan.simulation.curves import Curves
from nextspan.simulation.plots import draw_curves
from nextspan.simulation.report import StrategyResult, levels, recommendation
from nextspan.simulation.run import Run
from nextspan.simulation.study import set_aside
from tests.support.datasets import EXAMPLES


def curves(name, f1_by_tokens):
    rounds = [
        {"tokens": tokens, "sentences": tokens // 10, "counts": {"A": (f1, 100, 100)}}
        for tokens, f1 in f1_by_tokens.items()
    ]
    return Curves(name, [Run(name, 0, rounds=rounds)])


def headline(**averages):
    standings = [
        StrategyResult(curves(n, {}), np.array(f1), np.array(f1)) for n, f1 in averages.items()
    ]
    return recommendation(sorted(standings, key=lambda each: -each.average.mean()))[0]


@pytest.mark.parametrize(("strategies", "seeds"), [("ab", 2), ("ab", 3), ("abcd", 3)])
def test_equal_strategies_are_rarely_told_apart(strategies, seeds):
    rng = np.random.default_rng(0)
    said = [headline(**{n: rng.normal(80, 1, seeds) for n in strategies}) for _ in range(300)]
    assert sum(" or " not in each for each in said) / 300 <= 0.07


def test_a_real_lead_is_called():
    assert headline(a=[84, 80.5, 86], RS=[80, 76, 82.5]) == "Choose a."
    assert "clearly beats random" in headline(a=[81, 76.1, 86], RS=[80, 76, 82.5])
    assert headline(a=[95, 70, 90], b=[82, 78.1, 84.5], RS=[80, 76, 82.5]) == "Choose b."
    assert headline(a=[81, 76.1, 86], RS=[80, 76, 82.5]).startswith("a is the best guess")
    assert headline(a=[80, 81], b=[80, 81]) == "Choose a, or b."


def test_a_cost_lies_between_rounds_on_a_logarithmic_scale():
    rising = curves("a", {100: 40, 10_000: 80})
    assert rising.cost_of("tokens", 60) == pytest.approx(1000, rel=0.01)
    assert rising.cost_of("tokens", 80) == pytest.approx(10_000)
    assert rising.cost_of("tokens", 81) is None


def test_no_level_is_one_that_the_first_batch_has():
    random = StrategyResult(curves("RS", {100: 76, 900: 80}), np.array([78.0]), np.array([80.0]))
    assert levels([random]) == [78, 80]


@pytest.mark.parametrize("last", [500, 700, 3000, 80_000])
def test_an_axis_has_several_ticks(last):
    axes = Figure().subplots()
    draw_curves(axes, [curves("a", {230: 40, last: 80})], "tokens")
    low, high = axes.get_xlim()
    assert 4 <= sum(low <= tick <= high for tick in axes.get_xticks()) <= 9


def test_copies_of_a_text_stay_on_one_side():
    pool, test = set_aside(EXAMPLES[:100] + EXAMPLES[:50])
    assert not {e.document.key for e in pool} & {e.document.key for e in test}
    assert 30 <= len(test) <= 31 and len(pool) + len(test) == 150
