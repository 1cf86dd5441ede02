"""Compiled inference for a linear-chain CRF.

Every kernel takes the same flat arrays: `emissions` (tokens x tags), `transitions` and the
sentences' token `offsets`. `transitions[i, j]` scores tag `j` after tag `i`, and its extra last row
scores a sentence's first tag. Minus infinity forbids a tag or a transition.
"""

from typing import NamedTuple

import numba
import numpy as np

from nextspan.arrays import Array

# Below this normaliser, scaled arithmetic may have rounded a path that matters to zero.
_SMALLEST_SCALE = 1e-30

_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


class Posterior(NamedTuple):
    marginals: Array  # tokens x tags
    log_partition: Array  # by sentence
    entropy: Array  # by sentence, over whole tag sequences
    transition_counts: Array  # expected, summed over the sentences


class Paths(NamedTuple):
    tags: Array  # the best path, by token
    best: Array  # its score, by sentence
    second: Array  # the runner-up's score; minus infinity if there is only one path


def posterior(
    emissions: Array, transitions: Array, offsets: Array, trust: Array | None = None
) -> Posterior:
    """Forward-backward over every sentence. `trust` weighs each one's transition counts."""
    trust = np.ones(len(offsets) - 1) if trust is None else trust.astype(np.float64)
    return Posterior(*_posterior(*_typed(emissions, transitions, offsets), trust))


def best_paths(emissions: Array, transitions: Array, offsets: Array) -> Paths:
    """Viterbi, keeping the two best scores."""
    return Paths(*_best_paths(*_typed(emissions, transitions, offsets)))


def _typed(emissions: Array, transitions: Array, offsets: Array) -> tuple[Array, Array, Array]:
    # One set of types, so that each kernel compiles once.
    return (
        np.ascontiguousarray(emissions, np.float64),
        np.ascontiguousarray(transitions, np.float64),
        np.ascontiguousarray(offsets, np.int64),
    )


@_kernel
def _posterior(
    emissions: Array, transitions: Array, offsets: Array, trust: Array
) -> tuple[Array, Array, Array, Array]:
    n_tags = emissions.shape[1]
    marginals = np.empty(emissions.shape)
    log_partition = np.zeros(len(offsets) - 1)
    entropy = np.zeros(len(offsets) - 1)
    total = np.zeros(transitions.shape)
    counts = np.zeros(transitions.shape)
    shift = transitions.max()
    factors = np.exp(transitions - shift)
    for s in range(len(offsets) - 1):
        scores = emissions[offsets[s] : offsets[s + 1]]
        out = marginals[offsets[s] : offsets[s + 1]]
        log_z = _scaled_pass(scores, factors, out, counts) + shift * len(scores)
        if np.isnan(log_z):
            log_z = _log_pass(scores, transitions, out, counts)
        expected = 0.0
        for t in range(len(scores)):
            for j in range(n_tags):
                if out[t, j] > 0:
                    expected += out[t, j] * scores[t, j]
        for j in range(n_tags):
            counts[n_tags, j] = out[0, j]
        for i in range(n_tags + 1):
            for j in range(n_tags):
                if counts[i, j] > 0:
                    expected += counts[i, j] * transitions[i, j]
                    total[i, j] += counts[i, j] * trust[s]
        log_partition[s] = log_z
        entropy[s] = max(log_z - expected, 0.0)
    return marginals, log_partition, entropy, total


