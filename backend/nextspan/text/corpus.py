"""Labelled corpus files: a token a line, a JSON list, or JSON Lines."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.text import conll
from nextspan.text.document import Document
from nextspan.text.spans import Example, Span, are_offsets

_JSON = re.compile(r'\s*(?:(\[)\s*[{\]]|\{\s*")')
RecordReader = Callable[[Json], Example | None]


def read_text(path: Path, encoding: str = "utf-8") -> str:
    try:
        return path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise NextspanError(
            f"{path}: line {line}: this is not {encoding}. Name the file's encoding with "
            "--encoding, such as latin-1 or utf-16, or save it as UTF-8."
        ) from None
    except OSError as error:
        raise NextspanError(f"{path}: {error.strerror}.") from None
    except LookupError:
        raise NextspanError(f"Unknown encoding {encoding!r}. Try latin-1 or utf-16.") from None


def read_corpus(
    path: Path, encoding: str = "utf-8", *, read_other: RecordReader | None = None
) -> list[Example]:
    """`read_other` reads the JSON records that are in neither of our own two forms."""
    content = read_text(path, encoding)
    try:
        if form := _JSON.match(content):
            records = _listed(content) if form[1] else _lined(content)
            read = (_example(where, record, read_other) for where, record in records)
            examples = [example for example in read if example]
        else:
            examples = conll.parse(content)
    except NextspanError as error:
        raise NextspanError(f"{path}: {error}.") from None
    if not examples:
        raise NextspanError(f"{path}: it holds no labelled text.")
    return examples


def _listed(content: str) -> Iterator[tuple[str, Any]]:
    return ((f"item {n}", record) for n, record in enumerate(_parsed(content, 1), 1))


def _lined(content: str) -> Iterator[tuple[str, Any]]:
    lines = enumerate(content.split("\n"), 1)
    return ((f"line {n}", _parsed(line, n)) for n, line in lines if line.strip())


def _parsed(content: str, first_line: int) -> Any:
    try:
        return json.loads(content)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise NextspanError(f"line {line}: broken JSON ({error.msg})") from None


def _example(where: str, record: Any, read_other: RecordReader | None) -> Example | None:
    try:
        tags = record.get("tags", record.get("ner_tags"))
        if "spans" in record and ("text" in record or tags is None):
            return _from_spans(record["text"], record["spans"])
        if "tokens" in record and tags is not None:
            return _from_tokens(record["tokens"], tags)
        if read_other and record.keys() & {"annotations", "annotation_id", "data"}:
            return read_other(record)
        raise NextspanError(
            'expected "tokens" and "tags", or "text" and "spans", or a task from Label Studio'
        )
    except NextspanError as error:
        raise NextspanError(f"{where}: {error}") from None
    except KeyError as error:
        raise NextspanError(f"{where}: {error} is missing") from None
    except (TypeError, AttributeError, ValueError) as error:
        raise NextspanError(f"{where}: a value has the wrong type ({error})") from None


def _from_tokens(tokens: list[str], tags: list[str]) -> Example:
    if len(tokens) != len(tags):
        raise NextspanError(f"{len(tokens)} tokens, but {len(tags)} tags")
    if not all(isinstance(tag, str) for tag in tags):
        raise NextspanError("tags should be names such as B-PER; numbers do not say their label")
    if not all(tokens):
        raise NextspanError("a token is empty")
    return conll.from_tags(tokens, tags)


def _from_spans(text: str, listed: list[Any]) -> Example:
    if not isinstance(text, str):
        raise NextspanError(f'"text" is {json.dumps(text)[:40]}, which is not a string')
    spans = []
    for item in listed:
        keyed = isinstance(item, dict)
        start, end, label = (item["start"], item["end"], item["label"]) if keyed else item
        if not are_offsets(start, end):
            raise NextspanError(f"the offsets {start!r} and {end!r} should be whole numbers")
        if not 0 <= start < end <= len(text):
            raise NextspanError(f"the span {start}-{end} is not within its {len(text)} characters")
        spans.append(Span(int(start), int(end), str(label)))
    return Example(Document.from_text(text), spans)
