"""Other languages than English, with no setting: python -m benchmarks.languages [PART]...

Choices were made on each corpus's `dev.jsonl`.
"""

import numpy as np

from benchmarks.common import (
    SPLITS,
    curves,
    header,
    read,
    row,
    run_parts,
    simulation,
    some_of,
    spread,
)
from nextspan.settings import LIVE_AUDIT_SHARE
from nextspan.simulation.plan import Plan

CORPORA = ("Korean", "Japanese", "Hebrew")
SEEDS = 3
_POOL = 1500  # sentences
_RANDOM = Plan("fixed", 250, sentences=250)


def _corpus(name):
    pool, test = map(read, SPLITS[name])
    return some_of(pool, _POOL), test


def _from_random_sentences(folder, corpus):
    runs = simulation(f"languages/{folder}", corpus, _RANDOM)
    return curves(runs, ["RS"], SEEDS)["RS"].f1_at("sentences", [_RANDOM.sentences])[:, 0]


def random():
    """F1 on exact offsets, from 250 random sentences."""
    header("Corpus", "F1")
    for name in CORPORA:
        row(name, spread(_from_random_sentences(f"random-{name}", _corpus(name))))


def strategies():
    """F1 with a twentieth and a tenth of the pool's tokens labelled."""
    header("Corpus", "Tokens", "coverage", "RS")
    for name in CORPORA:
        corpus = _corpus(name)
        tokens = sum(len(each.document) for each in corpus[0])
        plan = Plan(tokens=tuple(round(tokens // part, -2) for part in (20, 10)))
        found = curves(simulation(f"languages/{name}", corpus, plan), ["coverage", "RS"], SEEDS)
        for budget in plan.tokens:
            row(name, budget, *(spread(each.f1_at("tokens", [budget])) for each in found.values()))


def spanish():
    """On 1,000 random sentences of the test split."""
    pool, test = _corpus("Spanish")
    plan = Plan("doubling", 16, tokens=(2000, 8000))
    runs = simulation("languages/Spanish", (pool, some_of(test, 1000)), plan)
    header(*plan.tokens)
    row(*map(spread, curves(runs, ["coverage"], SEEDS)["coverage"].f1_at("tokens", plan.tokens).T))


def _slipped(example, rng):
    """Cut the first or the last letter from a tenth of the spans."""

    def cut(span):
        if span.end - span.start < 2 or rng.random() >= 0.1:
            return span
        return span._replace(**rng.choice([{"start": span.start + 1}, {"end": span.end - 1}]))

    return example.with_spans([*map(cut, example.spans)])


def slips():
    """English from 250 random sentences, as labelled and with slips of a letter."""
    header("Corpus", "As labelled", "With slips")
    for name in ("CoNLL", "NCBI"):
        (pool, test), rng = _corpus(name), np.random.default_rng(0)
        pools = {"clean": pool, "slips": [_slipped(each, rng) for each in pool]}
        test = some_of(test, 1000)
        row(name, *(spread(_from_random_sentences(f"{k}-{name}", (pools[k], test))) for k in pools))


def intervals():
    """How often the whole corpus's 90% interval holds its true F1, until a third is labelled."""
    header("Corpus", "Rounds", "Held", "Too high", "Width")
    for name in CORPORA:
        pool, plan = _corpus(name)[0], Plan(sentences=_POOL // 3)
        runs = simulation(
            f"languages/intervals-{name}", (pool, pool[:5]), plan, audit_share=LIVE_AUDIT_SHARE
        )
        stated = [r["corpus"] for seed in range(6) for r in runs.run("coverage", seed).rounds]
        low, true, high = np.array(
            [(c["low"], c["true"], c["high"]) for c in stated if "low" in c]
        ).T
        held = np.mean((low <= true) & (true <= high))
        row(
            name,
            len(true),
            f"{held:.0%}",
            f"{np.mean(low > true):.0%}",
            f"{np.mean(high - low):.1f}",
        )


if __name__ == "__main__":
    run_parts(random, strategies, spanish, slips, intervals)
