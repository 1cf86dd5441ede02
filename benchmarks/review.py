"""How far the dashboard can be trusted: python -m benchmarks.review [PART]..."""

from collections import Counter
from functools import partial

import numpy as np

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
    spread,
)
from benchmarks.labels import default_curves
from nextspan.active import learning
from nextspan.core import first_chunk
from nextspan.core.labels import labels_in
from nextspan.core.scores import counts_by_label, overall
from nextspan.evaluation.collapse import COMPARED_TOKENS, compare
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.evaluation.intervals import quality
from nextspan.evaluation.random_sample import RandomSample
from nextspan.evaluation.stopping import trend
from nextspan.settings import LIVE_AUDIT_SHARE
from nextspan.simulation.plan import Plan

CORPORA = ("CoNLL", "NCBI", "BC5CDR")


def _reviews(corpus, seed, tokens):
    """Label a project as the live loop would, a random share included, and review every round."""
    run = simulation(f"review/{corpus}", corpus, Plan())
    order = np.random.default_rng(seed).permutation(len(run.pool)).tolist()
    shuffled = np.random.default_rng([seed, 1]).permutation(len(run.pool)).tolist()
    chosen, draws, records = order[:16], RandomSample(), []
    while run.tasks.lengths[chosen].sum() < tokens and not (records and records[-1]["stop"]):
        dataset, size = run.dataset(np.array(chosen)), round(0.4 * len(chosen))
        tagger, ranking = learning.run_round(dataset, run.method, seed=seed, batch=size)[:2]
        folds, drawn = (
            CrossValidation(dataset, run.method),
            {task: run.pool[task] for task in draws.drawn},
        )
        predictions = folds.predictions(np.fromiter(drawn, np.int64))
        score = quality(
            [*drawn.values()], [predictions[t].spans for t in drawn], labels_in(run.pool)
        ).overall
        found = seed == 0 and trend(folds, dataset.labelled, drawn)
        spans = tagger.tag(run.tasks.take(dataset.pool))
        true = overall(counts_by_label([run.pool[task].spans for task in dataset.pool], spans)).f1
        records.append(
            {
                "tasks": len(chosen),
                "score": score,
                "true": true,
                "test": overall(run.score(tagger)).f1,
                "trend": found,
                "stop": bool(found and found.is_flat),
            }
        )
        waiting = draws.draw(shuffled, set(chosen), LIVE_AUDIT_SHARE * size)
        chosen += [*dict.fromkeys(waiting + ranking[:size].tolist())][:size]
    return records


def _kept_reviews(corpus, seed):
    tokens = BUDGETS[-1] if seed else 80_000  # the first seed goes on until the hint
    return kept(f"review/{corpus}/{seed}", partial(_reviews, corpus, seed, tokens))


def intervals():
    """Does the interval hold the tagger's F1 on the tasks that are still unlabelled?"""
    header("Corpus", "Rounds with an interval", "Held", "Mean width")
    rounds = {c: [each for seed in range(3) for each in _kept_reviews(c, seed)] for c in CORPORA}
    for corpus, records in (rounds | {"All": sum(rounds.values(), [])}).items():
        shown = [each for each in records if each["score"]]
        low, high = np.array([each["score"][3:] for each in shown]).T
        true = np.array([each["true"] for each in shown])
        row(
            corpus,
            len(shown),
            f"{np.mean((low <= true) & (true <= high)):.0%}",
            f"{np.mean(high - low):.0f}",
        )


def stopping():
    header("Corpus", "Labelled at the hint", "F1 then", "F1 on everything")
    for corpus in CORPORA:
        last, run = _kept_reviews(corpus, 0)[-1], simulation(f"review/{corpus}", corpus, Plan())
        when = f"{last['tasks'] / len(run.pool):.0%}" if last["stop"] else "no hint"
        row(corpus, when, f"{last['test']:.1f}", f"{run.full_f1:.1f}")


def cost():
    """Mean F1 over the five budgets."""
    header("Corpus", "No random share", LIVE_AUDIT_SHARE)
    for corpus in CORPORA:
        both = (
            default_curves(corpus, ["coverage"], **m)
            for m in ({}, {"audit_share": LIVE_AUDIT_SHARE})
        )
        row(
            corpus,
            *(spread(each["coverage"].f1_at("tokens", BUDGETS).mean(axis=1)) for each in both),
        )


def commonest(pool, count):
    phrases = Counter(e.document.text[s.start : s.end] for e in pool for s in e.spans)
    return [phrase for phrase, _ in phrases.most_common(count)]


def terms():
    """The pool's 20 commonest diseases."""
    plan, pool = Plan(tokens=(500, 2000)), read(SPLITS["NCBI"][0])
    header("Terms", *plan.tokens)
    for count in (0, 20):
        listed = {labels_in(pool)[0]: commonest(pool, count)}
        runs = simulation(f"review/terms-{count}", "NCBI", plan, terms=listed)
        row(
            count,
            *map(spread, curves(runs, ["coverage"], 5)["coverage"].f1_at("tokens", plan.tokens).T),
        )


def _collapses(corpus, seed):
    """Over a growing project's rounds: false alarms, and the ruins that are caught."""
    run = simulation(f"review/{corpus}", corpus, Plan())
    rng = np.random.default_rng(seed)
    chosen, sound, alarms, caught = rng.permutation(len(run.pool))[:20], None, [], []

    def compared(tagger):
        unseen = rng.permutation(np.setdiff1d(range(len(run.pool)), chosen[: sound[1]]))
        texts = np.array(first_chunk(unseen, COMPARED_TOKENS, run.tasks.lengths.item))
        return compare(sound[0], tagger, run.tasks.take(texts))

    while len(chosen) < 500:
        dataset, size = run.dataset(chosen), round(0.4 * len(chosen))
        tagger, ranking = learning.run_round(dataset, run.method, seed=seed, batch=size)[:2]
        found = sound and compared(tagger)
        alarms += [found.collapsed] if found else []
        if not found or found.is_sound(len(chosen) / sound[1]):
            sound = tagger, len(chosen)
        ruin = run.dataset(np.concatenate([chosen, rng.permutation(ranking)[: 3 * len(chosen)]]))
        ruin.allowed[len(dataset.allowed) :] = np.arange(ruin.allowed.shape[1]) == 0
        caught.append(compared(learning.train(ruin, run.method, seed=seed)).collapsed)
        chosen = np.concatenate([chosen, ranking[:size]])
    return sum(alarms), len(alarms), sum(caught), len(caught)


def collapses():
    """A ruin is three times as many tasks as are labelled, all submitted with no span."""
    header("Corpus", "False alarms", "Ruins caught")
    for corpus in CORPORA:
        runs = [kept(f"review/ruin-{corpus}-{n}", partial(_collapses, corpus, n)) for n in (0, 1)]
        counts = np.sum(runs, axis=0)
        row(corpus, "{} of {}".format(*counts[:2]), "{} of {}".format(*counts[2:]))


if __name__ == "__main__":
    run_parts(intervals, stopping, cost, terms, collapses)
