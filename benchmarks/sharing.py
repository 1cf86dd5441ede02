"""What one project's large inputs cost others: python -m benchmarks.sharing [PART]..."""

import json
import tempfile
import time
import timeit
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.common import header, kept, read, row, run_parts, show
from benchmarks.live import fresh_studio
from nextspan.labelstudio import TaskText, parse_config
from nextspan.service.commands.merge import merge
from nextspan.settings import Settings
from tests.support.backend import Backend
from tests.support.datasets import EXAMPLES, round_of, tagged
from tests.support.pages import html_config
from tests.support.studio import Person, Project, region, sample_tasks
from tests.support.teams import careless
from tests.support.waiting import until

_SUBMITS = 12


def _neighbour():
    long = " ".join(each.document.text for each in read("bc5cdr/train.tsv") * 2)[:900_000]
    with fresh_studio() as (studio, folder), Backend(studio, folder) as backend:
        small, person = Project(studio, sample_tasks(200, labelled=30)), Person(studio)
        backend.connect(small)

        def submit():
            task, labelled = person.next_task(small), backend.status(small)["labelled"]
            time.sleep(2)
            started = time.monotonic()
            person.submit(task, small.gold(task["id"]))
            until(lambda: backend.status(small)["labelled"] > labelled)
            return time.monotonic() - started

        def predict():
            started = time.monotonic()
            assert backend.predict(small, "Anna flew to Lima.") != [[]]
            return time.monotonic() - started

        backend.settle(small, reviewing=False)
        alone = [submit() for _ in range(_SUBMITS)]
        backend.connect(large := Project(studio, [{"text": long}]))
        beside = [submit() for _ in range(_SUBMITS)]
        read_by_then = backend.status(large)["encoded"]
        assert 0 < read_by_then["tokens"] < read_by_then["of"]
        predict()
        with ThreadPoolExecutor() as pool:
            pool.submit(backend.predict, small, long)
            time.sleep(5)
            waits = [predict() for _ in range(3)]
            backend.stop()
    return {
        "Seconds from submit to queue, alone, median": np.median(alone),
        "Beside the long task, times that": np.median(beside) / np.median(alone),
        "The slowest, in seconds": max(beside),
        "Seconds for a sentence's /predict beside the long text's, at most": max(waits),
    }


def neighbour():
    """A small project, alone and beside one that reads a task of 900,000 characters."""
    show(kept("sharing/neighbour", _neighbour))


def _unclosed(size, _):
    return lambda: TaskText(parse_config(html_config()), ["<b><span>Anna " * size])


def _answers(size, folder):
    tasks = [
        {
            "data": {"text": each.document.text},
            "annotations": [
                {"completed_by": n, "result": [region(*s[:3]) for s in careless(each, n)]}
                for n in range(size)
            ],
        }
        for each in EXAMPLES[:100]
    ]
    (path := folder / "tasks.json").write_text(json.dumps(tasks))
    return lambda: merge(path, folder / "out", Settings.from_environment(), "utf-8", None)


def _word(size, _):
    cache = Settings.from_environment().cache_dir
    tagger = round_of(EXAMPLES[:40], [], cache).tagger
    return lambda: tagged(tagger, cache, f"{time.time_ns()}{'ab' * (size // 2)}")


def _cost(prepare, size):
    with tempfile.TemporaryDirectory() as folder:
        work = prepare(size, Path(folder))
        seconds = min(timeit.repeat(work, "gc.enable()", time.process_time, repeat=3, number=1))
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return seconds, peak


def growth():
    """The least processor time of three, and Python's and NumPy's memory, at ten times the size."""
    header("Input", "Size", "Seconds", "Times a tenth's", "MB", "Times a tenth's")
    cases = {
        "Unclosed HTML tags": (_unclosed, 20_000),
        "Answers on each of 100 tasks, for `merge`": (_answers, 200),
        "Characters in one word": (_word, 900_000),
    }
    for name, (prepare, size) in cases.items():
        sizes = size // 100, size // 10, size  # the first only warms up
        _, small, large = kept(
            f"sharing/{prepare.__name__}", lambda p=prepare, s=sizes: [_cost(p, n) for n in s]
        )
        ratios = [f"{one / other:.1f}" for one, other in zip(large, small, strict=True)]
        row(name, f"{size:,}", f"{large[0]:.1f}", ratios[0], f"{large[1] / 1e6:.0f}", ratios[1])


if __name__ == "__main__":
    run_parts(neighbour, growth)
