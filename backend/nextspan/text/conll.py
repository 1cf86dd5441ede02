"""Corpora with a token a line, and tag sequences in IOB1, IOB2, BIOES or BILOU."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from nextspan.errors import NextspanError
from nextspan.text.document import Document
from nextspan.text.spans import Example, Span

_TAG = re.compile(r"O|([BIESLU])(?:[-_](\S.*))?", re.IGNORECASE)
_EXPORTED = re.compile(r"(\S+) (-X-) (_) (.+)")  # Label Studio's, whose labels may hold spaces
_BARE_LABEL = "ENTITY"  # for corpora whose tags are just B and I


class _Row(NamedTuple):
    line: int
    fields: list[str]
    text: str


def from_tags(
    words: Sequence[str], tags: Sequence[str], pos: Sequence[str] | None = None
) -> Example:
    document = Document.from_words(words, pos)
    spans: list[Span] = []
    unfinished = None  # the label that the next token may continue
    for start, end, tag in zip(document.starts.tolist(), document.ends.tolist(), tags, strict=True):
        if not (match := _TAG.fullmatch(tag)):
            raise NextspanError(_not_a_tag(tag))
        prefix, label = tag[0].upper(), match[2] or _BARE_LABEL
        if prefix in "IEL" and label == unfinished:
            spans[-1] = spans[-1]._replace(end=end)
        elif prefix != "O":
            spans.append(Span(start, end, label))
        unfinished = label if prefix in "BI" else None
    return Example(document, spans)


def parse(content: str) -> list[Example]:
    """The tags are in the last column that mostly holds tags."""
    blocks = list(_blocks(content))
    rows = [row for block in blocks for row in block if not row.text.startswith("# ")]
    if not rows:
        return []
    width = Counter(len(row.fields) for row in rows).most_common(1)[0][0]
    column = _tag_column([row for row in rows if len(row.fields) == width])
    sentences = [kept for block in blocks if (kept := _without_comments(block, width, column))]
    for sentence in sentences:
        for row in sentence:
            if len(row.fields) != width:
                raise NextspanError(
                    f"line {row.line}: {len(row.fields)} columns, where other lines have {width}"
                )
            if not _TAG.fullmatch(row.fields[column]):
                raise NextspanError(f"line {row.line}: {_not_a_tag(row.fields[column])}")
    numbered = column > 1 and all(
        row.fields[0] == str(number) for each in sentences for number, row in enumerate(each, 1)
    )
    examples = []
    for sentence in sentences:
        words, *between, tags = list(zip(*(row.fields for row in sentence), strict=True))[
            numbered : column + 1
        ]
        pos = between[0] if between and between[0][0] not in ("-X-", "_") else None
        examples.append(from_tags(words, tags, pos))
    return examples


def _blocks(content: str) -> Iterator[list[_Row]]:
    block: list[_Row] = []
    for number, line in enumerate([*content.split("\n"), ""], 1):
        line = line.strip(" \t")
        if line.strip() and not line.startswith("-DOCSTART-"):
            exported = _EXPORTED.fullmatch(line)
            fields = re.split(r" *\t[ \t]*" if "\t" in line else " +", line)
            block.append(_Row(number, list(exported.groups()) if exported else fields, line))
        elif block:
            yield block
            block = []


def _tag_column(rows: list[_Row]) -> int:
    for column in range(len(rows[0].fields) - 1, 0, -1):
        if 2 * sum(bool(_TAG.fullmatch(row.fields[column])) for row in rows) >= len(rows):
            return column
    raise NextspanError(
        f"line {rows[0].line}: no column of tags. Each line needs a token and then a tag such as "
        "O or B-PER, with a tab or spaces between them"
    )


def _without_comments(block: list[_Row], width: int, column: int) -> list[_Row]:
    """A leading `# ...` line is a comment, unless it reads as the token # with its tag."""
    for place, row in enumerate(block):
        is_token = len(row.fields) == width and _TAG.fullmatch(row.fields[column])
        if is_token or not (row.text + " ").startswith("# "):
            return block[place:]
    return []


def _not_a_tag(tag: str) -> str:
    return f"{tag!r} is not a tag. Tags are O, or a label after B-, I-, E-, S-, L- or U-"
