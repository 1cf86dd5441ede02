"""Tables: CSV, TSV and workbooks, as rows of cells and then as named records."""

import csv
import datetime
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from nextspan.errors import NextspanError
from nextspan.formats.source import WORKBOOKS, Source, at, with_line_feeds

Row = tuple[int, list[Any]]  # its first line, and its cells

DELIMITED = (".csv", ".tsv", ".tab", ".psv")
_SEPARATORS = ("\t", ";", ",", "|")
_NONE = "\x1f"  # the separator of a table with one column
_HEAD = 30  # rows in which the names of the columns are looked for
_SENTENCE = re.compile(r"[.!?。]$|(\S+\s+){5}|^[\d\s.,:/-]+$")


def sheets(source: Source, names: Collection[str]) -> Iterator[tuple[str, Iterator[Row]]]:
    """Each sheet's name and rows. A column with one of `names` shows where the table begins."""
    if source.suffix in WORKBOOKS:
        return _workbook(source, names)
    head = source.head()
    lines = source.lines()  # with their own ends, since one within a cell is a part of its text
    csv.field_size_limit(2**31 - 1)
    if hint := re.match(r'"?sep=(.)"?(?=[\r\n])', head):  # Excel's
        separator = hint[1]
        head = head[hint.end() :]
        lines = chain(["\n"], islice(lines, 1, None))
    else:
        separator = _separator_of(with_line_feeds(head[:200_000]), names)
    if separator == "\t" and '"' in head and _is_unquoted(with_line_feeds(head)):
        return iter([("", enumerate((line.rstrip("\r\n").split("\t") for line in lines), 1))])
    return iter([("", _quoted_rows(head, lines, separator, source))])


def records(
    source: Source, names: Collection[str], *, blanks: bool = False
) -> Iterator[tuple[str, dict[str, Any]]]:
    """A table's rows as dicts, with their places. A blank row is an empty record."""
    for sheet, rows in sheets(source, names):
        place = f"sheet {sheet!r}, row" if sheet else "line"
        head = list(islice(rows, _HEAD))
        first = _header_in(head, names)
        if first is None:
            continue
        titles = sum(_width(row) > 0 for row in head[:first])
        source.leave_out("rows above the names of the columns", titles)
        header = head[first][1][: _width(head[first])]
        with at(f"{place} {head[first][0]}"):
            columns = _column_names(header, names)
        needed = max((n for n, name in enumerate(columns, 1) if _key(name) in names), default=1)
        for row in chain(head[first + 1 :], rows):
            (line, cells) = row
            width = _width(row)
            if width > len(columns) or (width and len(cells) < needed):
                source.fault(
                    f"{place} {line}",
                    f"{max(width, len(cells))} cells, under {len(columns)} names of columns. Name "
                    "each column, and put quotes around a text that holds the separator or a line "
                    "break",
                )
            elif cells[:width] == header and len(header) > 1:
                source.leave_out("rows that repeat the names of the columns")
            elif width or blanks:
                padded = chain(cells, [""] * len(columns))
                yield f"{place} {line}", dict(zip(columns, padded, strict=False)) if width else {}


def has_header(content: str, names: Collection[str]) -> bool:
    """Whether a text's first line names its columns, and one of these among them."""
    line = content[:2000].partition("\n")[0]
    cells = re.split(r"[\t;,|]", line)
    return (
        len(cells) > 1 and any(_key(c) in names for c in cells) and not _SENTENCE.search(line[-1])
    )


def _separator_of(content: str, names: Collection[str]) -> str:
    """The separator under which a wanted column appears first, or else rows agree in width."""

    def merit(separator: str) -> tuple[int, float, int]:
        reader = csv.reader(io.StringIO(content), delimiter=separator)
        head = [(0, cells) for cells in islice(filter(None, reader), _HEAD)]
        first = _header_in(head, names)
        if first is None:
            return 0, 0, 0
        header = head[first][1]
        body = [cells for _, cells in head[first:]]
        named = _HEAD - first if any(_key(cell) in names for cell in header) else 0
        if len(header) == 1 or not (named or _looks_like_names(header)):
            return named, 0, separator == _NONE
        return named, sum(len(cells) == len(header) for cells in body) / len(body), len(header)

    return max((_NONE, *_SEPARATORS), key=merit)


