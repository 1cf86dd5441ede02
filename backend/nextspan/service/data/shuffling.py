"""A seeded random order of tasks, on which every process agrees."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b

import numpy as np

from nextspan.core import look_up

# The window over a large pool moves on by so many times the amount that is labelled.
WINDOW_STEP = 4


def shuffled(task: int) -> bytes:
    """A task's sort key."""
    return blake2b(str(task).encode(), digest_size=8).digest()


def in_turn(tasks: Iterable[int]) -> list[int]:
    """Sort task ids by `shuffled`. Each key is worked out once, which matters with a million."""
    global _keys
    ids = np.fromiter(tasks, np.int64)
    rows, known = look_up(_keys[0], ids)
    if not known.all():
        new = ids[~known]
        keys = np.frombuffer(b"".join(map(shuffled, new.tolist())), ">u8") >> 1
        both = np.hstack([_keys, np.vstack([new, keys.astype(np.int64)])])
        _keys = both[:, both[0].argsort(kind="stable")]
        rows, _ = look_up(_keys[0], ids)
    return ids[_keys[1, rows].argsort()].tolist()


def from_place(order: Sequence[int], first: int) -> list[int]:
    """An order that begins at a place and goes round, as a moving window does."""
    first %= max(len(order), 1)
    return [*order[first:], *order[:first]]


_keys = np.zeros((2, 0), np.int64)  # rising ids, and each one's key
