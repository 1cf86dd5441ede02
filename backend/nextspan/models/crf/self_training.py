"""Self-training: while labels are few, a tagger also learns from its pseudo-labels on the pool.

A guess is pulled towards what the tagger believes of the same word elsewhere, so that a name which
is clear in one sentence teaches the contexts in which it is not. Teachers vote in the
guesses, and that is how the tagger comes to need no prediction.
"""

from collections.abc import Callable

import numpy as np

from nextspan.core import Array
from nextspan.core.tags import by_class, classes
from nextspan.models.batch import Batch
from nextspan.models.crf import kernels
from nextspan.models.crf.layer_model import Inference
from nextspan.models.crf.model import CRF
from nextspan.models.crf.weights import Weights

# Labels are topped up with pseudo-labels to so many tokens.
TOKENS = 7000
# The sample weight of a pseudo-label. A person's label has 1.
_TRUST = 0.02
_RECALL = 0.7  # taken off the score of `O`: with few labels, a tagger misses more than it invents

Train = Callable[..., Weights]  # a learner's `train`, with its projection and layer given


def guesses(
    pool: Batch, inferred: Inference, crf: CRF, labelled: int, seed: int
) -> tuple[Array, Array]:
    """Pseudo-label some tasks of the pool. Returns their places and their mask of tags.

    They are at random, but those on which a teacher votes come first.
    """
    shuffled = np.random.default_rng(seed).permutation(len(pool))
    if pool.predicted and (
        voting := {teacher.version for teacher in crf.teachers if teacher.weight}
    ):
        is_silent = [voting.isdisjoint(pool.predicted[place]) for place in shuffled.tolist()]
        shuffled = shuffled[np.argsort(is_silent, kind="stable")]
    chosen = shuffled[np.cumsum(pool.lengths[shuffled]) <= TOKENS - labelled]
    tokens = pool.tokens_of(chosen)
    marginals = inferred.posterior.marginals
    if not len(chosen):
        return chosen, marginals[:0] > 0
    by_label = by_class(marginals)
    words = pool.words[tokens]
    sums = np.column_stack([np.bincount(pool.words, column)[words] for column in by_label.T])
    # The mean over the word's other uses, with half a use that favours no label.
    others = np.bincount(pool.words)[words, None] - 1
    elsewhere = (sums - by_label[tokens] + 0.5 / by_label.shape[1]) / (others + 0.5)
    tags = np.arange(marginals.shape[1])
    emissions = inferred.emissions[tokens] + np.log(elsewhere + 0.02)[:, classes(tags)]
    emissions[:, 0] -= _RECALL
    batch = pool.take(chosen)
    best = kernels.best_paths(emissions, crf.transitions, batch.sentences).tags
    mask = best[:, None] == tags
    mask[batch.beyond(crf.layer)] = True
    return chosen, mask


def retrained(batch: Batch, allowed: Array, guessed: Array, train: Train) -> Weights:
    """Train on a batch of the labelled tasks followed by the pseudo-labelled ones."""
    trust = np.where(batch.sentences[:-1] < len(allowed), 1, _TRUST)
    return train(batch, np.concatenate([allowed, guessed]), trust=trust)
