"""`spans.csv` and `relations.csv`: a corpus as a row for each span, and one for each relation."""

import csv
import json
import re
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from nextspan.core import CONCEPTS, FactType, Json, Segmenter
from nextspan.core.facts import FactKind

_SPAN = ("start", "end", "text", "label")
_ENDS = [f"{end}_{name}" for end in ("from", "to") for name in ("span", *_SPAN)]
_AROUND = 300  # characters of a sentence on either side of its span
_FORMULA = re.compile(r"[\t\r]|[\s\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


class Tables:
    """Collects the lines of `corpus.jsonl`, and writes both tables once it knows every column."""

    def __init__(
        self, types: Sequence[FactType], segmenter: Segmenter, spans: Path, relations: Path
    ):
        self._segmenter = segmenter
        self._paths = (spans, relations)
        self._attributes = {
            fact_type.name: None for fact_type in types if fact_type.kind is FactKind.ATTRIBUTES
        }
        self._has_concepts = any(fact_type.name == CONCEPTS for fact_type in types)
        self._fields: dict[str, None] = {}

    def __enter__(self) -> None:
        self._lines = tempfile.TemporaryFile("w+", encoding="ascii", dir=self._paths[0].parent)

    def add(self, line: Json, fields: Json) -> None:
        """Add a task's line, with its own columns."""
        self._fields |= dict.fromkeys(fields)
        for span in line["spans"]:
            self._attributes |= dict.fromkeys(span.get("attributes", ()))
            self._has_concepts |= "concept" in span
        if line["spans"]:
            self._lines.write(json.dumps([line, fields]) + "\n")

    def __exit__(self, kind: object, *_: object) -> None:
        facts = [*self._attributes]
        if self._has_concepts:
            facts.append("concept")
        of_spans = ["id", "span", *_SPAN, "sentence", "by", "score"]
        of_spans += [name + ending for name in facts for ending in ("", "_by", "_score")]
        of_relations = ["id", "label", *_ENDS, "sentence", "by", "score"]
        with self._lines:
            if not kind:
                self._write(self._paths[0], of_spans, self._span_rows)
                self._write(self._paths[1], of_relations, self._relation_rows)

    def _write(
        self, path: Path, columns: Sequence[str], rows_of: Callable[[Json], Iterator[list[object]]]
    ) -> None:
        header: list[str] = []
        for name in (*columns, *self._fields):
            while name in header:
                name = f"input_{name}"
            header.append(name)
        self._lines.seek(0)
        # Without the byte order mark, Excel reads the file in the system's own encoding.
        with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(map(_cell, header))
            for line, fields in map(json.loads, self._lines):
                field_values = [*map(fields.get, self._fields)]
                writer.writerows(
                    map(_cell, [line["id"], *row, *field_values]) for row in rows_of(line)
                )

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
            yield row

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
            yield [relation["label"], *ends, sentence, _giver(score), score]

    def _sentence_starts(self, line: Json) -> list[int]:
        return [0, *self._segmenter.sentence_starts(line["text"]), len(line["text"])]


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
