"""The similarity filter of Agrawal, Tripathi and Vardhan (doi 10.3233/IDT-200048)."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz import fuzz, process

from nextspan_strategies.pool import Array

CANDIDATES_PER_PLACE = 3
_COMPARED = 1000  # characters; WRatio's cost grows faster than the square of the length


def dissimilar_first(order: Array, texts: Sequence[str], batch: int) -> Array:
    """Lead with the `batch` candidates that are least like the other candidates."""
    candidates = order[: CANDIDATES_PER_PLACE * batch]
    compared = [texts[task][:_COMPARED].lower() for task in candidates]
    ratios = process.cdist(compared, compared, scorer=fuzz.WRatio, dtype=np.float64, workers=-1)
    np.fill_diagonal(ratios, 0)
    chosen = np.sort(np.argsort(ratios.sum(axis=1), kind="stable")[:batch])
    return np.concatenate([order[chosen], np.delete(order, chosen)])
