"""Measures over whole tag sequences.

A task's sequence is its sentences' sequences in a row. They are independent, so probabilities
multiply, and the runner-up differs from the best in one sentence.
"""

import numpy as np

from nextspan_strategies.pool import Array, Pool


def least_confidence(pool: Pool) -> Array:
    """-log P(best): the order of 1 - P(best), which rounds to 1 for every long task."""
    return -pool.sum_sentences(pool.log_best)


def ratio(pool: Pool) -> Array:
    """P(second) / P(best)."""
    return np.exp(np.maximum.reduceat(pool.log_second - pool.log_best, pool.tasks[:-1]))


def margin(pool: Pool) -> Array:
    """P(second) - P(best)."""
    return np.exp(-least_confidence(pool)) * (ratio(pool) - 1)


def entropy(pool: Pool) -> Array:
    return pool.sum_sentences(pool.entropy)


def normalised_log_probability(pool: Pool) -> Array:
    """-log P(best) per token."""
    return least_confidence(pool) / pool.lengths
