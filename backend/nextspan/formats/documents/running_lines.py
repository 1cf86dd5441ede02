"""Removing a PDF's running headers and footers, and its page numbers."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from nextspan.formats.documents.lines import Box, Page

_ROWS = 3  # at the top and at the bottom, which may be running
_MARGIN = 0.08  # of the page's height
_SET_OFF = 1.4  # times the usual distance between lines
_PAGES = 3  # on which a line must recur, unless the document is short
_NUMBER = re.compile(r"[0-9]{1,5}")
_PAGE_NUMBER = re.compile(
    r"[-–—] ?(?:[0-9]{1,4}|[ivx]{1,5}) ?[-–—]|page [0-9]{1,4}(?: ?(?:of|/) ?[0-9]{1,4})?",
    re.IGNORECASE,
)
_BARE_NUMBER = re.compile(r"[0-9]{1,3}")
# The lines between two page numbers, which a later conversion may have moved from the margins.
_SHORTEST_PAGE = 15
_LONGEST_PAGE = 150


def without_running_lines(pages: Sequence[Page]) -> list[Page]:
    in_margins = [list(_in_margins(page)) for page in pages]
    # By a line's wording, each page that has it in a margin, with the line.
    uses = defaultdict[object, dict[int, Box]](dict)
    for number, lines in enumerate(in_margins):
        for line in lines:
            for wording in _wordings(line.text, number):
                uses[wording][number] = line
    least = min(_PAGES, max(len(pages) - 1, 2))
    height_of = {
        wording: median(line.height for line in lines.values()) or 1
        for wording, lines in uses.items()
    }
    page_numbers = _page_numbers(pages, in_margins)

    def is_running(number: int, line: Box) -> bool:
        if line not in in_margins[number]:
            return False
        # The title on the first page may have the header's words, but not its size.
        return any(
            len(uses[wording]) >= least and abs(line.height / height_of[wording] - 1) < 0.2
            for wording in _wordings(line.text, number)
        )

    return [
        page._replace(
            lines=[
                line
                for line in page.lines
                if (number, line) not in page_numbers and not is_running(number, line)
            ]
        )
        for number, page in enumerate(pages)
    ]


def _wordings(text: str, page: int) -> Iterator[object]:
    """Yield a line's text, and that text with each of its numbers counted from the page's."""
    yield text
    for number in _NUMBER.finditer(text):
        yield text[: number.start()], int(number[0]) - page, text[number.end() :]


def _rows(page: Page) -> list[list[Box]]:
    """The lines that are level with one another, from the top down."""
    rows: list[list[Box]] = []
    for line in sorted(page.lines, key=lambda line: line.top):
        if rows and line.is_level_with(rows[-1][0]):
            rows[-1].append(line)
        else:
            rows.append([line])
    return rows


def _in_margins(page: Page) -> Iterator[Box]:
    """Yield the first and last lines, if they are near the page's edge or set off from the rest."""
    rows = _rows(page)
    steps = [below[0].top - above[0].top for above, below in pairwise(rows)]
    usual_height = median(line.height for line in page.lines) if rows else 0
    set_off = _SET_OFF * min(median(steps), 2 * usual_height) if steps else 0
    margin = _MARGIN * (page.bottom - page.top)
    for side, gaps in ((rows, steps), (rows[::-1], steps[::-1])):
        count = max((n + 1 for n, gap in enumerate(gaps[:_ROWS]) if gap > set_off), default=0)
        for number, row in enumerate(side[:_ROWS]):
            is_at_the_edge = (
                not page.top + margin < row[0].bottom - usual_height / 2 < page.bottom - margin
            )
            if number < count or is_at_the_edge or len(rows) == 1:
                yield from row


def _page_numbers(pages: Sequence[Page], in_margins: Sequence[list[Box]]) -> set[tuple[int, Box]]:
    """The lines that are only a page's number, each with its page. They may stand anywhere."""
    alone = [
        (number, row[0]) for number, page in enumerate(pages) for row in _rows(page) if not row[1:]
    ]
    page_numbers = {(number, line) for number, line in alone if _PAGE_NUMBER.fullmatch(line.text)}
    bare = [
        (place, *pair) for place, pair in enumerate(alone) if _BARE_NUMBER.fullmatch(pair[1].text)
    ]
    last_seen: dict[int, tuple[int, int, Box]] = {}  # by its value
    for place, page, line in bare:
        before = last_seen.get(int(line.text) - 1)
        if before and _SHORTEST_PAGE <= place - before[0] <= _LONGEST_PAGE:
            page_numbers |= {before[1:], (page, line)}
        last_seen[int(line.text)] = place, page, line
    page_numbers.update(
        (page, line)
        for _, page, line in bare
        if int(line.text) == page + 1 and line in in_margins[page]
    )
    for page, lines in enumerate(in_margins):
        page_numbers.update((page, line) for line in lines if _PAGE_NUMBER.fullmatch(line.text))
    return page_numbers
