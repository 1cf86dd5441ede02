"""The order in which a page's lines are read: column by column, and a table row by row.

Most programs draw a column or a cell from top to bottom. So lines that were drawn that way stay
together as a block, and only the blocks are sorted, by the recursive XY-cut.
"""

from collections.abc import Callable, Sequence
from itertools import groupby

from nextspan.formats.documents.lines import Box

Block = list[Box]

_WORDS_OF_PROSE = 4  # in a line, at least
_FEWEST_ROWS = 3  # of prose on both sides of a gap, for that to part two columns
_DEEPEST = 8  # cuts


def in_reading_order(lines: Sequence[Box]) -> list[Block]:
    return _sorted(_blocks(_column_by_column(list(lines))))


def _column_by_column(lines: list[Box], depth: int = 0) -> list[Box]:
    """The lines, with columns of prose that were drawn row by row put one after the other."""
    beside = [
        number
        for number in range(1, len(lines))
        if _is_prose_beside(lines[number - 1], lines[number])
    ]
    for number in beside:
        aligned = [n for n in beside if abs(lines[n].left - lines[number].left) < lines[n].height]
        in_lower_case = sum(lines[n].text[0].islower() for n in aligned)
        if len(aligned) >= _FEWEST_ROWS and 2 * in_lower_case >= len(aligned):
            gutter = min(lines[n].left for n in aligned) - lines[number].height / 2
            ordered = _left_side_first(lines, gutter)
            return _column_by_column(ordered, depth + 1) if depth < _DEEPEST else ordered
    return lines


def _left_side_first(lines: Sequence[Box], gutter: float) -> list[Box]:
    """A line that crosses the gutter, such as a heading, ends both columns."""
    runs = groupby(lines, lambda line: line.left < gutter < line.right)
    return [line for _, run in runs for line in sorted(run, key=lambda line: line.left > gutter)]


def _is_prose_beside(left: Box, right: Box) -> bool:
    has_words = all(len(line.text.split()) >= _WORDS_OF_PROSE for line in (left, right))
    return has_words and left.is_level_with(right) and left.right < right.left


def _blocks(lines: Sequence[Box]) -> list[Block]:
    blocks: list[Block] = []
    for line in lines:
        if blocks and _goes_on(blocks[-1], line):
            blocks[-1].append(line)
        else:
            blocks.append([line])
    return blocks


def _goes_on(block: Block, line: Box) -> bool:
    last = block[-1]
    is_below = line.top > last.top and not line.is_level_with(last)
    is_near = line.top - last.bottom < 4 * line.height
    is_under = any(line.left < other.right and other.left < line.right for other in block[-3:])
    return is_below and is_near and is_under and abs(line.height - last.height) < 0.25 * last.height


def _sorted(blocks: list[Block], depth: int = 0) -> list[Block]:
    """Cut across the page where nothing is in the way, or else down it, and sort each part."""
    for extent in (_from_top_to_bottom, _from_left_to_right) if depth < _DEEPEST else ():
        parts = _cut(blocks, extent)
        if len(parts) > 1:
            return [block for part in parts for block in _sorted(part, depth + 1)]
    return blocks


def _cut(blocks: list[Block], extent: Callable[[Block], tuple[float, float]]) -> list[list[Block]]:
    parts: list[list[int]] = []
    reach = 0.0
    for (start, end), number in sorted((extent(block), n) for n, block in enumerate(blocks)):
        if not parts or start >= reach:
            parts.append([])
            reach = end
        parts[-1].append(number)
        reach = max(reach, end)
    return [[blocks[number] for number in sorted(part)] for part in parts]


def _from_top_to_bottom(block: Block) -> tuple[float, float]:
    """A block's extent, less the little by which neighbouring lines may overlap."""
    return block[0].top + block[0].height / 4, block[-1].bottom - block[-1].height / 4


def _from_left_to_right(block: Block) -> tuple[float, float]:
    return min(line.left for line in block), max(line.right for line in block)
