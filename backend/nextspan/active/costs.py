"""The time that labelling takes, and fitting it to a project's own timings."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.optimize import least_squares

from nextspan.core import Array

FEWEST_TIMED = 30  # annotations, to fit the costs to
RULING_SECONDS = 5.0  # assumed, to settle one difference on the dashboard
_USUAL_NOISE = 0.3  # of a timing, in logarithms. One that is far beyond this hardly counts
_PRIOR_SPREAD = 1.0  # of each cost against the others, in logarithms

Amount = TypeVar("Amount", float, Array)


class Costs(NamedTuple):
    """Seconds for each part of the work. The defaults are assumptions."""

    task: float = 0.8  # to open and submit it
    word: float = 0.12
    kept: float = 1.0  # to check a pre-filled span, and leave it
    correction: float = 2.5  # to draw a span, or to remove one

    def seconds(self, words: Amount, kept: Amount, corrections: Amount) -> Amount:
        return self.task + self.word * words + self.kept * kept + self.correction * corrections

    def unaided(self, words: Amount, spans: Amount) -> Amount:
        """The seconds for a task with no pre-fill."""
        return self.task + self.word * words + self.correction * spans


class Timing(NamedTuple):
    """How long one annotation took, and the work that it holds."""

    seconds: float
    words: int
    kept: int
    corrections: int


def fit_costs(timings: Sequence[Timing]) -> Costs | None:
    """Fit the costs by a robust regression on logarithms, since people leave tabs open.

    What the timings cannot tell apart stays in the proportions of the defaults.
    """
    if len(timings) < FEWEST_TIMED:
        return None
    seconds, *amounts = np.array(timings, float).T
    design = np.column_stack([np.ones(len(seconds)), *amounts])
    defaults = np.array(Costs())

    def residuals(log_factors: Array) -> Array:
        misfits = np.log(seconds / (design @ (defaults * np.exp(log_factors)))) / _USUAL_NOISE
        # Squared, this is Cauchy's loss. It is applied here so that it spares the prior.
        robust = np.sign(misfits) * np.sqrt(2 * np.log1p(misfits**2))
        return np.append(robust, (log_factors - log_factors.mean()) / _PRIOR_SPREAD)

    pace = np.median(np.log(seconds / (design @ defaults)))
    log_factors = least_squares(residuals, np.full(len(defaults), pace)).x
    return Costs(*(defaults * np.exp(log_factors)).tolist())
