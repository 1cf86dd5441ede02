"""How a project's texts use each word: the mean of its vectors, found without labels.

`dense` reads a token as a blend of its own vector and that mean, so a name that is clear in some
sentences is found in the others too. A tagger keeps what the means vote, and so needs no other
text when it tags one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np

from nextspan.core import Array, look_up
from nextspan.models.batch import Batch

# A word's mean is taken over about so many of its uses at most.
_USES = 12
_WORDS = 30_000  # the commonest are kept, which bounds memory and a tagger's size


class WordMeans(NamedTuple):
    words: Array  # sorted hashes of words in lower case
    shares: Array
    means: Array  # words x dimensions, or words x votes

    def blend(self, batch: Batch, values: Array) -> None:
        """Move each token's row of `values` towards its word's mean, in place."""
        if len(values):
            self.blender(batch)(np.arange(len(values)), values)

    def blender(self, batch: Batch) -> Callable[[Array, Array], None]:
        """A function that does `blend` for some of the batch's tokens, given their rows."""
        if not len(self.words):
            return lambda tokens, values: None
        ids, words = batch.folded
        rows, known = look_up(self.words, ids)
        shares = np.where(known, self.shares[rows], 0)
        return lambda tokens, values: _move(values, words[tokens], self.means, rows, shares)


@numba.njit(cache=True, nogil=True)
def _move(values: Array, words: Array, means: Array, rows: Array, shares: Array) -> None:
    """Blend rows towards their words' means in place. NumPy would need a second large matrix."""
    for i in range(len(words)):
        value = values[i]
        mean = means[rows[words[i]]]
        share = shares[words[i]]
        for j in range(len(value)):
            value[j] += (mean[j] - value[j]) * share


NO_MEANS = WordMeans(np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros((0, 0), np.float32))


def word_means_in(tasks: Batch, rng: np.random.Generator, share: float = 0.5) -> WordMeans:
    """`share` is the part of the mean in the blend of a common word."""
    ids, words = tasks.folded
    counts = np.bincount(words, minlength=len(ids))
    common = np.zeros(len(ids), bool)
    common[np.argsort(-counts, kind="stable")[:_WORDS]] = True
    read = np.flatnonzero(common[words] & (rng.random(len(words)) * counts[words] < _USES))
    kept, rows, uses = np.unique(words[read], return_inverse=True, return_counts=True)
    # The token itself counts as one more use, so a rare word's mean weighs less.
    shares = (share * uses / (uses + 1)).astype(np.float32)
    return WordMeans(ids[kept], shares, tasks.encoded.take(read).means(rows, uses))
