"""Term lists: a table of term and label, spaCy's and Prodigy's patterns, or terms by label."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice, product
from pathlib import Path
from typing import Any

from nextspan.core.patterns import Pattern, Term
from nextspan.errors import NextspanError
from nextspan.formats import json_files, tables
from nextspan.formats.source import WORKBOOKS, Report, Source, at, reading

log = logging.getLogger(__name__)

_TERM = ("term", "terms", "pattern", "phrase", "text", "name", "word", "keyword", "regex")
# In a column `regex` beside one of terms, these say whether the term is a pattern.
_YES = ("true", "yes", "y", "x", "1")
_NO = ("false", "no", "n", "0", "")
_LABEL = ("label", "labels", "type", "tag", "category", "class", "entity", "entity_type")
_LITERAL = ("ORTH", "TEXT", "LOWER", "NORM")
_HEAD = 200  # rows that tell the columns apart, where no row names them
_MOST_VARIANTS = 1000  # of one pattern


def read_terms(
    path: Path, encoding: str, labels: Sequence[str], report: Report = log.warning
) -> dict[str, list[Term]]:
    """Read a term list, keyed by the label as the file spells it. `labels` are the project's.

    Only a file with nothing in it gives no term.
    """
    with reading(path, encoding, report) as source:
        content = "" if path.suffix.lower() in WORKBOOKS else source.text()
        is_json = path.suffix.lower() in json_files.SUFFIXES or json_files.is_json(content)
        terms: dict[str, list[Term]] = {}
        for term, label in _from_json(content, source) if is_json else _from_table(source, labels):
            stripped = term.strip() if isinstance(term, str) else term
            if stripped and label.strip():
                terms.setdefault(label.strip(), []).append(stripped)
            else:
                source.leave_out("rows that lack a term or a label")
        if not terms and (content.strip() or source.suffix in WORKBOOKS):
            raise NextspanError("it holds no term that can be used")
        return terms


def _from_table(source: Source, labels: Sequence[str]) -> Iterator[tuple[Term, str]]:
    known = {label.lower() for label in labels}
    if source.suffix in (".txt", "") and len(labels) == 1 and "\t" not in source.text():
        lines = [*dropwhile(_is_comment, filter(str.strip, source.text().split("\n")))]
        if (
            not all(line.rpartition(",")[2].strip().lower() in known for line in lines[1:2])
            or len(lines) < 2
        ):
            is_named = bool(lines) and lines[0].strip().lower() in (*_TERM, *known)
            source.leave_out("first lines that name the list", is_named)
            yield from ((line, labels[0]) for line in lines[is_named:])
            return
    for _, placed in tables.sheets(source, {*_TERM, *_LABEL, *known}):
        cells = ((line, [str(cell).strip() for cell in row]) for line, row in placed)
        filled = ((line, row) for line, row in cells if any(row))
        rows = dropwhile(lambda row: _is_comment(row[1][0]), filled)
        head = list(islice(rows, _HEAD))
        if not head:
            continue
        term, label, skipped, width = _columns([[*map(str.lower, row)] for _, row in head], known)
        header = [cell.lower() for cell in head[skipped - 1][1]] if skipped else []
        regex = header.index("regex") if "regex" in header else None
        source.leave_out("rows above the names of the columns", max(skipped - 1, 0))
        for line, row in chain(head[skipped:], rows):
            if any(row[width:]):
                raise NextspanError(
                    f"line {line}: {len(row)} cells, where the table has {width}. Put quotes "
                    "around a term that holds the separator"
                )
            row += [""] * width
            with at(f"line {line}"):
                for listed in _in_a_row(row, term, regex):
                    yield listed, labels[0] if label is None else row[label]


def _in_a_row(row: Sequence[str], term: int, regex: int | None) -> list[Term]:
    """A row's term, its pattern, or both. The numbers are those of their columns."""
    if regex is None or not row[regex]:
        return [row[term]]
    if regex == term or not row[term]:
        return [] if row[regex].lower() in (*_YES, *_NO) else [Pattern(row[regex])]
    if row[regex].lower() in _YES:
        return [Pattern(row[term])]
    return [row[term]] if row[regex].lower() in _NO else [row[term], Pattern(row[regex])]


