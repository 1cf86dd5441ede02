"""Labelled corpora. A file's name and content say which reader it needs."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path

from nextspan.errors import NextspanError
from nextspan.text.reading import brat, conll, docbin, hipe, jsons, pubtator, tables, webanno
from nextspan.text.reading.source import Source, reading
from nextspan.text.reading.tools import Placed, Reader
from nextspan.text.spans import Example

_HEAD = 20_000  # characters that tell a file's form
# Reads Label Studio's tasks, and gives `None` for other records.
TaskReader = Callable[[list[Placed], Source, str | None], list[Example] | None]


def read_corpus(
    path: Path,
    encoding: str = "utf-8",
    *,
    field: str | None = None,
    tag_names: Sequence[str] = (),
    read_tasks: TaskReader = lambda *_: None,
) -> list[Example]:
    with reading(path, encoding) as source:

        def from_records(placed: Iterable[Placed]) -> list[Example]:
            records = list(placed)
            tasks = read_tasks(records, source, field)
            return Reader(source, field, tag_names).examples(records) if tasks is None else tasks

        if not (examples := _examples(source, field, from_records)):
            raise NextspanError("it holds no labelled text")
        return examples


def _examples(
    source: Source, field: str | None, from_records: Callable[[Iterable[Placed]], list[Example]]
) -> list[Example]:
    suffix = source.path.suffix.lower()
    if source.path.is_dir():
        if any(path.suffix == ".ann" for path in source.files()):
            return [*brat.read_folder(source)]
        if not (records := [*jsons.records_in(source)]):
            raise NextspanError(
                "a folder should hold brat's .txt and .ann files, or JSON. Name a file instead"
            )
        return from_records(records)
    if suffix == ".ann":
        return [brat.read_file(source)]
    if suffix == ".spacy":
        return from_records(docbin.records(source))
    content = "" if suffix in tables.WORKBOOKS else source.text()
    if jsons.is_json(content):
        return from_records(jsons.records(content))
    for form in (hipe, pubtator, webanno):
        if form.BEGINS.search(content[:_HEAD]):
            return form.parse(content, source)
    names = {*conll.WORD_COLUMNS, *conll.TAG_COLUMNS, (field or "text").lower(), "annotation_id"}
    lines = content[:_HEAD].lower().split("\n")
    first = next((line for line in lines if line.strip() and not line.startswith("# ")), "")
    named = {*map(str.strip, first.replace('"', "").split("\t"))}
    is_token_table = bool(named & {*conll.WORD_COLUMNS} and named & {*conll.TAG_COLUMNS})
    spreadsheet = suffix in tables.WORKBOOKS or suffix == ".csv"
    if not (spreadsheet or is_token_table or "annotation_id" in named):
        return conll.parse(content, source)
    return _from_table(source, names, from_records)


def _from_table(
    source: Source, names: set[str], from_records: Callable[[Iterable[Placed]], list[Example]]
) -> list[Example]:
    """Of tokens, with or without names of columns; or of texts, with JSON in a cell."""
    rows = chain.from_iterable(
        rows for _, rows in tables.sheets(Source(source.path, source.encoding), names)
    )
    cells = [conll.Row(f"line {line}", [str(cell).strip() for cell in each]) for line, each in rows]
    heads = [{*map(str.lower, row.fields)} for row in cells[:30]]
    if any(head & {*conll.WORD_COLUMNS} and head & {*conll.TAG_COLUMNS} for head in heads):
        return conll.from_records(tables.records(source, conll.WORD_COLUMNS, blanks=True), source)
    if heads and len(heads[0] & names) > 1:
        placed = tables.records(source, names)
        return from_records((place, jsons.with_cells_read(row)) for place, row in placed)
    return conll.from_rows(cells, source)
