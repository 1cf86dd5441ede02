"""The errors to expect in the unlabelled tasks, and so the F1 of the whole corpus.

Every labelled task was once predicted by a tagger that had not learned it. Those tasks tell how
often an error follows each degree of doubt, and the pool's doubts then give its errors. Tasks
that were chosen are harder than their doubts say, and people may accept what they are shown, so
the random draws set the level. Both ideas are those of prediction-powered inference
(Angelopoulos et al. 2023), here as one Bayesian logistic regression.
"""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nextspan.core import Array, Counts, Example
from nextspan.core.segmenter import count_unspaced
from nextspan.evaluation.held_out import CELLS, ODDS, SHAPE, HeldOutPrediction
from nextspan.evaluation.intervals import FEWEST_SPANS, Score

FEWEST_CHECKED = 5  # tasks; it is mostly their spans that count
# By kind of place: a level, a slope on the tagger's log odds, and a shift for the cell's flag.
_USUAL = np.array([0, 0.66, 0.4, -0.1, 0.73, -0.15])
_SPREAD = np.array([0.6, 0.12, 0.4, 0.6, 0.12, 0.4])
# How much harder chosen tasks are, in log odds: for each unit of `_contrast`, and its spread.
_HARDER = 0.18
_UNSURE = 0.11
_LEAST_UNSURE = 0.06
_SURPRISE = 2.5  # standard errors, beyond which the draws alone set the level
_CLUMPING = 2.0  # errors' variance over their number, before tasks tell: a wrong edge is two
_LEARNING = 0.25  # errors fall as the labels grow, to this power
_SURE = 0.025  # the chance that a claim may be false at one look; there are many
_SAMPLES = 2000
# The first checks are of a tagger that improves with every task. They show that today's is no
# worse, and not how much better it is. So the upper limit counts in full only from this many on.
_TOKENS_FOR_AN_UPPER_LIMIT = 1000

_KIND, _FLAG, _STEP = np.unravel_index(np.arange(CELLS), SHAPE)
_TERMS = np.column_stack([np.ones(CELLS), ODDS[_STEP], _FLAG])
_DESIGN = np.hstack([_TERMS * np.equal(kind, _KIND)[:, None] for kind in (0, 1)])


class CheckedPrediction(NamedTuple):
    """A held-out prediction compared with its task's labels, as counts by cell."""

    places: Array  # by cell
    errors: Array
    learned: int
    drawn: bool  # at random, and labelled unaided
    unspaced: int = 0  # tokens that are characters, not words

    @classmethod
    def of(
        cls, prediction: HeldOutPrediction, example: Example, *, drawn: bool
    ) -> "CheckedPrediction | None":
        """Compare a prediction with the labels; `None` if they are partial."""
        if example.labels.is_partial:
            return None
        return cls(
            *prediction.outcome(example),
            prediction.learned,
            drawn,
            count_unspaced(example.document.text),
        )


Checks = Sequence[CheckedPrediction]


class Estimate(NamedTuple):
    f1: float
    low: float  # of a 90% interval
    high: float
    sure: float  # a lower limit that holds though it is looked at in every round


