"""The ids of passages."""

from collections.abc import Container

_BITS_OF_THE_START = 32  # so that every passage's id is above every task's


def passage_id(document: int, start: int, taken: Container[int]) -> int:
    """An id for a passage that has none. Every process finds the same, without storing it.

    Once the passage is a task, its data holds the id, which then stays through any edit.
    """
    id = max(document, 1) << _BITS_OF_THE_START | start
    while id in taken:
        id += 1
    return id


def is_passage_id(id: int) -> bool:
    return 0 < id >> _BITS_OF_THE_START < 2**31
