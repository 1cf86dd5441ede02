"""Precision, recall and F1 on a sample of tasks, with a 90% interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextspan.core import Array, Counts, Example, Span, counts_by_label, trimmed

# An overall score needs so many labels.
FEWEST_TASKS = 10
FEWEST_SPANS = 20
FEWEST_OF_A_LABEL = 10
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
    """Score each label on the tasks that could have had it, and the whole on those with all."""
    counts = np.zeros((len(examples), len(labels), 3))
    judged = np.zeros(counts.shape[:2], bool)
    for task, (example, spans) in enumerate(zip(examples, predicted, strict=True)):
        of_task = counts_by_label([trimmed(example)], [spans], example.layers)
        counts[task] = [of_task.get(label, (0, 0, 0)) for label in labels]
        unseen = labels if example.labels.unknown else example.labels.unseen_labels
        judged[task] = [name not in unseen for name in labels]
    total = counts[judged.all(axis=1)].sum(axis=1)
    by_label = {
        label: score_of(of_label, FEWEST_OF_A_LABEL)
        for column, label in enumerate(labels)
        for of_label in [counts[judged[:, column], column]]
    }
    return Quality(len(total), int(total[:, 2].sum()), score_of(total, FEWEST_SPANS), by_label)


def score_of(counts: Array, fewest_spans: int) -> Score | None:
    """The score from each task's `Counts`, unless they are too few."""
    if len(counts) < FEWEST_TASKS or counts[:, 2].sum() < fewest_spans:
        return None
    whole = Counts(*counts.sum(axis=0).tolist())
    return Score(whole.precision, whole.recall, whole.f1, *interval(counts))


def interval(counts: Array) -> tuple[float, float]:
    """The F1's 90% interval, from each task's `Counts`."""
    f1 = Counts(*counts.sum(axis=0).tolist()).f1
    return min(_limit(counts, [0, 1, 1], 0.05), f1), max(_limit(counts, [1, 1, 1], 0.95), f1)


def is_ahead(counts: Array, others: Array) -> bool:
    """Whether one model's F1 is above another's on the same tasks, in 95% of a paired bootstrap."""
    if len(counts) < FEWEST_TASKS or counts[:, 2].sum() < FEWEST_SPANS:
        return False
    weights = np.random.default_rng(0).exponential(size=(_RESAMPLES, len(counts)))
    one, other = (
        right / (predicted + wanted)
        for right, predicted, wanted in ((weights @ side).T for side in (counts, others))
    )
    return bool(np.mean(one > other) >= 0.95)


def _limit(counts: Array, imagined: list[int], quantile: float) -> float:
    """One end of the interval, by a Bayesian bootstrap over tasks: their errors come together.

    One imagined span, wrong for the lower limit and right for the upper, keeps a small sample's
    interval open, as in Clopper and Pearson's.
    """
    rows = np.concatenate([counts[counts.any(axis=1)], [imagined]])
    kinds, times = np.unique(rows, axis=0, return_counts=True)
    weights = np.random.default_rng(0).gamma(times, size=(_RESAMPLES, len(times)))
    right, predicted, wanted = (weights @ kinds).T
    return min(float(np.quantile(200 * right / (predicted + wanted), quantile)), 100.0)
