"""Texts to label or tag, each with the record that it came in."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from nextspan.core import Json, NextspanError
from nextspan.formats import json_files, tables
from nextspan.formats.documents import is_document, read_document
from nextspan.formats.fields import text_field, value_of
from nextspan.formats.source import WORKBOOKS, Source, at, reading

log = logging.getLogger(__name__)

_PLAIN = (".txt", ".text", ".md", "")


class Text(NamedTuple):
    text: str
    record: Json


class Texts(NamedTuple):
    items: list[Text]
    field: str  # in each record's `data_of`


def read_lines(path: Path, encoding: str = "utf-8") -> list[str]:
    """Read a document from each line, blank ones too, whatever the file is called."""
    with reading(path, encoding) as source:
        suffix = path.suffix.lower()
        if path.is_dir() or suffix in WORKBOOKS:
            raise NextspanError("it has no lines. Name the text's field, as in --field text")
        if suffix in (*tables.DELIMITED, *json_files.SUFFIXES):
            log.warning("%s: Each line is one text. To read a column or key, give --field", path)
        return _lines(source.text(any_character=True))


def read_texts(
    path: Path,
    encoding: str = "utf-8",
    field: str | None = None,
    *,
    field_of: Callable[[list[Json], str | None], str] = text_field,
) -> Texts:
    with reading(path, encoding) as source:
        name = field or "text"
        is_table, placed = _records(source, name)
        records = [
            entry if isinstance(entry, dict) else {name: _bare(entry)} for _, entry in placed
        ]
        if is_table and records and "annotation_id" in records[0]:
            records = [*map(json_files.with_cells_read, records)]
        chosen = field_of(records, field) if records else name
        if not field and chosen.strip().lower() != name:
            log.warning("%s: The texts are taken from %r", path, chosen)
        items = []
        for record in records:
            text = value_of(data_of(record), chosen)
            text = str(text) if is_table and text is not None else text
            if isinstance(text, str) and text.strip():
                items.append(Text(text, record))
            else:
                blank = text is None or isinstance(text, str)
                source.leave_out("rows with no text" if blank else "rows whose text is no string")
        if not items:
            where = f" in {chosen!r}" if records else ""
            raise NextspanError(f"it holds no text{where}")
        return Texts(items, chosen)


def has_records(path: Path, encoding: str = "utf-8") -> bool:
    """Whether a file is a table or JSON."""
    if path.suffix.lower() in (*tables.DELIMITED, *json_files.SUFFIXES):
        return True
    if not path.is_file():  # a pipe can be read only once, and `read_texts` tells its form
        return True
    with reading(path, encoding) as source:
        content = source.text(any_character=True)
    return json_files.is_json(content) or tables.has_header(content, ["text"])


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


def _records(source: Source, name: str) -> tuple[bool, Iterator[tuple[str, Any]]]:
    """Whether a file is a table, and its records."""
    suffix = source.suffix
    names = [name.strip().lower()]
    if source.path.is_dir():
        return False, _documents(source, name)
    if is_document(source.path):
        return False, iter([("", _record_of(source.path, source.path.name, name))])
    if suffix in (*WORKBOOKS, *tables.DELIMITED):
        return True, tables.records(source, names)
    content = source.text()
    if suffix in json_files.SUFFIXES or json_files.is_json(content):
        return False, json_files.records(content)
    is_one_column = not source.path.is_file() and content.partition("\n")[0].lower() in names
    if is_one_column or tables.has_header(content, names):  # a pipe has no suffix to tell a table
        return True, tables.records(source, names)
    return False, (("", line) for line in _lines(content) if line.strip())


def _documents(folder: Source, name: str) -> Iterator[tuple[str, Json]]:
    for path in folder.files():
        file = path.relative_to(folder.path).as_posix()
        if is_document(path):
            try:
                yield file, _record_of(path, file, name)
            except (NextspanError, OSError) as error:
                log.warning("%s is left out, because %s.", path, _reason(error))
        elif path.suffix.lower() in _PLAIN:
            with at(file):
                text = folder.part(path).verbatim().removesuffix("\n").removesuffix("\r")
            yield file, merged({"file": file}, {name: text})
        else:
            folder.leave_out("files whose names do not end in .txt, .md, .pdf or .docx")


def _record_of(document: Path, file: str, name: str) -> Json:
    content = read_document(document)
    return merged({"file": file}, {name: content.pop("text")} | content)


def _reason(error: Exception) -> str:
    return f"it cannot be opened: {error.strerror}" if isinstance(error, OSError) else str(error)


def _bare(value: Any) -> Any:
    match value:
        case [str(text), dict()]:  # spaCy's pairs
            return text
    return value


def _lines(content: str) -> list[str]:
    return content.removesuffix("\n").split("\n") if content else []
