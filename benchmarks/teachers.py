"""Starting from another model's predictions: python -m benchmarks.teachers [PART]..."""

import time
import timeit
from dataclasses import replace
from functools import cache, partial

import numpy as np

from benchmarks.common import corpus_path, header, kept, row, run_parts, simulation, spread
from benchmarks.speed import _dataset
from nextspan.active import learning
from nextspan.core import Document
from nextspan.core.labels import Example, Labels, Span, labels_in
from nextspan.core.scores import counts_by_label, overall
from nextspan.formats import schemes
from nextspan.settings import Method
from nextspan.simulation.plan import Plan
from nextspan.simulation.runner import Simulation

FILES = ("bc5cdr-uniner", "bc5cdr-chatgpt", "conll-chatgpt")
BUDGETS = (250, 500, 1000, 2000, 4000)
SEEDS = 3


@cache
def examples(name):
    blocks = corpus_path(f"predicted/{name}.txt").read_text("utf-8").strip().split("\n\n")
    found = []
    for words, *columns in (zip(*map(str.split, b.split("\n")), strict=True) for b in blocks):
        document = Document.from_words(words)
        theirs, gold = (schemes.spans_of(document, t, schemes.meanings({*t})) for t in columns)
        found.append(Example(document, Labels(gold), predicted={"teacher": Labels(theirs)}))
    return found


def split(listed):
    """The first 70% is the pool. Choices were made on that part alone, split in the same way."""
    return listed[: len(listed) * 7 // 10], listed[len(listed) * 7 // 10 :]


def at_random(listed):
    """As many spans as the model gave, on random words."""
    rng, labels, found = np.random.default_rng(0), labels_in(listed), []
    for each in listed:
        starts, ends = each.document.starts.tolist(), each.document.ends.tolist()
        firsts = rng.permutation(len(starts))[: len(each.predicted["teacher"].spans)]
        lasts = np.minimum(firsts + rng.integers(2, size=len(firsts)), len(starts) - 1)
        spans = [
            Span(starts[a], ends[b], str(rng.choice(labels)))
            for a, b in zip(firsts, lasts, strict=True)
        ]
        found.append(replace(each, predicted={"teacher": Labels(spans)}))
    return found


class BothWays(Simulation):
    """Also scores each tagger as it is exported, under the label `alone`."""

    def score(self, tagger):
        alone = super().score(tagger and tagger.alone)
        return {"heard": overall(super().score(tagger)), "alone": overall(alone)}


def f1_of(folder, parts, seeds=SEEDS, **method):
    """With and without predictions on the scored texts: seeds x budgets, from 0."""
    runs = simulation(f"teachers/{folder}", parts, Plan(tokens=BUDGETS), BothWays, **method)
    found = []
    for seed in range(seeds):
        rounds = runs.run("coverage", seed).rounds
        ends = [next(r for r in rounds if r["tokens"] >= budget) for budget in BUDGETS]
        first = rounds[0]["counts"] if not rounds[0]["tokens"] else {}
        counts = [first, *(each["counts"] for each in ends)]
        found.append(
            [[overall({"": c.get(k, (0, 0, 0))}).f1 for c in counts] for k in ("heard", "alone")]
        )
    return np.swapaxes(found, 0, 1)


def own_f1(test):
    return overall(
        counts_by_label(*zip(*((e.spans, e.predicted["teacher"].spans) for e in test), strict=True))
    ).f1


def curves():
    header("File", "", 0, *BUDGETS)
    leads = []
    for name in FILES:
        parts = split(examples(name))
        counted, alone = f1_of(name, parts)
        plain, _ = f1_of(f"{name}-none", parts, teachers="none")
        row(name, "The predictions", f"{own_f1(parts[1]):.1f}", *[""] * len(BUDGETS))
        for title, f1 in (("No teacher", plain), ("Taught", counted), ("Taught, exported", alone)):
            row("", title, *map(spread, f1.T))
        leads.append(counted[:, 1].mean() - max(own_f1(parts[1]), plain[:, 1].mean()))
    print(f"\nAt 250 tokens, ahead of the better of the two by {np.mean(leads):.1f}")


def random():
    """F1 with a teacher whose spans are random, less that with none."""
    header("File", *BUDGETS)
    for name in FILES[::2]:
        misled, _ = f1_of(f"{name}-random", split(at_random(examples(name))))
        plain, _ = f1_of(f"{name}-none", split(examples(name)), teachers="none")
        row(name, *map(spread, (misled - plain).T[1:]))


def _rounds(count):
    """Processor time: the median of five rounds, and the first, which builds the terms' index."""
    dataset, rng = _dataset(), np.random.default_rng(0)
    words = [word for word, _ in dataset.tasks.vocabulary.words]
    phrases = [
        " ".join(words[n] for n in rng.integers(len(words), size=size))
        for size in rng.choice([1, 2, 3], count, p=[0.02, 0.5, 0.48])
    ]
    method = Method(terms={"ORG": phrases})
    run = partial(learning.run_round, dataset, method, seed=0, batch=10)
    times = timeit.repeat(run, timer=time.process_time, number=1, repeat=6)
    return float(np.median(times[1:])), times[0]


def terms():
    """500 labelled sentences and CoNLL's pool, with 100,000 terms made of its words."""
    (plain, _), (listed, first) = kept("teachers/terms", lambda: [_rounds(0), _rounds(100_000)])
    print(
        f"A round takes {listed / plain:.2f} times as long, and the first {first / plain:.1f} times"
    )


if __name__ == "__main__":
    run_parts(curves, random, terms)
