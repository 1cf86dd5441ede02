"""Whether more labels still add much: the tagger, against one that lacks the newest third."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from nextspan.arrays import Array
from nextspan.model.tagger import Tagger
from nextspan.review.folds import Folds
from nextspan.review.quality import quality
from nextspan.text.scores import counts_by_label, overall
from nextspan.text.spans import Example

_FEWEST_LABELLED = 60
_FEWEST_SPANS = 30  # in the pool: two taggers that find nothing agree for the wrong reason
_POOL_TOKENS = 40_000
_LITTLE_CHANGE = 4.0
_LITTLE_GAIN = 2.0


class Trend(NamedTuple):
    change: float  # 100 minus the F1 of one tagger's spans in the pool against the other's
    gain: float | None  # in F1 on the tasks drawn at random, if they are enough

    @property
    def is_flat(self) -> bool:
        return self.change < _LITTLE_CHANGE and (self.gain or 0) < _LITTLE_GAIN


def trend(
    folds: Folds, tagger: Tagger, by_age: Array, drawn: Mapping[int, Example], f1: float | None
) -> Trend | None:
    """`by_age` is the labelled tasks, oldest first. `f1` is today's, on those that were `drawn`."""
    tasks, held = folds.lesson.tasks, np.fromiter(drawn, np.int64)
    if len(by_age) < _FEWEST_LABELLED:
        return None
    pool = np.random.default_rng(0).permutation(folds.lesson.pool)
    sample = tasks.take(pool[np.cumsum(tasks.lengths[pool]) - tasks.lengths[pool] < _POOL_TOKENS])
    spans = tagger.tag(sample)
    if sum(map(len, spans)) < _FEWEST_SPANS:
        return None
    unscored = held if f1 is not None else held[:0]
    if not (earlier := folds.trained(by_age[: 2 * len(by_age) // 3], without=unscored)):
        return None
    change = 100 - overall(counts_by_label(spans, earlier.tag(sample))).f1
    before = quality([*drawn.values()], earlier.tag(tasks.take(held)), tagger.labels).overall
    return Trend(change, f1 - before.f1 if f1 is not None and before else None)
