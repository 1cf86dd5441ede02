"""The tagger `tuned`, against `deep`: python -m benchmarks.tuned [PART]...

With `BASELINE` set to another checkout, `deep` is that one's. `ONLY` names some of the corpora.
Choices were made on the development splits of NCBI and BC5CDR.
"""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import common, corpus
from benchmarks.common import OUT, SPLITS, header, kept, read, row, run_parts
from benchmarks.live import BASELINE

CORPORA = os.environ.get("ONLY", ",".join(corpus.CORPORA)).split(",")
_TRAINED_AT = (0.1, 0.2, 0.45, 1)  # shares of the tokens
# Any checkout can run this.
_PROGRAM = """
import json, sys
from benchmarks.common import SPLITS, read, simulation
from benchmarks.corpus import SlowerLate, ToTheEnd

class PastAFifth(ToTheEnd):
    def _round(self, run, method):
        share = super()._round(run, method)
        run.finished &= run.rounds[-1]["tokens"] >= budgets[1]
        return share

name, tagger, budgets = json.loads(sys.argv[1])
pool = read(SPLITS[name][0])
plan = SlowerLate(batch=len(pool) // 14, tokens=tuple(budgets))
settings = {"audit_share": 0.1, "tagger": tagger}
runs = simulation(f"tuned/{name}-{tagger}", (pool, pool[:5]), plan, PastAFifth, **settings)
run = runs.run("coverage", 0)
rounds = [record["corpus"] | {"tokens": record["tokens"]} for record in run.rounds]
print(json.dumps([rounds, getattr(run, "tunings", [])]))
"""


def _tokens(name):
    return sum(len(example.document) for example in read(SPLITS[name][0]))


def _simulated(name, tagger):
    """Each round's figures of the whole corpus, and each model's trial."""
    checkout = Path(BASELINE if BASELINE and tagger == "deep" else ".").resolve()
    places = {
        "PYTHONPATH": os.pathsep.join(str(checkout / part) for part in ("backend", "strategies")),
        "CORPORA": str(common.CORPORA.resolve()),
        "BENCH_OUT": str(OUT.resolve()),
    }
    budgets = [round(share * _tokens(name)) for share in _TRAINED_AT]
    command = [sys.executable, "-c", _PROGRAM, json.dumps([name, tagger, budgets])]
    return json.loads(subprocess.check_output(command, cwd=checkout, env=os.environ | places))


def _share_for(target, rounds, tokens):
    """The share of the tokens at which the true F1 reaches a target, between two rounds."""
    first = next(n for n, record in enumerate(rounds) if record["true"] >= target)
    around = rounds[first - 1 : first + 1]
    return np.interp(target, *([r[key] for r in around] for key in ("true", "tokens"))) / tokens


def finished():
    header(
        "Corpus",
        "F1 with a fifth labelled: `deep`",
        "`tuned`",
        "Errors left",
        "Share for F1 98: `deep`",
        "`tuned`",
        "Models that took over",
        "Rounds in which the interval held",
    )
    rows = []
    for name in CORPORA:
        (deep, _), (tuned, trials) = (
            kept(f"tuned/{name}-{tagger}", partial(_simulated, name, tagger))
            for tagger in ("deep", "tuned")
        )
        tokens = _tokens(name)
        fifth = round(tokens / 5)
        f1 = [next(r["true"] for r in rounds if r["tokens"] >= fifth) for rounds in (deep, tuned)]
        shares = [100 * _share_for(98, rounds, tokens) for rounds in (deep, tuned)]
        rows.append([*f1, (100 - f1[1]) / (100 - f1[0]), *shares])
        stated = [r for r in tuned if "low" in r]
        held = [r["low"] <= r["true"] <= r["high"] for r in stated]
        since = held[sum(r["tokens"] < fifth / 2 for r in stated) :]
        row(
            name,
            *(f"{value:.2f}" for value in rows[-1]),
            f"{sum(trial['took_over'] for trial in trials)} of {len(trials)}",
            f"{sum(held)} of {len(held)}; with a model, {sum(since)} of {len(since)}",
        )
    row("Mean", *(f"{value:.2f}" for value in np.mean(rows, axis=0)), "", "")


if __name__ == "__main__":
    run_parts(finished)
