"""The whole corpus's F1, with people's errors and the tagger's in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nextspan.core import Array, Example, trimmed
from nextspan.evaluation.annotator_errors import AnnotatorErrors
from nextspan.evaluation.calibration import Calibration
from nextspan.evaluation.cut_spans import CutSpans, cut_spans
from nextspan.evaluation.edge_errors import edge_errors
from nextspan.evaluation.error_estimate import (
    Errors,
    PoolErrors,
    expected_errors,
    has_enough,
    places_by_cell,
    upper_limit_weight,
)
from nextspan.evaluation.held_out import HeldOutPrediction
from nextspan.evaluation.labelled_items import LabelledItem, checked_by_overlap

SURE = 0.025  # the chance that a claim may be false at one look; there are many
_FEWEST_AUDITED = 10  # items, before people's work counts as checked
_FEWEST_LONG = 3  # items that are enough, if they have `_MANY_SPANS`
_MANY_SPANS = 100


@dataclass(frozen=True)
class CorpusEstimate:
    annotators: AnnotatorErrors
    peoples: Errors  # the errors in their spans
    predictions: Sequence[HeldOutPrediction]  # for the unlabelled items, or a sample of them
    pool: PoolErrors | None  # none if no item is unlabelled, or the tagger cannot be judged yet
    cut: CutSpans
    filled: Errors | None = None  # the tagger's, where people's labels leave something open
    long_labels: Sequence[str] = ()
    edges: Errors | None = None  # of their spans in the pool, which `pool` counts by overlap
    labels_without_examples: Sequence[str] = ()  # of which it can say nothing

    @classmethod
    def of(
        cls,
        items: Sequence[LabelledItem],
        exported: Sequence[Example],
        pool: Sequence[HeldOutPrediction],
        *,
        learned: int,
        scale: float = 1,
        long_labels: Sequence[str] = (),
        labels_without_examples: Sequence[str] = (),
    ) -> "CorpusEstimate":
        """Estimate from the labelled items, whose labels are now as in `exported`.

        `pool` may be a 1 / `scale` share of the unlabelled items. Its tagger has `learned` items.
        """
        if long_labels:
            items = checked_by_overlap(items, long_labels)
        checks = [item.check for item in items if item.check]
        calibration = None
        if has_enough(checks):
            calibration = Calibration(checks, places_by_cell(pool), learned)
        annotators = AnnotatorErrors(items, calibration.log_likelihood if calibration else None)
        in_pool = None
        if calibration and pool and calibration.covers_the_pool:
            are_all_long = all(span.label in long_labels for item in items for span in item.spans)
            habits = annotators.habits
            in_pool = expected_errors(calibration, pool, habits, scale, are_all_long=are_all_long)
            errors = in_pool.errors._replace(upper_limit_weight=upper_limit_weight(checks))
            in_pool = in_pool._replace(errors=errors)
        spans = sum(len(trimmed(example)) for example in exported)
        return cls(
            annotators=annotators,
            peoples=annotators.errors(spans),
            predictions=pool,
            pool=in_pool,
            cut=cut_spans(exported, long_labels),
            long_labels=long_labels,
            edges=edge_errors(items, pool, in_pool, long_labels)
            if in_pool and long_labels
            else None,
            labels_without_examples=labels_without_examples,
        )

    @cached_property
    def in_pool(self) -> Errors | None:
        """The tagger's errors in the unlabelled items, where a span must be exactly right."""
        if not self.pool:
            return None
        return self.pool.errors.plus(self.edges) if self.edges else self.pool.errors

    @cached_property
    def taggers(self) -> Errors | None:
        """The errors in all that the tagger labels."""
        if self.in_pool and self.filled:
            return self.in_pool.plus(self.filled)
        return self.in_pool or self.filled

    @cached_property
    def whole(self) -> Errors:
        labelled = self.peoples.plus(self.cut.errors)
        return labelled.plus(self.taggers) if self.taggers else labelled

    @property
    def by_overlap(self) -> Errors:
        """The whole corpus's errors, if the tagger's long spans need only overlap the true ones."""
        return replace(self, edges=None).whole

    def points(self, errors: Array) -> Array:
        """The points of the whole corpus's F1 that so many errors cost, by sample."""
        return 100 * errors / self.whole.spans_on_both_sides

    @property
    def sure(self) -> float:
        """A lower limit of the F1 that holds though it is looked at in every round."""
        return float(np.quantile(self.whole.f1, SURE))

    @property
    def is_audited(self) -> bool:
        """Whether second readings have checked enough of people's work to vouch for it."""
        annotators = self.annotators
        is_enough = is_large_enough(annotators.weights.sum(), annotators.weights @ annotators.spans)
        return is_enough or bool(np.all(annotators.is_read_twice | annotators.is_from_an_audit))


def is_large_enough(items: float, spans: float) -> bool:
    """Whether an audit of this size can vouch for people's work."""
    return bool(items >= _FEWEST_AUDITED or (items >= _FEWEST_LONG and spans >= _MANY_SPANS))
