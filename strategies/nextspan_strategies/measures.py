"""Token measures and their aggregation over a task.

Equation numbers are those of Şapcı, Tastan and Yeniterzi, "Focusing on possible named entities in
active named entity label acquisition" (arXiv 2111.03837).
"""

import numpy as np

from nextspan_strategies.pool import Array, Pool


def entropy(pool: Pool) -> Array:
    """Token entropy (equation 1)."""
    logs = np.log(np.maximum(pool.marginals, 1e-300))
    return np.maximum(-np.einsum("ij,ij->i", pool.marginals, logs), 0)


def probability(pool: Pool) -> Array:
    """One minus the top tag's probability (equation 2)."""
    return 1 - pool.marginals.max(axis=1)


def assignment(pool: Pool) -> Array:
    """One minus the Viterbi tag's probability (equation 3)."""
    return 1 - pool.marginals[np.arange(len(pool.best_tags)), pool.best_tags]


def margin(pool: Pool) -> Array:
    """One minus the margin between the top two tags (equation 4)."""
    second, first = np.sort(pool.marginals, axis=1)[:, -2:].T
    return 1 - (first - second)


def single(pool: Pool, values: Array) -> Array:
    """A task's highest token measure (equation 5)."""
    return np.maximum.reduceat(values, pool.offsets[:-1])


def normalised(pool: Pool, values: Array) -> Array:
    """A task's mean token measure (equation 6)."""
    return pool.sum_tokens(values) / pool.lengths


def total(pool: Pool, values: Array) -> Array:
    """A task's summed token measure (equation 7)."""
    return pool.sum_tokens(values)


def total_positive(pool: Pool, values: Array) -> Array:
    """The sum over a task's likely entity tokens (equation 8)."""
    return pool.sum_tokens(values * pool.positive)


def density_positive(pool: Pool, values: Array) -> Array:
    """That sum, weighted by the density of the task's length (equation 9)."""
    return np.sqrt(length_density(pool)) * total_positive(pool, values)


def positive_count(pool: Pool) -> Array:
    """A task's likely entity tokens, weighted by the density of its length (equation 10)."""
    return density_positive(pool, np.ones(len(pool.positive)))


def length_density(pool: Pool) -> Array:
    """p_L at each task's length: a Gaussian kernel estimate over all tasks, by Scott's rule."""
    sample = np.concatenate([pool.lengths, pool.labelled_lengths])
    spread = sample.std(ddof=1) if len(sample) > 1 else 0
    width = spread * len(sample) ** -0.2 or 1.0
    lengths, counts = np.unique(sample, return_counts=True)
    kernel = np.exp(-0.5 * ((lengths[:, None] - lengths) / width) ** 2)
    density = kernel @ counts / (len(sample) * width * np.sqrt(2 * np.pi))
    return density[np.searchsorted(lengths, pool.lengths)]
