"""WebAnno TSV 3, which INCEpTION exports: each sentence's text, and then a line for each token."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import NamedTuple

from nextspan.core import CONCEPTS, RELATIONS, Document, Example, Fact, Labels, NextspanError, Span
from nextspan.core.utf16 import characters_in
from nextspan.formats.source import Source

BEGINS = re.compile(r"^ *#FORMAT=WebAnno TSV 3", re.MULTILINE)
_LAYER = re.compile(r"^ *#T_(SP|CH|RL)=(.*)", re.MULTILINE)
_TOKEN = re.compile(r"\d+-\d+(?:\.\d+)?\s+(\d+)-(\d+)")
_VALUE = re.compile(r"((?:\\.|[^|\[\\])+)(?:\[(\d+)\])?")  # `PER[1]` goes on over several tokens
_HEAD = re.compile(r"(\d+-\d+(?:\.\d+)?)(?:\[(\d+)_(\d+)\])?")  # its token, and both spans' numbers
_LABELS = ("value", "label", "type", "kind", "category", "class", "tag")  # names of features
_CONCEPTS = ("identifier", "concept")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}


class _Columns(NamedTuple):
    label: int
    features: dict[str, int]  # the entities' others, by the type of fact that each gives
    relations: list[tuple[int | None, int]]  # of each layer, its label's and its heads'
    name: str | None = None  # the layer's own, which is the label if no feature gives one


class _Token(NamedTuple):
    name: str  # its sentence's number and its own, as in 1-5
    start: int
    end: int
    cells: list[str]


def read(source: Source) -> list[Example]:
    columns = _columns(content := source.content, source)
    sentences: list[tuple[list[str], list[_Token]]] = []
    for number, line in enumerate(content.split("\n"), 1):
        cells = [cell.strip() for cell in line.strip().split("\t")]
        if line.lstrip().startswith("#Text="):
            if not sentences or sentences[-1][1]:
                sentences.append(([], []))
            sentences[-1][0].append(_plain(line.partition("=")[2]))
        elif (token := _TOKEN.match(line.strip())) and sentences and len(cells) > columns.label:
            sentences[-1][1].append(_Token(cells[0], int(token[1]), int(token[2]), cells))
        elif line.strip() and not line.lstrip().startswith("#"):
            raise NextspanError(f"line {number}: a token's line should have every layer's columns")
    texts: list[tuple[str, list[_Token]]] = []
    for lines, tokens in (sentence for sentence in sentences if sentence[1]):
        text = "\n".join(lines)
        if texts and _numbers(texts[-1][1][-1], columns) & _numbers(tokens[0], columns):
            before, earlier = texts.pop()  # a span goes on, so the two sentences are one text
            text = before.rstrip() + " " * (tokens[0].start - earlier[-1].end) + text.lstrip()
            tokens = earlier + tokens
        texts.append((text, tokens))
    return [_example(text, tokens, columns, source) for text, tokens in texts]


def _numbers(token: _Token, columns: _Columns) -> set[str]:
    """The numbers of the spans of several tokens to which a token belongs."""
    return {number for _, number in _values(token, columns.label) if number}


def _label_column(features: Sequence[str], first: int, rows: Sequence[list[str]]) -> int | None:
    """The column of a layer's labels: by its name, or else the first that is no yes or no."""
    columns = {feature.lower(): column for column, feature in enumerate(features, first)}
    if named := [columns[name] for name in _LABELS if name in columns]:
        return named[0]
    for feature, column in columns.items():
        values = {value for cells in rows for value, _ in _values_in(cells, column)}
        if feature not in ("", *_CONCEPTS) and values - {"true", "false", "*"}:
            return column
    return None


