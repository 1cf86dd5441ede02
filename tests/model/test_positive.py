import numpy as np
import pytest

from nextspan.model import positive
from nextspan.model.vectors import Vectors


def test_all_but_the_largest_cluster_and_its_outliers():
    rng = np.random.default_rng(0)
    centres = np.repeat([[0, 0], [9, 9], [-9, 9]], [1400, 300, 300], axis=0)
    flags = positive.outside_largest_cluster(centres + rng.uniform(-1, 1, (2000, 2)))
    assert flags[1400:].all() and flags[:1400].sum() <= 20


@pytest.mark.parametrize("method", ["sampled", "full", "once"])
def test_labels_supervise_every_method_but_once(method, monkeypatch):
    monkeypatch.setattr(positive, "_SAMPLE", 300)
    rng = np.random.default_rng(0)
    kinds = (np.arange(600) % 5 == 0).astype(int)
    vectors = Vectors.of(rng.normal(size=(600, 8)) + 9 * np.eye(8)[kinds])
    clustering = positive.Clustering(vectors, method, seed=0)
    alone = clustering.estimate(np.full(600, positive.UNLABELLED))
    supervised = clustering.estimate(np.where(np.arange(600) < 60, kinds, positive.UNLABELLED))
    assert supervised.positive[kinds == 1].all() and not supervised.positive[kinds == 0].all()
    assert np.array_equal(alone.points, supervised.points) == (method == "once")
    assert len(alone.placed) == (300 if method == "sampled" else 600)


@pytest.mark.parametrize(
    "matrix",
    [np.ones((3, 8)), np.ones((200, 8)), np.random.default_rng(0).normal(size=(200, 8))],
    ids=["tiny", "identical", "noise"],
)
def test_degenerate_pools_give_a_verdict_for_every_token(matrix):
    classes = np.full(len(matrix), positive.UNLABELLED)
    estimate = positive.Clustering(Vectors.of(matrix), "sampled", seed=0).estimate(classes)
    assert estimate.positive.shape == (len(matrix),) and np.isfinite(estimate.points).all()
