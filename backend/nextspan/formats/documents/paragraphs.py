"""Joining a PDF's lines into paragraphs, across columns and pages."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import Literal, NamedTuple

from nextspan.core.segmenter import count_unspaced
from nextspan.formats.documents.hyphens import Spelling
from nextspan.formats.documents.lines import NUMBERING, Box
from nextspan.formats.documents.reading_order import Block

_PARAGRAPH_GAP = 1.3  # times the usual distance between lines
_WORDS_OF_A_FULL_LINE = 4  # at least
_WORDS_OF_PROSE = 8  # in a line whose sentence goes on after a gap
_LINES_OF_A_CELL = 5  # at most
_FOOTNOTE = 0.9  # the height of its letters against the body's, at most
_ENDED = re.compile(r"""[.:;!?。؟]["')\]]*$""")
_ENDS_AN_ENTRY = re.compile(r"[;,] (?:and|or)$")
_ENDS_WITH_A_SMALL_WORD = re.compile(r"\b(?:an?|the|this|of|to|in|by|for|with)$")
_DIVIDED = re.compile(r"[^\W_][-\u00ad]$")
_BEGINS_A_FOOTNOTE = re.compile(r"(?:[0-9]{1,3}|[*†‡]) ?[^\W\d]")

# What lies before a line. A "row" is the next line, but not under the last; a "column" may also be
# on the next page; and an "aside" is a footnote that was moved.
Gap = Literal["space", "nothing", "row", "gap", "cell", "column", "aside"]
_SEPARATORS = {"space": " ", "cell": "\t", "aside": "\n"}


class _Line(NamedTuple):
    box: Box
    page: int
    is_full: bool  # whether the next word would not have fitted on it
    after: Gap
    is_aside: bool = False  # a footnote, or a stray line in a margin


def joined(pages: Sequence[Sequence[Block]]) -> tuple[str, list[int]]:
    """The text, with a line for each paragraph or table row, and each page's first offset."""
    lines = [line for number, blocks in enumerate(pages) for line in _lines(blocks, number)]
    spelling = Spelling([line.box.text for line in lines])
    pieces: list[str] = []
    starts: list[int] = []
    length = 0
    last = None
    for line in _with_asides_put_off(lines):
        separator = _separator(last, line) if last else ""
        if last and separator == " " and _DIVIDED.search(last.box.text):
            hyphen = spelling.hyphen_between(last.box.text, line.box.text)
            pieces[-1] = pieces[-1][:-1]
            length -= 1
            separator = hyphen
        elif last and separator == " " and count_unspaced(last.box.text[-1] + line.box.text[0]):
            separator = ""
        length += len(separator)
        starts += [length] * (line.page + 1 - len(starts))
        pieces += separator, line.box.text.replace("\u00ad", "-")
        length += len(line.box.text)
        last = line
    return "".join(pieces), starts + [length] * (len(pages) - len(starts))


def _lines(blocks: Sequence[Block], page: int) -> list[_Line]:
    steps = [below.top - above.top for block in blocks for above, below in pairwise(block)]
    usual_step = median(steps) if steps else 0
    lines = []
    for number, block in enumerate(blocks):
        after: Gap = _between(blocks[number - 1], block, usual_step) if number else "column"
        following = blocks[number + 1][0] if blocks[number + 1 : number + 2] else block[-1]
        for place, box in enumerate(block):
            if place:
                is_apart = box.top - block[place - 1].top > _PARAGRAPH_GAP * usual_step
                after = "gap" if is_apart else "nothing"
            next_box = block[place + 1] if place + 1 < len(block) else following
            edge = max(other.right for other in block[max(place - 5, 0) : place + 6])
            lines.append(_Line(box, page, _is_full(box, next_box, edge), after))
    return _with_asides_marked(lines)


