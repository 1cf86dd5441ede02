"""The whole corpus's F1, as it is and as it is stated: python -m benchmarks.corpus [PART]...

Choices were made on the development splits, with other seeds.
"""

import os
from functools import cache

import numpy as np

from benchmarks.common import SPLITS, header, read, row, run_parts, simulation
from nextspan.core.scores import counts_by_label, overall
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.evaluation.intervals import quality
from nextspan.settings import LIVE_AUDIT_SHARE
from nextspan.simulation.curves import Curves
from nextspan.simulation.plan import Plan
from nextspan.simulation.runner import Simulation

CORPORA = ("CoNLL", "NCBI", "BC5CDR", "JNLPBA", "WNUT-17")
# The estimate was not tuned on any split of these corpora.
UNSEEN = {
    "Restaurants": "semeval14-restaurants/train.jsonl",
    "Spanish": "conll2002/esp.testa",
}
SEEDS = int(os.environ.get("SEEDS") or 3)
TAGGER = os.environ.get("TAGGER") or "deep"
TARGETS = (95, 98)


class ToTheEnd(Simulation):
    """Goes on until a fifth is labelled and the last target is said to be reached."""

    def _round(self, run, method):
        share, last = super()._round(run, method), run.rounds[-1]
        level = last["corpus"].get("true" if run.strategy == "RS" else "sure", 0)
        run.finished |= level >= TARGETS[-1] and last["tokens"] > len(self.tasks.words) / 5
        return share


class SlowerLate(Plan):
    """As `growing`, but no batch is larger than `batch`."""

    def next_batch(self, round_, labelled):
        return min(super().next_batch(round_, labelled), self.batch)


def _pool(corpus):
    return read(UNSEEN.get(corpus) or SPLITS[corpus][0])


