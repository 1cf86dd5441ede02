"""Texts to label or tag, each with the record that it came in."""

import logging
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from nextspan.core import Json, NextspanError, first_chunk
from nextspan.formats import json_files, tables
from nextspan.formats.documents import is_document, read_document
from nextspan.formats.fields import text_field, value_of
from nextspan.formats.source import WORKBOOKS, Source, Unreadable, at, reading, with_line_feeds

log = logging.getLogger(__name__)

_PLAIN = (".txt", ".text", ".md", "")
_HEAD = 1_000_000  # characters of a stream's records, from which the text's field is chosen

FieldOf = Callable[[list[Json], str | None], str]


class Text(NamedTuple):
    text: str
    record: Json


class Texts(NamedTuple):
    items: list[Text]
    field: str  # in each record's `data_of`


class Unread(NamedTuple):
    """A file of a folder. Reading a PDF takes long, so it is left to whoever will tag the text."""

    path: Path
    file: str  # its name within the folder
    field: str
    encoding: str

    def record(self) -> Json:
        if is_document(self.path):
            content = read_document(self.path)
        else:
            text = Source(self.path, self.encoding).verbatim()
            content = {"text": text.removesuffix("\n").removesuffix("\r")}
        return merged({"file": self.file}, {self.field: content.pop("text")} | content)

    def read(self) -> Text | Unreadable:
        try:
            record = self.record()
        except (NextspanError, OSError) as error:
            return Unreadable(self.file, _reason(error))
        return Text(record[self.field], record)


# Only a source that goes on past faults gives the last two.
Entry = Text | Unreadable | Unread


def stream_lines(source: Source) -> Iterator[Entry]:
    """A text from each line, blank ones too, whatever the file is called."""
    suffix = source.path.suffix.lower()
    if source.path.is_dir() or suffix in WORKBOOKS:
        raise NextspanError("it has no lines. Name the text's field, as in --field text")
    if suffix in (*tables.DELIMITED, *json_files.SUFFIXES):
        log.warning("%s: Each line is one text. To read a column or key, give --field", source.path)
    source.head(any_character=True)
    for _, line in with_faults(source, _lines(source)):
        yield line if isinstance(line, Unreadable) else Text(line, {})


def read_texts(
    path: Path,
    encoding: str = "utf-8",
    field: str | None = None,
    *,
    field_of: FieldOf = text_field,
) -> Texts:
    with reading(path, encoding) as source:
        chosen, entries = stream_texts(source, field, field_of, is_whole=True)
        return Texts([entry for entry in entries if isinstance(entry, Text)], chosen)


def stream_texts(
    source: Source, field: str | None, field_of: FieldOf, *, is_whole: bool = False
) -> tuple[str, Iterator[Entry]]:
    """The text's field, and the texts. It is chosen by the first records, unless `is_whole`."""
    name = field or "text"
    is_table, placed = _records(source, name, is_whole)
    entries = (
        (place, entry if isinstance(entry, dict | Unreadable | Unread) else {name: _bare(entry)})
        for place, entry in with_faults(source, placed)
    )
    head = list(entries) if is_whole else first_chunk(entries, _HEAD, lambda pair: len(str(pair)))
    records = [entry for _, entry in head if isinstance(entry, dict)]
    has_json_cells = is_table and bool(records) and "annotation_id" in records[0]
    parsed = json_files.with_cells_read if has_json_cells else lambda record: record
    chosen = field_of(list(map(parsed, records)), field) if records else name
    if not field and chosen.strip().lower() != name:
        log.warning("%s: The texts are taken from %r", source.path, chosen)

    def text_in(place: str, record: Json) -> Entry | None:
        text = value_of(data_of(record), chosen)
        text = str(text) if is_table and text is not None else text
        if isinstance(text, str) and text.strip():
            return Text(text, record)
        if source.faults is not None and not isinstance(text, str):
            return Unreadable(place, f"it has no text in {chosen!r}")
        is_blank = text is None or isinstance(text, str)
        source.leave_out("rows with no text" if is_blank else "rows whose text is no string")
        return None

    def texts() -> Iterator[Entry]:
        is_empty = True
        for place, entry in chain(head, entries):
            if found := text_in(place, parsed(entry)) if isinstance(entry, dict) else entry:
                is_empty = False
                yield found
        if is_empty:
            raise NextspanError(f"it holds no text{f' in {chosen!r}' if records else ''}")

    return chosen, texts()


