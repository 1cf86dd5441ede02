"""A vocabulary of concepts: a table of `id`, `name` and `synonyms`, or OBO."""

import re
from collections.abc import Iterator
from pathlib import Path

from nextspan.errors import NextspanError
from nextspan.formats import json_files, tables
from nextspan.formats.source import WORKBOOKS, Source, reading

_IDS = ("id", "concept_id", "concept", "cui", "code", "identifier")
_NAMES = ("name", "preferred_name", "canonical_name", "term", "label")
_SYNONYMS = ("synonyms", "synonym", "aliases", "alias")
_STANZA = re.compile(r"^\s*\[(\w+)\]\s*$", re.MULTILINE)
_QUOTED = re.compile(r'"((?:\\.|[^"\\])*)"')

Row = tuple[str, list[str]]  # an id, and its names


def read_concepts(path: Path, encoding: str) -> dict[str, list[str]]:
    """Each concept's names by its id, the preferred one first. An id may have several rows."""
    with reading(path, encoding) as source:
        content = "" if source.suffix in WORKBOOKS else source.text()
        found: dict[str, list[str]] = {}
        if source.suffix not in WORKBOOKS and not content.strip():
            return found
        is_obo = source.suffix == ".obo" or content.lstrip().startswith(
            ("format-version:", "[Term]")
        )
        for id, names in _from_obo(content, source) if is_obo else _from_table(content, source):
            if id and (names := [name.strip() for name in names if name.strip()]):
                found.setdefault(id, []).extend(names)
            else:
                source.leave_out("concepts that lack an id or a name")
        if not found:
            raise NextspanError("it holds no concept with an id and a name")
        return found


def _from_table(content: str, source: Source) -> Iterator[Row]:
    wanted = {*_IDS, *_NAMES}
    records = (
        json_files.records(content)
        if json_files.is_json(content)
        else tables.records(source, wanted)
    )
    for place, record in records:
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
        listed = synonyms if isinstance(synonyms, list) else str(synonyms or "").split("|")
        yield "" if id is None else str(id).strip(), [str(each) for each in (name or "", *listed)]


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
            quoted = (
                _QUOTED.match(each) for t in tags if t.endswith("synonym") for each in tags[t]
            )
            synonyms = [re.sub(r"\\(.)", r"\1", each[1]) for each in quoted if each]
            yield _plain(tags.get("id", [""])[0]), [*map(_plain, tags.get("name", ())), *synonyms]


def _plain(value: str) -> str:
    """An OBO value without its comment and its escapes."""
    return re.sub(r"\\(.)", r"\1", re.split(r"\s!", value)[0]).strip()
