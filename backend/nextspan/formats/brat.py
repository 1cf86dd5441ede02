"""brat's standoff files: each `NAME.ann` holds the spans of `NAME.txt`."""

import re
from collections.abc import Iterator
from pathlib import Path

from nextspan.core import Document, Example, Labels, NextspanError, Span
from nextspan.formats.source import Source, at

_BOUND = re.compile(r"T\S*\t(\S+) (\d+ \d+(?:;\d+ \d+)*)(?:\t(.*))?")


def fits(source: Source) -> bool:
    return source.suffix == ".ann" or any(path.suffix == ".ann" for path in source.files())


def read(source: Source) -> list[Example]:
    return [*_read_folder(source)] if source.path.is_dir() else [_read_file(source)]


def _read_folder(folder: Source) -> Iterator[Example]:
    paths = folder.files()
    annotated = [path for path in paths if path.suffix == ".ann"]
    texts = {path for path in paths if path.suffix == ".txt"}
    folder.leave_out("texts that have no .ann file", len(texts - {*map(_text_of, annotated)}))
    for path in annotated:
        with at(path.relative_to(folder.path).as_posix()):
            yield _read_file(folder.part(path))


def _read_file(source: Source) -> Example:
    if not (path := _text_of(source.path)).exists():
        raise NextspanError(f"these are brat's annotations. Put their text {path.name} beside them")
    bounds = [*_bounds(source)]
    # Offsets count the file as it was then, and copying may have changed its mark or line ends.
    stored = source.part(path).decoded()
    for text in (stored, stored.removeprefix("\ufeff"), source.part(path).text()):
        wrong = [line for line, _, parts, quoted in bounds if not _agrees(text, parts, quoted)]
        if not wrong:
            break
    else:
        raise NextspanError(
            f"line {wrong[0]}: the offsets point at another text in {path.name} than the line "
            "quotes. Use the text as it was when it was annotated"
        )
    spans = []
    for _, label, parts, _ in bounds:
        # brat breaks a span at each line break.
        if any(text[a[1] : b[0]].strip() for a, b in zip(parts, parts[1:], strict=False)):
            source.leave_out("spans with a gap")
        else:
            spans.append(Span(parts[0][0], parts[-1][1], label))
    return Example(Document.from_text(text), Labels(sorted(spans)))


def _bounds(source: Source) -> Iterator[tuple[int, str, list[list[int]], str | None]]:
    for number, line in enumerate(source.text().split("\n"), 1):
        if found := _BOUND.fullmatch(line):
            parts = [[*map(int, part.split())] for part in found[2].split(";")]
            yield number, found[1], parts, found[3]
        elif line.strip() and not re.match(r"[REAMN#*]\S*\t", line):
            raise NextspanError(f"line {number}: a span should read as T1<tab>PER 0 4<tab>Anna")


def _agrees(text: str, parts: list[list[int]], quoted: str | None) -> bool:
    covered = " ".join(text[start:end] for start, end in parts)
    inside = all(start < end <= len(text) for start, end in parts)
    return inside and (quoted is None or covered.split() == quoted.split())


def _text_of(annotations: Path) -> Path:
    return annotations.with_suffix(".txt")
