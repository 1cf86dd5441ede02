"""`nextspan tag`: a file's texts as JSON Lines, printed or written to a file that resumes."""

import logging
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nextspan.core import Json, NextspanError, files
from nextspan.formats.pages import add_pages, pages_in
from nextspan.formats.texts import Text, data_of, merged
from nextspan.inference.loaded import LoadedTagger
from nextspan.inference.outlook import count_cells
from nextspan.inference.runs import ERRORS, TEXTS, Result, Run, as_lines, errors_beside, left_out
from nextspan.labelstudio.files.tag_input import TagInput
from nextspan.models.export import project_of

log = logging.getLogger(__name__)

_LINES = "lines"


@dataclass(frozen=True)
class _Tagging:
    threshold: float

    def __call__(self, loaded: LoadedTagger, texts: Mapping[int, Text]) -> Result:
        items = list(texts.values())
        counts = loaded.outlook.count_words(item.text for item in items)
        tagged = loaded.lines(
            (item.text for item in items),
            self.threshold,
            lambda words: counts.update(count_cells(words)),
        )
        lines = []
        for item, line in zip(items, tagged, strict=True):
            add_pages(line["spans"], pages_in(data_of(item.record), item.text))
            if not loaded.has_relations:
                del line["relations"]
            lines.append(merged(item.record, {"text": item.text, **line, "tagger": loaded.version}))
        return Result({_LINES: as_lines(lines)}, counts)


def tag(
    export: Path,
    file: Path,
    out: Path | None = None,
    *,
    field: str | None = None,
    encoding: str = "utf-8",
    target: float | None = None,
    workers: int = 1,
) -> int:
    """Tag a file, and say what to expect of the result. Returns the records that were left out."""
    loaded = LoadedTagger(export)
    tag_input = TagInput(file, encoding, field, **project_of(export))
    run = Run(loaded, tag_input, _Tagging(loaded.threshold(target)), workers)
    counts = _write(run, out) if out else _print(run)
    if warning := loaded.outlook.warning(counts):
        log.warning("%s", warning)
    elif counts[TEXTS]:
        log.info("%s", loaded.outlook.expectation(counts))
    if out and counts[ERRORS]:
        log.warning("%s", left_out(counts[ERRORS], errors_beside(out)))
    return counts[ERRORS]


def _print(run: Run) -> Counter[str]:
    counts = Counter[str]()
    for result in run.streamed():
        sys.stdout.buffer.write(result.outputs[_LINES])
        sys.stdout.buffer.flush()
        counts.update(result.counts)
    return counts


def _write(run: Run, out: Path) -> Counter[str]:
    outputs = {_LINES: out, ERRORS: errors_beside(out)}
    checkpoint = out.with_name(f".{out.name}.checkpoint.json")
    earlier = files.read_disposable(checkpoint)
    for path in outputs.values():
        if path.exists() and not earlier:
            raise NextspanError(f"{path} exists, and is from no run of ours. Choose another --out.")
    if out.exists():
        _check_that_it_may_resume(run, out, earlier)
    if out.exists() and earlier.get("is_finished"):
        counts = Counter[str](earlier["counts"])
    else:
        counts = run.into(outputs, checkpoint)
        out.touch()
    log.info("%s has %s tagged texts.", out, f"{counts[TEXTS]:,}")
    return counts


def _check_that_it_may_resume(run: Run, out: Path, earlier: Json) -> None:
    remedy = "Delete it, or choose another --out."
    if earlier["key"] != run.key:
        raise NextspanError(
            f"{out} is from another tagger, input or options, or the input has changed. {remedy}"
        )
    grown_by = out.stat().st_size - earlier["sizes"].get(_LINES, 0)
    if grown_by < 0 or (grown_by and earlier.get("is_finished")):
        raise NextspanError(f"{out} has been edited since it was written. {remedy}")
