"""Compiled inference for a linear-chain CRF.

Every kernel takes the same flat arrays: `emissions` (tokens x tags), `transitions` and the
sentences' token `offsets`. `transitions[i, j]` scores tag `j` after tag `i`, and its extra last row
scores a sentence's first tag. Minus infinity forbids a tag or a transition.
"""

from typing import NamedTuple

import numba
import numpy as np

from nextspan.core import Array
from nextspan.core import tags as numbering

# Below this normaliser, scaled arithmetic may have rounded a path that matters to zero.
_SMALLEST_SCALE = 1e-30

_kernel = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


class Posterior(NamedTuple):
    marginals: Array  # tokens x tags
    log_partition: Array  # by sentence
    entropy: Array  # by sentence, over whole tag sequences
    transition_counts: Array  # expected, summed over the sentences; 0 where not `linked`


class Paths(NamedTuple):
    tags: Array  # the best path, by token
    best: Array  # its score, by sentence
    second: Array  # the runner-up's score; minus infinity if there is only one path


def posterior(
    emissions: Array, transitions: Array, offsets: Array, trust: Array | None = None
) -> Posterior:
    """Forward-backward over every sentence. `trust` weighs each one's transition counts."""
    trust = np.ones(len(offsets) - 1) if trust is None else trust.astype(np.float64)
    typed = _typed(emissions, transitions, offsets)
    tops = typed[0].max(axis=1)
    factors = typed[0] - tops[:, None]
    np.exp(factors, out=factors)  # several times as fast as in compiled code
    return Posterior(*_posterior(*typed, factors, tops, trust))


def best_paths(emissions: Array, transitions: Array, offsets: Array) -> Paths:
    """Viterbi, keeping the two best scores."""
    return Paths(*_best_paths(*_typed(emissions, transitions, offsets)))


class _Links(NamedTuple):
    """The transitions that a step looks at one by one, by the tag that they lead to."""

    pointers: Array  # by tag, offsets in the next two
    sources: Array
    scores: Array
    rest: Array  # by tag, the score of coming from any other: 0 or minus infinity


def _typed(
    emissions: Array, transitions: Array, offsets: Array
) -> tuple[Array, Array, Array, _Links]:
    # One set of types, so that each kernel compiles once.
    transitions = np.ascontiguousarray(transitions, np.float64)
    steps = transitions[:-1]
    n_tags = transitions.shape[1]
    is_legal = np.isfinite(steps)
    rest = np.full(n_tags, -np.inf)
    if n_tags > numbering.count(numbering.MANY_LABELS):
        linked = numbering.linked(n_tags)[:-1]
        legal = numbering.legal_transitions(n_tags)[:-1]
        if (steps == legal)[~linked].all():  # CRFsuite's are not
            is_legal = linked
            rest[numbering.BEGINS] = 0
    targets, sources = np.nonzero(is_legal.T)
    pointers = targets.searchsorted(np.arange(n_tags + 1))
    return (
        np.ascontiguousarray(emissions, np.float64),
        transitions,
        np.ascontiguousarray(offsets, np.int64),
        _Links(
            pointers.astype(np.uint64), sources.astype(np.uint64), steps[sources, targets], rest
        ),
    )


@_kernel
def _posterior(
    emissions: Array,
    transitions: Array,
    offsets: Array,
    links: _Links,
    marginals: Array,  # at first, each emission's exponential, over that of its token's highest
    tops: Array,
    trust: Array,
) -> tuple[Array, Array, Array, Array]:
    n_tags = emissions.shape[1]
    pointers, sources, steps, rest = links
    log_partition = np.zeros(len(offsets) - 1)
    entropy = np.zeros(len(offsets) - 1)
    total = np.zeros(transitions.shape)
    counts = np.zeros(len(steps))
    summed = np.zeros(len(steps))
    shift = transitions.max()
    factors = _Links(pointers, sources, np.exp(steps - shift), np.exp(rest - shift))
    first = np.exp(transitions[n_tags] - shift)
    room = np.empty((np.diff(offsets).max() + 2 if len(entropy) else 0, n_tags))
    for s in range(len(offsets) - 1):
        scores = emissions[offsets[s] : offsets[s + 1]]
        out = marginals[offsets[s] : offsets[s + 1]]
        log_z = _scaled_pass(first, factors, out, counts, room) + shift * len(scores)
        log_z += tops[offsets[s] : offsets[s + 1]].sum()
        if np.isnan(log_z):
            every = np.zeros(transitions.shape)
            log_z = _log_pass(scores, transitions, out, every)
            for j in range(n_tags):
                for link in range(pointers[j], pointers[j + 1]):
                    counts[link] = every[sources[link], j]
        expected = 0.0
        for t in range(len(scores)):
            for j in range(n_tags):
                if out[t, j] > 0:
                    expected += out[t, j] * scores[t, j]
        for j in range(n_tags):
            if out[0, j] > 0:
                expected += out[0, j] * transitions[n_tags, j]
                total[n_tags, j] += out[0, j] * trust[s]
        for link in range(len(steps)):
            if counts[link] > 0:
                expected += counts[link] * steps[link]
                summed[link] += counts[link] * trust[s]
        log_partition[s] = log_z
        entropy[s] = max(log_z - expected, 0.0)
    for j in range(n_tags):
        for link in range(pointers[j], pointers[j + 1]):
            total[sources[link], j] = summed[link]
    return marginals, log_partition, entropy, total


