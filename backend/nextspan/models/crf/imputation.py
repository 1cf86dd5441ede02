"""Guessing a label in the tasks that were labelled before it was added to the config.

Left open there, the label would have nothing against it, and the tagger would give it freely.
Read as absent, it would hardly ever be given. So a first tagger, trained on the tasks that could
have had it, guesses it in the others (pseudo-labelling). The guesses serve for training alone.
"""

from collections.abc import Callable

import numpy as np

from nextspan.core import Array, tags
from nextspan.models.batch import Batch
from nextspan.models.crf import kernels
from nextspan.models.crf.layer_model import RULED_OUT
from nextspan.models.crf.model import CRF

_RECALL = 1  # taken off the score of `O`: with few examples, a tagger misses more than it invents
# A label is not imputed once so many tokens know it, and no more than those leave it open.
_ENOUGH = 7000


def imputed(batch: Batch, allowed: Array, train: Callable[[Batch, Array], CRF]) -> Array:
    """The tokens x tags mask, with the tokens decided that are either `O` or a later label."""
    undecided = allowed[:, tags.OUTSIDE] & ~allowed.all(axis=1) & (allowed.sum(axis=1) > 1)
    if not undecided.any():
        return allowed
    allowed = allowed.copy()
    every_tag = np.arange(allowed.shape[1])
    owners = np.repeat(np.arange(len(batch)), batch.lengths)
    counts = allowed[undecided].sum(axis=0) * (every_tag != tags.OUTSIDE)
    for count in np.unique(counts[counts > 0]):  # labels that came together, the earliest first
        later = counts == count
        rows = undecided & allowed[:, later].any(axis=1)
        lacks = np.bincount(owners[rows], minlength=len(batch)) > 0
        known = ~lacks[owners]
        if known.sum() >= max(_ENOUGH, rows.sum()):
            continue
        settled = np.where(undecided[known, None], every_tag == tags.OUTSIDE, allowed[known])
        crf = train(batch.take(np.flatnonzero(~lacks)), settled)
        older = batch.take(np.flatnonzero(lacks))
        emissions = crf.emissions(older, barring=True) - RULED_OUT * ~allowed[~known]
        emissions[:, tags.OUTSIDE] -= _RECALL
        best = np.zeros(len(allowed), np.int64)
        best[~known] = kernels.best_paths(emissions, crf.weights.transitions, older.sentences).tags
        allowed[rows] &= ~later
        allowed[rows & later[best]] = every_tag == best[rows & later[best], None]
    return allowed
