"""The encoder's vectors for a run of tokens, left where they lie until they are needed."""

import math
import mmap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

from nextspan.core import Array, NextspanError, ranges

CHUNK = 512  # rows widened at a time, so that they stay in the processor's cache


class Product(NamedTuple):
    """A matrix of low rank, whose rows are multiplied out only when they are read."""

    left: Array
    right: Array


@dataclass(frozen=True, eq=False)
class Vectors:
    shards: Sequence[Path | Array | Product]  # a file or an array is in half precision
    shard: Array  # by token
    row: Array

    @classmethod
    def of(cls, *matrices: Array) -> "Vectors":
        """The rows of some matrices, one after another."""
        sizes = np.array(list(map(len, matrices)), np.int64)
        halves = [matrix.astype(np.float16, copy=False) for matrix in matrices]
        return cls(halves, np.repeat(np.arange(len(sizes)), sizes), ranges(0 * sizes, sizes))

    def __len__(self) -> int:
        return len(self.row)

    def take(self, tokens: Array) -> "Vectors":
        return Vectors(self.shards, self.shard[tokens], self.row[tokens])

    def replaced(self, tokens: Array, others: "Vectors") -> "Vectors":
        """These vectors, with some tokens' taken from others."""
        shard = self.shard.copy()
        row = self.row.copy()
        shard[tokens] = others.shard + len(self.shards)
        row[tokens] = others.row
        return Vectors([*self.shards, *others.shards], shard, row)

    def sample(self, size: int, rng: np.random.Generator) -> "Vectors":
        return self.take(rng.choice(len(self), min(size, len(self)), replace=False))

    def matrix(self) -> Array:
        """All vectors as a tokens x dimensions matrix, in single precision."""
        matrix = np.zeros((0, 0), np.float32)
        for tokens, chunk in self.chunks():
            if not matrix.size:
                matrix = np.empty((len(self), chunk.shape[1]), np.float32)
            matrix[tokens] = chunk
        return matrix

    def times(self, weights: Array) -> Array:
        """`matrix() @ weights`, without ever holding the matrix."""
        product = np.empty((len(self), weights.shape[1]), np.float32)
        for tokens, chunk in self.chunks():
            product[tokens] = chunk @ weights
        return product

    def means(self, groups: Array, sizes: Array) -> Array:
        """Each group's mean vector. `groups` is by token, and `sizes` counts each one's tokens."""
        means = np.zeros((0, 0), np.float32)
        for tokens, chunk in self.chunks():
            if not means.size:
                means = np.zeros((len(sizes), chunk.shape[1]), np.float32)
            _add_shares(means, groups[tokens], sizes, chunk)
        return means

    def chunks(self) -> Iterator[tuple[Array, Array]]:
        """Yield some tokens at a time, with their vectors in single precision."""
        # One shard is mapped at a time: a mapping holds a file descriptor.
        order = np.argsort(self.shard, kind="stable")
        used, firsts = np.unique(self.shard[order], return_index=True)
        for number, tokens in zip(used, np.split(order, firsts[1:]), strict=False):
            read = _reader(self.shards[number])
            for start in range(0, len(tokens), CHUNK):
                some = tokens[start : start + CHUNK]
                yield some, read(self.row[some])


def _reader(shard: Path | Array | Product) -> Callable[[Array], Array]:
    """A function that gives some rows of a shard, in single precision."""
    if isinstance(shard, Product):
        return lambda rows: shard.left[rows] @ shard.right
    bits = (_mapped(shard) if isinstance(shard, Path) else shard).view(np.uint16)
    bits.flags.writeable = False
    return partial(_widen, bits)


@lru_cache(maxsize=100_000)
def _layout(shard: Path) -> tuple[int, tuple[int, ...]]:
    """A shard's byte offset and shape. A shard never changes, and NumPy reads this slowly."""
    matrix = np.load(str(shard), mmap_mode="r")
    return matrix.offset, matrix.shape


def _mapped(shard: Path) -> Array:
    try:
        offset, shape = _layout(shard)
        with open(shard, "rb", buffering=0) as file:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(memory, np.float16, math.prod(shape), offset).reshape(shape)
    except (FileNotFoundError, ValueError, EOFError) as error:
        raise NextspanError(
            "A file in the cache was damaged or removed while in use. "
            "The next attempt encodes its texts again."
        ) from error


@numba.njit(cache=True, nogil=True)
def _add_shares(means: Array, groups: Array, sizes: Array, chunk: Array) -> None:
    for i in range(len(groups)):
        mean = means[groups[i]]
        share = np.float32(1 / sizes[groups[i]])
        for j in range(len(mean)):
            mean[j] += share * chunk[i, j]


@numba.njit(cache=True, nogil=True)
def _widen(bits: Array, rows: Array) -> Array:
    """Convert rows from half to single precision; NumPy's cast is far slower."""
    wide = np.empty((len(rows), bits.shape[1]), np.uint32)
    for i in range(len(rows)):
        source = bits[rows[i]]
        for j in range(len(source)):
            size = source[j] & 0x7FFF
            rebased = (size << 13) + (112 << 23) if size >= 0x400 else 0  # subnormals become zero
            wide[i, j] = ((source[j] & 0x8000) << 16) | rebased
    return wide.view(np.float32)
