"""A file that is being read: its text, its faults, and a count of what is left out of it."""

import codecs
import gzip
import logging
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from nextspan.errors import NextspanError
from nextspan.formats.documents import is_document

log = logging.getLogger(__name__)

Report = Callable[[str], object]  # is told of each kind of thing that a reader left out

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_HIDDEN = (".", "~$")  # Word keeps such a file beside one that is open
_NOT_TEXT = (
    "this is not a text file, or it is in UTF-16. Unpack it, or save it as CSV, xlsx, JSON Lines "
    "or text in UTF-8. The name of a PDF or Word file must end in .pdf or .docx"
)


@dataclass
class Source:
    path: Path
    encoding: str = "utf-8"
    notes: Counter[str] = field(default_factory=Counter)

    def decoded(self) -> str:
        """The file's text as it is stored, with any byte order mark and carriage returns."""
        content = self.path.read_bytes() if self.path.is_file() else _read_once(self.path)
        try:
            if self.path.suffix.lower() == ".gz":
                content = gzip.decompress(content)
            return content.decode(self.encoding)
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise NextspanError(f"line {line}: {self._advice(content)}") from None
        except (LookupError, ValueError):
            raise NextspanError(f"{self.encoding!r} is no encoding. Try cp1252 or utf-8") from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise NextspanError("it cannot be unpacked. Download it again") from None

    def verbatim(self, *, any_character: bool = False) -> str:
        """The file's text with its own line ends, so that offsets in it fit the user's file."""
        text = self.decoded().removeprefix("\ufeff")
        if ("\0" in text[:16] or text.startswith("%PDF-")) and not any_character:
            raise NextspanError(f"line 1: {_NOT_TEXT}")
        return text

    def text(self, *, any_character: bool = False) -> str:
        """The file's text for reading line by line."""
        return with_line_feeds(self.verbatim(any_character=any_character))

    @cached_property
    def content(self) -> str:
        """The `text`, read once; empty for a folder, a workbook, or a PDF or Word file."""
        is_no_text = self.path.is_dir() or self.suffix in WORKBOOKS or is_document(self.path)
        return "" if is_no_text else self.text()

    @property
    def suffix(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz")).suffix

    def leave_out(self, what: str, count: int = 1) -> None:
        self.notes[f"Left out: {what}"] += count

    def part(self, path: Path) -> "Source":
        return Source(path, self.encoding, self.notes)

    def files(self) -> list[Path]:
        """The files in this folder and below it, hidden ones aside."""
        relative = (path.relative_to(self.path) for path in self.path.rglob("*") if path.is_file())
        shown = (
            path for path in relative if not any(part.startswith(_HIDDEN) for part in path.parts)
        )
        return [self.path / path for path in sorted(shown)]

    def _advice(self, content: bytes) -> str:
        if content.startswith(_UTF_16_MARKS):
            return f"this is not {self.encoding}. Read it with --encoding utf-16"
        if b"\0" in content:
            return _NOT_TEXT
        return (
            f"this is not {self.encoding}. Save it as UTF-8, or name its encoding: Excel and "
            "Windows write --encoding cp1252 for Western European languages"
        )


def with_line_feeds(text: str) -> str:
    """A text whose lines all end in a line feed alone."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


@cache
def _read_once(pipe: Path) -> bytes:
    """A pipe's content, which a second reading would find empty."""
    return pipe.read_bytes()


@contextmanager
def reading(path: Path, encoding: str, report: Report = log.warning) -> Iterator[Source]:
    """Lend a `Source`. Errors get the file's name, and what was left out is reported at the end."""
    source = Source(path, encoding)
    try:
        with at(str(path)):
            yield source
    except OSError as error:
        raise NextspanError(f"{error.filename or path}: {error.strerror}.") from None
    except NextspanError as error:
        message = str(error)
        raise NextspanError(message if message[-1] in ".?" else f"{message}.") from None
    finally:
        for note, count in (+source.notes).items():
            report(f"{path}: {note}: {count:,}")


@contextmanager
def at(place: str) -> Iterator[None]:
    """Prefix any error in the block with a place, such as a line."""
    try:
        yield
    except NextspanError as error:
        raise NextspanError(f"{place}: {error}") from None
