"""The errors to expect in a part of the corpus, and those of the tagger in the unlabelled items."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextspan.core import Array, Counts
from nextspan.evaluation.calibration import (
    OF_SPANS,
    OF_TOKENS,
    SAMPLES,
    Calibration,
    Checks,
    Habits,
)
from nextspan.evaluation.held_out import CELLS, RULED_OUT, HeldOutPrediction
from nextspan.evaluation.intervals import FEWEST_SPANS, Score

FEWEST_CHECKED = 5  # tasks; it is mostly their spans that count
# The first checks are of a tagger that improves with every task. They show that today's is no
# worse, and not how much better it is. So the upper limit counts in full only from this many on.
_TOKENS_FOR_AN_UPPER_LIMIT = 1000


class Estimate(NamedTuple):
    """An F1 with its 90% interval."""

    f1: float
    low: float
    high: float


class Errors(NamedTuple):
    """Some spans' errors. `wrong` and `missed` hold samples from the posterior."""

    given: float  # spans
    wrong: Array
    missed: Array
    upper_limit_weight: float = 1.0  # at 0, the interval reaches up to F1 100

    @classmethod
    def known(cls, counts: Counts) -> "Errors":
        wrong = np.full(SAMPLES, counts.predicted - counts.correct)
        return cls(counts.predicted, wrong, np.full(SAMPLES, counts.gold - counts.correct))

    def plus(self, other: "Errors") -> "Errors":
        """The errors of both parts together."""
        return Errors(
            given=self.given + other.given,
            wrong=self.wrong + other.wrong,
            missed=self.missed + other.missed,
            upper_limit_weight=min(self.upper_limit_weight, other.upper_limit_weight),
        )

    @property
    def total(self) -> Array:
        return self.wrong + self.missed

    @property
    def spans_on_both_sides(self) -> Array:
        """The spans given and the true ones together, which is F1's denominator."""
        return np.maximum(2 * self.given - self.wrong + self.missed, 1)

    @property
    def f1(self) -> Array:
        return np.maximum(100 - 100 * self.total / self.spans_on_both_sides, 0)

    def estimate(self) -> Estimate:
        f1, low, high = np.quantile(self.f1, [0.5, 0.05, 0.95]).tolist()
        return Estimate(f1, low, 100 - (100 - high) * self.upper_limit_weight)

    def score(self) -> Score:
        right = 100 * (self.given - self.wrong)
        precision = float(np.median(right / max(self.given, 1)))
        recall = float(np.median(right / np.maximum(self.spans_on_both_sides - self.given, 1)))
        # The median F1 need not lie between those two, and a reader would see a contradiction.
        f1 = statistics.harmonic_mean([precision, recall])
        _, low, high = self.estimate()
        return Score(precision, recall, f1, min(low, f1), max(high, f1))


class PoolErrors(NamedTuple):
    """The tagger's errors in the pool, and in each item of the part of it that was tagged."""

    errors: Errors
    risks: Array  # by item, the errors to expect
    tokens: Array
    spans: Array
    scale: float  # the pool's size, over that of those items
    rates: Array | None = None  # of errors: the low, likely and high one of each cell

    def clustered(self, groups: Array) -> "PoolErrors":
        """Widen the estimate, since the items were sampled in these groups, such as documents."""
        risks, tokens = (np.bincount(groups, values) for values in (self.risks, self.tokens))
        residuals = risks / risks.sum() - tokens / tokens.sum()
        variance = (residuals @ residuals) * len(risks) / (len(risks) - 1) * (1 - 1 / self.scale)
        luck = np.exp(np.random.default_rng(1).standard_t(len(risks) - 1, SAMPLES) * variance**0.5)
        wrong = np.minimum(self.errors.wrong * luck, self.errors.given)
        errors = self.errors._replace(wrong=wrong, missed=self.errors.missed * luck)
        return self._replace(errors=errors)


def has_enough(checks: Checks) -> bool:
    return len(checks) >= FEWEST_CHECKED and spans_in_checks(checks) >= FEWEST_SPANS


def spans_in_checks(checks: Checks) -> int:
    """The number of people's spans in the checked tasks."""
    return int(sum(np.where(OF_TOKENS, c.errors, c.places - c.errors).sum() for c in checks))


def upper_limit_weight(checks: Checks) -> float:
    tokens = sum(check.places[OF_TOKENS].sum() for check in checks)
    return min(float(tokens) / _TOKENS_FOR_AN_UPPER_LIMIT, 1.0) ** 2


def places_by_cell(predictions: Sequence[HeldOutPrediction]) -> Array:
    return np.bincount(_cells_of(predictions), minlength=CELLS)


def expected_errors(
    calibration: Calibration,
    pool: Sequence[HeldOutPrediction],
    habits: Habits,
    scale: float = 1,
    *,
    are_all_long: bool = False,
) -> PoolErrors:
    """Estimate the errors in some predictions, which may be a 1 / `scale` share of the pool.

    If the spans `are_all_long`, a miss counts where its sentence begins, and nowhere else.
    """
    places = places_by_cell(pool)
    rates = calibration.sample_rates(habits)
    if are_all_long:
        rates[:, RULED_OUT] = 0
    wrong = rates @ (places * OF_SPANS)
    missed = rates @ (places * OF_TOKENS)
    clumps = np.maximum(wrong + missed, 1e-9) / calibration.clumping
    luck = np.random.default_rng(2).poisson(clumps) / clumps
    given = float(places[OF_SPANS].sum())
    errors = Errors(scale * given, scale * np.minimum(wrong * luck, given), scale * missed * luck)
    limits = np.quantile(rates, [0.05, 0.5, 0.95], axis=0)
    return PoolErrors(errors, *by_item(pool, rates.mean(axis=0)), scale, limits)


def by_item(predictions: Sequence[HeldOutPrediction], rates: Array) -> tuple[Array, Array, Array]:
    """Each prediction's errors at these rates by cell, its tokens, and its spans."""
    spans = np.array([len(prediction.spans) for prediction in predictions], np.int64)
    places = np.array([len(prediction.cells) for prediction in predictions], np.int64)
    owners = np.repeat(np.arange(len(predictions)), places)
    return np.bincount(owners, rates[_cells_of(predictions)], len(places)), places - spans, spans


def _cells_of(predictions: Sequence[HeldOutPrediction]) -> Array:
    return np.frombuffer(b"".join(prediction.cells for prediction in predictions), np.uint8)
