"""How often annotators keep a wrong pre-fill or slip, as far as the evidence tells.

An item's errors are taken as Poisson counts: kept ones in proportion to its exposure to wrong
pre-fills, and slips in proportion to its spans. The second reader slips too, at a rate of their
own, so a difference that is not settled may be either's. The posterior is worked out on a grid.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, ndtr, softmax, xlogy

from nextspan.core import Array
from nextspan.evaluation.calibration import SAMPLES

# The grid. The first value of each stands for someone who all but never errs in that way.
_ODDS = np.geomspace(0.004, 200, 49)  # of keeping a wrong pre-fill
_ACCEPT = _ODDS / (1 + _ODDS)
_SLIP = np.geomspace(0.001, 1, 36)

# The prior. Studies of people find anything from no bias to half of the wrong pre-fills kept.
_CAREFUL = 0.3  # the chance that people hardly err at all
_HAS_ONE_HABIT = 0.8  # the chance that others have each of the two habits
_ACCEPT_PRIOR = 1, 2.5  # a Beta distribution
_KEEPS_ALL = 0.07  # the share of those who keep wrong pre-fills that submit without looking
_MEDIAN_SLIP = 0.035  # of a log-normal distribution
_SLIP_SPREAD = 1.1  # its standard deviation, in logarithms
_READER_IS_ALIKE = 0.5  # the chance that the second reader slips as often as the first

_ONE_SIDED = 0.15  # the chance that one given side is wrong in all the open differences
_LIKE_THE_PREFILL = 0.6  # the share of a second reader's slips that fall on a kept pre-fill
_VISIBLE_IN_OVERLAP = 0.7  # two people who see one pre-fill may keep its error for one reason
_LEAST_CORRECTED = 0.02  # of the exposure, so that someone who corrects nothing can be judged
_TRUST_IN_CHECKS = 0.5  # the power of their likelihood, since chosen items differ in other ways too


class Evidence(NamedTuple):
    """What second readings showed, as weighted sums over their items."""

    exposure: float = 0  # to kept errors
    spans: float = 0  # the exposure to slips
    kept: float = 0  # places that were settled against a kept pre-fill
    slips: float = 0  # other places that were settled against the first labels
    readers_slips: float = 0  # places that were settled against the second reading
    open_kept: float = 0  # places that are not settled, at which the pre-fill was kept
    open_other: float = 0

    def outcomes(self) -> list[tuple[float, "Evidence"]]:
        """This evidence, and what it would be if one side were right at every open place.

        The interval must allow for both, however unlikely the prior makes so bad a reader.
        """
        settled = self._replace(open_kept=0, open_other=0)
        first_is_wrong = settled._replace(
            kept=self.kept + self.open_kept, slips=self.slips + self.open_other
        )
        second_is_wrong = settled._replace(
            readers_slips=self.readers_slips + self.open_kept + self.open_other
        )
        return [
            (1 - 2 * _ONE_SIDED, self),
            (_ONE_SIDED, first_is_wrong),
            (_ONE_SIDED, second_is_wrong),
        ]


class Overlap(NamedTuple):
    """What a team's answers to the same items showed, as weighted sums over the answers."""

    exposure: float = 0
    spans: float = 0
    differences: float = 0


