"""The TSV of the HIPE shared tasks: named columns, with sentences' ends noted under MISC."""

import re
from collections.abc import Iterator

from nextspan.core import Example, NextspanError
from nextspan.formats import conll
from nextspan.formats.source import Source

BEGINS = re.compile(r"^ *TOKEN *\t *NE-COARSE-LIT\b", re.MULTILINE | re.IGNORECASE)


def read(source: Source) -> list[Example]:
    """Read the coarse, literal entities, which are in the second column."""
    return conll.from_rows(_rows(source.content), source)


def _rows(content: str) -> Iterator[conll.Row]:
    for number, line in enumerate(content.split("\n"), 1):
        place = f"line {number}"
        cells = [cell.strip() for cell in line.split("\t")]
        if not any(cells) or BEGINS.match(line):
            yield conll.Row(place, [])
        elif not (cells[0].startswith("#") and not any(cells[1:])):
            if len(cells) < 2:
                raise NextspanError(f"{place}: a token needs its tags, with tabs between them")
            yield conll.Row(place, [cells[0], "O" if cells[1] == "_" else cells[1]])
            if any("EndOfSentence" in cell for cell in cells[2:]):
                yield conll.Row(place, [])
