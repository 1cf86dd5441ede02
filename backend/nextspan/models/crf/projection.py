"""The coordinates in which a trainer sees the encoder's vectors.

A projection is fitted without labels and folded into the trained weights, so the cache holds plain
vectors that every project can share.
"""

from typing import NamedTuple

import numpy as np

from nextspan.core import Array
from nextspan.encoders import Vectors
from nextspan.models.batch import Batch
from nextspan.models.crf.packed import Packed
from nextspan.models.crf.word_means import NO_MEANS, WordMeans, word_means_in

_PACKED_BEYOND = 25_000  # tokens


class Projection(NamedTuple):
    mean: Array
    scale: Array  # a factor for each dimension, or a dimensions x components matrix
    word_means: WordMeans = NO_MEANS

    def project(self, vectors: Vectors) -> Array:
        """Project vectors on the components of a `principal` projection."""
        return vectors.times(self.scale) - self.mean @ self.scale

    def standardise(self, batch: Batch) -> Array | Packed:
        """A batch's vectors under a `standardised` projection, blended with their word means."""
        shape = (len(batch.encoded), len(self.mean))
        blend = self.word_means.blender(batch)
        matrix = Packed(*shape) if shape[0] > _PACKED_BEYOND else np.empty(shape, np.float32)
        for tokens, chunk in batch.encoded.chunks():
            blend(tokens, chunk)
            chunk -= self.mean
            chunk *= self.scale
            matrix[tokens] = chunk
        return matrix

    def fold(self, weights: Array) -> tuple[Array, Array]:
        """Weights on projected vectors, as weights on plain ones and an intercept."""
        plain = self.scale @ weights if self.scale.ndim == 2 else self.scale[:, None] * weights
        return plain, -self.mean @ plain


NO_VECTORS = Projection(np.zeros(0, np.float32), np.zeros(0, np.float32))


def standardised(tasks: Batch, rng: np.random.Generator, word_share: float = 0.5) -> Projection:
    """A projection with equal variance in each dimension, and a total of one."""
    sample = tasks.encoded.sample(4000, rng).matrix()
    spread = sample.std(axis=0)
    floor = 0.1 * spread.mean() or 1  # a handful of tokens can leave a dimension constant
    scale = 1 / (np.maximum(spread, floor) * len(spread) ** 0.5)
    return Projection(sample.mean(axis=0), scale, word_means_in(tasks, rng, word_share))


def principal(vectors: Vectors, rng: np.random.Generator, components: int = 256) -> Projection:
    """A projection by PCA. A sample smaller than `components` gives as many as it has tokens."""
    from sklearn.utils.extmath import randomized_svd

    sample = vectors.sample(15_000, rng).matrix()
    mean = sample.mean(axis=0)
    sample -= mean
    size = min(components, *sample.shape)
    *_, axes = randomized_svd(sample, size, n_iter=3, random_state=int(rng.integers(2**31)))
    return Projection(mean, np.ascontiguousarray(axes.T, np.float32))
