"""A vocabulary of concepts: a table of `id`, `name` and `synonyms`, or OBO."""

import logging
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from nextspan.errors import NextspanError
from nextspan.formats import json_files, tables
from nextspan.formats.source import WORKBOOKS, Report, Source, reading

log = logging.getLogger(__name__)

_IDS = ("id", "class id", "concept_id", "concept", "cui", "code", "identifier")
_NAMES = ("name", "preferred label", "preferred_name", "canonical_name", "term", "label")
_SYNONYMS = ("synonyms", "synonym", "aliases", "alias")
_STANZA = re.compile(r"^\s*\[(\w+)\]\s*(?:!.*)?$", re.MULTILINE)
_SYNONYM = re.compile(r'"((?:\\.|[^"\\])*)"\s*(\w*)')  # and its scope
_UNCOMMENTED = re.compile(r'(?:\\.|"(?:\\.|[^"\\])*"|(?<=\S)!|[^!\\])*')
_MODIFIERS = re.compile(r'\s\{\s*[\w:-]+\s*=(?:\\.|"(?:\\.|[^"\\])*"|[^}\\"])*\}\s*$')
_ESCAPED = {"W": " ", "t": " ", "n": " "}
_HEAD = 30  # rows in which a header is looked for
_ID = re.compile(r"\S*\d\S*")
_WHOLE_NUMBER = re.compile(r"\d+\.0")  # as pandas writes a column that has a gap

Row = tuple[str, list[str]]  # an id, and its names


def read_concepts(
    path: Path, encoding: str = "utf-8", report: Report = log.warning
) -> dict[str, list[str]]:
    """Each concept's names by its id, the preferred one first. An id may have several rows."""
    with reading(path, encoding, report) as source:
        content = "" if source.suffix in WORKBOOKS else source.text()
        concepts: dict[str, list[str]] = {}
        if source.suffix not in WORKBOOKS and not content.strip():
            return concepts
        is_obo = source.suffix == ".obo" or content.lstrip().startswith(
            ("format-version:", "[Term]")
        )
        for id, names in _from_obo(content, source) if is_obo else _from_table(content, source):
            if id and (names := [name.strip() for name in names if name.strip()]):
                concepts.setdefault(id, []).extend(names)
            else:
                source.leave_out("concepts that lack an id or a name")
        if not concepts:
            raise NextspanError("it holds no concept with an id and a name")
        if all(map(_WHOLE_NUMBER.fullmatch, concepts)):
            return {id.removesuffix(".0"): names for id, names in concepts.items()}
        return concepts


def _from_table(content: str, source: Source) -> Iterator[Row]:
    for place, record in _records(content, source):
        cells = (
            {key.strip().lower(): cell for key, cell in record.items()}
            if isinstance(record, dict)
            else {}
        )
        id, name, synonyms = (
            next((cells[key] for key in keys if key in cells), None)
            for keys in (_IDS, _NAMES, _SYNONYMS)
        )
        if not cells.keys() & {*_IDS} or not cells.keys() & {*_NAMES}:
            raise NextspanError(
                f'{place}: a concept needs the columns "id" and "name", and may have "synonyms", '
                "separated by |"
            )
        if str(cells.get("obsolete")).lower() == "true":
            source.leave_out("obsolete terms")
        else:
            yield "" if id is None else str(id).strip(), [*_names_in(name), *_names_in(synonyms)]


def _records(content: str, source: Source) -> Iterator[tuple[str, Any]]:
    """A file's records. In a table that begins with an id and no header, the second is the name."""
    wanted = {*_IDS, *_NAMES}
    if json_files.is_json(content):
        return json_files.records(content)
    rows = chain.from_iterable(rows for _, rows in tables.sheets(source, wanted))
    filled = [(line, cells) for line, cells in islice(rows, _HEAD) if any(cells)]
    has_header = any(str(cell).strip().lower() in wanted for _, cells in filled for cell in cells)
    if has_header or not filled or not _ID.fullmatch(str(filled[0][1][0]).strip()):
        return tables.records(source, wanted)
    return (
        (f"line {line}", dict(zip(("id", "name"), [*cells, ""], strict=False)))
        for line, cells in chain(filled, rows)
        if any(cells)
    )


def _names_in(cell: object) -> list[str]:
    return [*map(str, cell)] if isinstance(cell, list) else str(cell or "").split("|")


def _from_obo(content: str, source: Source) -> Iterator[Row]:
    _, *stanzas = _STANZA.split(content)
    for kind, body in zip(stanzas[::2], stanzas[1::2], strict=True):
        tags: dict[str, list[str]] = {}
        for line in body.split("\n"):
            tag, _, value = line.partition(":")
            tags.setdefault(tag.strip(), []).append(value.strip())
        if _plain(tags.get("is_obsolete", [""])[0]) == "true":
            source.leave_out("obsolete terms")
        elif kind == "Term":
            lines = (line for tag in tags if _names_it(tag) for line in tags[tag])
            quoted = filter(None, map(_SYNONYM.match, lines))
            synonyms = [_unescaped(match[1]) for match in quoted if match[2] != "BROAD"]
            yield _plain(tags.get("id", [""])[0]), [*map(_plain, tags.get("name", ())), *synonyms]


def _names_it(tag: str) -> bool:
    """Whether an OBO tag gives a synonym. A broad one names something else, and more."""
    return tag.endswith("synonym") and tag != "broad_synonym"


def _plain(value: str) -> str:
    """An OBO value without its comment, its trailing modifiers and its escapes."""
    uncommented = _UNCOMMENTED.match(value)
    return _unescaped(_MODIFIERS.sub("", uncommented[0] if uncommented else "")).strip()


def _unescaped(value: str) -> str:
    return re.sub(r"\\(.)", lambda escape: _ESCAPED.get(escape[1], escape[1]), value)
