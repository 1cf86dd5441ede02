"""How often the tagger errs at each degree of uncertainty, learned from the labelled items.

Every labelled item was once predicted by a tagger that had not learned it. Items that were chosen
are harder than the tagger says, so the random draws correct the level. Both ideas are those of
prediction-powered inference (Angelopoulos et al. 2023), here as a Bayesian logistic regression.

The labels are not the truth. Someone who keeps a wrong pre-fill hides an error of the tagger's, and
someone who slips makes a right span look wrong. So the regression is fitted for each such habit.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from nextspan.core import Array, Example
from nextspan.core.segmenter import count_unspaced
from nextspan.evaluation.held_out import CELLS, ODDS, SHAPE, HeldOutPrediction

SAMPLES = 2000  # from each posterior

_KIND, _FLAG, _STEP = np.unravel_index(np.arange(CELLS), SHAPE)
OF_SPANS = _KIND == 0  # the cells of spans that may be wrong
OF_TOKENS = _KIND == 1  # the cells of tokens at which a missed span may begin
_TERMS = np.column_stack([np.ones(CELLS), ODDS[_STEP], _FLAG])
_DESIGN = np.hstack([_TERMS * kind[:, None] for kind in (OF_SPANS, OF_TOKENS)])

# For spans and then for tokens: a level, a slope on the tagger's log odds, and the flag's shift.
_USUAL = np.array([0, 0.66, 0.4, -0.1, 0.73, -0.15])
_CALIBRATED = np.array([0, 1, 0, 0, 1, 0])  # those of a tagger whose probabilities are true
USUAL_RATES = expit(_DESIGN @ _USUAL)  # of errors by cell, as on the development splits

_HARDER = 0.18  # the log odds by which chosen items are harder, for each unit of `_contrast`
_FLATTER = 0.15  # an early tagger misses spans with no sign of doubt, so its slope is lower
_OVERCONFIDENCE = 0.5  # the share of its slope that a tagger loses by learning only its own spans
_SLOPES = [1, 4]  # these two are places among the terms
_OF_AGE = [7, 8]
_AGES = 4  # the groups into which checks are sorted, by how much the tagger has learned since
_CLUMPING = 2.0  # errors' variance over their number, before items tell: a wrong edge is two
# The chances that a slip starts a span outside the true one, and within it. Else it is missed.
_SLIPPED_STARTS = np.array([0.2, 0.4])
_MISFIT = 0.07  # the standard deviation, in log odds, between the pool and the regression
_LEAST_CONTRAST = -0.4  # below it, the pool is far more uncertain than any checked item was
_ALIKE = np.array(
    [0.05, 0.01, 0.04]
)  # for each field of `Habits`, a difference that hardly matters
_STEPS = 15


class _Prior(NamedTuple):
    """A prior of the regression: the terms' means, and their standard deviations."""

    means: Array
    level: float
    slope: float
    flag: float
    harder: float
    age: float

    def by_term(self, harder: float, accept: Array) -> tuple[Array, Array]:
        """The means and standard deviations, as habits x terms.

        Errors that people keep do not improve the tagger, and they make it too sure of itself.
        """
        of_a_kind = [self.level, self.slope, self.flag]
        means = np.tile([*self.means, harder, 0, _FLATTER], (len(accept), 1))
        spreads = np.tile([*of_a_kind * 2, self.harder, self.age, self.age / 5], (len(accept), 1))
        means[:, _OF_AGE] *= 1 - accept[:, None]
        spreads[:, _OF_AGE] *= 1 - accept[:, None]
        means[:, _SLOPES] *= 1 - _OVERCONFIDENCE * accept[:, None] ** 2
        return means, spreads


# Each is as likely as the other until the checks tell. The second is for texts that are unlike the
# development splits. It assumes little of chosen items, so the random draws set its level.
_NARROW = _Prior(_USUAL, level=0.6, slope=0.12, flag=0.4, harder=0.25, age=0.5)
_WIDE = _Prior(_CALIBRATED, level=1, slope=0.2, flag=1, harder=1, age=2)


# How an item was labelled: from a pre-fill, without one, or by an audit's reader.
Way = Literal["aided", "unaided", "audit"]


class CheckedPrediction(NamedTuple):
    """A held-out prediction compared with its item's labels, as counts by cell."""

    places: Array
    errors: Array
    learned: int
    drawn: bool  # at random, and labelled unaided
    way: Way = "unaided"
    unspaced: int = 0  # tokens that are characters, not words
    is_tuned: bool = False  # whether the tagger had a fine-tuned model

    @classmethod
    def of(
        cls, prediction: HeldOutPrediction, example: Example, *, drawn: bool, way: Way = "unaided"
    ) -> "CheckedPrediction | None":
        """Compare a prediction with the labels; `None` if they are partial."""
        if example.labels.is_partial:
            return None
        places, errors = prediction.outcome(example)
        unspaced = count_unspaced(example.document.text)
        return cls(places, errors, prediction.learned, drawn, way, unspaced, prediction.is_tuned)