class ErrorEstimate(NamedTuple):
    """The errors to expect in the pool. `wrong` and `missed` hold samples from the posterior."""

    given: float  # spans
    wrong: Array
    missed: Array
    risks: Array  # by task that was tagged, its expected errors
    tokens: Array  # by such task
    scale: float  # the pool's size, over that of those tasks
    upper_limit_weight: float = 1.0  # at 0, the interval reaches up to F1 100

    def plus(self, other: "ErrorEstimate") -> "ErrorEstimate":
        """The estimate for both sets of tasks together."""
        return ErrorEstimate(
            self.given + other.given,
            self.wrong + other.wrong,
            self.missed + other.missed,
            np.append(self.risks, other.risks),
            np.append(self.tokens, other.tokens),
            self.scale,
            min(self.upper_limit_weight, other.upper_limit_weight),
        )

    def clustered(self, groups: Array) -> "ErrorEstimate":
        """Widen the estimate, since the tasks were sampled in these groups, such as documents."""
        risks, tokens = (np.bincount(groups, values) for values in (self.risks, self.tokens))
        residuals = risks / risks.sum() - tokens / tokens.sum()
        variance = (residuals @ residuals) * len(risks) / (len(risks) - 1) * (1 - 1 / self.scale)
        luck = np.exp(np.random.default_rng(1).standard_t(len(risks) - 1, _SAMPLES) * variance**0.5)
        return self._replace(
            wrong=np.minimum(self.wrong * luck, self.given), missed=self.missed * luck
        )

    def corpus(self, people: Counts) -> Estimate:
        """The whole corpus's F1. `people` counts the spans that are not the tagger's."""
        f1, low, high, sure = np.quantile(
            self._scores(people)[2], [0.5, 0.05, 0.95, _SURE]
        ).tolist()
        return Estimate(f1, low, self._upper_limit(high), sure)

    def tagger(self, held_out: Counts) -> Score:
        """The tagger's score on the whole project, given its counts on the labelled tasks."""
        precision, recall, f1 = self._scores(held_out)
        middle = [float(np.median(samples)) for samples in (precision, recall)]
        # The median F1 need not lie between those two, and a reader would see a contradiction.
        value = statistics.harmonic_mean(middle)
        low, high = np.quantile(f1, [0.05, 0.95]).tolist()
        high = self._upper_limit(max(high, value))
        return Score(middle[0], middle[1], value, min(low, value), high)

    def _upper_limit(self, high: float) -> float:
        """An upper limit of F1, moved towards 100 while there are few checks."""
        return 100 - (100 - high) * self.upper_limit_weight

    def remaining(self, target: float, people: Counts, labelled_tokens: int) -> int:
        """About how many more tasks it takes, the riskiest for their length first."""
        sure = self.corpus(people).sure
        if sure >= target:
            return 0
        order = np.argsort(-self.risks / (self.tokens + 4))
        left = 1 - np.cumsum(self.risks[order]) / self.risks.sum()
        growth = 1 + self.scale * np.cumsum(self.tokens[order]) / max(labelled_tokens, 1)
        short = (100 - sure) * left * growth**-_LEARNING > 100 - target
        return round(self.scale * min(int(short.sum()) + 1, len(order)))

    def _scores(self, more: Counts) -> tuple[Array, Array, Array]:
        right = self.given - self.wrong
        predicted_spans = self.given + more.predicted
        wanted = right + self.missed + more.gold
        right = 100 * (right + more.correct)
        f1 = 2 * right / np.maximum(predicted_spans + wanted, 1)
        return right / max(predicted_spans, 1), right / np.maximum(wanted, 1), f1


def estimate_errors(
    checks: Checks, pool: Sequence[HeldOutPrediction], learned: int, scale: float = 1
) -> ErrorEstimate | None:
    """Estimate the pool's errors, if there are enough checks. It may be a 1 / `scale` share."""
    if len(checks) < FEWEST_CHECKED or spans_in_checks(checks) < FEWEST_SPANS:
        return None
    tokens = sum(check.places[_KIND == 1].sum() for check in checks)
    estimate = expected_errors(checks, pool, learned, scale)
    share = min(float(tokens) / _TOKENS_FOR_AN_UPPER_LIMIT, 1.0)
    return estimate._replace(upper_limit_weight=share**2)


def spans_in_checks(checks: Checks) -> int:
    """The number of people's spans in the checked tasks."""
    return int(sum(np.where(_KIND, c.errors, c.places - c.errors).sum() for c in checks))