@_kernel
def _scaled_pass(scores: Array, factors: Array, alpha: Array, counts: Array) -> float:
    """Leave marginals in `alpha` and return log Z, or NaN if the sentence needs log space."""
    length, n_tags = scores.shape
    local = np.empty((length, n_tags))
    log_z = 0.0
    for t in range(length):
        top = scores[t, 0]
        for j in range(n_tags):
            top = max(top, scores[t, j])
            alpha[t, j] = factors[n_tags, j] if t == 0 else 0.0
        for i in range(n_tags if t else 0):
            before = alpha[t - 1, i]
            for j in range(n_tags):
                alpha[t, j] += before * factors[i, j]
        scale = 0.0
        for j in range(n_tags):
            local[t, j] = np.exp(scores[t, j] - top)
            scale += alpha[t, j] * local[t, j]
        if not scale > _SMALLEST_SCALE:
            return np.nan
        for j in range(n_tags):
            local[t, j] /= scale
            alpha[t, j] *= local[t, j]
        log_z += top + np.log(scale)
    counts.fill(0.0)
    beta = np.ones(n_tags)
    ahead = np.empty(n_tags)
    for t in range(length - 1, 0, -1):
        for j in range(n_tags):
            ahead[j] = beta[j] * local[t, j]
            alpha[t, j] *= beta[j]
        for i in range(n_tags):
            before, onward = alpha[t - 1, i], 0.0
            for j in range(n_tags):
                step = factors[i, j] * ahead[j]
                onward += step
                counts[i, j] += before * step
            if not onward < 1e200:
                return np.nan
            beta[i] = onward
    for j in range(n_tags):
        alpha[0, j] *= beta[j]
    return log_z


@_kernel
def _log_pass(scores: Array, transitions: Array, out: Array, counts: Array) -> float:
    length, n_tags = scores.shape
    alpha = np.full((length, n_tags), -np.inf)
    beta = np.full((length, n_tags), -np.inf)
    log_z = -np.inf
    for j in range(n_tags):
        alpha[0, j] = transitions[n_tags, j] + scores[0, j]
        beta[length - 1, j] = 0.0
    for t in range(1, length):
        u = length - t
        for i in range(n_tags):
            for j in range(n_tags):
                forward = alpha[t - 1, i] + transitions[i, j] + scores[t, j]
                alpha[t, j] = np.logaddexp(alpha[t, j], forward)
                backward = transitions[i, j] + scores[u, j] + beta[u, j]
                beta[u - 1, i] = np.logaddexp(beta[u - 1, i], backward)
    for j in range(n_tags):
        log_z = np.logaddexp(log_z, alpha[length - 1, j])
    counts.fill(0.0)
    for t in range(length):
        for j in range(n_tags):
            out[t, j] = np.exp(min(alpha[t, j] + beta[t, j] - log_z, 0.0))
            for i in range(n_tags if t else 0):
                path = alpha[t - 1, i] + transitions[i, j] + scores[t, j] + beta[t, j]
                counts[i, j] += np.exp(min(path - log_z, 0.0))
    return log_z


@_kernel
def _best_paths(emissions: Array, transitions: Array, offsets: Array) -> tuple[Array, Array, Array]:
    n_tags = emissions.shape[1]
    tags = np.zeros(len(emissions), np.int64)
    best = np.zeros(len(offsets) - 1)
    second = np.zeros(len(offsets) - 1)
    back = np.zeros(emissions.shape, np.int16)
    now, before = np.empty((2, n_tags)), np.empty((2, n_tags))  # the two best scores, by last tag
    for s in range(len(offsets) - 1):
        start, stop = offsets[s], offsets[s + 1]
        for j in range(n_tags):
            now[0, j], now[1, j] = transitions[n_tags, j] + emissions[start, j], -np.inf
        for t in range(start + 1, stop):
            now, before = before, now
            for j in range(n_tags):
                back[t, j], one, two = _top_two(before, transitions[:, j])
                now[0, j], now[1, j] = one + emissions[t, j], two + emissions[t, j]
        tags[stop - 1], best[s], second[s] = _top_two(now, np.zeros(n_tags))
        for t in range(stop - 1, start, -1):
            tags[t - 1] = back[t, tags[t]]
    return tags, best, second


@numba.njit(inline="always")
def _top_two(paths: Array, step: Array) -> tuple[int, float, float]:
    winner, one, two = 0, -np.inf, -np.inf
    for i in range(paths.shape[1]):
        score = paths[0, i] + step[i]
        if score > one:
            winner, one, two = i, score, max(one, paths[1, i] + step[i])
        elif score > two:
            two = score
    return winner, one, two
