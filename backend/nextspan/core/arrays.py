"""Flat arrays with offsets: the form in which all token data travels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def offsets_of(lengths: Iterable[int] | Array) -> Array:
    """Where each of several consecutive runs begins, and where the last ends."""
    listed = lengths if isinstance(lengths, np.ndarray) else np.fromiter(lengths, np.int64)
    return np.concatenate([[0], np.cumsum(listed, dtype=np.int64)])


def ranges(starts: Array, lengths: Array) -> Array:
    """The indices of several runs, one after another."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def look_up(keys: Array, wanted: Array) -> tuple[Array, Array]:
    """Where each of `wanted` is among sorted `keys`, and whether it is there at all."""
    places = np.searchsorted(keys[:-1], wanted)
    return places, keys[places] == wanted if len(keys) else np.zeros(len(wanted), bool)


def join(arrays: Iterable[Array], dtype: type = np.int64) -> Array:
    """Concatenate one-dimensional arrays, of which there may be none."""
    return np.concatenate([np.zeros(0, dtype), *arrays])
