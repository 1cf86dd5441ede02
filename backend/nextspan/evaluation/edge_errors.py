"""The tagger's long spans that are right by overlap, and yet begin or end in the wrong place."""

from collections.abc import Collection, Sequence

import numpy as np

from nextspan.core.long_spans import matches_by_overlap
from nextspan.evaluation.calibration import SAMPLES
from nextspan.evaluation.error_estimate import Errors, PoolErrors
from nextspan.evaluation.held_out import HeldOutPrediction
from nextspan.evaluation.labelled_items import LabelledItem

_PRIOR = 2, 5  # spans with a wrong edge and without, as on CUAD's development split


def edge_errors(
    items: Sequence[LabelledItem],
    predictions: Sequence[HeldOutPrediction],
    pool: PoolErrors,
    labels: Collection[str],
) -> Errors:
    """Estimate them for the pool. Each is both a wrong span and a missed one."""
    is_exact = [
        ours.key == peoples.key
        for item in items
        if item.held_out
        for ours, peoples in matches_by_overlap(item.held_out.spans, item.spans).items()
        if ours.label in labels
    ]
    spans = sum(span.label in labels for prediction in predictions for span in prediction.spans)
    right = pool.scale * spans * (1 - pool.errors.wrong / max(pool.errors.given, 1))
    rng = np.random.default_rng(6)
    rates = rng.beta(_PRIOR[0] + is_exact.count(False), _PRIOR[1] + sum(is_exact), SAMPLES)
    errors = rng.binomial(right.round().astype(np.int64).clip(min=0), rates)
    return Errors(0, errors, errors)
