"""Corpora with a token a row: CoNLL, CoNLL-U, and tables that name their columns."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, combinations
from typing import Any, NamedTuple

import numpy as np

from nextspan.core import Document, Example, Labels, NextspanError, Span, overlap
from nextspan.formats import schemes
from nextspan.formats.source import Source

WORD_COLUMNS = ("word", "words", "token", "tokens", "form")
_NER_COLUMNS = ("ner", "ner_tag", "ner_tags", "ne", "bio", "iob", "entity")
TAG_COLUMNS = (*_NER_COLUMNS, "label", "labels", "tag", "tags")
_SENTENCE_COLUMN = re.compile(r"(sent(ence)?|doc(ument)?)[ _-]?(#|id|idx|index|no|num(ber)?)?")
_EXPORTED = re.compile(r"(\S+) (-X-) (_) (.+)")  # Label Studio's, whose labels may hold spaces
_NO_TOKEN = re.compile(r"\d+[-.]\d+")  # CoNLL-U's ranges and empty nodes
_BARE_TAG = re.compile(r"[BIUS]-\w[^=]*")
_COMMENT = re.compile(r"#+ +\S")
_FULL_STOPS = (".", "!", "?", "。")
_TAG_IN_A_FIELD = re.compile(r"(^|=)[BIESLUM]-\w+|\w-[BIES]$|^(PER|LOC|ORG|MISC)$")
_WIDTHS = 3  # that the lines of one corpus may have
_CHUNKS = {"NP", "VP", "PP", "ADVP", "ADJP", "SBAR", "NC", "VC", "PC"}


class Row(NamedTuple):
    place: str
    fields: list[str]


Block = list[Row]


def read(source: Source) -> list[Example]:
    lines = enumerate(source.content.split("\n"), 1)
    return from_rows((Row(f"line {number}", _fields(line)) for number, line in lines), source)


def has_tags(content: str) -> bool:
    """Whether most lines of a text end in a tag, as those of a corpus do and those of prose not."""
    rows = [fields for fields in map(_fields, content.split("\n")) if fields]
    rows = [fields for fields in rows if not fields[0].startswith("#")]
    has_a_span = any(_TAG_IN_A_FIELD.search(field) for fields in rows for field in fields[1:])
    tagged = sum(map(_is_a_tagged_token, rows))
    return has_a_span and 2 * tagged > len(rows) and len({*map(len, rows)}) <= _WIDTHS


def _is_a_tagged_token(fields: list[str]) -> bool:
    if any(len(field.split()) > 2 for field in fields):
        return False  # it is a text in a table
    is_conllu = len(fields) == 10 and fields[0].isdecimal()
    return is_conllu or any(field == "O" or _TAG_IN_A_FIELD.search(field) for field in fields[1:])


def from_records(records: Iterable[tuple[str, dict[str, Any]]], source: Source) -> list[Example]:
    """Read a table's rows. A sentence ends at a blank row, or where its number changes."""
    rows = []
    sentence = dict[str, str]()
    for place, record in records:
        cells = {name.lower(): str(value).strip() for name, value in record.items()}
        named = {name: v for name, v in cells.items() if v and _SENTENCE_COLUMN.fullmatch(name)}
        if not cells or not named.items() <= sentence.items():
            rows.append(Row(place, []))
            sentence |= named
        if cells:
            word, tag = (
                next(cells[n] for n in choices if n in cells)
                for choices in (WORD_COLUMNS, TAG_COLUMNS)
            )
            rows.append(Row(place, [word, cells.get("pos") or "_", tag]))
    return from_rows(rows, source)


