import numpy as np
import pytest

from nextspan.active import positive_set
from nextspan.encoders.vectors import Vectors


def flags_of_three_clusters(classes):
    centres = np.repeat([[0, 0], [9, 9], [-9, 9]], [1400, 400, 200], axis=0)
    points = centres + np.random.default_rng(0).uniform(-1, 1, (2000, 2))
    return positive_set.outside_largest_cluster(points, classes)


def test_all_but_the_largest_cluster_and_its_outliers():
    flags = flags_of_three_clusters(np.full(2000, positive_set.UNLABELLED))
    assert flags[1400:].all() and flags[:1400].sum() <= 20


def test_a_cluster_that_labels_show_to_hold_the_entities_stays_positive():
    tokens = np.arange(2000)
    flags = flags_of_three_clusters(np.where(tokens % 50, positive_set.UNLABELLED, tokens < 1400))
    assert flags[:1400].all() and flags[1800:].all() and flags[1400:1800].sum() <= 20


@pytest.mark.slow
@pytest.mark.umap
@pytest.mark.parametrize("method", ["sampled", "full", "once"])
def test_labels_supervise_every_method_but_once(method, monkeypatch):
    monkeypatch.setattr(positive_set, "_SAMPLE", 300)
    rng = np.random.default_rng(0)
    kinds = (np.arange(600) % 5 == 0).astype(int)
    vectors = Vectors.of(rng.normal(size=(600, 8)) + 9 * np.eye(8)[kinds])
    clustering = positive_set.Clustering(vectors, method, seed=0)
    alone = clustering.estimate(np.full(600, positive_set.UNLABELLED))
    supervised = clustering.estimate(np.where(np.arange(600) < 60, kinds, positive_set.UNLABELLED))
    assert supervised.positive[kinds == 1].all() and not supervised.positive[kinds == 0].all()
    assert np.array_equal(alone.points, supervised.points) == (method == "once")
    assert len(alone.placed) == (300 if method == "sampled" else 600)


@pytest.mark.slow
@pytest.mark.umap
@pytest.mark.parametrize(
    "matrix",
    [np.ones((3, 8)), np.ones((200, 8)), np.random.default_rng(0).normal(size=(200, 8))],
    ids=["tiny", "identical", "noise"],
)
def test_degenerate_pools_give_a_flag_for_every_token(matrix):
    classes = np.full(len(matrix), positive_set.UNLABELLED)
    estimate = positive_set.Clustering(Vectors.of(matrix), "sampled", seed=0).estimate(classes)
    assert estimate.positive.shape == (len(matrix),) and np.isfinite(estimate.points).all()
