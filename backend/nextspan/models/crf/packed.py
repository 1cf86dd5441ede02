"""A tall matrix at a byte a number, which is multiplied as an array is.

A trainer reads every labelled token's vector twice a step, and several fits may run at once. Each
row has a scale of its own, and must have no dimension that is always far larger than the rest.
"""

from collections.abc import Iterator

import numba
import numpy as np

from nextspan.core import Array
from nextspan.encoders.vectors import CHUNK


class Packed:
    __array_ufunc__ = None  # so that `array @ packed` comes here

    def __init__(self, rows: int, columns: int):
        self.shape = rows, columns
        self._whole = np.zeros(self.shape, np.int8)
        self._steps = np.zeros((rows, 1), np.float32)

    def __setitem__(self, rows: Array, values: Array) -> None:
        steps = np.maximum(np.abs(values).max(axis=1, keepdims=True), 1e-12) / 127
        self._whole[rows] = np.rint(values / steps)
        self._steps[rows] = steps

    def __matmul__(self, right: Array) -> Array:
        product = np.empty((self.shape[0], right.shape[1]), np.float32)
        for rows, chunk in self._chunks():
            np.matmul(chunk, right, out=product[rows])
        return product

    def __rmatmul__(self, left: Array) -> Array:
        product = np.zeros((len(left), self.shape[1]), np.float32)
        for rows, chunk in self._chunks():
            product += left[:, rows] @ chunk
        return product

    def _chunks(self) -> Iterator[tuple[slice, Array]]:
        for start in range(0, self.shape[0], CHUNK):
            rows = slice(start, start + CHUNK)
            yield rows, _widen(self._whole[rows], self._steps[rows])


@numba.njit(cache=True, nogil=True)
def _widen(whole: Array, steps: Array) -> Array:
    wide = np.empty(whole.shape, np.float32)
    for i in range(len(whole)):
        source = whole[i]
        row = wide[i]
        step = steps[i, 0]
        for j in range(len(source)):
            row[j] = np.float32(source[j]) * step
    return wide
