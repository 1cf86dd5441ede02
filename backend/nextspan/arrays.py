"""Flat arrays with offsets: the form in which all token data travels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def offsets_of(lengths: Iterable[int] | Array) -> Array:
    """Where each of several consecutive runs begins, and where the last ends."""
    return np.concatenate([[0], np.cumsum(np.fromiter(lengths, np.int64))])


def ranges(starts: Array, lengths: Array) -> Array:
    """The indices of several runs, one after another."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def join(arrays: Iterable[Array], dtype: type = np.int64) -> Array:
    """Concatenate one-dimensional arrays, of which there may be none."""
    return np.concatenate([np.zeros(0, dtype), *arrays])
