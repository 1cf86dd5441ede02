"""The labels for a corpus's F1, and the tagger's own score: python -m benchmarks.corpus [PART]...

Choices were made on the development splits, with other seeds.
"""

import os
from functools import cache

import numpy as np

from benchmarks.common import SPLITS, header, read, row, run_parts, simulation
from nextspan.core import trimmed
from nextspan.core.scores import counts_by_label, overall
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.evaluation.error_estimate import Errors
from nextspan.evaluation.intervals import quality
from nextspan.settings import LIVE_AUDIT_SHARE
from nextspan.simulation.curves import Curves
from nextspan.simulation.lead import Lead
from nextspan.simulation.plan import Plan
from nextspan.simulation.runner import Simulation

CORPORA = ("CoNLL", "NCBI", "BC5CDR", "JNLPBA", "WNUT-17")
SEEDS = int(os.environ.get("SEEDS") or 3)
TAGGER = os.environ.get("TAGGER") or "deep"
TARGETS = (95, 98)


class ToTheEnd(Simulation):
    """Goes on until the last target is truly reached."""

    def _round(self, run, method):
        share = super()._round(run, method)
        run.finished |= run.rounds[-1]["corpus"]["true"] >= TARGETS[-1]
        return share


class SlowerLate(Plan):
    """As `growing`, but no batch is larger than `batch`."""

    def next_batch(self, round_, labelled):
        return min(super().next_batch(round_, labelled), self.batch)


def _pool(corpus):
    return read(SPLITS[corpus][0])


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
def _runs():
    """Seed by seed, so that a stopped benchmark has every corpus."""
    runs = [[_simulation(c).run("coverage", seed) for c in CORPORA] for seed in range(SEEDS)]
    return dict(zip(CORPORA, zip(*runs, strict=True), strict=True))


def _tokens(corpus):
    return sum(len(each.document) for each in _pool(corpus))


def needed():
    """The share of the tokens for each target, without random order beside it."""
    header("Corpus", *(f"F1 {target}" for target in TARGETS))
    found = {
        corpus: [Curves("", runs).share_for(target, _tokens(corpus)) for target in TARGETS]
        for corpus, runs in _runs().items()
    }
    for corpus, own in (found | {"Mean": np.mean([*found.values()], axis=0)}).items():
        row(corpus, *(f"{share:.0%}" for share in own))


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
            counts.append(
                overall(counts_by_label([trimmed(self.pool[t]) for t in spans], spans.values()))
            )
        lead = Lead(run, self.work, dataset, self.method, ahead, self._as_labelled(run))
        ours = lead.estimate.pool.errors.plus(Errors.known(counts[0])).score()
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
    run_parts(needed, shares, tagger)