def _is_comment(line: str) -> bool:
    # A hashtag may be a term, so a space must follow the sign.
    return bool(re.match(r"\s*#+ ", line))


def _columns(head: list[list[str]], known: set[str]) -> tuple[int, int | None, int, int]:
    """The term's and the label's columns, the rows that hold neither, and the table's width."""
    for number, row in enumerate(head[:30]):
        term, label = (
            [row.index(n) for n in names if n in row and n not in known]
            for names in (_TERM, _LABEL)
        )
        if term and label:
            return term[0], label[0], number + 1, len(row)
    width = min(map(len, head))
    hits = [sum(row[column] in known for row in head) for column in range(width)]
    if width == 2 and hits[0] != hits[1]:
        label_column = hits.index(max(hits))
        named = head[0][label_column] in {*_LABEL} - known or head[0][1 - label_column] in _TERM
        return 1 - label_column, label_column, int(named and head[0][label_column] not in known), 2
    if width == 1 and len(known) == 1:
        return 0, None, int(head[0][0] in (*_TERM, *known)), 1
    raise NextspanError(
        'cannot tell the terms from their labels. Name two columns "term" and "label", and use '
        f"the project's labels: {', '.join(sorted(known))}"
    )


def _from_json(content: str, source: Source) -> Iterator[tuple[Term, str]]:
    for place, record in json_files.values_in(content):
        for entry in record if isinstance(record, list) else [record]:
            with at(place):
                yield from _from_record(entry, source)


def _from_record(record: Any, source: Source) -> Iterator[tuple[Term, str]]:
    match record:
        case {"patterns": list(patterns)} if all(isinstance(pattern, dict) for pattern in patterns):
            for listed_pattern in patterns:
                yield from _from_record(listed_pattern, source)
        case {"label": str(label), "regex": str(pattern)} if pattern:
            yield Pattern(pattern), label
        case {"label": str(label), "regex": True, "pattern": str(pattern)} | {
            "label": str(label),
            "regex": True,
            "term": str(pattern),
        }:
            yield Pattern(pattern), label
        case {"label": str(label), "pattern": list(tokens)}:
            terms = _spelt_out(tokens)
            if terms is None:
                source.leave_out(
                    "patterns that are no fixed words, such as those with POS or REGEX"
                )
            yield from ((term, label) for term in terms or ())
        case (
            {"label": str(label), "pattern": str(term)}
            | {"label": str(label), "term": str(term)}
            | {"label": str(label), "text": str(term)}
        ):
            yield term, label
        case dict() if all(isinstance(terms, list) for terms in record.values()):
            for label, terms in record.items():
                for listed in terms:
                    match listed:
                        case str(term):
                            yield term, label
                        case {"regex": str(pattern)}:
                            yield Pattern(pattern), label
                        case _:
                            source.leave_out("terms that are no text")
        case _:
            raise NextspanError(
                'this is no pattern. It should look like {"label": "Drug", "pattern": "aspirin"}'
            )


def _spelt_out(tokens: Iterable[Any]) -> list[str] | None:
    """Every phrase that a pattern of spaCy's matches; `None` if they cannot be listed."""
    choices = []
    for token in tokens:
        rules = {str(k).upper(): v for k, v in token.items()} if isinstance(token, dict) else {}
        optional = rules.pop("OP", "1")
        wanted = [*rules.values()]
        if optional not in ("1", "?") or len(rules) != 1 or not rules.keys() & _LITERAL:
            return None
        match wanted[0]:
            case str(word):
                words = [word]
            case {"IN": list(words)} | {"in": list(words)} if len(wanted[0]) == 1:
                pass
            case _:
                return None
        choices.append([*map(str, words)])
        if optional == "?":
            choices[-1].append("")
    phrases = list(islice(product(*choices), _MOST_VARIANTS + 1))
    listed = [" ".join(filter(None, words)) for words in phrases if any(words)]
    return listed if 0 < len(phrases) <= _MOST_VARIANTS and listed else None