def from_rows(rows: Iterable[Row], source: Source) -> list[Example]:
    blocks = [*_blocks(rows)]
    plain = [row for row in chain(*blocks) if not row.fields[0].startswith("#")] or [
        *chain(*blocks)
    ]
    if not plain:
        return []
    width = Counter(len(row.fields) for row in plain).most_common(1)[0][0]
    usual = [row for row in plain if len(row.fields) == width]
    is_conllu = width >= 10 and usual[0].fields[0].split("-")[0] == "1"
    if is_conllu and (key := _key_in_misc(usual)) is not None:
        return from_rows(_conllu_rows(blocks, key, width), source)
    columns = _tag_columns(usual, is_conllu)
    sentences = [*filter(None, (_tokens(b, width, columns[-1], is_conllu) for b in blocks))]
    first = _word_column(sentences, columns[0])
    blank = [row for row in chain(*sentences) if not row.fields[first].strip()]
    # With a character a line, a space is one of them.
    by_character = bool(blank) and all(len(row.fields[first]) < 2 for row in chain(*sentences))
    if blank and not by_character:
        source.leave_out("tokens that are blank", len(blank))
        sentences = [*filter(None, ([r for r in s if r.fields[first].strip()] for s in sentences))]
    if len(sentences) == 1 and len(cut := _cut(sentences[0], first, columns)) > 2:
        source.notes["It has no blank lines, so it is cut after each full stop. Texts"] += len(cut)
        sentences = cut
    documents = [
        _characters(sentence, first) if by_character else _document(sentence, first, columns[0])
        for sentence in sentences
    ]
    layers = [_layer(sentences, documents, column) for column in columns]
    if len(layers) > 1 and not _are_nested(layers):
        source.notes[f"Only column {columns[-1] + 1} is read. Other columns of tags"] += (
            len(layers) - 1
        )
        layers = layers[-1:]
    return [
        Example(
            Document.from_text(document.text) if by_character else document,
            Labels(sorted({*chain(*spans)})),
        )
        for document, *spans in zip(documents, *layers, strict=True)
    ]


def _fields(line: str) -> list[str]:
    stripped = line.strip(" \t")
    if not stripped.strip():
        return []
    if exported := "-X-" in line and _EXPORTED.fullmatch(stripped):
        return [*exported.groups()]
    fields = re.split(r" *\t[ \t]*" if "\t" in stripped else " +", stripped)
    return ["", *fields] if len(fields) == 1 and line[0] in " \t" else fields


def _blocks(rows: Iterable[Row]) -> Iterator[Block]:
    block: Block = []
    for row in chain(rows, [Row("", [])]):
        if any(row.fields) and not row.fields[0].startswith("-DOCSTART-"):
            block.append(row)
        elif block:
            yield block
            block = []


def _key_in_misc(rows: list[Row]) -> str | None:
    """The name under which a treebank keeps the tag in CoNLL-U's last column; empty if none."""
    pairs = {pair for row in rows for pair in row.fields[9].split("|")}
    keys = {pair.partition("=")[0] for pair in pairs if re.search(r"=[BIUS]-\w", pair)}
    named = {key for key in keys if key.lower() in (*TAG_COLUMNS, "name")}
    is_bare = any(map(_BARE_TAG.fullmatch, pairs))
    return min(named or keys, default="" if is_bare else None)


def _conllu_rows(blocks: list[Block], key: str, width: int) -> Iterator[Row]:
    for block in blocks:
        for place, fields in block:
            if fields[0].startswith("#") or _NO_TOKEN.fullmatch(fields[0]):
                continue
            if len(fields) != width:
                raise NextspanError(_ragged(Row(place, fields), width))
            misc = dict(pair.rpartition("=")[::2] for pair in fields[9].split("|") if pair != "_")
            yield Row(place, [fields[1], fields[3], misc.get(key, "O")])
        yield Row("", [])


