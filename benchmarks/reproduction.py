"""The figures of docs/reproduction.md: python -m benchmarks.reproduction [PART]..."""

import time
from functools import partial

import numpy as np

from benchmarks.common import SPLITS, curves, header, kept, read, row, run_parts, simulation, spread
from nextspan.active import positive_set as positive
from nextspan.simulation.curves import scores
from nextspan.simulation.plan import Plan
from nextspan.simulation.runner import Simulation

CLAIM_TOKENS = (2000, 4000, 8000, 16000)


def full():
    """The paper's tagger on all of CoNLL-2003."""
    header("Tagger", "F1")
    row("paper", f"{simulation('full', 'CoNLL', Plan(), tagger='paper').full_f1:.1f}")


def table_s1_simulation(corpus):
    batch, sentences = {"NCBI": (4, 524), "CoNLL": (2, 1038)}[corpus]
    plan = Plan("doubling", batch, sentences=sentences)
    return simulation(f"s1-{corpus}", corpus, plan, tagger="paper")


def table_s1():
    strategies = ("RS", "LSS", "sTE", "tTE", "nTE", "PAS", "tpTE", "dpTE")
    for corpus in ("CoNLL", "NCBI"):
        found = curves(table_s1_simulation(corpus), strategies, 2)
        header(corpus, *(each["sentences"] for each in found["RS"].runs[0].rounds[-2:]))
        for name, each in found.items():
            f1 = [[scores(run.rounds[place]).f1 for run in each.runs] for place in (-2, -1)]
            row(name, *map(spread, f1))


class RandomSet(Simulation):
    """Flags as many tokens as the clustering does from the first labels, but at random."""

    def estimate(self, dataset, seed):
        first = self.dataset(dataset.labelled[: self.plan.initial(len(self.pool))])
        estimate = super().estimate(first, seed)
        return estimate._replace(
            positive=np.random.default_rng(seed).permutation(estimate.positive)
        )


def claims():
    """Does tp beat t, and dp beat n, by tokens?"""
    plan = Plan("doubling", 8, tokens=CLAIM_TOKENS)
    for corpus in ("CoNLL", "BC5CDR"):
        header(corpus, "Positive set", *CLAIM_TOKENS, "Mean")
        for name, kind, method, strategies in (
            ("none", Simulation, "tagger", ("tTE", "nTE")),
            ("tagger's", Simulation, "tagger", ("tpTE", "dpTE")),
            ("clustered", Simulation, "sampled", ("tpTE", "dpTE")),
            ("random", RandomSet, "sampled", ("tpTE", "dpTE")),
        ):
            folder = f"claims-{corpus}-{name[:6]}"
            runs = simulation(folder, corpus, plan, kind, positive_set=method)
            for strategy, each in curves(runs, strategies, 2).items():
                f1 = each.f1_at("tokens", CLAIM_TOKENS)
                row(strategy, name, *f1.mean(axis=0).round(1), spread(f1.mean(axis=1)))


def _positive_set(corpus, method, seed, labelled):
    run = simulation(f"positive-{corpus}", corpus, Plan(), tagger="paper")
    tasks = np.random.default_rng(seed).permutation(len(run.pool))[: int(labelled * len(run.pool))]
    dataset = run.dataset(tasks)
    # A first estimate, on a few tokens, keeps compiling out of the time.
    positive.Clustering(run.tasks.encoded.take(np.arange(300)), method, 0).estimate(
        np.full(300, -1)
    )
    started = time.process_time()
    flags = positive.Clustering(run.tasks.encoded, method, seed).estimate(dataset.classes).positive
    seconds, pool = time.process_time() - started, run.tasks.tokens_of(dataset.pool)
    flags, truth = flags[pool], run.in_entity[pool]
    return [truth[flags].mean(), flags[truth].mean(), flags.mean(), truth.mean(), seconds]


def positive_set():
    """Section 6.5, which uses no labels, and with 2% of the sentences labelled."""
    header("Corpus", "Tokens", "Labels", "Precision", "Recall", "Flagged", "Base rate", "Seconds")
    sampled = [("sampled", 3, 0), ("sampled", 3, 0.02)]
    for corpus, trials in (("CoNLL", [*sampled, ("full", 1, 0)]), ("NCBI", sampled)):
        for method, seeds, labelled in trials:
            measure = partial(_positive_set, corpus, method, labelled=labelled)
            name = f"positive-{corpus}/{method}-{labelled}"
            found = np.array([kept(f"{name}-{s}", partial(measure, s)) for s in range(seeds)]).T
            shares = [spread(each, 2) if seeds > 1 else f"{each[0]:.2f}" for each in found[:3]]
            row(
                corpus,
                method,
                f"{labelled:.0%}",
                *shares,
                f"{found[3, 0]:.2f}",
                round(found[4].mean()),
            )


def agrawal():
    """The share of sentences with which `lexical` matches its F1 on all of them."""
    five = ("least-confidence", "margin", "ratio", "entropy", "hybrid", "RS")
    for corpus, batch, strategies in (
        ("NCBI-dev", 100, five),
        ("Spanish", 300, ("least-confidence", "hybrid")),
    ):
        size = len(read(SPLITS[corpus][0]))
        plan = Plan("fixed", batch, sentences=size // 2, match_full=True)
        run = simulation(f"agrawal-{corpus}", corpus, plan, tagger="lexical")
        header(f"{corpus}, F1 {run.full_f1:.1f}", "Share of sentences, by seed")
        for name, each in curves(run, strategies, 2).items():
            ends = [(r.rounds[-1]["sentences"], scores(r.rounds[-1]).f1) for r in each.runs]
            shares = (
                f"{count / size:.1%}" if f1 >= run.full_f1 else f"over 50% (F1 {f1:.1f})"
                for count, f1 in ends
            )
            row(name, ", ".join(shares))


if __name__ == "__main__":
    run_parts(full, table_s1, claims, positive_set, agrawal)
