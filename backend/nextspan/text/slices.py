"""Cutting a run of texts into pieces of work."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")


def in_slices(
    items: Iterable[Item], size: int, measure: Callable[[Any], int] = len
) -> Iterator[list[Item]]:
    """Consecutive groups that each end with the item that brings them to `size`."""
    group: list[Item] = []
    total = 0
    for item in items:
        group.append(item)
        total += measure(item)
        if total >= size:
            yield group
            group, total = [], 0
    if group:
        yield group


def first_slice(
    items: Iterable[Item], size: int, measure: Callable[[Any], int] = len
) -> list[Item]:
    """The items after it are never looked at."""
    return next(in_slices(items, size, measure), [])
