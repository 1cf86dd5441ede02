"""The kernels and the trainer's objective, against brute force."""

from itertools import pairwise, product

import numpy as np
import pytest
from scipy.special import logsumexp

from nextspan.core import Document
from nextspan.core.tags import legal_transitions, linked
from nextspan.encoders.vectors import Vectors
from nextspan.models import Batch
from nextspan.models.crf import dense, features, kernels
from nextspan.models.crf.projection import standardised
from nextspan.models.crf.sharing import VERY_MANY_LABELS, sharing
from nextspan.models.crf.weights import Weights

TAGS, OFFSETS = 5, np.array([0, 1, 5, 8])


def problem(seed, scale, tokens=8):
    rng = np.random.default_rng(seed)
    transitions = rng.normal(size=(TAGS + 1, TAGS)) * scale + legal_transitions(TAGS)
    return rng.normal(size=(tokens, TAGS)) * scale, transitions


def every_path(emissions, transitions):
    paths = np.array([*product(range(TAGS), repeat=len(emissions))])
    before = np.column_stack([np.full(len(paths), TAGS), paths[:, :-1]])
    scores = (emissions[np.arange(len(emissions)), paths] + transitions[before, paths]).sum(axis=1)
    return paths[np.isfinite(scores)], scores[np.isfinite(scores)]


@pytest.mark.parametrize("scale", [0.1, 3, 80, 5000])
@pytest.mark.parametrize("seed", range(3))
def test_inference(seed, scale):
    emissions, transitions = problem(seed, scale)
    posterior = kernels.posterior(emissions, transitions, OFFSETS)
    best = kernels.best_paths(emissions, transitions, OFFSETS)
    for sentence, (start, stop) in enumerate(pairwise(OFFSETS)):
        paths, scores = every_path(emissions[start:stop], transitions)
        logs = scores - logsumexp(scores)
        marginals = np.einsum("p,ptk->tk", np.exp(logs), np.eye(TAGS)[paths])
        assert posterior.log_partition[sentence] == pytest.approx(logsumexp(scores))
        assert posterior.marginals[start:stop] == pytest.approx(marginals, abs=1e-7)
        assert posterior.entropy[sentence] == pytest.approx(-np.exp(logs) @ logs, abs=1e-6)
        assert best.tags[start:stop].tolist() == paths[scores.argmax()].tolist()
        assert [best.second[sentence], best.best[sentence]] == pytest.approx(np.sort(scores)[-2:])


@pytest.mark.parametrize("scale", [1, 50, 1e6])
def test_a_thousand_tokens_and_huge_weights_stay_finite(scale):
    inputs = *problem(0, scale, tokens=1000), np.array([0, 1000])
    posterior = kernels.posterior(*inputs)
    assert all(np.isfinite(part).all() for part in (*posterior, *kernels.best_paths(*inputs)))
    assert posterior.marginals.sum(axis=1) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("scale", [0.1, 3, 80])
def test_many_labels_give_what_the_full_table_of_transitions_gives(scale):
    rng, n_tags, offsets = np.random.default_rng(0), 61, np.array([0, 1, 9, 40])
    own = linked(n_tags)
    transitions = rng.normal(size=own.shape) * min(scale, 5) * own + legal_transitions(n_tags)
    emissions, full = rng.normal(size=(40, n_tags)) * scale, transitions + 1e-12 * ~own
    quick, slow = (kernels.posterior(emissions, each, offsets) for each in (transitions, full))
    for ours, theirs in zip(quick, slow._replace(transition_counts=slow[3] * own), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-6)
    quick, slow = (kernels.best_paths(emissions, each, offsets) for each in (transitions, full))
    assert np.concatenate(quick) == pytest.approx(np.concatenate(slow))


def partly_known():
    allowed = np.eye(TAGS, dtype=bool)[[1, 0, 3, 4, 0, 1, 2, 0]]
    allowed[3], allowed[4, 1] = True, True
    return allowed


def test_the_likelihood_sums_over_every_allowed_sequence():
    emissions, transitions = problem(0, 2)
    allowed, trust, expected = partly_known(), np.array([1, 0.5, 2]), 0
    for weight, (start, stop) in zip(trust, pairwise(OFFSETS), strict=True):
        paths, scores = every_path(emissions[start:stop], transitions)
        fits = allowed[np.arange(start, stop), paths].all(axis=1)
        expected += weight * (logsumexp(scores) - logsumexp(scores[fits]))
    loss, *_ = dense.Likelihood(allowed, OFFSETS, trust)(emissions, transitions)
    assert loss == pytest.approx(expected)


@pytest.mark.parametrize("labels", [2, VERY_MANY_LABELS + 1])
def test_the_gradient_agrees_with_finite_differences(labels):
    rng = np.random.default_rng(0)
    documents = [Document.from_words(words.split()) for words in ("A", "in New York x", "B C d")]
    batch = Batch.of(documents, Vectors.of(rng.normal(size=(8, 4))))
    projection = standardised(batch, rng)
    allowed = np.pad(partly_known(), [(0, 0), (0, 2 * labels + 1 - TAGS)])
    objective = dense.Objective(batch, allowed, projection, np.array([1, 0.5, 2]))
    point = rng.normal(size=objective.size) * 0.3
    _, gradient = objective(point)
    steps = np.eye(objective.size) * 1e-5
    slopes = [(objective(point + step)[0] - objective(point - step)[0]) / 2e-5 for step in steps]
    assert gradient == pytest.approx(slopes, abs=1e-4)


@pytest.mark.parametrize("labels", [2, VERY_MANY_LABELS + 1])
def test_stored_weights_give_the_scores_that_were_trained(labels):
    rng, shared = np.random.default_rng(0), sharing(2 * labels + 1, 0.5)
    batch = Batch.of([Document.from_words(["a"] * n) for n in (1, 4, 3)], Vectors.of(np.eye(8)))
    votes, edge = np.split(rng.normal(size=(9, len(shared.mixing))).astype(np.float32), [8])
    stored = Weights.blank(labels, 0)._replace(
        dense=shared.by_tag(votes), edge=shared.by_tag(edge[0])
    )
    trained = shared.emissions(votes, edge[0], batch.sentences)
    assert stored.emissions(batch, features.dense) == pytest.approx(trained, abs=1e-4)
