"""A Word file's text, as it reads once every tracked change is accepted."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docx
from docx.opc.exceptions import OpcError
from docx.oxml.parser import parse_xml

from nextspan.core import NextspanError

MOST_UNPACKED_MEGABYTES = 500
_OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"  # both are kept in Microsoft's older container
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Deleted text, settings, a word's pronunciation, and a drawing's copy for older programs.
_NOT_TEXT = ("del", "moveFrom", "pPr", "rPr", "rt", "Fallback")
_NOTES = ("footnote", "endnote")


def read_word(path: Path) -> str:
    with path.open("rb") as file:
        is_old_or_locked = file.read(4) == _OLD_OR_LOCKED
    if path.suffix.lower() == ".doc":
        raise NextspanError("it is in Word's old format. Open it, and save it as .docx")
    if is_old_or_locked:
        raise NextspanError(
            "it is locked with a password, or in Word's old format. Open it, and save it as .docx "
            "without a password"
        )
    try:
        _check_size(path)
        document = docx.Document(str(path))
        lines = _Reader(document).lines(document.element.body)
        text = "\n".join(filter(None, map(str.strip, lines)))
    except (zipfile.BadZipFile, zlib.error, OpcError, KeyError, ValueError, SyntaxError, EOFError):
        raise NextspanError("it is damaged, or no Word file. Open it, and save it again") from None
    if not text:
        raise NextspanError("it holds no text. If it has scanned pages, read them with OCR first")
    return text


def _check_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
    if size > MOST_UNPACKED_MEGABYTES * 1e6:
        raise NextspanError(
            f"it unpacks to {size / 1e6:,.0f} MB, and the limit is {MOST_UNPACKED_MEGABYTES}. "
            "Split it into parts"
        )


class _Reader:
    """Gives a line for each paragraph and table row. A note follows the line that cites it."""

    def __init__(self, document: Any):
        self._notes = {
            (kind, note.get(f"{_W}id")): note
            for relation in document.part.rels.values()
            for kind in _NOTES
            if relation.reltype.endswith(f"/{kind}s")
            for note in parse_xml(relation.target_part.blob)
        }
        self._asides: list[Any] = []  # the notes and text boxes that the current line has

    def lines(self, parent: Any) -> Iterator[str]:
        for line in self._blocks(parent):
            yield line
            asides = self._asides
            self._asides = []
            for aside in asides:
                yield from self.lines(aside)

    def _blocks(self, parent: Any) -> Iterator[str]:
        begun = ""  # of a paragraph whose end was deleted
        for element in _content_of(parent):
            if _name(element) == "p":
                begun += "".join(self._words(element))
                if element.find(f"{_W}pPr/{_W}rPr/{_W}del") is None:
                    yield begun
                    begun = ""
            elif _name(element) == "tr":
                cells = (child for child in element if _name(child) in ("tc", "sdt", "customXml"))
                yield "\t".join(map(self._cell, cells))
            else:
                yield from self._blocks(element)
        yield begun

    def _cell(self, cell: Any) -> str:
        return " ".join(filter(None, map(str.strip, self._blocks(cell))))

    def _words(self, parent: Any) -> Iterator[str]:
        for element in _content_of(parent):
            name = _name(element)
            note = name.removesuffix("Reference"), element.get(f"{_W}id")
            if name == "t":
                yield element.text or ""
            elif name in _SIGNS:
                yield _SIGNS[name]
            elif name == "txbxContent":
                self._asides.append(element)
            elif note in self._notes:
                self._asides.append(self._notes.pop(note))
            else:
                yield from self._words(element)


def _content_of(parent: Any) -> Iterator[Any]:
    return (element for element in parent if _name(element) not in _NOT_TEXT)


def _name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]
