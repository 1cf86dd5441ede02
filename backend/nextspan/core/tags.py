"""Tags as numbers: 0 is `O`, and label `k` has `B` at 2k + 1 and `I` at 2k + 2.

No other module knows this numbering, beyond that `O` comes first.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from nextspan.core.arrays import Array

Numbers = TypeVar("Numbers", int, Array)

OUTSIDE = 0
MANY_LABELS = 20
BEGINS = slice(1, None, 2)
INSIDES = slice(2, None, 2)


def count(labels: int) -> int:
    return 2 * labels + 1


def begin(label: Numbers) -> Numbers:
    return 2 * label + 1


def inside(label: Numbers) -> Numbers:
    return 2 * label + 2


def both(label: int) -> slice:
    return slice(begin(label), inside(label) + 1)


def classes(tags: Array) -> Array:
    """Each tag's class: 0 for `O`, and k + 1 for either tag of label `k`."""
    return (tags + 1) // 2


def of_labels(flags: Sequence[bool]) -> Array:
    """Spread a flag for each label to both its tags. `O` is false."""
    return np.array([False, *flags])[classes(np.arange(count(len(flags))))]


def places(tags: Array) -> Array:
    """Each tag's kind, as one number for every `B`, one for every `I`, and one for `O`."""
    return np.where(tags == OUTSIDE, 2, tags % 2)


def by_class(marginals: Array) -> Array:
    """Sum a tokens x tags matrix to tokens x `classes`."""
    return np.column_stack([marginals[:, OUTSIDE], marginals[:, BEGINS] + marginals[:, INSIDES]])


def legal_transitions(n_tags: int) -> Array:
    """IOB2's transition scores: 0 where legal, else minus infinity. The last row is the start."""
    scores = np.zeros((n_tags + 1, n_tags))
    scores[:, INSIDES] = -np.inf
    for label in range(n_tags // 2):
        scores[both(label), inside(label)] = 0
    return scores


def linked(n_tags: int) -> Array:
    """The transitions that get a weight of their own; the other legal ones score 0.

    With many labels, those from one label straight to another do not. They are too many to learn,
    and would make a token's cost grow with the square of the labels.
    """
    is_legal = np.isfinite(legal_transitions(n_tags))
    if n_tags > count(MANY_LABELS):
        label = classes(np.arange(n_tags))
        is_legal[1:-1, 1:] &= label[1:, None] == label[1:]
    return is_legal


def entities(tags: Array, sentences: Array) -> Array:
    """Decode tags into rows of first token, token after the last, and label number.

    An `I` that continues nothing begins an entity, as in the CoNLL scorer.
    """
    label = classes(tags) - 1
    continues = np.zeros(len(tags) + 1, bool)
    continues[1:-1] = (tags[1:] == inside(label[1:])) & (label[1:] == label[:-1])
    continues[sentences] = False
    firsts = np.flatnonzero((tags != OUTSIDE) & ~continues[:-1])
    lasts = np.flatnonzero((tags != OUTSIDE) & ~continues[1:])
    return np.stack([firsts, lasts + 1, label[firsts]], axis=1)


def names(labels: Sequence[str]) -> list[str]:
    """Each tag's name, such as `B-Place`."""
    return ["O", *(f"{kind}-{label}" for label in labels for kind in "BI")]
