"""JSON, whether it is one list, a record a line, or records one after another."""

import contextlib
import json
import math
import re
from collections.abc import Collection, Iterator
from typing import Any

from nextspan.errors import NextspanError
from nextspan.formats.source import Source, at, with_line_feeds

SUFFIXES = (".json", ".jsonl", ".ndjson")

_COMMENTS = r"(?:[\s\ufeff]*+(?:#|//)[^\n]*+)*+"  # lines before or between the records
_BEGINS = re.compile(_COMMENTS + r'\s*(?:\[\s*[{\[\]]|\[\s*"(?:[^"\\\n]|\\.)*"\s*[,\]]|\{\s*")')
_NEXT = re.compile(_COMMENTS + r"[\s\ufeff]*+(.)")
_TELLING_LINES = 20  # which show whether a file has a record a line
_LONGEST_INTEGER = 4000  # digits; Python refuses to read or write many more
# NaN is a missing value, and a number that Python cannot hold is kept as text.
_DECODER = json.JSONDecoder(
    strict=False,
    parse_constant=lambda _: None,
    parse_int=lambda digits: int(digits) if len(digits) <= _LONGEST_INTEGER else digits,
    parse_float=lambda digits: float(digits) if math.isfinite(float(digits)) else digits,
)
_OF_A_RECORD = {"text", "tokens", "words", "spans", "paragraphs", "completions", "annotation_id"}


def is_json(content: str) -> bool:
    return bool(_BEGINS.match(content))


def records(content: str, keys: Collection[str] = ()) -> Iterator[tuple[str, Any]]:
    """A JSON text's records with their places. An object with one of `keys` is itself a record."""
    values = list(values_in(content))
    if len(values) != 1 or (listed := _listed(values[0][1], keys)) is None:
        return iter(values)
    return ((f"item {number}", value) for number, value in enumerate(listed, 1))


def streamed(source: Source, keys: Collection[str] = ()) -> Iterator[tuple[str, Any]]:
    """A file's `records`. If each has a line of its own, they are read one at a time."""
    lines = with_line_feeds(source.head()).split("\n", _TELLING_LINES)[:_TELLING_LINES]
    parsed = [_values_of(line) for line in lines if line.strip()]
    if 2 * sum(map(bool, parsed)) < max(len(parsed), 2) or len(parsed) < 2:
        yield from records(source.text(), keys)
        return
    for number, line in enumerate(source.lines(), 1):
        if source.is_decoded(place := f"line {number}", line):
            try:
                yield from [(place, value) for _, value in values_in(line)]
            except NextspanError as error:
                source.fault(place, str(error).partition(": ")[2])


def _values_of(line: str) -> list[tuple[str, Any]]:
    """The values on a line that is not indented, if it holds nothing else."""
    try:
        return [] if line[0].isspace() else list(values_in(line))
    except NextspanError:
        return []


def records_in(source: Source) -> Iterator[tuple[str, Any]]:
    """A file's records, or those of a folder's JSON files, whatever their names end in."""
    if not source.path.is_dir():
        yield from records(source.text())
        return
    for path in sorted(source.files(), key=lambda path: (len(path.name), path)):  # 9 before 10
        with at(name := path.relative_to(source.path).as_posix()):
            content = source.part(path).text() if path.suffix.lower() in (*SUFFIXES, "") else ""
            parsed = [*records(content)] if is_json(content) else []
        source.leave_out("files that hold no JSON", not parsed)
        yield from ((f"{name}, {place}", record) for place, record in parsed)


def with_cells_read(row: dict[str, Any]) -> dict[str, Any]:
    """A row with the JSON in its cells parsed, as Label Studio's CSV needs."""
    read = dict(row)
    for name, cell in row.items():
        if isinstance(cell, str) and cell.startswith("[") and is_json(cell):
            with contextlib.suppress(ValueError):
                read[name] = _DECODER.decode(cell)
    return read


def values_in(content: str) -> Iterator[tuple[str, Any]]:
    line = 1
    start = 0
    end = 0
    while match := _NEXT.match(content, end):
        line = line + content.count("\n", start, match.start(1))
        start = match.start(1)
        try:
            value, end = _DECODER.raw_decode(content, start)
        except json.JSONDecodeError as error:
            # A line that is cut short shows only in the next. Within one value, lines are indented.
            cut_short = content[start] == "{" and not re.match(r".*\n[ \t]", content[start:])
            raise NextspanError(
                f"line {line if cut_short else error.lineno}: broken JSON ({error.msg}). Mend or "
                "remove that record"
            ) from None
        except RecursionError:
            raise NextspanError(f"line {line}: the JSON is nested too deeply") from None
        yield f"line {line}", value


def _listed(value: Any, keys: Collection[str]) -> list[Any] | None:
    """The records in a file's only value, unless it is one itself."""
    match value:
        case [str(), {"entities": _}]:
            return None
        case list():
            return value
        case {"projects": [{"documents": list()}, *_]}:  # MedCATtrainer's
            return None
        case {"data": dict()} | {"task": dict()} | {"fields": dict()}:
            return None
        case dict() if not any(key in keys or key.lower() in _OF_A_RECORD for key in value):
            # A wrapper, such as {"version": 2, "rows": [...]}. Spans are no records.
            lists = [inner for inner in value.values() if isinstance(inner, list) and inner]
            rows = [inner for inner in lists if len(value) == 1 or any(map(_holds_text, inner))]
            return rows[0] if len(rows) == 1 else None
    return None


def _holds_text(item: Any) -> bool:
    match item:
        case dict():
            return not item.keys() & {"start", "start_offset"}
        case [str(), *_]:
            return True
    return False
