"""Whether reading is linear in a file's size: python -m benchmarks.reading"""

import json
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.common import header, kept, row
from nextspan.formats.corpus import read_corpus
from nextspan.formats.texts import read_texts
from nextspan.labelstudio.files.export_files import examples_in, field_in
from nextspan.runtime import SPAWN
from tests.support.forms import table, workbook, write

ROWS = 1_000_000
TEXTS, CORPUS = partial(read_texts, field_of=field_in), partial(read_corpus, read_tasks=examples_in)


def _rows(count):
    return [("id", "text"), *((n, f"Anna sent parcel {n}, and left.") for n in range(count))]


def _lines(count, **more):
    return "".join(json.dumps({"text": text, **more}) + "\n" for _, text in _rows(count)[1:])


FILES = {
    "texts.csv": (TEXTS, lambda count: table(_rows(count))),
    "texts.xlsx": (TEXTS, lambda count: workbook(texts=_rows(count))),
    "texts.jsonl": (TEXTS, _lines),
    "corpus.conll": (
        CORPUS,
        lambda count: ("Anna\tB-PER\n" + "ran\tO\n" * 8 + "\n") * (count // 10),
    ),
    "corpus.jsonl": (CORPUS, partial(_lines, label=[[0, 4, "PER"]])),
}


def _write(path, count):
    write(path, FILES[path.name][1](count))


def _read(path):
    """Processor seconds, and megabytes at the peak beyond those of the imports."""
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    FILES[path.name][0](path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - started, (peak - before) / 1e3


def _measured(name):
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, SPAWN, max_tasks_per_child=1) as fresh,
    ):
        path, found = Path(folder) / name, []
        for count in (ROWS // 10, ROWS):
            fresh.submit(_write, path, count).result()
            found.append(fresh.submit(_read, path).result())
    return found


if __name__ == "__main__":
    header("File", "Seconds", "Times a tenth's", "MB", "Times a tenth's")
    for name in FILES:
        tenth, whole = kept(f"reading/{name}", partial(_measured, name))
        row(name, *(f"{x:.1f}" for a, b in zip(tenth, whole, strict=True) for x in (b, b / a)))
