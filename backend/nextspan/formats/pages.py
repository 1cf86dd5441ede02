"""The pages of a text that came from a PDF, and the page of each span."""

from bisect import bisect_right
from collections.abc import Sequence

from nextspan.core import Json

PAGES = "pages"  # the offset at which each begins
# In a task's data, the length of the text for which the offsets hold. Someone may edit it there.
TEXT_LENGTH = "text_length"


def pages_in(record: Json, text: str) -> tuple[int, ...]:
    """A record's offsets of pages, unless its field of that name is something else or outdated."""
    pages = record.get(PAGES)
    if not isinstance(pages, list) or not all(type(offset) is int for offset in pages):
        return ()
    are_offsets = pages[:1] == [0] and pages == sorted(pages) and pages[-1] <= len(text)
    return tuple(pages) if are_offsets and record.get(TEXT_LENGTH, len(text)) == len(text) else ()


def add_pages(spans: Sequence[Json], pages: Sequence[int], shift: int = 0) -> None:
    """Give each span the page on which it begins, from 1. `shift` is its passage's start."""
    for span in spans if pages else ():
        span["page"] = bisect_right(pages, span["start"] + shift)
