"""brat's standoff files: each `NAME.ann` holds the spans of `NAME.txt`."""

import re
from collections.abc import Iterator, Mapping
from itertools import permutations
from pathlib import Path

from nextspan.core import CONCEPTS, RELATIONS, Document, Example, Fact, Labels, NextspanError, Span
from nextspan.formats.source import Source, at

_BOUND = re.compile(r"(T\S*)\t(\S+) (\d+ \d+(?:;\d+ \d+)*)(?:\t(.*))?")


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
    path = _text_of(source.path)
    if not path.exists():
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
    spans = {}
    for _, (id, label), parts, _ in bounds:
        # brat breaks a span at each line break.
        if any(text[a[1] : b[0]].strip() for a, b in zip(parts, parts[1:], strict=False)):
            source.leave_out("spans with a gap")
        else:
            spans[id] = Span(parts[0][0], parts[-1][1], label)
    return Example(
        Document.from_text(text), Labels(sorted(spans.values()), facts=tuple(_facts(source, spans)))
    )


def _bounds(source: Source) -> Iterator[tuple[int, tuple[str, str], list[list[int]], str | None]]:
    for number, line in enumerate(source.text().split("\n"), 1):
        if match := _BOUND.fullmatch(line):
            parts = [[*map(int, part.split())] for part in match[3].split(";")]
            yield number, (match[1], match[2]), parts, match[4]
        elif line.strip() and not re.match(r"[REAMN#*]\S*\t", line):
            raise NextspanError(f"line {number}: a span should read as T1<tab>PER 0 4<tab>Anna")


def _facts(source: Source, spans: Mapping[str, Span]) -> Iterator[Fact]:
    """The attributes, normalisations and relations of the spans, which are by their ids."""
    at = {id: span.offsets for id, span in spans.items()}
    for line in source.text().split("\n"):
        id, _, rest = line.partition("\t")
        match id[:1], rest.partition("\t")[0].split():
            case (("A" | "M"), [name, span, *value]) if span in at:
                yield Fact(name, at[span], " ".join(value) or "true")
            case "N", [_, span, concept] if span in at:
                yield Fact(CONCEPTS, at[span], concept)
            case "R", [label, *given] if (
                len(ends := [at.get(e.partition(":")[2]) for e in given]) == 2
                and ends[0]
                and ends[1]
            ):
                yield Fact(RELATIONS, ends[0], label, ends[1])
            case "*", [label, *same] if at.keys() >= {*same}:
                yield from (Fact(RELATIONS, at[a], label, at[b]) for a, b in permutations(same, 2))
            case "E", _:
                source.leave_out("events")
            case (("A" | "M" | "N" | "R" | "*"), _):
                source.leave_out("attributes, concepts and relations of what is no span")


def _agrees(text: str, parts: list[list[int]], quoted: str | None) -> bool:
    covered = " ".join(text[start:end] for start, end in parts)
    inside = all(start < end <= len(text) for start, end in parts)
    return inside and (quoted is None or covered.split() == quoted.split())


def _text_of(annotations: Path) -> Path:
    return annotations.with_suffix(".txt")
