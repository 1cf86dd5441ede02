"""Passages against whole documents: python -m benchmarks.passages [PART]...

The size of a passage was chosen on the development splits, by `sizes`.
"""

from functools import cache
from unittest import mock

import numpy as np

from benchmarks.common import header, read, row, run_parts, simulation
from benchmarks.documents import articles, running_text
from nextspan.core import passages
from nextspan.settings import LIVE_AUDIT_SHARE
from nextspan.simulation.passages import PassageSimulation
from nextspan.simulation.plan import Plan
from nextspan.simulation.runner import Simulation

CORPORA = ("ncbi-abstracts", "craft", "CoNLL")
TARGETS, SEEDS = (95, 98), 3
OPENING = 25  # tokens charged for opening a task


class SmallSteps(Plan):
    """Starts with about 400 tokens, and labels at most a twelfth of the pool in a round."""

    def initial(self, pool):
        return max(self.batch // 30, 1)

    def next_batch(self, round_, labelled):
        return min(super().next_batch(round_, labelled), self.batch)


def until_the_last_target(kind):
    class Stopping(kind):
        def _round(self, run, method):
            share = super()._round(run, method)
            run.finished |= run.rounds[-1]["corpus"]["true"] >= TARGETS[-1]
            return share

    return Stopping


@cache
def documents(corpus, split):
    if corpus == "CoNLL":
        return [*map(running_text, articles()[split == "dev"])]
    return read(f"{corpus}/{split}.jsonl")


def _runs(corpus, split, name, seeds):
    """Each seed's rounds, with the tasks that were labelled by then. `name` is the folder's."""
    pool, is_cut = documents(corpus, split), name != "whole"
    tasks = sum(len(passages.cut(each.document)) if is_cut else 1 for each in pool)
    kind = until_the_last_target(PassageSimulation if is_cut else Simulation)
    folder, plan = f"passages/{corpus}-{split}-{name}", SmallSteps(batch=max(tasks // 12, 1))
    found = simulation(folder, (pool, pool[:1]), plan, kind, audit_share=LIVE_AUDIT_SHARE)
    for seed in range(seeds):
        run = found.run("coverage", seed)
        tokens = found.tasks.lengths[run.chosen].cumsum()
        opened = np.cumsum(~np.isin(run.chosen, run.continued))
        yield [r | {"tasks": opened[tokens.searchsorted(r["tokens"])]} for r in run.rounds]


def _cost(runs, target, opening):
    """The mean cost of reaching a true F1. Between two rounds, it is interpolated."""
    costs = []
    for rounds in runs:
        f1 = np.maximum.accumulate([each["corpus"]["true"] for each in rounds])
        spent = [each["tokens"] + opening * each["tasks"] for each in rounds]
        costs.append(np.interp(target, f1, spent))
    return np.mean(costs)


def _size(corpus, split):
    return sum(len(each.document) for each in documents(corpus, split))


def reading():
    """The share of the tokens to label, and what passages need of what whole documents need."""
    header("Corpus", "F1", "Whole", "Passages", "Ratio", f"With {OPENING} tokens a task")
    ratios = []
    for corpus in CORPORA:
        both = [[*_runs(corpus, "train", name, SEEDS)] for name in ("whole", "passages")]
        for target in TARGETS:
            costs = np.array([[_cost(runs, target, c) for runs in both] for c in (0, OPENING)])
            ratios.append(costs[:, 1] / costs[:, 0])
            shares = (f"{cost / _size(corpus, 'train'):.0%}" for cost in costs[0])
            row(corpus, target, *shares, *ratios[-1].round(2))
    row("Mean", "", "", "", *np.mean(ratios, axis=0).round(2))


def intervals():
    """How often the stated interval holds the documents' true F1, and the spans that edges cut."""
    header("Corpus", "Rounds", "Held the true F1", "Wholly above it", "Spans", "Cut by an edge")
    for corpus in CORPORA:
        rounds = (r["corpus"] for own in _runs(corpus, "train", "passages", SEEDS) for r in own)
        stated = [each for each in rounds if "low" in each]
        held = np.mean([each["low"] <= each["true"] <= each["high"] for each in stated])
        above = np.mean([each["true"] < each["low"] for each in stated])
        whole = [
            any(start <= span.start and span.end <= end for start, end in ranges)
            for each in documents(corpus, "train")
            for ranges in [passages.cut(each.document)]
            for span in each.spans
        ]
        row(corpus, len(stated), f"{held:.0%}", f"{above:.0%}", len(whole), whole.count(False))


def sizes():
    """The cost of both targets as a share of the tokens, by a passage's least size."""
    header("Fewest tokens", "Tokens alone", f"With {OPENING} tokens a task")
    for size in (1, 10, 20, 40):
        with mock.patch.object(passages, "FEWEST_TOKENS", size):
            runs = {corpus: [*_runs(corpus, "dev", f"size-{size}", 2)] for corpus in CORPORA}
        shares = (
            np.mean([_cost(runs[c], t, opening) / _size(c, "dev") for c in runs for t in TARGETS])
            for opening in (0, OPENING)
        )
        row(size, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    run_parts(reading, intervals, sizes)