@cache
def _simulation(corpus):
    pool = _pool(corpus)
    plan = SlowerLate(batch=len(pool) // 7)
    return simulation(
        f"corpus/{corpus}-{TAGGER}",
        (pool, pool[:5]),
        plan,
        ToTheEnd,
        audit_share=LIVE_AUDIT_SHARE,
        tagger=TAGGER,
    )


@cache
def _runs(corpora=CORPORA):
    """Seed by seed, so that a stopped benchmark has every corpus."""
    runs = [[_simulation(c).run("coverage", seed) for c in corpora] for seed in range(SEEDS)]
    return dict(zip(corpora, zip(*runs, strict=True), strict=True))


def _tokens(corpus):
    return sum(len(each.document) for each in _pool(corpus))


def intervals(corpora=CORPORA):
    header(
        "Corpus", "Rounds", "Held", "Too high", "Stated less true", "Width with a fifth labelled"
    )
    found = {}
    for corpus, runs in _runs(corpora).items():
        late = (
            r
            for run in runs
            for r in run.rounds
            if r["sentences"] >= 100 and r["tokens"] < _tokens(corpus)
        )
        figures = np.array(
            [[r["corpus"].get(k, np.nan) for k in ("low", "true", "high", "f1")] for r in late]
        )
        low, high = (
            Curves("", runs).corpus_at([_tokens(corpus) / 5], k)[0] for k in ("low", "high")
        )
        found[corpus] = figures, high - low
    found["All"] = (
        np.vstack([f for f, _ in found.values()]),
        np.mean([w for _, w in found.values()]),
    )
    for corpus, (figures, width) in found.items():
        low, true, high, stated = figures.T
        held = np.mean((low <= true) & (true <= high))
        shares = f"{held:.0%}", f"{np.mean(low > true):.0%}"
        row(corpus, len(true), *shares, f"{np.nanmean(stated - true):+.1f}", f"{width:.1f}")


def needed():
    """The share of the tokens for each target, without random order beside it."""
    header("Corpus", *(f"F1 {target}" for target in TARGETS))
    found = {
        corpus: [Curves("", runs).share_for(target, _tokens(corpus)) for target in TARGETS]
        for corpus, runs in _runs().items()
    }
    for corpus, own in (found | {"Mean": np.mean([*found.values()], axis=0)}).items():
        row(corpus, *(f"{share:.0%}" for share in own))


def _claims(runs, target):
    """For each run: whether its first claim was true, and its tokens over the least that do."""
    for run in runs:
        claim = next(r for r in run.rounds if r["corpus"].get("sure", 0) >= target)
        spent, true = np.array([(r["tokens"], r["corpus"]["true"]) for r in run.rounds]).T
        first = next((r for r in run.rounds if r["corpus"]["true"] >= target), claim)
        between = np.interp(target, np.maximum.accumulate(true), spent)
        yield (
            claim["corpus"]["true"] >= target,
            claim["tokens"] / first["tokens"],
            claim["tokens"] / between,
        )


def targets(corpora=CORPORA):
    """Lateness is against the first round that had reached it, and against the curve between."""
    header("Corpus", "Target", "True", "Late, by rounds", "Late, on the curve")
    for target in TARGETS:
        found = {corpus: [*_claims(runs, target)] for corpus, runs in _runs(corpora).items()}
        for corpus, claims in (found | {"All": sum(found.values(), [])}).items():
            true, *late = np.array(claims).T
            row(
                corpus,
                target,
                f"{true.sum():.0f} of {len(true)}",
                *(f"{x.mean():.2f}" for x in late),
            )


def unseen():
    intervals(tuple(UNSEEN))
    targets(tuple(UNSEEN))


def looks():
    """A look after every ten tasks, on 1,000 sentences of each corpus but CoNLL."""
    claims = []
    for corpus in CORPORA[1:]:
        pool = read(SPLITS[corpus][0])[:1000]
        runs = simulation(
            f"corpus/looks-{corpus}", (pool, pool[:5]), Plan("fixed", 10), ToTheEnd, audit_share=0.1
        )
        claims += [
            c
            for target in TARGETS
            for c in _claims([runs.run("coverage", n) for n in range(2)], target)
        ]
    true, late, _ = np.array(claims).T
    print(f"True in {true.sum():.0f} of {len(true)} claims, and {late.mean():.2f} times as late")


def shares():
    """Of the tokens. Random order is run with one seed."""
    header(
        "Corpus", *(f"F1 {target}, {name}" for target in TARGETS for name in ("nextspan", "random"))
    )
    found = {}
    for corpus, runs in _runs().items():
        both = Curves("", runs), Curves("", [_simulation(corpus).run("RS", 0)])
        found[corpus] = [each.share_for(t, _tokens(corpus)) for t in TARGETS for each in both]
    for corpus, own in (found | {"Mean": np.mean([*found.values()], axis=0)}).items():
        row(corpus, *(f"{share:.0%}" for share in own))


class AtTheLast(Simulation):
    """Scores the tagger in its last round: from the draws alone, and as the dashboard does."""

    def _corpus(self, run, tagger, ahead):
        if len(run.chosen) < self.plan.sentences:
            return {}
        dataset = self.dataset(np.array(run.chosen))
        folds, counts = CrossValidation(dataset, self.method), []
        drawn = [task for task in run.draws["drawn"] if task in run.chosen]
        predictions = folds.predictions(np.array(drawn))
        plain = quality(
            [self.pool[t] for t in drawn], [predictions[t].spans for t in drawn], dataset.labels
        )
        crossed = {task: each.spans for task, each in folds.predictions(dataset.labelled).items()}
        for spans in (
            crossed,
            dict(zip(dataset.pool.tolist(), (e.spans for e in ahead), strict=True)),
        ):
            counts.append(overall(counts_by_label([self._truth[t] for t in spans], spans.values())))
        ours = self.estimate_errors(run, ahead).tagger(counts[0])
        return {
            "true": counts[1].f1,
            "draws": plain.overall and plain.overall[3:],
            "ours": ours[3:],
        }


def tagger():
    """Its own interval at 200 labelled tasks, against its F1 on the tasks still unlabelled."""
    header(
        "Corpus",
        "Runs with one, from the draws alone",
        "Held",
        "Width",
        "Runs with ours",
        "Held",
        "Width",
    )
    found = {}
    for corpus in CORPORA:
        pool = read(SPLITS[corpus][0])
        runs = simulation(
            f"corpus/200-{corpus}",
            (pool, pool[:5]),
            Plan(sentences=200),
            AtTheLast,
            audit_share=0.1,
        )
        found[corpus] = [runs.run("coverage", seed).rounds[-1]["corpus"] for seed in range(4)]
    for corpus, records in (found | {"All": sum(found.values(), [])}).items():
        cells = []
        for kind in ("draws", "ours"):
            shown = np.array([(*r[kind], r["true"]) for r in records if r[kind]]).reshape(-1, 3)
            low, high, true = shown.T
            cells += (
                len(true),
                np.sum((low <= true) & (true <= high)),
                f"{np.mean(high - low):.1f}" if len(true) else "",
            )
        row(corpus, *cells)


if __name__ == "__main__":
    run_parts(intervals, targets, unseen, needed, shares, tagger, looks)
