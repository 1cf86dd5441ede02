"""While labels are few, the `dense` tagger also learns from its own guesses on the pool.

A guess is pulled towards what the tagger believes of the same word elsewhere, so that a name which
is clear in one sentence teaches the contexts in which it is not. Teachers have a say in the
guesses, and that is how the tagger comes to need no prediction.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nextspan.arrays import Array
from nextspan.model import crf, dense
from nextspan.model.basis import Basis
from nextspan.model.batch import Batch
from nextspan.model.chain import Beliefs, Chain
from nextspan.model.teachers import SILENT, said
from nextspan.model.weights import Weights
from nextspan.text.slices import first_slice
from nextspan.text.spans import Layer
from nextspan.text.tags import by_class, classes, count

TOKENS = 7000  # labels and guesses together, which keeps these rounds equally quick
_TRUST = 0.02  # in a guess, where a label has 1
_STUDIED, _STUDENT_TRUST = 7000, 0.02
_RECALL = 0.7  # taken off the score of `O`: with few labels, a tagger misses more than it invents


def guesses(
    pool: Batch, beliefs: Beliefs, chain: Chain, labelled: int, seed: int
) -> tuple[Array, Array]:
    """Some random places in the pool, and their tokens x tags mask."""
    shuffled = np.random.default_rng(seed).permutation(len(pool))
    chosen = shuffled[np.cumsum(pool.lengths[shuffled]) <= TOKENS - labelled]
    tokens, marginals = pool.tokens_of(chosen), beliefs.posterior.marginals
    if not len(chosen):
        return chosen, marginals[:0] > 0
    by_label = by_class(marginals)
    words = pool.words[tokens]
    sums = np.column_stack([np.bincount(pool.words, column)[words] for column in by_label.T])
    # The mean over the word's other uses, with half a use that favours no label.
    others = np.bincount(pool.words)[words, None] - 1
    elsewhere = (sums - by_label[tokens] + 0.5 / by_label.shape[1]) / (others + 0.5)
    tags = np.arange(marginals.shape[1])
    emissions = beliefs.emissions[tokens] + np.log(elsewhere + 0.02)[:, classes(tags)]
    emissions[:, 0] -= _RECALL
    batch = pool.take(chosen)
    mask = (
        crf.best_paths(emissions, chain.weights.transitions, batch.sentences).tags[:, None] == tags
    )
    mask[batch.beyond(chain.layer)] = True
    return chosen, mask


def student(
    pool: Batch, versions: Sequence[str], layer: Layer, basis: Basis, seed: int
) -> Weights | None:
    """Learns from teachers alone, too stiffly to learn their slips. The best one comes first."""
    best = np.array(
        [next((n for n, v in enumerate(versions) if v in p), -1) for p in pool.predicted]
    )
    shuffled = np.random.default_rng([seed, 2]).permutation(np.flatnonzero(best >= 0))
    chosen = np.array(first_slice(shuffled, _STUDIED, pool.lengths.item), np.int64)
    if not len(chosen):
        return None
    batch = pool.take(chosen)
    given = np.stack([said(batch, version, layer) for version in versions])
    given = given[np.repeat(best[chosen], batch.lengths), np.arange(len(batch.words))][:, None]
    allowed = (given == np.arange(count(len(layer.labels)))) | (given == SILENT)
    allowed[batch.beyond(layer)] = True
    return dense.train(
        batch, allowed, basis, layer, np.full(len(batch.sentences) - 1, _STUDENT_TRUST)
    )


def retrained(chain: Chain, batch: Batch, allowed: Array, guessed: Array, basis: Basis) -> Chain:
    """`batch` holds the labelled tasks, and then the guessed ones."""
    trust = np.where(batch.sentences[:-1] < len(allowed), 1, _TRUST)
    weights = dense.train(batch, np.concatenate([allowed, guessed]), basis, chain.layer, trust)
    return replace(chain, weights=weights)