Checks = Sequence[CheckedPrediction]


class Habits(NamedTuple):
    """How annotators may err. Each array has a value for each sample."""

    accept: Array  # the share of the wrong pre-fills that they keep
    slip: Array  # the share of the other spans on which they err
    readers_slip: Array  # the same for an audit's reader, after what the lead has corrected

    @classmethod
    def without_slips(cls, accept: Array) -> "Habits":
        return cls(accept, np.zeros(len(accept)), np.zeros(len(accept)))


FLAWLESS = Habits.without_slips(np.zeros(SAMPLES))


class _Fits(NamedTuple):
    """The regression's posterior for each of several habits, by Laplace's approximation."""

    terms: Array
    covariances: Array
    log_evidence: Array

    def sample(self, groups: Array, rng: np.random.Generator) -> Array:
        """Draw the terms once for each entry of `groups`, which names one of the habits."""
        noise = rng.standard_normal((len(groups), self.terms.shape[1], 1))
        return self.terms[groups] + (np.linalg.cholesky(self.covariances)[groups] @ noise)[:, :, 0]


class _Rows(NamedTuple):
    """The checks' counts, summed for each cell and kind of check."""

    design: Array
    places: Array
    errors: Array
    cells: Array
    ways: Array

    @classmethod
    def of(cls, checks: Checks, weights: Array) -> "_Rows":
        groups = defaultdict(list)
        for number, check in enumerate(checks):
            groups[check.drawn, check.way, int((1 - weights[number]) * _AGES)].append(number)
        parts = []
        for (drawn, way, _), members in groups.items():
            places = weights[members] @ np.array([checks[number].places for number in members])
            errors = weights[members] @ np.array([checks[number].errors for number in members])
            cells = np.flatnonzero(places)
            age = np.average(1 - weights[members], weights=weights[members])
            design = _design(drawn, age)[cells]
            parts.append((design, places[cells], errors[cells], cells, np.full(len(cells), way)))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Calibration:
    """The regression for some checks. `pool` counts the unlabelled places in each cell."""

    def __init__(self, checks: Checks, pool: Array, learned: int):
        # A weaker tagger's errors say less of today's.
        weights = np.array([(check.learned + 1) / (learned + 1) for check in checks]).clip(max=1)
        self._rows = _Rows.of(checks, weights)
        tuned = [n for n, check in enumerate(checks) if check.is_tuned and check.way == "aided"]
        self._tuned_rows = _Rows.of([checks[n] for n in tuned], weights[tuned]) if tuned else None
        places = np.array([check.places for check in checks])
        spans, tokens = places.sum(axis=0).reshape(SHAPE).sum(axis=2)
        by_flag = np.minimum(_SLIPPED_STARTS * spans.sum() / np.maximum(tokens, 1), 1)
        self._slips_by_cell = np.where(OF_SPANS, 1, by_flag[_FLAG])  # errors, if all spans slip
        self.covers_the_pool = _covers(weights @ places, pool)

        is_chosen = np.array([not check.drawn for check in checks])
        contrast = max(_contrast((weights * is_chosen) @ places, pool), 0)
        # An item is chosen for its new words, and that makes it harder. A new character does not.
        unspaced = sum(check.unspaced for check in checks) / max(places[:, OF_TOKENS].sum(), 1)
        self._harder = _HARDER * contrast * max(1 - unspaced, 0)

        self.clumping = _CLUMPING
        (terms,) = self._fit(self._rows, _WIDE, Habits.without_slips(np.zeros(1))).terms
        self.clumping = _clumping(checks, weights, terms)

    def log_likelihood(self, accept: Array) -> Array:
        """How well the checks agree with each share of wrong pre-fills being kept.

        With a fine-tuned model, many doubtful spans are right, so people rarely correct them. That
        would look as if they kept errors. So the likelihood is that of the other items, given those
        that were pre-filled with such a model.
        """
        habits = Habits.without_slips(accept)
        of_all = self._log_evidence(self._rows, habits)
        if not self._tuned_rows:
            return of_all
        return of_all - self._log_evidence(self._tuned_rows, habits)

    def sample_rates(self, habits: Habits) -> Array:
        """The tagger's true rate of errors in the pool, as samples x cells."""
        # Similar habits share one fit.
        rounded = np.round(np.column_stack(habits) / _ALIKE) * _ALIKE
        distinct, groups = np.unique(rounded.clip(max=0.98), axis=0, return_inverse=True)
        narrow = self._fit(self._rows, _NARROW, Habits(*distinct.T))
        wide = self._fit(self._rows, _WIDE, Habits(*distinct.T))
        rng = np.random.default_rng(0)
        chance_of_narrow, _ = softmax([narrow.log_evidence, wide.log_evidence], axis=0)
        is_narrow = rng.random((SAMPLES, 1)) < chance_of_narrow[groups, None]
        terms = np.where(is_narrow, narrow.sample(groups, rng), wide.sample(groups, rng))
        misfit = rng.normal(0, _MISFIT, (SAMPLES, 1))
        return expit(terms @ _design(drawn=True, age=0).T + misfit)

    def _log_evidence(self, rows: _Rows, habits: Habits) -> Array:
        evidence = [self._fit(rows, prior, habits).log_evidence for prior in (_NARROW, _WIDE)]
        return logsumexp(evidence, axis=0)

    def _fit(self, rows: _Rows, prior: _Prior, habits: Habits) -> _Fits:
        """Fit the regression by Fisher scoring, for all the habits at once."""
        design = rows.design
        products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
        places = rows.places / self.clumping
        errors = np.minimum(rows.errors, rows.places) / self.clumping
        # People's labels differ from the tagger's with the chance `floor + reach * rate`.
        slip = np.where(rows.ways == "audit", habits.readers_slip[:, None], habits.slip[:, None])
        floor = slip * self._slips_by_cell[rows.cells] + 1e-9
        reach = (1 - habits.accept[:, None] * (rows.ways == "aided")) * (1 - floor) * (1 - 1e-9)
        means, spreads = prior.by_term(self._harder, habits.accept)
        precision = spreads**-2.0
        count = means.shape[1]

        terms = means.copy()
        for _ in range(_STEPS):
            rates = expit(terms @ design.T)
            seen = floor + reach * rates
            slopes = reach * rates * (1 - rates)
            variances = seen * (1 - seen)
            information = (places * slopes**2 / variances) @ products
            curvature = information.reshape(-1, count, count) + precision[:, None] * np.eye(count)
            gradient = ((errors - places * seen) * slopes / variances) @ design
            gradient -= precision * (terms - means)
            step = np.linalg.solve(curvature, gradient[:, :, None])[:, :, 0]
            # No step moves a cell's log odds by more than 2, or it could overshoot.
            terms += step / np.abs(step @ design.T / 2).max(axis=1, keepdims=True, initial=1)

        log_evidence = (
            np.log(seen) @ errors
            + np.log1p(-seen) @ (places - errors)
            - np.sum((terms - means) ** 2 * precision, axis=1) / 2
            - np.linalg.slogdet(curvature)[1] / 2
            - np.log(spreads).sum(axis=1)
        )
        return _Fits(terms, np.linalg.inv(curvature), log_evidence)


