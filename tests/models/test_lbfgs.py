import numpy as np
import pytest

from nextspan.models.lbfgs import minimise

CURVATURE = np.geomspace(1, 1000, 40)


def bowl(point):
    return 1 + CURVATURE @ (point - 3) ** 2 / 2, CURVATURE * (point - 3)


def lowest(scale, iterations):
    return minimise(bowl, np.zeros(40), scale, iterations=iterations, tolerance=0)


def test_the_scale_sets_the_pace_and_not_the_result():
    assert lowest(1 / CURVATURE, 3) == pytest.approx(3, abs=1e-3)
    assert lowest(np.ones(40), 3) != pytest.approx(3, abs=1e-3)
    assert lowest(np.ones(40), 500) == pytest.approx(3, abs=1e-3)