def _quoted_rows(head: str, lines: Iterable[str], separator: str, source: Source) -> Iterator[Row]:
    first_line = with_line_feeds(head[:2000]).partition("\n")[0]
    spaced = f"{separator} " in first_line and separator != "\t"
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=spaced)
    while True:
        line = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            rest = f". It reaches to line {reader.line_num}" if reader.line_num > line else ""
            source.fault(
                f"line {line}",
                "a cell begins with a quote, and does not end with one. Put quotes around the "
                f"whole text, and double those inside it{rest}",
            )
        else:
            if source.faults is None or source.is_decoded(f"line {line}", "".join(cells)):
                yield line, cells


def _is_unquoted(content: str) -> bool:
    """Whether quotes in a TSV file are plain text: spreadsheets quote cells, and scripts do not."""
    lines = content.split("\n")
    if len({line.count("\t") for line in lines if line.strip()}) > 1:
        return False
    try:
        rows = _quoted_rows(content, io.StringIO(content), "\t", Source(Path()))
        joined = [n for n, cells in rows if "\n" in "".join(cells)]
    except NextspanError:
        return True
    if not joined or "\t" not in lines[joined[0] - 1]:
        return False
    if '"' not in lines[joined[0] - 1].split("\t"):  # else it is a token
        raise NextspanError(
            f"line {joined[0]}: its quote may be text, or may open a cell of several lines. Save "
            "the table as CSV, xlsx or JSON Lines"
        )
    return True


def _workbook(source: Source, names: Collection[str]) -> Iterator[tuple[str, Iterator[Row]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with source.path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        tables = {
            sheet.name: [*enumerate(cells, 1)]
            for sheet in book.sheets_metadata
            if (cells := book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False))
        }
    except CalamineError as error:
        raise NextspanError(
            f"this is no workbook that can be read ({error}). Save it again as xlsx without a "
            "password, or if it is text, end its name in .csv"
        ) from None
    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    filled = [name for name in shown if name in tables]
    heads = {name: chain.from_iterable(c for _, c in tables[name][:_HEAD]) for name in filled}
    wanted = [name for name in filled if any(_key(cell) in names for cell in heads[name])]
    wanted = wanted or sorted(filled, key=lambda name: -len(tables[name]))[:1]
    for name, rows in tables.items():
        if name in wanted:
            yield name, ((line, [*map(_plain, cells)]) for line, cells in rows)
        else:
            source.leave_out(f"rows of the sheet {name!r}", len(rows))


def _plain(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return (
        str(cell) if isinstance(cell, datetime.date | datetime.time | datetime.timedelta) else cell
    )


def _header_in(head: list[Row], names: Collection[str]) -> int | None:
    """The header's row number. Titles and notes above it fill fewer cells than the table's rows."""
    filled = {n: sum(_key(c) != "" for c in cells) for n, (_, cells) in enumerate(head)}
    filled = {n: count for n, count in filled.items() if count}
    if not filled:
        return None
    usual = Counter(filled.values()).most_common(1)[0][0]
    plain = next(n for n, count in filled.items() if count >= min(usual, 2))
    named = (n for n in filled if any(_key(cell) in names for cell in head[n][1]))
    return next(named, plain)


def _column_names(header: list[Any], names: Collection[str]) -> list[str]:
    wanted = [key for key in map(_key, header) if key in names]
    if not wanted and not _looks_like_names(header):
        raise NextspanError(
            'the first row should name the columns. Add one that calls the text\'s column "text", '
            "or for a text a line, end the file's name in .txt"
        )
    if len(wanted) > len({*wanted}):
        raise NextspanError(
            f"several columns are named {max(wanted, key=wanted.count)!r}. Rename one"
        )
    columns: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = str(cell).strip()
        columns[f"{name or 'column'} {number}" if not name or name in columns else name] = None
    return [*columns]


def _looks_like_names(cells: Iterable[Any]) -> bool:
    return not any(_SENTENCE.search(_key(cell)) for cell in cells)


def _width(row: Row) -> int:
    """A row's width, up to its last cell that is not blank."""
    cells = row[1]
    width = len(row[1])
    while width and not _key(cells[width - 1]):
        width -= 1
    return width


def _key(cell: Any) -> str:
    return str(cell).strip().lower()