@_kernel
def _scaled_pass(first: Array, links: _Links, alpha: Array, counts: Array, local: Array) -> float:
    """Turn the factors in `alpha` into marginals. Returns log Z, or NaN if it needs log space."""
    length, n_tags = alpha.shape
    pointers, sources, factors, rest = links
    log_z = 0.0
    for t in range(length):
        scale = 0.0
        for j in range(n_tags):
            reach = rest[j] if t else first[j]  # the tags before it sum to one
            if t:
                for link in range(pointers[j], pointers[j + 1]):
                    reach += alpha[t - 1, sources[link]] * (factors[link] - rest[j])
            local[t, j] = alpha[t, j]
            alpha[t, j] = max(reach, 0.0)
            scale += alpha[t, j] * local[t, j]
        if not scale > _SMALLEST_SCALE:
            return np.nan
        for j in range(n_tags):
            local[t, j] *= 1 / scale
            alpha[t, j] *= local[t, j]
        log_z += np.log(scale)
    counts.fill(0.0)
    beta = local[-1]
    ahead = local[-2]
    beta.fill(1.0)
    for t in range(length - 1, 0, -1):
        common = 0.0
        for j in range(n_tags):
            ahead[j] = beta[j] * local[t, j]
            alpha[t, j] *= beta[j]
            common += rest[j] * ahead[j]
            if not ahead[j] < 1e200:
                return np.nan
        beta.fill(common)
        for j in range(n_tags):
            for link in range(pointers[j], pointers[j + 1]):
                beta[sources[link]] += (factors[link] - rest[j]) * ahead[j]
                counts[link] += alpha[t - 1, sources[link]] * factors[link] * ahead[j]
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
    for t in range(length):
        for j in range(n_tags):
            out[t, j] = np.exp(min(alpha[t, j] + beta[t, j] - log_z, 0.0))
            for i in range(n_tags if t else 0):
                path = alpha[t - 1, i] + transitions[i, j] + scores[t, j] + beta[t, j]
                counts[i, j] += np.exp(min(path - log_z, 0.0))
    return log_z


@_kernel
def _best_paths(
    emissions: Array, transitions: Array, offsets: Array, links: _Links
) -> tuple[Array, Array, Array]:
    n_tags = emissions.shape[1]
    pointers, sources, steps, rest = links
    tags = np.zeros(len(emissions), np.int64)
    best = np.zeros(len(offsets) - 1)
    second = np.zeros(len(offsets) - 1)
    back = np.zeros(emissions.shape, np.int16)
    now, before = np.empty((2, n_tags)), np.empty((2, n_tags))  # the two best scores, by last tag
    # A tag has three links at most where it has a `rest`, so two of these are none of them.
    leaders = np.zeros(5 * (rest.max() == 0), np.uint64)
    for s in range(len(offsets) - 1):
        start = offsets[s]
        stop = offsets[s + 1]
        for j in range(n_tags):
            now[0, j] = transitions[n_tags, j] + emissions[start, j]
            now[1, j] = -np.inf
        for t in range(start + 1, stop):
            now, before = before, now
            if len(leaders):
                _find_leaders(before[0], leaders)
            for j in range(n_tags):
                top = (0, -np.inf, -np.inf)
                for link in range(pointers[j], pointers[j + 1]):
                    top = _with_path(top, before, sources[link], steps[link])
                for leader in range(len(leaders) if rest[j] == 0 else 0):
                    is_linked = False
                    for link in range(pointers[j], pointers[j + 1]):
                        is_linked |= sources[link] == leaders[leader]
                    if not is_linked:
                        top = _with_path(top, before, leaders[leader], 0.0)
                back[t, j] = top[0]
                now[0, j] = top[1] + emissions[t, j]
                now[1, j] = top[2] + emissions[t, j]
        top = (0, -np.inf, -np.inf)
        for j in range(n_tags):
            top = _with_path(top, now, j, 0.0)
        tags[stop - 1], best[s], second[s] = top
        for t in range(stop - 1, start, -1):
            tags[t - 1] = back[t, tags[t]]
    return tags, best, second


@numba.njit(inline="always")
def _with_path(
    top: tuple[int, float, float], paths: Array, tag: int, step: float
) -> tuple[int, float, float]:
    """Fold a path into `top`: the best path's last tag, and the two best scores so far."""
    winner, one, two = top
    score = paths[0, tag] + step
    if score > one:
        return numba.int64(tag), score, max(one, paths[1, tag] + step)
    return winner, one, max(two, score)


@_kernel
def _find_leaders(scores: Array, leaders: Array) -> None:
    """The places of the highest scores, by an insertion sort that drops the rest."""
    for tag in range(len(scores)):
        place = min(tag, len(leaders))
        while place and scores[leaders[place - 1]] < scores[tag]:
            if place < len(leaders):
                leaders[place] = leaders[place - 1]
            place -= 1
        if place < len(leaders):
            leaders[place] = tag
