"""A file that is being read: its text, its faults, and a count of what is left out of it."""

import codecs
import gzip
import io
import logging
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

from nextspan.core import first_chunk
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


_HEAD = 1_000_000  # characters, from which a file's form is told
_UNDECODED = re.compile("[\udc80-\udcff]")  # the signs that stand for bytes of another encoding


class Unreadable(NamedTuple):
    """A record that cannot be read."""

    place: str
    cause: str


@dataclass
class Source:
    path: Path
    encoding: str = "utf-8"
    notes: Counter[str] = field(default_factory=Counter)
    # With a list here, a bad record does not end the reading.
    faults: list[Unreadable] | None = field(default=None, kw_only=True)
    share_read: float = field(default=0, init=False)

    def decoded(self) -> str:
        """The file's text as it is stored, with any byte order mark and carriage returns."""
        with self._opened() as (_, file):
            content = file.read()
            try:
                return content.decode(self.encoding)
            except UnicodeError as error:
                line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
                raise NextspanError(f"line {line}: {self._advice(content)}") from None

    def verbatim(self, *, any_character: bool = False) -> str:
        """The file's text with its own line ends, so that offsets in it fit the user's file."""
        text = self.decoded().removeprefix("\ufeff")
        return text if any_character else _if_text(text)

    def lines(self) -> Iterator[str]:
        """Stream the lines with their own ends. With `faults`, check each with `is_decoded`."""
        for number, line in enumerate(self._unchecked_lines(), 1):
            if self.faults is None:
                self.is_decoded(f"line {number}", line)
            yield line

    def head(self, *, any_character: bool = False) -> str:
        """The first lines, with their own ends. All of a small file."""
        text = "".join(first_chunk(self._unchecked_lines(), _HEAD))
        if _UNDECODED.search(text) and (self.faults is None or "\0" in text):
            self.decoded()  # which names the line and the remedy
        return text if any_character else _if_text(text)

    def is_decoded(self, place: str, text: str) -> bool:
        """Whether all of a record was in the file's encoding. If not, that is a fault."""
        if is_bad := _UNDECODED.search(text):
            self.fault(place, self._advice(b""))
        return not is_bad

    def fault(self, place: str, cause: str) -> None:
        """Note that a record cannot be read, or else raise that."""
        if self.faults is None:
            raise NextspanError(f"{place}: {cause}") from None
        self.faults.append(Unreadable(place, cause))

    def _unchecked_lines(self) -> Iterator[str]:
        with self._opened() as (stored, file):
            size = self.path.stat().st_size or len(_read_once(self.path))
            text = io.TextIOWrapper(file, self.encoding, "surrogateescape", newline="")
            number = 0
            try:
                for number, line in enumerate(text, 1):
                    self.share_read = stored.tell() / size
                    yield line if number > 1 else line.removeprefix("\ufeff")
            except UnicodeError:
                raise NextspanError(f"line {number + 1}: {self._advice(b'')}") from None

    @contextmanager
    def _opened(self) -> Iterator[tuple[IO[bytes], Any]]:
        """Lend the file as it is stored, and unpacked."""
        try:
            b"a".decode(self.encoding, "ignore")
        except (LookupError, ValueError):
            raise NextspanError(f"{self.encoding!r} is no encoding. Try cp1252 or utf-8") from None
        is_packed = self.path.suffix.lower() == ".gz"
        is_pipe = not self.path.is_file()
        with io.BytesIO(_read_once(self.path)) if is_pipe else self.path.open("rb") as stored:
            try:
                yield stored, gzip.GzipFile(fileobj=stored) if is_packed else stored
            except (gzip.BadGzipFile, EOFError, zlib.error):
                raise NextspanError("it cannot be unpacked. Download it again") from None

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


def _if_text(text: str) -> str:
    if "\0" in text[:16] or text.startswith("%PDF-"):
        raise NextspanError(f"line 1: {_NOT_TEXT}")
    return text


def with_line_feeds(text: str) -> str:
    """A text whose lines all end in a line feed alone."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


@cache
def _read_once(pipe: Path) -> bytes:
    """A pipe's content, which a second reading would find empty."""
    return pipe.read_bytes()


@contextmanager
def reading(
    path: Path, encoding: str, report: Report = log.warning, *, past_faults: bool = False
) -> Iterator[Source]:
    """Lend a `Source`. Errors get the file's name, and what was left out is reported at the end."""
    source = Source(path, encoding, faults=[] if past_faults else None)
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