class Rates(NamedTuple):
    """People's rates of error. Each array has a value for each sample, or each point of a grid."""

    accept: Array
    kept: Array  # errors for each unit of exposure
    slip: Array
    readers_slip: Array

    def of_differences(self, exposure: float, spans: float, *, kept: bool) -> tuple[Array, Array]:
        """The differences of one kind to expect: the first labels' fault, and the reader's."""
        if kept:
            return self.kept * exposure, self.readers_slip * spans * _LIKE_THE_PREFILL
        return self.slip * spans, self.readers_slip * spans * (1 - _LIKE_THE_PREFILL)

    def log_likelihood(self, evidence: Evidence) -> Array:
        at_kept = self.of_differences(evidence.exposure, evidence.spans, kept=True)
        elsewhere = self.of_differences(evidence.exposure, evidence.spans, kept=False)
        return (
            xlogy(evidence.kept, self.kept)
            + xlogy(evidence.slips, self.slip)
            + xlogy(evidence.readers_slips, self.readers_slip)
            + xlogy(evidence.open_kept, sum(at_kept))
            + xlogy(evidence.open_other, sum(elsewhere))
            - sum(at_kept)
            - sum(elsewhere)
        )

    def expected_evidence(self, exposure: float, spans: float, quantile: float) -> Evidence:
        """What a settled audit would show, if each rate is at this quantile of its samples."""
        rates = [self.kept, self.slip, self.readers_slip]
        kept, slip, readers_slip = np.quantile(rates, quantile, axis=1)
        return Evidence(exposure, spans, kept * exposure, slip * spans, readers_slip * spans)


def sample_rates(
    evidence: Evidence,
    overlap: Overlap,
    corrected: float,
    of_checks: Callable[[Array], Array] | None,
) -> Rates:
    """Sample the posterior of people's rates.

    `corrected` is the number of places that they corrected, for each unit of exposure. `of_checks`
    gives the log likelihood of each `accept`, from random items against pre-filled ones.
    """
    corrected += _LEAST_CORRECTED
    grid = Rates(
        accept=_ACCEPT[:, None, None],
        kept=corrected * _ODDS[:, None, None],
        slip=_SLIP[:, None],
        readers_slip=_SLIP,
    )
    visible = _VISIBLE_IN_OVERLAP * (1 - grid.accept) * grid.kept
    in_overlap = visible * overlap.exposure + grid.slip * overlap.spans
    log_others = _log_prior() + xlogy(overlap.differences, in_overlap) - in_overlap
    if of_checks:
        log_others += _TRUST_IN_CHECKS * of_checks(_ACCEPT)[:, None, None]

    posterior = sum(
        chance * softmax((log_others + grid.log_likelihood(outcome)).ravel())
        for chance, outcome in evidence.outcomes()
    )

    rng = np.random.default_rng(3)
    points = rng.choice(log_others.size, SAMPLES, p=posterior)
    steps = np.unravel_index(points, log_others.shape)
    odds = _near(_ODDS, steps[0], rng)
    slip = _near(_SLIP, steps[1], rng)
    readers_slip = _near(_SLIP, steps[2], rng)
    return Rates(odds / (1 + odds), corrected * odds, slip, readers_slip)


def _near(axis: Array, steps: Array, rng: np.random.Generator) -> Array:
    """Spread samples around their points of the grid. Those of the first point reach down to 0."""
    shares = rng.uniform(0.01, 1, len(steps))
    return axis[steps] * np.where(steps, (axis[1] / axis[0]) ** (shares - 0.5), 4 * shares**3)


@cache
def _log_prior() -> Array:
    accept = _on_grid(lambda share: betainc(*_ACCEPT_PRIOR, share), _ACCEPT)
    is_all = _ACCEPT > 0.95
    accept = (1 - _KEEPS_ALL) * accept + _KEEPS_ALL * is_all / is_all.sum()
    slip = _on_grid(lambda share: ndtr(np.log(share / _MEDIAN_SLIP) / _SLIP_SPREAD), _SLIP)
    both = (1 - _CAREFUL) * np.outer(accept, slip)
    both[0, 0] += _CAREFUL
    reader = _READER_IS_ALIKE * np.eye(len(_SLIP)) + (1 - _READER_IS_ALIKE) * both.sum(axis=0)
    return np.log(both[:, :, None] * reader)


def _on_grid(cdf: Callable[[Array], Array], values: Array) -> Array:
    """A habit's prior at each value. The first also has the chance that people lack the habit."""
    upper_edges = np.append(np.sqrt(values[:-1] * values[1:]), 1)
    chances = _HAS_ONE_HABIT * np.diff(cdf(upper_edges), prepend=0)
    chances[0] += 1 - chances.sum()
    return chances