def _between(before: Block, block: Block, usual_step: float) -> Gap:
    last = before[-1]
    first = block[0]
    is_to_the_right = first.left >= last.right - last.height / 4 and first.top <= last.bottom
    if not is_to_the_right:
        if first.top <= last.top:
            return "column"
        return "row" if first.top - last.top <= _PARAGRAPH_GAP * usual_step else "gap"
    if first.is_level_with(last) and first.left - last.right < last.height:
        return "space"
    is_beside_one_line = first.is_level_with(last) and len(before) == 1
    is_short = len(before) <= _LINES_OF_A_CELL and min(len(before), len(block)) < 3
    begins_anew = is_short and not first.text[0].islower()
    return "cell" if is_beside_one_line or begins_anew else "column"


def _is_full(line: Box, below: Box, edge: float) -> bool:
    words = len(line.text.split()) + count_unspaced(line.text) // 3
    letter = (line.right - line.left) / len(line.text)
    next_word = len(below.text.split()[0]) + 4  # with its space, and room for a ragged edge
    return words >= _WORDS_OF_A_FULL_LINE and line.right + letter * next_word > edge


def _with_asides_marked(lines: list[_Line]) -> list[_Line]:
    """Mark what may interrupt a sentence at a page's break: footnotes, or a short line alone."""
    if len(lines) < 3:
        return lines
    small = _FOOTNOTE * median(line.box.height for line in lines)
    body = len(lines)
    while lines[body - 1].box.height < small:
        body -= 1
    numbered = (
        number
        for number in range(len(lines) // 2, body)
        if lines[number].after != "nothing" and _BEGINS_A_FOOTNOTE.match(lines[number].box.text)
    )
    body = next(numbered, body)
    if body == len(lines) and lines[-1].after == "gap" and _may_be_stray(lines[-1]):
        body -= 1
    first, second, *_ = lines
    is_a_header = second.after == "gap" and second.box.text[0].islower() and _may_be_stray(first)
    return [
        line._replace(is_aside=number >= body or (number == 0 and is_a_header))
        for number, line in enumerate(lines)
    ]


def _may_be_stray(line: _Line) -> bool:
    return not line.is_full and not line.box.text[0].islower()


def _with_asides_put_off(lines: Sequence[_Line]) -> Iterator[_Line]:
    """Yield the lines. Asides that stand within a sentence wait until its paragraph has ended."""
    waiting: list[_Line] = []
    last = None
    for before, line in zip([None, *lines], lines, strict=False):
        if line.is_aside:
            waiting.append(line)
            continue
        follows_an_aside = bool(before and before.is_aside)
        goes_on = last and _separator(last, line) == " "
        if waiting and not goes_on:
            yield waiting[0]._replace(after="aside")
            yield from waiting[1:]
            waiting = []
            line = line if follows_an_aside else line._replace(after="aside")
        yield line
        last = line
    if waiting:
        yield waiting[0]._replace(after="aside")
        yield from waiting[1:]


def _separator(last: _Line, line: _Line) -> str:
    """What stands between two lines: a space within a paragraph, a tab, or a line break."""
    if line.after in _SEPARATORS:
        return _SEPARATORS[line.after]
    return " " if _goes_on(last, line) else "\n"


def _goes_on(last: _Line, line: _Line) -> bool:
    before = last.box.text
    text = line.box.text
    is_ended = bool(_ENDED.search(before))
    is_unfinished = last.is_full and not is_ended and not _ENDS_AN_ENTRY.search(before)
    if NUMBERING.fullmatch(text.split()[0]):  # unless it is one in "thirty (30) days"
        is_a_bullet = len(text.split()[0]) == 1
        return is_unfinished and line.after in ("nothing", "column") and not is_a_bullet
    if not is_ended and (text[0].islower() or _DIVIDED.search(before)):
        return not (line.after == "row" and last.after == "cell")
    if line.is_full and _ENDS_WITH_A_SMALL_WORD.search(before) and line.after != "row":
        return True
    if line.after == "nothing":
        is_indented = line.box.left > last.box.left + line.box.height
        return last.is_full and not (is_ended and is_indented)
    is_prose = len(before.split()) >= _WORDS_OF_PROSE and not before.istitle()
    return is_unfinished and (line.after == "column" or is_prose)