def with_faults(source: Source, placed: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """Records, with an `Unreadable` in the place of each that the source has passed over."""
    for pair in chain(placed, [None]):
        while source.faults:
            yield source.faults[0].place, source.faults.pop(0)
        if pair:
            yield pair


def has_records(source: Source) -> bool:
    """Whether a file is a table or JSON."""
    if source.path.suffix.lower() in (*tables.DELIMITED, *json_files.SUFFIXES):
        return True
    if not source.path.is_file():  # a pipe has no suffix, and `stream_texts` tells its form
        return True
    head = with_line_feeds(source.head(any_character=True))
    return json_files.is_json(head) or tables.has_header(head, ["text"])


def is_task(record: Json) -> bool:
    """Whether a record is in the form of a Label Studio task."""
    return isinstance(record.get("data"), dict) and not isinstance(record.get("text"), str)


def data_of(record: Json) -> Json:
    return record["data"] if is_task(record) else record


def merged(record: Json, added: Json) -> Json:
    """Add fields to a record. One of its own whose name is taken is kept as `input_NAME`."""
    result = dict(record)
    for name, value in added.items():
        kept = name
        while kept in result and result[name] != value:
            kept = f"input_{kept}"
        result[kept] = result.get(name)
        result[name] = value
    return result


def _records(source: Source, name: str, is_whole: bool) -> tuple[bool, Iterator[tuple[str, Any]]]:
    """Whether a file is a table, and its records."""
    path = source.path
    suffix = source.suffix
    names = [name.strip().lower()]
    if path.is_dir():
        return False, _documents(source, name)
    if is_document(path):
        return False, iter([("", Unread(path, path.name, name, source.encoding).record())])
    if suffix in (*WORKBOOKS, *tables.DELIMITED):
        return True, tables.records(source, names)
    head = with_line_feeds(source.head())
    if suffix in json_files.SUFFIXES or json_files.is_json(head):
        return False, json_files.records(source.text()) if is_whole else json_files.streamed(source)
    is_one_column = not path.is_file() and head.partition("\n")[0].lower() in names
    if is_one_column or tables.has_header(head, names):  # a pipe has no suffix to tell a table
        return True, tables.records(source, names)
    return False, ((place, line) for place, line in _lines(source) if line.strip())


def _documents(folder: Source, name: str) -> Iterator[tuple[str, Json | Unread]]:
    paths = folder.files()
    for number, path in enumerate(paths, 1):
        folder.share_read = number / len(paths)
        file = path.relative_to(folder.path).as_posix()
        unread = Unread(path, file, name, folder.encoding)
        if not is_document(path) and path.suffix.lower() not in _PLAIN:
            folder.leave_out("files whose names do not end in .txt, .md, .pdf or .docx")
        elif folder.faults is not None:
            yield file, unread
        elif not is_document(path):
            with at(file):
                record = unread.record()
            yield file, record
        elif isinstance(text := unread.read(), Text):
            yield file, text.record
        else:
            log.warning("%s is left out, because %s.", path, text.cause)


def _reason(error: Exception) -> str:
    return f"it cannot be opened: {error.strerror}" if isinstance(error, OSError) else str(error)


def _bare(value: Any) -> Any:
    match value:
        case [str(text), dict()]:  # spaCy's pairs
            return text
    return value


def _lines(source: Source) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(source.lines(), 1):
        if source.is_decoded(place := f"line {number}", line):
            yield place, line.rstrip("\r\n")
