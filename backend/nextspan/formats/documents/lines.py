"""A PDF page's characters, gathered into lines in the order in which they were drawn."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from nextspan.formats.documents import right_to_left

# A gap of so many times the letters' height parts two columns, or two cells of a table.
_WIDE_GAP = 1.3
_SPACE = 0.15  # the same for a space, where the characters have to be sorted by place
_DIVIDING_HYPHEN = "\x02"  # PDFium's sign for a hyphen at a line's end
NUMBERING = re.compile(
    r"\(?(?:\d{1,3}(?:\.\d{1,3})*|[a-zA-Z]|[ivxIVX]{2,4})[.)]|\d+(?:\.\d+)+|[-–•▪◦●·o*\uf0b7]"
)
# Ligatures, and the forms that an Arabic letter takes beside others.
_OF_A_FONT = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]")
_TYPESET = str.maketrans("‘’‚“”„\uf0b7", "'''\"\"\"•")


class Box(NamedTuple):
    """A character or a line with its place. `top` grows down the page."""

    text: str
    left: float
    right: float
    top: float
    bottom: float

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def is_level_with(self, other: "Box") -> bool:
        shared = min(self.bottom, other.bottom) - max(self.top, other.top)
        return shared > 0.4 * min(self.height, other.height)


class Page(NamedTuple):
    """Where most of the text runs from right to left, the lines' places are mirrored."""

    lines: list[Box]
    top: float
    bottom: float
    has_a_picture: bool


def read_page(page: pypdfium2.PdfPage) -> Page:
    text_page = page.get_textpage()
    turns = _quarter_turns(text_page)
    characters = list(_characters(text_page, turns))
    is_mirrored = right_to_left.is_most_of("".join(box.text for box in characters))
    lines = [
        _line(piece, is_mirrored)
        for row in _rows(characters)
        for piece in _pieces(row, is_mirrored)
    ]
    left, bottom, right, top = page.get_cropbox()
    frame = _turned(Box("", left, right, -top, -bottom), turns)
    pictures = page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])
    return Page(lines, frame.top, frame.bottom, next(pictures, None) is not None)


def _quarter_turns(text_page: pypdfium2.PdfTextPage) -> int:
    """How far most of the text is turned, as it is on a page in landscape."""
    some = range(0, text_page.count_chars(), 20)
    turns = Counter(round(_angle(text_page, index)) % 4 for index in some)
    return turns.most_common(1)[0][0] if turns else 0


def _angle(text_page: pypdfium2.PdfTextPage, index: int) -> float:
    """The direction of a character's baseline, in quarter turns. Italics do not change it."""
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text_page.raw, index, matrix)
    return math.atan2(matrix.b, matrix.a) / (math.pi / 2)


def _turned(box: Box, turns: int) -> Box:
    for _ in range(turns):
        box = Box(box.text, -box.bottom, -box.top, box.left, box.right)
    return box


def _characters(text_page: pypdfium2.PdfTextPage, turns: int) -> Iterator[Box]:
    """Yield the characters. One that follows a space has that space before it."""
    place = raw.FS_RECTF()
    space = " "
    is_a_watermark = False
    for index in range(text_page.count_chars()):
        sign = chr(min(raw.FPDFText_GetUnicode(text_page.raw, index), 0x10FFFF))
        sign = "-" if sign in (_DIVIDING_HYPHEN, "\ufffe") else sign
        if sign.isspace():
            space = " "
            continue
        if space:
            is_a_watermark = 0.2 < _angle(text_page, index) % 1 < 0.8
        if not is_a_watermark:
            sign = "\ufffd" if unicodedata.category(sign) == "Cc" else sign
            raw.FPDFText_GetLooseCharBox(text_page.raw, index, place)
            yield _turned(
                Box(space + sign, place.left, place.right, -place.top, -place.bottom), turns
            )
        space = ""


def _rows(characters: Sequence[Box]) -> Iterator[list[Box]]:
    """Yield each run of characters that are level with one another."""
    row: list[Box] = []
    for character in characters:
        # A raised or lowered character is not level with much, so several are tried.
        if row and character.height and not any(map(character.is_level_with, row[-3:])):
            yield row
            row = []
        row.append(character)
    if row:
        yield row


def _pieces(row: list[Box], is_mirrored: bool) -> Iterator[list[Box]]:
    """Split a row at its wide gaps. A paragraph's number stays with its text."""
    height = median(character.height for character in row)
    if right_to_left.is_in("".join(character.text for character in row)):
        row = _by_place(row, height)
    pieces = [[row[0]]]
    for character in row[1:]:
        last = pieces[-1][-1]
        gap = max(character.left - last.right, last.left - character.right)
        if gap > _WIDE_GAP * height and not NUMBERING.fullmatch(_text(pieces[-1]).strip()):
            pieces.append([])
        pieces[-1].append(character)
    yield from reversed(pieces) if is_mirrored else pieces


def _by_place(row: Sequence[Box], height: float) -> list[Box]:
    """Characters from left to right, since PDFium's order is unreliable where directions mix."""
    glyphs: list[Box] = []
    for character in sorted(row, key=lambda box: box.left + box.right):
        sign = character.text.strip()
        last = glyphs[-1] if glyphs else None
        if last and last[1:3] == character[1:3]:
            glyphs[-1] = last._replace(text=last.text + sign)  # a ligature
        else:
            is_apart = last and character.left - max(g.right for g in glyphs[-3:]) > _SPACE * height
            glyphs.append(character._replace(text=f" {sign}" if is_apart else sign))
    return glyphs


def _text(characters: Sequence[Box]) -> str:
    return "".join(character.text for character in characters)


def _line(characters: Sequence[Box], is_mirrored: bool) -> Box:
    text = _text(characters)
    if right_to_left.is_in(text):
        text = right_to_left.in_logical_order([box.text for box in characters], is_mirrored)
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins its pairs
    text = _OF_A_FONT.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    left = min(character.left for character in characters)
    right = max(character.right for character in characters)
    return Box(
        text=unicodedata.normalize("NFC", text.translate(_TYPESET)).strip(),
        left=-right if is_mirrored else left,
        right=-left if is_mirrored else right,
        top=median(character.top for character in characters),
        bottom=median(character.bottom for character in characters),
    )
