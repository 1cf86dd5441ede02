"""What brings the corpus to its target in the least time: labelling, an audit, or second readings.

The dashboard gives this advice, and the simulator follows it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from nextspan.active.costs import Costs
from nextspan.core import Array
from nextspan.evaluation.audit import Auditor, Draw
from nextspan.evaluation.corpus_estimate import SURE, CorpusEstimate, is_large_enough
from nextspan.evaluation.error_estimate import Estimate
from nextspan.evaluation.recall import RecallEstimate, Spans

USUAL_AUDIT = 50  # items, where no target tells how many are needed
FIRST_AUDIT = 15
_AUDIT_IN_DOUBT = 30
_AUDITS = (5, 15, 20, 30, 40, 50, 70, 100, 150, 200)  # the sizes that are considered
_EARLY = range(60, 200)  # pre-filled items, during which a first audit is advised
_FEWEST_FOUND = 2  # errors, before second readings are advised
_FEWEST_REREAD = 10  # items at a time
_LEARNING = 0.25  # the tagger's errors fall as the labels grow, to this power
# Until an audit, plans take people to be better than the median guess. If they are not, the audit
# that shows it is worth having anyway.
_HOPEFUL = 0.3
_LIKELY = 0.9  # the chance from which a comparison is stated
_STEPS = 60  # amounts of further labelling that are tried
_LEAKS_AN_ERROR = 0.45  # the share of the wrong and missed spans that leave a span readable

Action = Literal["label", "first_audit", "audit", "reread", "stop"]


class Targets(NamedTuple):
    """What the whole corpus should reach."""

    f1: float | None = None
    recall: float | None = None

    def in_words(self) -> str:
        named = {"F1": self.f1, "recall": self.recall}
        return " and ".join(f"{name} {target:g}" for name, target in named.items() if target)


@dataclass
class Advice:
    action: Action = "label"
    items: int = 0  # to read in an audit, or a second time
    seconds: float = 0  # that those take
    # For the target: the items to label, unless labelling alone cannot reach it.
    remaining: int | None = None
    needs_an_audit: bool = False  # after that labelling
    remaining_seconds: float | None = None  # that both take


class _Plan(NamedTuple):
    seconds: float
    audited: int
    labelled: int


class Adviser:
    """Advice for a target F1."""

    def __init__(self, estimate: CorpusEstimate, auditor: Auditor, costs: Costs, *, prefills: bool):
        self._estimate = estimate
        self._annotators = estimate.annotators
        self._auditor = auditor
        self._costs = costs
        self._prefills = prefills

    def advice(self, target: float | None) -> Advice:
        if not target:
            return self._to_read("first_audit", FIRST_AUDIT) if self._is_early else Advice()
        if self.has_reached(target):
            return Advice("stop", remaining=0, remaining_seconds=0)
        if self._highest < target or self._estimate.labels_without_examples:
            return self.advice(None)
        plan = min(self._plans(target), default=None)
        advice = self._next(target, plan)
        if plan:
            advice.remaining = plan.labelled
            advice.needs_an_audit = plan.audited > 0
            advice.remaining_seconds = plan.seconds
        return advice

    def has_reached(self, target: float) -> bool:
        estimate = self._estimate
        return estimate.is_audited and self._sure >= target and not estimate.labels_without_examples

    def if_all_were_labelled(self) -> Estimate:
        """The F1 that people would reach by labelling everything once."""
        f1, low, high = np.quantile(100 - self._losses[-1], [0.5, 0.05, 0.95]).tolist()
        return Estimate(f1, low, high)

    def is_as_good_as_people(self) -> bool:
        """Whether the tagger's part is very likely no worse than the part that people labelled."""
        estimate = self._estimate
        if not estimate.taggers or not estimate.taggers.given or not estimate.is_audited:
            return False
        if estimate.labels_without_examples:
            return False
        return bool(np.mean(estimate.taggers.f1 >= estimate.peoples.f1) >= _LIKELY)

    def worth_rereading(self, target: float | None) -> list[Draw]:
        """The items in which a second reading removes errors faster than new labels do."""
        annotators = self._annotators
        draws = self._auditor.likeliest_errors()
        risks = annotators.risks[[draw.place for draw in draws]]
        count = int(np.sum(risks / [draw.seconds for draw in draws] > self._gain_of_labelling))
        if count < min(_FEWEST_REREAD, len(draws)):
            return []
        if target:
            gained = np.cumsum(risks) * self._points_an_error
            needed = int(gained.searchsorted(target - self._sure)) + 1
            count = min(count, max(needed, _FEWEST_REREAD))
        # At most half, since their errors tell where the rest are.
        return draws[: min(count, max(len(draws) // 2, _FEWEST_REREAD))]

    @property
    def _sure(self) -> float:
        """The lower limit that must reach the target."""
        return self._estimate.sure

    @property
    def _highest(self) -> float:
        """The highest target that could be confirmed. No reading mends a span that an edge cut."""
        lost = self._estimate.points(self._estimate.cut.errors.total)
        return 100 - float(np.quantile(lost, 1 - SURE))

    @property
    def _points_an_error(self) -> float:
        return float(np.median(self._estimate.points(np.ones(1))))

    def _next(self, target: float, plan: _Plan | None) -> Advice:
        annotators = self._annotators
        is_audited = self._estimate.is_audited
        draws = self.worth_rereading(target)
        reread = Advice("reread", len(draws), sum(draw.seconds for draw in draws))
        can_reread = bool(draws) and is_audited and annotators.found >= _FEWEST_FOUND
        needs_only_an_audit = plan and plan.audited and not plan.labelled
        if plan and needs_only_an_audit and not (can_reread and plan.audited > USUAL_AUDIT):
            return self._to_read("audit", plan.audited)
        if can_reread:
            return reread
        if self._is_early:
            return self._to_read("first_audit", FIRST_AUDIT)
        # People's errors may stand in the way, and only an audit can tell.
        is_in_doubt = (
            not is_audited and (draws or not plan) and len(annotators.items) > _EARLY.start
        )
        if len(self._auditor.labelled.order) and (is_in_doubt or not self._estimate.pool):
            return self._to_read("audit", _AUDIT_IN_DOUBT)
        return Advice()

    @property
    def _is_early(self) -> bool:
        aided = sum(item.is_aided for item in self._annotators.items)
        return aided in _EARLY and not self._annotators.is_read_twice.any()

    def _to_read(self, action: Action, count: int) -> Advice:
        draws = self._auditor.draw(count)
        return Advice(action, len(draws), sum(draw.seconds for draw in draws))

    def _plans(self, target: float) -> list[_Plan]:
        """For each size of audit, the labelling with which it would confirm the target."""
        items, seconds, _, _ = self._labelling
        order = self._losses.argsort(axis=1)
        steps = np.arange(len(order))
        plans = []
        for count in (0, *_AUDITS):
            draws = self._auditor.draw(count)
            weights = self._after_an_audit(draws)
            if weights is None:
                continue
            worst = (weights[order].cumsum(axis=1) < 1 - SURE).sum(axis=1)
            enough = np.flatnonzero(100 - self._losses[steps, order[steps, worst]] >= target)
            if len(enough):
                total = seconds[enough[0]] + sum(draw.seconds for draw in draws)
                plans.append(_Plan(float(total), len(draws), int(items[enough[0]])))
        return plans

    def _after_an_audit(self, draws: Sequence[Draw]) -> Array | None:
        """Each sample's weight after an audit that finds what we expect; `None` if too small."""
        annotators = self._annotators
        places = [draw.place for draw in draws if draw.is_labelled]
        exposure = annotators.exposure[places].sum()
        spans = annotators.spans[places].sum()
        is_all = len(places) == len(self._auditor.labelled.order) > 0
        # A tenth is to spare, as the labelling that follows makes an audit count less.
        is_enough = is_large_enough(0.9 * len(places), 0.9 * spans) or is_all
        if not is_enough and (draws or not self._estimate.is_audited):
            return None
        rates = annotators.rates
        quantile = 0.5 if self._estimate.is_audited else _HOPEFUL
        clumping = annotators.clumping
        evidence = rates.expected_evidence(exposure / clumping, spans / clumping, quantile)
        return softmax(rates.log_likelihood(evidence))

    @cached_property
    def _labelling(self) -> "_Labelling":
        """Growing amounts of further labelling, from none to all, the riskiest items first."""
        pool = self._estimate.pool
        if not pool:
            return _Labelling(*np.zeros((4, 1)))
        seconds = self._seconds_in_the_pool
        order = np.argsort(-pool.risks / seconds)
        ends = np.unique(np.geomspace(1, len(order), _STEPS).round().astype(int))

        def summed(values: Array) -> Array:
            return pool.scale * np.append(0, np.cumsum(values[order])[ends - 1])

        return _Labelling(
            items=np.ceil(summed(np.ones(len(order)))),
            seconds=summed(seconds),
            risks=summed(pool.risks),
            spans=summed(pool.spans),
        )

    @cached_property
    def _losses(self) -> Array:
        """The points of F1 that errors would cost after each amount of labelling, by sample."""
        estimate = self._estimate
        errors = estimate.whole.total[None]
        if not estimate.in_pool:
            return estimate.points(errors)
        items, _, risks, spans = self._labelling
        rates = self._annotators.rates
        in_pool = estimate.in_pool.total
        learning = (1 + items / max(len(self._annotators.items), 1)) ** -_LEARNING
        seen = (risks / max(risks[-1], 1e-9))[:, None]
        left = in_pool * learning[:, None] * (1 - seen + seen * rates.accept * self._prefills)
        slips = np.outer(spans, rates.slip) * self._annotators.size_of_a_slip.sum()
        return estimate.points(errors - in_pool + left + slips)

    @cached_property
    def _seconds_in_the_pool(self) -> Array:
        pool = self._estimate.pool
        assert pool
        if self._prefills:
            return self._costs.seconds(pool.tokens, pool.spans, pool.risks)
        return self._costs.unaided(pool.tokens, pool.spans)

    @cached_property
    def _gain_of_labelling(self) -> float:
        """The errors that the next items to be labelled remove in a second of work.

        What they teach the tagger is left out, since mended labels teach it too.
        """
        items, seconds, risks, spans = self._labelling
        if len(items) == 1:
            return 0
        step = self._next_step
        rates = self._annotators.rates
        removed = risks[step] * (1 - np.median(rates.accept) * self._prefills)
        added = spans[step] * np.median(rates.slip) * self._annotators.size_of_a_slip.sum()
        return max(float((removed - added) / seconds[step]), 0)

    @property
    def _next_step(self) -> int:
        """The amount of labelling that comes next: about a fifth of what is labelled."""
        items = self._labelling.items
        return min(int(items.searchsorted(len(self._annotators.items) / 5)) or 1, len(items) - 1)


class RecallAdviser(Adviser):
    """Advice for a target recall. The plans are the same, but only leaks count."""

    def __init__(
        self,
        recall: RecallEstimate,
        estimate: CorpusEstimate,
        auditor: Auditor,
        costs: Costs,
        *,
        prefills: bool,
    ):
        super().__init__(estimate, auditor, costs, prefills=prefills)
        self._recall = recall

    @cached_property
    def _sure(self) -> float:
        return self._recall.sure(self._recall.last_step)

    @property
    def _highest(self) -> float:
        return 100

    @property
    def _points_an_error(self) -> float:
        return 100 * _LEAKS_AN_ERROR / max(self._recall.spans(0).covered, 1)

    @cached_property
    def _losses(self) -> Array:
        """The points of recall that leaks would cost after each amount of labelling, by sample."""
        recall = self._recall
        step = recall.last_step
        labelling = self._labelling
        rates = self._annotators.rates
        covered = recall.spans(step).covered
        losses = []
        for items, risks, spans in zip(
            labelling.items, labelling.risks, labelling.spans, strict=True
        ):
            growth = 1 + items / max(len(self._annotators.items), 1)
            unread = 1 - items / max(labelling.items[-1], 1)
            taggers = unread * recall.taggers(step, growth=growth).leaks
            # No threshold adds to what people label, so each span that they miss is a leak.
            kept = risks * rates.accept * self._prefills
            slips = spans * rates.slip * self._annotators.size_of_a_slip.sum()
            leaks = taggers + recall.peoples.leaks + _LEAKS_AN_ERROR * (kept + slips)
            losses.append(100 - Spans(covered, leaks).recall)
        return np.array(losses)

    @cached_property
    def _gain_of_labelling(self) -> float:
        items, seconds, _, _ = self._labelling
        if len(items) == 1:
            return 0
        gained = np.median(self._losses[0]) - np.median(self._losses[self._next_step])
        return max(float(gained / self._points_an_error / seconds[self._next_step]), 0)


def adviser_for(
    targets: Targets,
    estimate: CorpusEstimate,
    recall: RecallEstimate | None,
    auditor: Auditor,
    costs: Costs,
    *,
    prefills: bool,
) -> tuple[Adviser, float | None]:
    """The adviser to follow, with its target. A target recall comes first, until it is reached."""
    for_f1 = Adviser(estimate, auditor, costs, prefills=prefills)
    if not targets.recall:
        return for_f1, targets.f1
    if not recall:
        return for_f1, None
    for_recall = RecallAdviser(recall, estimate, auditor, costs, prefills=prefills)
    if targets.f1 and for_recall.has_reached(targets.recall):
        return for_f1, targets.f1
    return for_recall, targets.recall


class _Labelling(NamedTuple):
    """Sums over the items that would be labelled. Each array has a value for each amount."""

    items: Array
    seconds: Array
    risks: Array
    spans: Array