def expected_errors(
    checks: Checks, pool: Sequence[HeldOutPrediction], learned: int = 1, scale: float = 1
) -> ErrorEstimate:
    """As `estimate_errors`, however few spans the checks have. The prior then decides."""
    places = np.array([c.places for c in checks])
    errors = np.array([c.errors for c in checks])
    cells = np.frombuffer(b"".join(prediction.cells for prediction in pool), np.uint8)
    ahead = np.bincount(cells, minlength=CELLS)
    drawn = np.array([c.drawn for c in checks])
    # A weaker tagger's errors say less of today's.
    weights = np.minimum(np.array([c.learned for c in checks]) / max(learned, 1), 1)
    sides = [weights * (drawn == side) for side in (True, False)]
    counts = np.array(
        [np.hstack([side @ by_cell for side in sides]) for by_cell in (places, errors)]
    )
    contrast = _contrast(counts[0][CELLS:], ahead)
    # A task is chosen for its new words, and that makes it harder. A new character does not.
    words = max(1 - sum(c.unspaced for c in checks) / max(places[:, _KIND == 1].sum(), 1), 0)
    harder = _HARDER * contrast * words
    unsure = _LEAST_UNSURE + _UNSURE * contrast
    free, doubt = _fit(counts / _CLUMPING, harder, 2)
    by_task = expit(_DESIGN @ free[:-1] + ~drawn[:, None] * free[-1])
    clumping = _clumping(places, errors, by_task, weights)
    spread = (doubt[-1, -1] * clumping / _CLUMPING + unsure**2) ** 0.5
    if drawn.any() and abs(free[-1] - harder) > _SURPRISE * spread:
        unsure = 2
    fitted, doubt = _fit(counts / clumping, harder, unsure)
    rng = np.random.default_rng(0)
    rates = expit(rng.multivariate_normal(fitted, doubt, _SAMPLES)[:, :-1] @ _DESIGN.T)
    wrong, missed = (rates @ (ahead * (kind == _KIND)) for kind in (0, 1))
    expected = np.maximum(wrong + missed, 1e-9) / clumping
    luck = rng.poisson(expected) / expected
    predicted_spans = float(ahead[_KIND == 0].sum())
    wrong = np.minimum(wrong * luck, predicted_spans)
    missed = missed * luck
    sizes = np.array([len(prediction.cells) for prediction in pool], np.int64)
    owners = np.repeat(np.arange(len(pool)), sizes)
    return ErrorEstimate(
        scale * predicted_spans,
        scale * wrong,
        scale * missed,
        np.bincount(owners, rates.mean(axis=0)[cells], len(pool)),
        sizes - np.array([len(prediction.spans) for prediction in pool], np.int64),
        scale,
    )


def _contrast(chosen: Array, pool: Array) -> float:
    """The log ratio of the mean doubt in the chosen tasks to that in the pool."""
    usual = expit(_DESIGN @ _USUAL)
    one, other = (
        (counts @ usual + 0.5) / (counts[_KIND == 1].sum() + 20) for counts in (chosen, pool)
    )
    return max(float(np.log(one / other)), 0)


def _fit(counts: Array, harder: float, unsure: float) -> tuple[Array, Array]:
    """Fit the logistic regression by Newton's method. Returns its terms and their covariance."""
    places, errors = counts
    design = np.column_stack([np.vstack([_DESIGN] * 2), np.repeat([0, 1], CELLS)])
    usual = np.append(_USUAL, harder)
    firmness = np.append(_SPREAD, unsure) ** -2.0
    terms = usual.copy()
    for _ in range(40):
        rates = expit(design @ terms)
        curvature = (design.T * (places * rates * (1 - rates))) @ design + np.diag(firmness)
        slope = design.T @ (errors - places * rates) - firmness * (terms - usual)
        step = np.linalg.solve(curvature, slope)
        terms += step / max(np.abs(design @ step).max(), 1)
    return terms, np.linalg.inv(curvature)


def _clumping(places: Array, errors: Array, rates: Array, weights: Array) -> float:
    """The overdispersion of a task's errors, against each place erring independently."""
    surprise = (errors - places * rates).sum(axis=1) ** 2
    usual = (places * rates * (1 - rates)).sum(axis=1)
    return max(float((weights @ surprise + 20 * _CLUMPING) / (weights @ usual + 20)), 1)
