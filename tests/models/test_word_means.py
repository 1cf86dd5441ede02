import numpy as np
import pytest

from nextspan.core import Document, Layer
from nextspan.encoders.vectors import Vectors
from nextspan.models import Batch
from nextspan.models.crf import dense, features, word_means
from nextspan.models.crf.projection import standardised


def batch_of(text, vectors):
    return Batch.of([Document.from_words(text.split())], Vectors.of(np.array(vectors)))


def blended(known, text, vectors):
    batch = batch_of(text, vectors)
    matrix = batch.vectors.matrix()
    word_means.word_means_in(known, np.random.default_rng(0)).blend(batch, matrix)
    return matrix[:, 0].tolist()


def test_a_token_moves_towards_its_words_mean_and_further_if_the_word_is_common():
    known = batch_of("Rome rome ROME fell", [[6], [8], [10], [8]])
    assert blended(known, "Rome fell again", [[0], [0], [5]]) == pytest.approx([3, 2, 5])


def test_only_the_commonest_words_are_kept(monkeypatch):
    monkeypatch.setattr(word_means, "_WORDS", 1)
    known = batch_of("fell Rome Rome Rome", [[8]] * 4)
    assert blended(known, "Rome fell", [[0], [0]]) == pytest.approx([3, 0])


def test_a_trained_tagger_sees_its_tokens_as_its_trainer_did():
    rng = np.random.default_rng(0)
    tasks = batch_of("in Rome and in rome and Paris", rng.normal(size=(7, 4)) + 2)
    allowed = np.eye(3, dtype=bool)[[0, 1, 0, 0, 1, 0, 1]]
    objective = dense.Objective(tasks, allowed, standardised(tasks, rng), np.ones(1))
    point = rng.normal(size=objective.size).astype(np.float32)
    weights = objective.weights(point)
    loss, *_ = objective.likelihood(weights.emissions(tasks, features.dense), weights.transitions)
    penalty = objective.penalty / 2 * point @ point
    assert loss + penalty == pytest.approx(objective(point)[0], rel=1e-4)


def test_training_stays_in_single_precision():
    rng = np.random.default_rng(0)
    tasks = batch_of("in Rome", rng.normal(size=(2, 4)))
    weights = dense.train(
        tasks, np.eye(3, dtype=bool)[[0, 1]], standardised(tasks, rng), Layer(("A",))
    )
    assert weights.dense.any()
    assert weights.dense.dtype == weights.sparse.dtype == weights.mean_votes.dtype == np.float32