def _tag_columns(rows: list[Row], is_conllu: bool) -> list[int]:
    """The last column that mostly holds tags, and those of entities' tags just before it."""
    tag_columns: list[int] = []
    for column in range(len(rows[0].fields) - 1, 9 if is_conllu else 0, -1):
        counts = Counter(row.fields[column] for row in rows)
        marked = sum(count for tag, count in counts.items() if schemes.is_marked(tag))
        # In IO, only the many `O` show that a column holds tags.
        holds_tags = 2 * marked >= len(rows) or (not tag_columns and 5 * counts["O"] >= len(rows))
        if tag_columns:
            labels = {tag.label for tag in schemes.meanings(counts).values()}
            if marked < len(rows) or "O" not in counts or labels & _CHUNKS:
                break
        if holds_tags:
            tag_columns.insert(0, column)
    if not tag_columns:
        needed = (
            "an entry such as name=B-PER in its last column"
            if is_conllu
            else ("a token and then a tag such as O or B-PER, with a tab or spaces between them")
        )
        raise NextspanError(f"{rows[0].place}: no column of tags. Each line needs {needed}")
    return tag_columns


def _tokens(block: Block, width: int, column: int, is_conllu: bool) -> Block:
    """A block's rows without comments. A leading `#` line is one, unless it reads as a token."""
    tokens: Block = []
    for row in block:
        first = row.fields[0]
        whole = len(row.fields) == width
        tag = row.fields[column] if whole else ""
        is_tag = schemes.is_marked(tag) or (width == 2 and tag.isupper())
        is_comment = first.startswith("#") and (
            bool(_COMMENT.match(first)) or (not is_tag and (not first.strip("#") or not whole))
        )
        is_header = tag.lower() in TAG_COLUMNS and any(
            f.lower() in WORD_COLUMNS for f in row.fields
        )
        if (not tokens and (is_comment or is_header)) or (is_conllu and _NO_TOKEN.fullmatch(first)):
            continue
        if not whole:
            raise NextspanError(_ragged(row, width))
        tokens.append(row)
    return tokens


def _ragged(row: Row, width: int) -> str:
    return (
        f"{row.place}: {len(row.fields)} columns, where other lines have {width}. Give each line "
        "a token and its tag, with a tab between them"
    )


def _word_column(sentences: list[Block], tags: int) -> int:
    """The column of the words, which follows any that number tokens or sentences."""
    for column in range(tags - 1):
        if not all(row.fields[column].isdecimal() for row in chain(*sentences)):
            return column
    return tags - 1


def _document(sentence: Block, first: int, tags: int) -> Document:
    words, pos = (tuple(row.fields[first + n] for row in sentence) for n in (0, 1))
    has_pos = first + 1 < tags and pos[0] not in ("-X-", "_")
    return Document.from_words(words, pos if has_pos else None)


def _characters(sentence: Block, first: int) -> Document:
    """A document with a token for each character, joined as they stand."""
    text = "".join(row.fields[first] or " " for row in sentence)
    edges = np.arange(len(sentence) + 1)
    return Document(text, edges[:-1], edges[1:], edges[[0, -1]])


def _cut(rows: Block, first: int, columns: list[int]) -> list[Block]:
    """Cut rows into sentences at each full stop outside a span."""
    sentences: list[Block] = [[]]
    for row in rows:
        sentences[-1].append(row)
        if row.fields[first] in _FULL_STOPS and all(
            row.fields[n] in schemes.OUTSIDE for n in columns
        ):
            sentences.append([])
    return [*filter(None, sentences)]


def _layer(sentences: list[Block], documents: list[Document], column: int) -> list[list[Span]]:
    meaning = schemes.meanings({row.fields[column] for row in chain(*sentences)})
    if stray := next((r for r in chain(*sentences) if r.fields[column] not in meaning), None):
        raise NextspanError(f"{stray.place}: {schemes.not_a_tag(stray.fields[column])}")
    return [
        schemes.spans_of(document, [row.fields[column] for row in sentence], meaning)
        for sentence, document in zip(sentences, documents, strict=True)
    ]


def _are_nested(layers: list[list[list[Span]]]) -> bool:
    """Whether several columns of tags are nested spans, and not rivals like gold and predicted."""
    every = (pair for spans in zip(*layers, strict=True) for pair in combinations(chain(*spans), 2))
    pairs = [pair for pair in every if overlap(*pair)]
    return 2 * sum(a[:2] == b[:2] for a, b in pairs) <= len(pairs)
