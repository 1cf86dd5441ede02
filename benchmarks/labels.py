"""F1 by labels needed: python -m benchmarks.labels [PART]..."""

import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import (
    BUDGETS,
    SPLITS,
    curves,
    header,
    kept,
    read,
    row,
    run_parts,
    simulation,
    some_of,
    spread,
)
from benchmarks.reproduction import table_s1_simulation
from nextspan.active import incremental
from nextspan.core.scores import overall
from nextspan.settings import Settings
from nextspan.simulation.curves import Curves
from nextspan.simulation.plan import Plan
from nextspan.simulation.plots import draw_curves

SEEDS = 3
SENTENCES = (50, 100, 200, 300)


def default_curves(corpus, strategies, **method):
    folder = "-".join(["labels", corpus, *map(str, method.values())])
    return curves(simulation(folder, corpus, Plan(tokens=BUDGETS), **method), strategies, SEEDS)


def budgets():
    """The default against random order."""
    header("Corpus", "Strategy", *BUDGETS, "Mean", "Tokens for RS's last F1")
    shares = []
    for corpus in ("CoNLL", "NCBI", "BC5CDR", "JNLPBA", "WNUT-17"):
        found = default_curves(corpus, ("coverage", "RS"))
        level = found["RS"].f1_at("tokens", BUDGETS[-1:]).mean()
        shares.append((found["coverage"].cost_of("tokens", level) or np.inf) / BUDGETS[-1])
        for name, share in (("coverage", f"{shares[-1]:.0%}"), ("RS", "")):
            f1 = found[name].f1_at("tokens", BUDGETS)
            row(corpus, name, *map(spread, f1.T), f"{f1.mean():.1f}", share)
    print(f"\nMean share of the tokens: {np.mean(shares):.0%}")
    for corpus in ("CoNLL", "NCBI"):
        whole = simulation(f"labels-{corpus}", corpus, Plan(tokens=BUDGETS)).full_f1
        print(f"{corpus}, trained on everything: {whole:.1f}")


def taggers():
    """The tagger that a project starts with, and the one that it grows into."""
    header("Corpus", "quick", "deep", "Gain")
    means = {
        corpus: [
            default_curves(corpus, ["coverage"], tagger=name)["coverage"]
            .f1_at("tokens", BUDGETS)
            .mean()
            for name in ("quick", "deep")
        ]
        for corpus in ("CoNLL", "NCBI", "BC5CDR", "JNLPBA", "WNUT-17")
    }
    for corpus, (quick, deep) in (means | {"Mean": np.mean([*means.values()], axis=0)}).items():
        row(corpus, f"{quick:.1f}", f"{deep:.1f}", f"{deep - quick:+.1f}")


def _along_the_way(corpus, seed, updates):
    """F1 after every 25 sentences, from 100 random ones to 250, with a round after every five."""
    pool, test = map(read, SPLITS[corpus])
    run = simulation(f"updates-{corpus}", (pool[:4000], test[:2000]), Plan())
    chosen, fit, scores = np.random.default_rng(seed).permutation(len(run.pool))[:100], None, []
    for turn in range(31):
        dataset, options = run.dataset(chosen), {"seed": seed, "batch": 5}
        step = incremental.next_round(dataset, run.method, fit if updates else None, **options)
        fit = (
            incremental.fit_from_scratch(dataset, run.method, **options).fit
            if step.wants_fit
            else step.fit
        )
        if turn and not turn % 5:
            scores.append(overall(run.score(step.result.tagger)).f1)
        chosen = np.append(chosen, step.result.ranking[:5])
    return np.mean(scores)


def updates():
    """Rounds that go on from the last fit, against a fit in every round. Each chooses its tasks."""
    header("Corpus", "Updates", "Fits")
    for corpus in ("CoNLL", "NCBI", "BC5CDR", "JNLPBA", "WNUT-17"):
        found = kept(
            f"updates-{corpus}",
            lambda c=corpus: [[_along_the_way(c, n, side) for n in range(2)] for side in (1, 0)],
        )
        row(corpus, *(spread(each, 2) for each in found))


def rivals():
    """The papers' best strategies and the field's baseline, on the default tagger."""
    header("Corpus", "Strategy", *BUDGETS, *(f"{count} sentences" for count in SENTENCES))
    for corpus in ("CoNLL", "NCBI"):
        for name, each in default_curves(
            corpus, ("coverage", "RS", "MNLP", "hybrid", "dpTE")
        ).items():
            f1 = np.hstack([each.f1_at("tokens", BUDGETS), each.f1_at("sentences", SENTENCES)])
            row(corpus, name, *f1.mean(axis=0).round(1))


def plot():
    """The README's picture. The papers' own systems use their own taggers."""
    figure = Figure((10, 3.9), layout="constrained")
    titles = {"CoNLL": "CoNLL-2003 (news)", "NCBI": "NCBI-disease (abstracts)"}
    for axes, (corpus, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        ours = default_curves(corpus, ("coverage", "RS"))
        named = {
            "nextspan": ours["coverage"],
            "Şapcı et al. (paper, dpTE)": curves(table_s1_simulation(corpus), ["dpTE"], 2)["dpTE"],
            "Agrawal et al. (lexical, hybrid)": default_curves(
                corpus, ["hybrid"], tagger="lexical"
            )["hybrid"],
            "RS": ours["RS"],
        }
        draw_curves(axes, [Curves(name, each.runs) for name, each in named.items()], "tokens")
        axes.set(title=title, xlim=(450, 17_000), ylim=(0, 100))
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "curves.png", dpi=110)


def _speed(encoder, documents):
    encode = Settings(encoder=encoder).spec.encoding.load().encode
    encode(documents[:20])
    started = time.process_time()
    encode(documents)
    return 1 / (time.process_time() - started)


def encoders():
    """Each on a pool of 1,500 random sentences, and 1,000 to test on."""
    roberta, small = "FacebookAI/roberta-base", "sentence-transformers/all-MiniLM-L6-v2"
    bert = "google-bert/bert-base-cased"
    plan = Plan("doubling", 16, tokens=(2000, 8000))
    header("Corpus", "Encoder", *plan.tokens, "Speed")
    for corpus, names in (
        ("NCBI", (roberta, bert, small)),
        ("CoNLL", (roberta, small)),
    ):
        parts = [*map(some_of, map(read, SPLITS[corpus]), (1500, 1000))]
        timed = [each.document for each in parts[0][:200]]
        speeds = kept(
            f"encoders-{corpus}", lambda n=names, t=timed: [_speed(each, t) for each in n]
        )
        for name, speed in zip(names, speeds, strict=True):
            runs = simulation(f"encoders-{corpus}/{name}", parts, plan, encoder=name)
            f1 = curves(runs, ["coverage"], SEEDS)["coverage"].f1_at("tokens", plan.tokens)
            row(corpus, name, *map(spread, f1.T), f"{speed / speeds[0]:.1f}x")


if __name__ == "__main__":
    run_parts(budgets, taggers, updates, rivals, plot, encoders)
