"""PubTator: an article's title and abstract, and then a line for each span."""

import re

from nextspan.core import CONCEPTS, Document, Example, Fact, Labels, NextspanError, Span, as_offsets
from nextspan.formats.source import Source

BEGINS = re.compile(r"^ *\w+\|t\|", re.MULTILINE)
_UNLINKED = ("", "-", "-1", "None")
_PASSAGE = re.compile(r" *(\w+)\|[ta]\|(.*)")


def read(source: Source) -> list[Example]:
    # A text is the title, a space and the abstract, as PubTator's offsets count them.
    passages = dict[str, list[str]]()
    spans = dict[str, list[Span]]()
    facts: dict[str, list[Fact]] = {}
    for number, line in enumerate(source.content.split("\n"), 1):
        id, *cells = (cell.strip() for cell in line.split("\t"))
        if match := _PASSAGE.fullmatch(line):
            passages.setdefault(match[1], []).append(match[2])
        elif id not in passages:
            if line.strip() and not id.startswith("#"):
                raise NextspanError(f"line {number}: it should follow its text's line, ID|t|Title")
        elif len(cells) >= 4 and (offsets := as_offsets(*cells[:2])):
            if _letters(" ".join(passages[id])[slice(*offsets)]) != _letters(cells[2]):
                passages[id] = [*map(str.rstrip, passages[id])]  # the offsets may not count these
            text = " ".join(passages[id])
            if not 0 <= offsets[0] < offsets[1] <= len(text):
                raise NextspanError(f"line {number}: the span is not within its text")
            # The public corpora quote some mentions with other punctuation than their texts have.
            if _letters(text[offsets[0] : offsets[1]]) != _letters(cells[2]):
                raise NextspanError(
                    f"line {number}: the offsets point at another text than the line quotes. They "
                    "should count the title, one space, and the abstract"
                )
            spans.setdefault(id, []).append(Span(*offsets, cells[3]))
            ids = map(str.strip, re.split("[,|]", "".join(cells[4:5])))
            if concept := "|".join(id for id in ids if id not in _UNLINKED):
                facts.setdefault(id, []).append(Fact(CONCEPTS, offsets, concept))
        elif cells and not as_offsets(cells[0], 0):
            source.leave_out("relations between concepts, which name no spans")
        else:
            raise NextspanError(f"line {number}: a span needs its id, start, end, text and label")
    return [
        Example(
            Document.from_text(" ".join(parts)),
            Labels(sorted({*spans.get(id, ())}), facts=tuple(dict.fromkeys(facts.get(id, ())))),
        )
        for id, parts in passages.items()
    ]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text))