def _design(drawn: bool, age: float) -> Array:
    """The regression's inputs by cell. `age` runs from 0 for today's tagger to 1 for the first."""
    sureness = OF_TOKENS * -ODDS[_STEP].clip(max=0)
    return np.column_stack([_DESIGN, np.full((CELLS, 2), [not drawn, age]), age * sureness])


def _covers(checked: Array, pool: Array) -> bool:
    """Whether the checks show enough uncertain places to tell of those in the pool."""
    has_half_as_many = 2 * checked @ USUAL_RATES >= pool @ USUAL_RATES
    return bool(has_half_as_many or _contrast(checked, pool) >= _LEAST_CONTRAST)


def _contrast(checked: Array, pool: Array) -> float:
    """The log ratio of the mean uncertainty in some checked items to that in the pool."""
    in_checked, in_pool = (
        (counts @ USUAL_RATES + 0.5) / (counts[OF_TOKENS].sum() + 20) for counts in (checked, pool)
    )
    return float(np.log(in_checked / in_pool))


def _clumping(checks: Checks, weights: Array, terms: Array) -> float:
    """The overdispersion of an item's errors, against each place erring independently."""
    places = np.array([check.places for check in checks])
    errors = np.array([check.errors for check in checks])
    drawn, chosen, old = (_design(*kind) @ terms for kind in ((True, 0), (False, 0), (True, 1)))
    log_odds = np.array([drawn if check.drawn else chosen for check in checks])
    rates = expit(log_odds + np.outer(1 - weights, old - drawn))
    surprise = (errors - places * rates).sum(axis=1) ** 2
    usual = (places * rates * (1 - rates)).sum(axis=1)
    return max(float((weights @ surprise + 20 * _CLUMPING) / (weights @ usual + 20)), 1)
