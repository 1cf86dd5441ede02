"""Labelled corpora. A file's name and content say which reader it needs."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from nextspan.core import Example, NextspanError
from nextspan.formats import brat, conll, docbin, hipe, json_files, pubtator, tables, webanno
from nextspan.formats.source import WORKBOOKS, Source, reading
from nextspan.formats.tool_exports import Placed, Reader

_HEAD = 20_000  # characters that tell a file's form
_ROWS = 200  # that tell whether a table has labels
# Reads Label Studio's tasks, and gives `None` for other records.
TaskReader = Callable[[list[Placed], Source, str | None], list[Example] | None]


@dataclass
class Corpus(Source):
    """A corpus file, with the options that say how its records are read."""

    text_field: str | None = None
    tag_names: Sequence[str] = ()
    read_tasks: TaskReader | None = None
    keeps_unlabelled: bool = False

    def examples(self, placed: Iterable[Placed]) -> list[Example]:
        """The examples in records of JSON's kind, from Label Studio or another tool."""
        records = list(placed)
        reader = Reader(self, self.text_field, self.tag_names, self.keeps_unlabelled)
        tasks = self.read_tasks(records, self, self.text_field) if self.read_tasks else None
        return reader.examples(records) if tasks is None else tasks


def read_corpus(
    path: Path,
    encoding: str = "utf-8",
    *,
    field: str | None = None,
    tag_names: Sequence[str] = (),
    read_tasks: TaskReader | None = None,
) -> list[Example]:
    with reading(path, encoding) as source:
        corpus = Corpus(path, encoding, source.notes, field, tag_names, read_tasks)
        read = next(read for fits, read in FORMATS.values() if fits(corpus))
        examples = read(corpus)
        if not examples:
            raise NextspanError("it holds no labelled text")
        return examples


def read_if_labelled(
    path: Path, encoding: str, field: str | None, tag_names: Sequence[str] = ()
) -> list[Example] | None:
    """Read a file as a corpus if it has another tool's labels; `None` if it has only texts.

    A record that has no labels gives an example whose whole text is unknown.
    """
    with reading(path, encoding) as source:
        corpus = Corpus(path, encoding, source.notes, field, tag_names, keeps_unlabelled=True)
        name = next(name for name, (fits, _) in FORMATS.items() if fits(corpus))
        if not _has_labels(name, replace(corpus, notes=Counter())):
            return None
        return FORMATS[name][1](corpus)


def _has_labels(form: str, corpus: Corpus) -> bool:
    """Whether a file has labels. Some forms may also hold plain texts."""
    reader = Reader(corpus, corpus.text_field, corpus.tag_names)
    if form in ("JSON", "a folder of JSON"):
        return reader.has_labels(json_files.records_in(corpus))
    if form == "CoNLL":
        return conll.has_tags(corpus.content[:_HEAD].rpartition("\n")[0])
    if form != "a table":
        return True
    names = _column_names(corpus)
    rows = chain.from_iterable(rows for _, rows in tables.sheets(corpus, names))
    head = [[str(cell).strip() for cell in cells] for _, cells in islice(rows, _ROWS)]
    if conll.has_tags("\n".join("\t".join(filter(None, cells)) for cells in head)):
        return True
    has_json = any(json_files.is_json(cell) for cells in head for cell in cells)
    placed = tables.records(corpus, names) if has_json else ()
    return reader.has_labels((place, json_files.with_cells_read(row)) for place, row in placed)


def _column_names(corpus: Corpus) -> set[str]:
    """The names by which a table's header is known."""
    field = (corpus.text_field or "text").lower()
    return {*conll.WORD_COLUMNS, *conll.TAG_COLUMNS, field, "annotation_id"}


def _begins(pattern: re.Pattern[str]) -> Callable[[Corpus], object]:
    return lambda corpus: pattern.search(corpus.content[:_HEAD])


def _read_folder(corpus: Corpus) -> list[Example]:
    records = [*json_files.records_in(corpus)]
    if not records:
        raise NextspanError(
            "a folder should hold brat's .txt and .ann files, or JSON. Name a file instead"
        )
    return corpus.examples(records)


def _read_json(corpus: Corpus) -> list[Example]:
    return corpus.examples(json_files.records(corpus.content))


def _is_table(corpus: Corpus) -> bool:
    lines = corpus.content[:_HEAD].lower().split("\n")
    first = next((line for line in lines if line.strip() and not line.startswith("# ")), "")
    named = {*map(str.strip, first.replace('"', "").split("\t"))}
    return corpus.suffix in (*WORKBOOKS, ".csv") or _has_tags(named) or "annotation_id" in named


def _has_tags(columns: set[str]) -> bool:
    return bool(columns & {*conll.WORD_COLUMNS} and columns & {*conll.TAG_COLUMNS})


def _read_table(source: Corpus) -> list[Example]:
    """A table of tokens, with or without a header; or of texts, with JSON in a cell."""
    names = _column_names(source)
    sheets = tables.sheets(Source(source.path, source.encoding), names)
    rows = chain.from_iterable(rows for _, rows in sheets)
    cells = [conll.Row(f"line {line}", [str(cell).strip() for cell in row]) for line, row in rows]
    heads = [{*map(str.lower, row.fields)} for row in cells[:30]]
    if any(map(_has_tags, heads)):
        return conll.from_records(tables.records(source, conll.WORD_COLUMNS, blanks=True), source)
    if heads and len(heads[0] & {*names, "spans", "entities"}) > 1:
        placed = tables.records(source, names)
        return source.examples((place, json_files.with_cells_read(row)) for place, row in placed)
    return conll.from_rows(cells, source)


# Each format's test and reader. The first whose test passes reads the file.
FORMATS: dict[str, tuple[Callable[[Corpus], object], Callable[[Corpus], list[Example]]]] = {
    "brat": (brat.fits, brat.read),
    "a folder of JSON": (lambda corpus: corpus.path.is_dir(), _read_folder),
    "spaCy": (lambda corpus: corpus.suffix == ".spacy", lambda c: c.examples(docbin.records(c))),
    "JSON": (lambda corpus: json_files.is_json(corpus.content), _read_json),
    "HIPE": (_begins(hipe.BEGINS), hipe.read),
    "PubTator": (_begins(pubtator.BEGINS), pubtator.read),
    "WebAnno": (_begins(webanno.BEGINS), webanno.read),
    "a table": (_is_table, _read_table),
    "CoNLL": (lambda corpus: True, conll.read),
}