def _columns(content: str, source: Source) -> _Columns:
    column = 3
    spans = dict[str, _Columns]()
    relations = []
    lines = (line.strip() for line in content.split("\n"))
    rows = [line.split("\t") for line in lines if _TOKEN.match(line)]
    for kind, declared in _LAYER.findall(content):
        name, *features = declared.strip().split("|")
        features = features or [""]
        label = _label_column(features, column, rows)
        if kind == "SP":
            others = {
                CONCEPTS if feature.lower() in _CONCEPTS else feature: n
                for n, feature in enumerate(features, column)
                if feature
                and n != label
                and not feature.startswith(("ROLE_", "uima."))
                and "." not in feature
            }
            own_name = None if label else name.rpartition(".")[2]
            spans[name] = _Columns(label or column, others, [], own_name)
        elif kind == "RL":
            relations.append(
                (features[-1], label if features[1:] else None, column + len(features) - 1)
            )
        column += len(features)
    custom = [name for name in spans if name.startswith("webanno.custom.")]
    chosen = [name for name in spans if name.endswith(".NamedEntity")] or custom or [*spans]
    if len(chosen) != 1:
        raise NextspanError(
            f"it has {len(chosen)} layers of spans, and none is Named entity. Export just one"
        )
    for name in sorted({*custom} - {*chosen}):
        marked = sum(bool(_values_in(cells, spans[name].label)) for cells in rows)
        source.leave_out(f"tokens marked in the layer {name.rpartition('.')[2]}", marked)
    of_layer = [(label, heads) for base, label, heads in relations if base == f"BT_{chosen[0]}"]
    return spans[chosen[0]]._replace(relations=of_layer)


def _example(text: str, tokens: list[_Token], columns: _Columns, source: Source) -> Example:
    # Offsets count UTF-16 units from the start of the whole document.
    base = tokens[0].start - (len(text) - len(text.lstrip()))
    spans = dict[str, Span]()
    for token in tokens:
        start, end = (characters_in(text, offset - base) for offset in (token.start, token.end))
        for value, number in _values(token, columns.label):
            label = columns.name or value
            before = spans.get(key := number or token.name, Span(start, end, label))
            spans[key] = Span(min(before.start, start), max(before.end, end), label)
    source.leave_out("spans of no length", sum(s.start == s.end for s in spans.values()))
    spans = {key: span for key, span in spans.items() if span.start < span.end}
    unknown = [span[:2] for span in spans.values() if span.label == "*"]
    source.leave_out("spans without a label", len(unknown))
    labelled = {
        key: s._replace(label=_plain(s.label)) for key, s in spans.items() if s.label != "*"
    }
    facts = (fact for token in tokens for fact in _facts(token, columns, labelled, source))
    labels = Labels(sorted(labelled.values()), unknown=unknown, facts=tuple(dict.fromkeys(facts)))
    return Example(Document.from_text(text), labels)


def _facts(
    token: _Token, columns: _Columns, spans: Mapping[str, Span], source: Source
) -> Iterator[Fact]:
    """The facts on a token's line. `spans` are by their numbers, or by their one token's name."""
    for type, column in columns.features.items():
        for value, number in _values(token, column):
            if value != "*" and (span := spans.get(number or token.name)):
                yield Fact(type, span.offsets, _plain(value))
    for of_labels, of_heads in columns.relations:
        labels = [] if of_labels is None else [label for label, _ in _values(token, of_labels)]
        heads = _HEAD.findall("".join(token.cells[of_heads : of_heads + 1]))
        for (name, head, tail), label in zip(heads, chain(labels, repeat("*")), strict=False):
            one = spans.get(head.lstrip("0") or name)
            other = spans.get(tail.lstrip("0") or token.name)
            if one and other:
                yield Fact(
                    RELATIONS, one.offsets, "" if label == "*" else _plain(label), other.offsets
                )
            else:
                source.leave_out("relations across sentences, or of spans without a label")


def _values(token: _Token, column: int) -> list[tuple[str, str]]:
    return _values_in(token.cells, column)


def _values_in(cells: Sequence[str], column: int) -> list[tuple[str, str]]:
    """Each value in a cell, with the number of its span if that has several tokens."""
    cell = "".join(cells[column : column + 1]).strip()
    return _VALUE.findall(cell) if cell != "_" else []


def _plain(escaped: str) -> str:
    return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), escaped)
