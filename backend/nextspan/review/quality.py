"""Precision, recall and F1 on a sample of tasks, with a 90% interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextspan.arrays import Array
from nextspan.text.scores import Counts, counts_by_label
from nextspan.text.spans import Example, Span, aligned

FEWEST_TASKS, FEWEST_SPANS = 10, 20  # for a score overall
_FEWEST_OF_A_LABEL = 10
_RESAMPLES = 1000


class Score(NamedTuple):
    precision: float
    recall: float
    f1: float
    low: float
    high: float


class Quality(NamedTuple):
    tasks: int
    spans: int
    overall: Score | None  # none with too few
    by_label: dict[str, Score | None]


def quality(
    examples: Sequence[Example], predicted: Sequence[Sequence[Span]], labels: Sequence[str]
) -> Quality:
    counts = np.zeros((len(examples), len(labels), 3))
    for row, example, spans in zip(counts, examples, predicted, strict=True):
        found = counts_by_label([aligned(example)], [spans])
        for column, label in enumerate(labels):
            if label in found and label not in example.unseen_labels:
                row[column] = found[label]
    total = counts.sum(axis=1)
    enough = len(examples) >= FEWEST_TASKS and total[:, 2].sum() >= FEWEST_SPANS
    by_label = {
        label: _score(each) if enough and each[:, 2].sum() >= _FEWEST_OF_A_LABEL else None
        for label, each in zip(labels, counts.swapaxes(0, 1), strict=True)
    }
    return Quality(
        len(examples), int(total[:, 2].sum()), _score(total) if enough else None, by_label
    )


def _score(counts: Array) -> Score:
    whole = Counts(*counts.sum(axis=0).tolist())
    low, high = _limit(counts, [0, 1, 1], 0.05), _limit(counts, [1, 1, 1], 0.95)
    return Score(whole.precision, whole.recall, whole.f1, min(low, whole.f1), max(high, whole.f1))


def _limit(counts: Array, imagined: list[int], quantile: float) -> float:
    """A Bayesian bootstrap over whole tasks, because a task's mistakes come together.

    One imagined span, wrong for the lower limit and right for the upper, keeps a small sample's
    interval open, as in Clopper and Pearson's.
    """
    rows = np.concatenate([counts[counts.any(axis=1)], [imagined]])
    kinds, times = np.unique(rows, axis=0, return_counts=True)
    weights = np.random.default_rng(0).gamma(times, size=(_RESAMPLES, len(times)))
    right, given, wanted = (weights @ kinds).T
    return float(np.quantile(200 * right / (given + wanted), quantile))
