"""Today's speed beside the first release's, in one run: python -m benchmarks.release [PART]..."""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks import live, load
from benchmarks.common import CORPORA, OUT, header, kept, row, run_parts

RELEASE, ROOT = "b143f7c", Path(__file__).parents[1]
# What the release ran with. It would otherwise inherit today's settings from this process.
MEMORY = {
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_ARENA_MAX": str(8 * os.cpu_count()),
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "1024",
    "LRU_CACHE_CAPACITY": "1024",
}
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}


def _sources():
    """The release's and today's, as settings for a process."""
    if not (old := OUT.absolute() / RELEASE).exists():
        old.mkdir(parents=True)
        archive = subprocess.run(
            ["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True
        )
        subprocess.run(["tar", "-xC", old], input=archive.stdout, check=True)
    paths = ([root / "backend", root / "strategies", root] for root in (old, ROOT))
    released, today = ({"PYTHONPATH": os.pathsep.join(map(str, each))} for each in paths)
    return [released | MEMORY, today]


def _probed(*arguments, **more):
    def run(number, source):
        places = {
            "CORPORA": str(CORPORA.absolute()),
            "BENCH_OUT": str(OUT.absolute() / f"probe-{number}"),
        }
        command = [sys.executable, "-P", ROOT / "benchmarks/probes.py", *arguments]
        environment = os.environ | source | places | more
        return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])

    name = "-".join(["release/probe", *arguments])
    return kept(name, lambda: [run(*each) for each in enumerate(_sources())])


def _compare(name, old, new):
    row(name, f"{old:.3g}", f"{new:.3g}", f"{old / new:.1f}x")


def rounds():
    header("Seconds", RELEASE, "Today", "Ratio")
    for labelled in ("500", "10000"):
        old, new = _probed("rounds", labelled)
        for name in filter(new.get, new):
            _compare(f"{labelled} labelled: {name}", old["round"], new[name])


def encoding():
    """800 random sentences, with the instructions of a processor that has only AVX2."""
    header("Seconds", RELEASE, "Today", "Ratio")
    for corpus in ("CoNLL", "NCBI"):
        old, new = _probed("encoding", corpus, **AVX2)
        _compare(
            f"{corpus}; F1 {old['f1']:.1f} and {new['f1']:.1f}", old["seconds"], new["seconds"]
        )


def _table(old, new):
    header("", RELEASE, "Today", "Ratio")
    for name in (name for name in new if old.get(name) and new[name]):
        _compare(name, old[name], new[name])
    for name in (name for name in new if not (old.get(name) and new[name])):
        row(name, old.get(name), new[name], "")


def labelling():
    _probed("compiled")
    runs = enumerate(_sources())
    _table(
        *(
            kept(f"release/labelling-{n}", lambda s=each: live.one_annotator(**s))
            for n, each in runs
        )
    )


def team():
    _probed("compiled")
    _table(*kept("release/team", lambda: load.teams(_sources())))


if __name__ == "__main__":
    run_parts(rounds, encoding, labelling, team)
