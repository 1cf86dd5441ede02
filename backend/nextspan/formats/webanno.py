"""WebAnno TSV 3, which INCEpTION exports: each sentence's text, and then a line for each token."""

import re

from nextspan.core import Document, Example, Labels, NextspanError, Span
from nextspan.core.utf16 import characters_in
from nextspan.formats.source import Source

BEGINS = re.compile(r"^ *#FORMAT=WebAnno TSV 3", re.MULTILINE)
_LAYER = re.compile(r"^ *#T_(SP|CH|RL)=(.*)", re.MULTILINE)
_TOKEN = re.compile(r"\d+-\d+(?:\.\d+)?\s+(\d+)-(\d+)")
_VALUE = re.compile(r"((?:\\.|[^|\[\\])+)(?:\[(\d+)\])?")  # `PER[1]` goes on over several tokens
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}


def read(source: Source) -> list[Example]:
    column, relations = _columns(content := source.content)
    sentences: list[tuple[list[str], list[tuple[int, int, str]]]] = []
    for number, line in enumerate(content.split("\n"), 1):
        cells = [cell.strip() for cell in line.strip().split("\t")]
        if line.lstrip().startswith("#Text="):
            if not sentences or sentences[-1][1]:
                sentences.append(([], []))
            sentences[-1][0].append(_plain(line.partition("=")[2]))
        elif (token := _TOKEN.match(line.strip())) and sentences and len(cells) > column:
            sentences[-1][1].append((int(token[1]), int(token[2]), cells[column]))
            source.leave_out(
                "relations", sum(cell != "_" for n in relations for cell in cells[n : n + 1])
            )
        elif line.strip() and not line.lstrip().startswith("#"):
            raise NextspanError(f"line {number}: a token's line should have every layer's columns")
    return [_example("\n".join(lines), tokens, source) for lines, tokens in sentences if tokens]


def _columns(content: str) -> tuple[int, list[int]]:
    """The column of the entities' labels, and the last of each layer of relations."""
    column, spans, relations = 3, {}, []
    for kind, declared in _LAYER.findall(content):
        name, *features = declared.strip().split("|")
        features = features or [""]
        if kind == "SP":
            named = (n for n, each in enumerate(features) if each.lower() in ("value", "label"))
            spans[name] = column + next(named, 0)
        column += len(features)
        relations += [column - 1] * (kind == "RL")
    custom = [name for name in spans if name.startswith("webanno.custom.")]
    chosen = [name for name in spans if name.endswith(".NamedEntity")] or custom or [*spans]
    if len(chosen) != 1:
        raise NextspanError(
            f"it has {len(chosen)} layers of spans, and none is Named entity. Export just one"
        )
    return spans[chosen[0]], relations


def _example(text: str, tokens: list[tuple[int, int, str]], source: Source) -> Example:
    # Offsets count UTF-16 units from the start of the whole document.
    base, spans = tokens[0][0] - (len(text) - len(text.lstrip())), dict[object, Span]()
    for first, stop, cell in tokens:
        start, end = (characters_in(text, offset - base) for offset in (first, stop))
        for label, number in _VALUE.findall(cell) if cell != "_" else ():
            before = spans.get(key := number or (start, end, label), Span(start, end, label))
            spans[key] = Span(min(before.start, start), max(before.end, end), label)
    unknown = [span[:2] for span in spans.values() if span.label == "*"]
    source.leave_out("spans without a label", len(unknown))
    found = (s._replace(label=_plain(s.label)) for s in spans.values() if s.label != "*")
    return Example(Document.from_text(text), Labels(sorted(found), unknown=unknown))


def _plain(escaped: str) -> str:
    return _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), escaped)
