"""A corpus as tables: one with a row for each span, one of relations, and one of documents."""

import csv
import json
import re
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from nextspan.core import CONCEPTS, FactType, Json, Segmenter
from nextspan.core.facts import FactKind
from nextspan.formats.document_table import DocumentTable, Looked
from nextspan.formats.pages import PAGES

SPANS = "spans.csv"
RELATIONS = "relations.csv"
DOCUMENTS = "documents.csv"
_SPAN = ("start", "end", "text", "label")
_ENDS = [f"{end}_{name}" for end in ("from", "to") for name in ("span", *_SPAN)]
_AROUND = 300  # characters of a sentence on either side of its span
_FORMULA = re.compile(r"[\t\r]|[\s\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


class Tables:
    """Collects the lines of `corpus.jsonl`, and writes the tables once it knows every column."""

    def __init__(
        self, labels: Sequence[str], types: Sequence[FactType], segmenter: Segmenter, folder: Path
    ):
        self._labels = dict.fromkeys(labels)
        self._choices = [fact_type for fact_type in types if fact_type.is_choice]
        self._segmenter = segmenter
        self._folder = folder
        self._attributes = {
            fact_type.name: None for fact_type in types if fact_type.kind is FactKind.ATTRIBUTES
        }
        self._has_concepts = any(fact_type.name == CONCEPTS for fact_type in types)
        self._has_pages = False
        self._fields: dict[str, None] = {}

    def __enter__(self) -> None:
        self._lines = tempfile.TemporaryFile("w+", encoding="ascii", dir=self._folder)

    def add(self, line: Json, fields: Json, for_labels: Looked, for_choices: Looked) -> None:
        """Add a task's line with its own columns, and who has looked for what in it."""
        self._fields |= dict.fromkeys(fields)
        self._has_pages |= PAGES in line
        for span in line["spans"]:
            self._labels.setdefault(span["label"])
            self._attributes |= dict.fromkeys(span.get("attributes", ()))
            self._has_concepts |= "concept" in span
        looked = [list(map(list, of_kind)) for of_kind in (for_labels, for_choices)]
        self._lines.write(json.dumps([line, fields, looked]) + "\n")

    def __exit__(self, kind: object, *_: object) -> None:
        with self._lines:
            if not kind:
                self._write_all()

    def _write_all(self) -> None:
        facts = [*self._attributes]
        if self._has_concepts:
            facts.append("concept")
        of_spans = ["id", "span", *_SPAN, "sentence", "by", "score"]
        of_spans += [name + ending for name in facts for ending in ("", "_by", "_score")]
        of_relations = ["id", "label", *_ENDS, "sentence", "by", "score"]
        if self._has_pages:
            of_spans.append("page")
            of_relations += "from_page", "to_page"
        for name, columns, rows_of in (
            (SPANS, of_spans, self._span_rows),
            (RELATIONS, of_relations, self._relation_rows),
        ):
            rows = (
                [line["id"], *row, *field_values]
                for line, field_values, _ in self._stored()
                for row in (rows_of(line) if line["spans"] else ())
            )
            _write(self._folder / name, _distinct([*columns, *self._fields]), rows)

        table = DocumentTable(list(self._labels), self._choices, self._has_pages)
        # The fields come first here, and yet it is they that give way where a name is taken.
        id, *header = _distinct(["id", *table.columns, *self._fields])
        count = len(table.columns)
        rows = (
            [line["id"], *field_values, *table.row(line, *looked)]
            for line, field_values, looked in self._stored()
        )
        _write(self._folder / DOCUMENTS, [id, *header[count:], *header[:count]], rows)

    def _stored(self) -> Iterator[tuple[Json, list[object], list[Looked]]]:
        self._lines.seek(0)
        for line, fields, looked in map(json.loads, self._lines):
            yield line, [*map(fields.get, self._fields)], [Looked(*of_kind) for of_kind in looked]

    def _span_rows(self, line: Json) -> Iterator[list[object]]:
        starts = self._sentence_starts(line)
        for number, span in enumerate(line["spans"]):
            by = span.get("by", line["by"])
            scores = span.get("attribute_scores", {})
            scored_values = [
                (span.get("attributes", {}).get(n), scores.get(n)) for n in self._attributes
            ]
            if self._has_concepts:
                scored_values.append((span.get("concept"), span.get("concept_score")))
            row = [number, *_described(span, line), _sentence(line, starts, [span])]
            row += by, span["score"] if by == "model" else None
            for value, score in scored_values:
                row += (
                    "|".join(value) if isinstance(value, list) else value,
                    value and _giver(score),
                    score,
                )
            yield [*row, span.get("page")] if self._has_pages else row

    def _relation_rows(self, line: Json) -> Iterator[list[object]]:
        starts = self._sentence_starts(line) if line.get("relations") else []
        for relation in line.get("relations", ()):
            head, tail = (line["spans"][relation[end]] for end in ("from", "to"))
            ends = (
                relation["from"],
                *_described(head, line),
                relation["to"],
                *_described(tail, line),
            )
            sentence = _sentence(line, starts, [head, tail])
            score = relation.get("score")
            pages = (head.get("page"), tail.get("page")) if self._has_pages else ()
            yield [relation["label"], *ends, sentence, _giver(score), score, *pages]

    def _sentence_starts(self, line: Json) -> list[int]:
        return [0, *self._segmenter.sentence_starts(line["text"]), len(line["text"])]


def _distinct(names: Iterable[str]) -> list[str]:
    """Columns' names, with `input_` before each that an earlier one has."""
    header: list[str] = []
    for name in names:
        while name in header:
            name = f"input_{name}"
        header.append(name)
    return header


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    # Without the byte order mark, Excel reads the file in the system's own encoding.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows(map(_cell, row) for row in chain([header], rows))


def _described(span: Json, line: Json) -> list[object]:
    return [span["start"], span["end"], line["text"][span["start"] : span["end"]], span["label"]]


def _sentence(line: Json, starts: Sequence[int], spans: Sequence[Json]) -> str:
    """The sentences from the first of some spans to the last. What is far from them is cut."""
    text = str(line["text"])
    start = max(min(span["start"] for span in spans), 0)
    end = max(span["end"] for span in spans)
    first = starts[bisect_right(starts, start) - 1]
    last = starts[min(bisect_left(starts, end), len(starts) - 1)]
    before = "…" + text[start - _AROUND : start] if start - first > _AROUND else text[first:start]
    after = text[end : end + _AROUND] + "…" if last - end > _AROUND else text[end:last]
    if end - start > 3 * _AROUND:
        within = f"{text[start : start + _AROUND]} … {text[end - _AROUND : end]}"
    else:
        within = text[start:end]
    return (before + within + after).strip()


def _giver(score: float | None) -> str:
    return "people" if score is None else "model"


def _cell(value: object) -> object:
    """A value as a cell. A text that a spreadsheet would run as a formula gets a leading quote."""
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value
