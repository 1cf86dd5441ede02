"""The corpora, and results that are kept so that a benchmark resumes."""

import contextlib
import os
import sys
import threading
from functools import cache
from pathlib import Path

import numpy as np
import psutil

from nextspan.core import files
from nextspan.formats.corpus import read_corpus
from nextspan.settings import Settings
from nextspan.simulation.curves import Curves
from nextspan.simulation.runner import Simulation
from tests.support.standin import Served

CORPORA = Path(os.environ.get("CORPORA") or "../shared/data")
OUT = Path(os.environ.get("BENCH_OUT") or "out/benchmarks")
BUDGETS = (1000, 2000, 4000, 8000, 16000)
# The pool, and the split that is reported.
SPLITS = {
    "CoNLL": ("conll2003/eng.train", "conll2003/eng.testa"),
    "NCBI": ("ncbi-disease/train.tsv", "ncbi-disease/test.tsv"),
    "BC5CDR": ("bc5cdr/train.tsv", "bc5cdr/test.tsv"),
    "JNLPBA": ("jnlpba/test.tsv", "jnlpba/devel.tsv"),
    "WNUT-17": ("wnut17/train.conll", "wnut17/test.conll"),
    "Spanish": ("conll2002/esp.train", "conll2002/esp.testb"),
    "Korean": ("klue-ko/train.jsonl", "klue-ko/test.jsonl"),
    "Japanese": ("stockmark-ja/train.jsonl", "stockmark-ja/test.jsonl"),
    "Hebrew": ("nemo-he/train.jsonl", "nemo-he/test.jsonl"),
    "NCBI-dev": ("ncbi-disease/train.tsv", "ncbi-disease/devel.tsv"),
}


def corpus_path(name):
    if not (path := CORPORA / name).exists():
        sys.exit(f"{path} is missing. Set CORPORA to a folder laid out as in docs/benchmarks.md.")
    return path


@cache
def read(name):
    return read_corpus(corpus_path(name))


def some_of(examples, size):
    return [examples[n] for n in np.random.default_rng(0).permutation(len(examples))[:size]]


def simulation(folder, corpus, plan, kind=Simulation, **method):
    """With the tagger `quick`, unless another is named."""
    settings = Settings.from_environment(**{"tagger": "quick"} | method)
    pool, test = map(read, SPLITS[corpus]) if isinstance(corpus, str) else corpus
    return kind(pool, test, settings, plan, out=OUT / folder, cache=settings.cache_dir)


def served_on(folder, examples, **settings):
    """The live code on a stand-in for Label Studio, with the usual cache of encoded texts."""
    served = settings.pop("kind", Served)(Path(folder), examples, **settings)
    files.remove(served.settings.cache_dir)
    served.settings.cache_dir.symlink_to(Settings.from_environment().cache_dir)
    return served


def curves(simulation, strategies, seeds):
    """Seed by seed, because the runs of one seed share their preparation."""
    runs = [[simulation.run(name, seed) for name in strategies] for seed in range(seeds)]
    return {name: Curves(name, [each[n] for each in runs]) for n, name in enumerate(strategies)}


def kept(name, measure):
    path = OUT / f"{name}.json"
    if not path.exists():
        files.write_json(path, {"result": measure()})
    return files.read_json(path)["result"]


@contextlib.contextmanager
def repeating(action, seconds):
    done = threading.Event()

    def repeat():
        while not done.wait(seconds):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class Memory(contextlib.ExitStack):
    """The peak of some processes' summed resident memory, mapped files aside."""

    def __init__(self, processes=lambda: [psutil.Process()]):
        super().__init__()
        self.processes, self.peak = processes, 0
        self.enter_context(repeating(self._sample, 0.2))

    def _sample(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            sizes = (process.memory_info() for process in self.processes())
            self.peak = max(self.peak, sum(each.rss - getattr(each, "shared", 0) for each in sizes))


def show(figures):
    for name, value in figures.items():
        print(f"{name}: {value if value is None else round(value, 2)}")


def spread(values, digits=1):
    """The mean, and half the range."""
    return f"{np.mean(values):.{digits}f} ±{np.ptp(values) / 2:.{digits}f}"


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|" + "---|" * len(cells))


def run_parts(*parts):
    """Run the functions that the command line names, or all of them."""
    named = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - named.keys():
        sys.exit(f"No part is called {unknown.pop()}. Choose from: {', '.join(named)}.")
    for name in sys.argv[1:] or named:
        named[name]()
