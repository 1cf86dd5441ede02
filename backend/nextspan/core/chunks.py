"""Cutting a sequence into chunks of about one size."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")
Measure = Callable[[Any], int]


def in_chunks(items: Iterable[T], size: int, measure: Measure = len) -> Iterator[list[T]]:
    """Yield consecutive chunks, each ending with the item that brings its measure to `size`."""
    group: list[T] = []
    total = 0
    for item in items:
        group.append(item)
        total += measure(item)
        if total >= size:
            yield group
            group = []
            total = 0
    if group:
        yield group


def first_chunk(items: Iterable[T], size: int, measure: Measure = len) -> list[T]:
    """The first of `in_chunks`. Later items are never read."""
    return next(in_chunks(items, size, measure), [])
