"""The positive set: tokens that are likely to be part of an entity (Şapcı et al., 4.1.1)."""

import warnings
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from nextspan.core import Array, tags
from nextspan.encoders import Vectors
from nextspan.models.crf.projection import principal

UNLABELLED = -1

_SAMPLE = 5000
_SUPERVISORS = 2000  # labelled tokens that join the sample, at most
_NEIGHBOURS = 40
_EPOCHS = 200  # UMAP's own choice for a whole corpus; it would take 500 for a sample
_OUTLIERS = 0.01
_LIKELY = 0.01  # the tagger's P(entity) above which a token is positive
# The authors' HDBSCAN sizes, 1,000 and 200, are for BC5CDR's 118,170 tokens.
_CLUSTER_SHARE = 1000 / 118_170
_CORE_SHARE = 200 / 118_170
# They tune the distance at which clusters merge for each corpus, and their figures imply a largest
# cluster of about a quarter of the tokens. A far larger one has swallowed the names.
_MERGE_DISTANCES = (0.5, 0.4, 0.3, 0.25, 0.2, 0.17, 0.14, 0.1, 0.0)
_LARGEST_SHARE = 1 / 3


class Estimate(NamedTuple):
    positive: Array  # by token
    placed: Array  # the tokens that UMAP placed
    points: Array  # where it placed them


class Clustering:
    """Estimates the positive set by clustering token vectors, any number of times."""

    def __init__(self, vectors: Vectors, method: str, seed: int):
        self.vectors = vectors
        self.method = method
        self.seed = seed
        rng = np.random.default_rng(seed)
        self.projection = principal(vectors, rng)
        self.sample = self.nearest = np.arange(len(vectors))
        self._last: tuple[bytes, Estimate] | None = None
        if method == "sampled" and len(vectors) > _SAMPLE:
            self.sample = np.sort(rng.choice(len(vectors), _SAMPLE, replace=False))
            reduced = self.projection.project(vectors)
            self.nearest = self.sample[_neighbours(reduced, reduced[self.sample], 1)[0][:, 0]]

    def estimate(self, classes: Array) -> Estimate:
        """Cluster the tokens, supervised by their `classes` from `classes_of`."""
        if self.method == "once":
            classes = np.full(len(classes), UNLABELLED)
        if self._last is None or self._last[0] != classes.tobytes():
            self._last = classes.tobytes(), self._estimate(classes)
        return self._last[1]

    def _estimate(self, classes: Array) -> Estimate:
        if len(classes) <= 2 * _NEIGHBOURS:
            return Estimate(np.ones(len(classes), bool), self.sample[:0], np.zeros((0, 2)))
        known = np.random.default_rng(self.seed).permutation(np.flatnonzero(classes != UNLABELLED))
        placed = np.union1d(self.sample, known[:_SUPERVISORS])
        reduced = self.projection.project(self.vectors.take(placed))
        points = _place(reduced, classes[placed], self.seed)
        flags = np.zeros(len(classes), bool)
        flags[placed] = outside_largest_cluster(points, classes[placed])
        return Estimate(flags[self.nearest], placed, points)


def from_marginals(marginals: Array) -> Array:
    return 1 - marginals[:, 0] > _LIKELY


def classes_of(allowed: Array) -> Array:
    """What supervises UMAP: 0 for `O`, a number for each label, and `UNLABELLED` if unknown."""
    return np.where(allowed.sum(axis=1) == 1, tags.classes(allowed.argmax(axis=1)), UNLABELLED)


def outside_largest_cluster(points: Array, classes: Array) -> Array:
    """Flag the tokens outside the largest cluster that is poor in entities, and the top outliers.

    Noise is no cluster: its tokens are the strays that the paper counts as positive. With no
    cluster at all, every token is positive, and `tp` ranks as `t` does.
    """
    from hdbscan import HDBSCAN

    with warnings.catch_warnings(action="ignore"), TemporaryDirectory() as shared_tree:
        for distance in _MERGE_DISTANCES:
            clusters = HDBSCAN(
                min_cluster_size=max(5, round(len(points) * _CLUSTER_SHARE)),
                min_samples=max(2, round(len(points) * _CORE_SHARE)),
                cluster_selection_epsilon=distance,
                core_dist_n_jobs=1,
                memory=shared_tree,
            ).fit(points)
            sizes = np.bincount(clusters.labels_ + 1, minlength=2)[1:]
            if sizes.max() <= _LARGEST_SHARE * len(points):
                break
        outlying = np.nan_to_num(clusters.outlier_scores_)
    plain = ~_rich_in_entities(clusters.labels_, classes)
    positive = clusters.labels_ != (sizes * plain).argmax()
    positive[np.argsort(-outlying, kind="stable")[: round(len(points) * _OUTLIERS)]] = True
    return positive


def _rich_in_entities(clusters: Array, classes: Array) -> Array:
    """Flag the clusters whose labelled tokens are entities more often than the average.

    The paper takes the largest cluster for `O`, but in some encoders' vectors it holds the names.
    """
    known = classes != UNLABELLED
    entity = classes > 0
    labelled, entities = (np.bincount(clusters + 1, flags, 2)[1:] for flags in (known, entity))
    return entities * known.sum() > labelled * entity.sum()


def _place(reduced: Array, classes: Array, seed: int) -> Array:
    # For a sample, exact neighbours take less time than UMAP's own search takes to compile.
    small = len(reduced) <= 4 * _SAMPLE
    with warnings.catch_warnings(action="ignore"):
        from umap import UMAP

        points = UMAP(
            n_neighbors=_NEIGHBOURS,
            min_dist=0,
            n_components=2,
            n_epochs=_EPOCHS,
            precomputed_knn=_neighbours(reduced, reduced, _NEIGHBOURS) if small else (None,) * 3,
            force_approximation_algorithm=True,
            random_state=seed,
        ).fit_transform(reduced, classes if (classes != UNLABELLED).any() else None)
    return np.nan_to_num(points)  # UMAP gives NaN for a point with no neighbour


def _neighbours(queries: Array, points: Array, count: int) -> tuple[Array, Array]:
    from sklearn.neighbors import NearestNeighbors

    search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points)
    distances, indices = search.kneighbors(queries)
    return indices, distances.astype(np.float32)
