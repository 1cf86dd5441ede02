"""Distilling a tagger into a student, from texts that need no labels.

The student learns two things of each token: the CRFs' tag probabilities, and the encoder's vector.
The second lets all else that reads vectors work as before, and teaches it what words are alike.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from nextspan.core import Array, in_chunks, offsets_of, ranges
from nextspan.models.batch import Batch
from nextspan.models.crf import kernels
from nextspan.models.student.network import (
    DILATIONS,
    Student,
    StudentWeights,
    WordInputs,
    convolved,
)
from nextspan.models.tagger import Tagger

# All chosen on development splits.
_WIDTH = 128
_AXES = 128  # the principal axes of the encoder's vectors that are learned
_OF_THE_VECTORS = 0.3  # the weight of their squared error, against the tags' cross-entropy
_DROPOUT = 0.2
_FORGOTTEN = 4  # a feature that has so many uses is hidden half of the time
_RATE = 0.004
_TOKENS_IN_A_STEP = 1000
_PASSES = 10
_FEWEST_STEPS = 300
_SAMPLE = 20_000  # tokens, to which the axes are fitted


def distil(tagger: Tagger, batch: Batch, progress: Callable[[Any], Any] = iter) -> Student:
    """Train a student on an encoded batch. `progress` wraps the list of steps."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    network = _Network(tagger, batch)
    targets = _Targets(tagger, batch, rng)
    steps = list(_steps(np.diff(batch.sentences), rng))
    optimiser = torch.optim.AdamW(network.parameters(), _RATE, (0.9, 0.98), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _RATE, len(steps), pct_start=0.1, anneal_strategy="linear", cycle_momentum=False
    )
    for sentences in progress(steps):
        lengths = np.diff(batch.sentences)[sentences]
        tokens = ranges(batch.sentences[sentences], lengths)
        states = network(batch.distinct[1][tokens], offsets_of(lengths), rng)
        scores = states @ network.to_scores
        errors = targets.errors_of(scores.detach().numpy(), tokens, offsets_of(lengths))
        misfit = (states @ network.to_axes - targets.on_axes[tokens]) ** 2
        loss = (scores * errors).sum() + _OF_THE_VECTORS * misfit.sum() / targets.variance
        optimiser.zero_grad()
        (loss / len(tokens)).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()
    return network.as_student(targets)


class _Targets:
    """What the tagger and its encoder make of each token."""

    def __init__(self, tagger: Tagger, batch: Batch, rng: np.random.Generator):
        self._crfs = tagger.crfs
        self._marginals = [
            kernels.posterior(crf.scores(batch), crf.transitions, batch.sentences).marginals.astype(
                np.float32
            )
            for crf in tagger.crfs
        ]
        sample = batch.encoded.sample(_SAMPLE, rng).matrix()
        self.mean = sample.mean(axis=0)
        spread = sample.std(axis=0) + 1e-6
        scaled = (sample - self.mean) / spread
        axes = np.linalg.eigh(scaled.T @ scaled)[1][:, ::-1][:, :_AXES]
        axes = np.pad(axes, [(0, 0), (0, _AXES - axes.shape[1])])
        to_axes = axes / spread[:, None]
        self.from_axes = axes.T * spread
        self.on_axes = torch.from_numpy(batch.encoded.times(to_axes) - self.mean @ to_axes)
        self.variance = float(self.on_axes.var(0).sum() / 10) or 1

    def errors_of(self, scores: Array, tokens: Array, sentences: Array) -> torch.Tensor:
        """The gradient of the divergence between the teacher's CRFs and the student's."""
        errors = np.empty_like(scores)
        first = 0
        for crf, wanted in zip(self._crfs, self._marginals, strict=True):
            columns = slice(first, first := first + wanted.shape[1])
            own = scores[:, columns].astype(np.float64)
            marginals = kernels.posterior(own, crf.weights.transitions, sentences).marginals
            errors[:, columns] = marginals - wanted[tokens]
        return torch.from_numpy(errors)


class _Network(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, tagger: Tagger, batch: Batch):
        super().__init__()
        assert tagger.spec.encoding
        encoder = tagger.spec.encoding.load()
        self._tokenizer = encoder.tokenizer
        embeddings = encoder.model.get_input_embeddings().weight.detach().float().cpu().numpy()
        embeddings = embeddings[: self._tokenizer.get_vocab_size()]
        self._embeddings = (embeddings - embeddings.mean(axis=0)) / embeddings.std()

        words = WordInputs.of(batch, self._tokenizer)
        self._by_pieces = torch.from_numpy(words.pieces @ self._embeddings)
        self._uses = np.bincount(batch.distinct[1])
        is_kept = words.features.T @ self._uses > 1
        self._feature_ids = words.feature_ids[is_kept]
        self._features = words.features[:, is_kept].tocsr()
        self._feature_uses = self._features.T @ self._uses

        tags = sum(len(crf.weights.edge) // 3 for crf in tagger.crfs)
        self.from_pieces = _parameter(embeddings.shape[1], _WIDTH)
        self.of_features = _parameter(len(self._feature_ids), _WIDTH, scale=0)
        self.filters = _parameter(len(DILATIONS), 3 * _WIDTH, _WIDTH)
        self.biases = _parameter(len(DILATIONS), _WIDTH, scale=0)
        self.to_scores = _parameter(_WIDTH + 1, tags, scale=0)
        self.to_axes = _parameter(_WIDTH + 1, _AXES, scale=0)

    def forward(self, words: Array, sentences: Array, rng: np.random.Generator) -> torch.Tensor:
        distinct, places = np.unique(words, return_inverse=True)
        features = self._features[distinct]
        # New texts have new words, so rare features are often hidden.
        uses = self._feature_uses[features.indices]
        is_shown = rng.random(len(uses)) > _FORGOTTEN / (_FORGOTTEN + uses)
        vectors = functional.dropout(self._by_pieces[distinct], _DROPOUT) @ self.from_pieces
        vectors = vectors + functional.embedding_bag(
            torch.from_numpy(features.indices).long(),
            self.of_features,
            torch.from_numpy(features.indptr[:-1]).long(),
            mode="sum",
            per_sample_weights=torch.from_numpy(is_shown).float(),
        )
        dropout = torch.nn.Dropout(_DROPOUT)
        return convolved(vectors[places], sentences, self.filters, self.biases, torch, dropout)

    def as_student(self, targets: _Targets) -> Student:
        learned = {name: weights.detach().numpy() for name, weights in self.named_parameters()}
        to_vectors = learned.pop("to_axes") @ targets.from_axes
        to_vectors[-1] += targets.mean
        weights = StudentWeights(
            of_pieces=self._embeddings @ learned.pop("from_pieces"),
            feature_ids=self._feature_ids,
            to_vectors=to_vectors.astype(np.float32),
            **learned,
        )
        return Student(self._tokenizer, weights)


def _parameter(*shape: int, scale: float = 1) -> torch.nn.Parameter:
    return torch.nn.Parameter(scale * torch.randn(shape) / max(shape[-2], 1) ** 0.5)


def _steps(lengths: Array, rng: np.random.Generator) -> Iterator[Array]:
    """The sentences of each step of training."""
    steps_in_a_pass = max(lengths.sum() // _TOKENS_IN_A_STEP, 1)
    for _ in range(max(_PASSES, _FEWEST_STEPS // steps_in_a_pass)):
        order = rng.permutation(len(lengths)).tolist()
        yield from map(np.array, in_chunks(order, _TOKENS_IN_A_STEP, lengths.item))
