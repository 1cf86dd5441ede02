"""The stopping hint: the tagger, compared with one that lacks the newest third of the labels."""

from typing import NamedTuple

import numpy as np

from nextspan.core import Array, counts_by_label, overall
from nextspan.core.labels import Examples
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.evaluation.intervals import quality

FEWEST_LABELLED = 60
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


def trend(folds: CrossValidation, by_age: Array, drawn: Examples) -> Trend | None:
    """Measure what the newest labels changed. `by_age` is the labelled tasks, oldest first.

    Both taggers are trained here and in the same way, so that only their labels differ.
    """
    if len(by_age) < FEWEST_LABELLED:
        return None
    tasks = folds.dataset.tasks
    labels = folds.dataset.labels
    examples = [*drawn.values()]
    held = np.fromiter(drawn, np.int64)
    scorable = quality(examples, [[] for _ in examples], labels).overall is not None
    unseen = held if scorable else held[:0]
    now, earlier = (folds.trained(by_age[: n * len(by_age) // 3], without=unseen) for n in (3, 2))
    if not now or not earlier:
        return None
    pool = np.random.default_rng(0).permutation(folds.dataset.pool)
    sample = tasks.take(tasks.first_of(pool, _POOL_TOKENS))
    spans = now.tag(sample)
    if sum(map(len, spans)) < _FEWEST_SPANS:
        return None
    change = 100 - overall(counts_by_label(spans, earlier.tag(sample))).f1
    new, old = (quality(examples, t.tag(tasks.take(held)), labels).overall for t in (now, earlier))
    return Trend(change, new and old and new.f1 - old.f1)
