"""The stated F1 and the minutes, with annotators who err: python -m benchmarks.people [PART]...

With DEV=1 it runs on the development splits, on which the estimate was tuned. CORPUS, SEEDS and
ANNOTATORS choose some of the runs, so that several processes can share them.
"""

import os
import tempfile
from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np

from benchmarks import crowd
from benchmarks.common import header, kept, read, row, run_parts, served_on, simulation
from nextspan.core import Example, Labels, first_chunk
from nextspan.core.labels import labels_in
from nextspan.evaluation.advice import Advice, Targets
from nextspan.importing.configs import label_config
from nextspan.service.context import Context
from nextspan.service.store import Rulings
from nextspan.settings import LIVE_AUDIT_SHARE
from nextspan.simulation.annotator import is_second_right
from nextspan.simulation.passages import PassageSimulation
from nextspan.simulation.plan import Plan
from nextspan.simulation.run import COSTS
from nextspan.simulation.runner import Simulation
from tests.support.audits import ServedWithAudits
from tests.support.scoring import f1_of
from tests.support.studio import region

IS_DEV = bool(os.environ.get("DEV"))
# The file that is reported, and the development split.
FILES = {
    "NCBI": ("ncbi-disease/train.tsv", "ncbi-disease/devel.tsv"),
    "CoNLL": ("conll2003/eng.train", "conll2003/eng.train"),
    "BC5CDR": ("bc5cdr/train.tsv", "bc5cdr/devel.tsv"),
    "CRAFT": ("craft/train.jsonl", "craft/dev.jsonl"),
    "CUAD": ("cuad/train.jsonl", "cuad/dev.jsonl"),
}
IN_PASSAGES = ("CRAFT", "CUAD")
CORPORA = (os.environ.get("CORPUS") or ",".join(FILES)).split(",")
SEEDS = [int(seed) for seed in (os.environ.get("SEEDS") or "0,1,2").split(",")]
ANNOTATORS = list(product((0.0, 0.1, 0.2, 0.5), (0.0, 0.05)))
if chosen := os.environ.get("ANNOTATORS"):
    ANNOTATORS = [ANNOTATORS[int(number)] for number in chosen.split(",")]
TARGETS = (95, 98)
GIVING_UP = 0.75  # of the minutes for labelling everything unaided
TOKENS = 45_000 if IS_DEV else 60_000
LONGEST_CONTRACT = 12_000  # tokens, so that a pool has several


@cache
def pool_of(corpus):
    examples = read(FILES[corpus][IS_DEV])
    if corpus == "CoNLL" and IS_DEV:
        examples = examples[7000:]
    if corpus == "CUAD":
        examples = [each for each in examples if len(each.document) < LONGEST_CONTRACT]
    return first_chunk(examples, TOKENS, lambda example: len(example.document))


def true_f1(truth, spans):
    return f1_of([each.spans for each in truth], [[s._asdict() for s in own] for own in spans])


def to_both_targets(kind):
    class ToBothTargets(kind):
        """Goes on to the second target once the first is said to be reached.

        It gives up once the first is truly reached, and little time is left to save. On CUAD,
        too many clauses have a wrong edge for either to be reached early, so it stops sooner.
        """

        def _advice(self, run, lead):
            claims = {f1 for record in run.rounds for f1 in record["corpus"]["claims"]}
            self.claims = []
            for target in (target for target in TARGETS if target not in claims):
                advice = lead.advice(Targets(target))
                if advice.action != "stop":
                    break
                self.claims.append(target)
            has_reached = bool(run.rounds) and run.rounds[-1]["corpus"]["true"] >= TARGETS[0]
            is_too_slow = has_reached and self.work.seconds / 60 > GIVING_UP * unaided_minutes(self)
            return replace(advice, action="stop") if is_too_slow else advice

        def _corpus(self, run, tagger, ahead):
            spans = self.corpus_spans(run, tagger, ahead)
            return {"true": true_f1(self.documents, spans), "claims": self.claims}

    return ToBothTargets


def unaided_minutes(runs):
    return sum(COSTS.unaided(len(each.document), len(each.spans)) for each in runs.pool) / 60


def simulation_of(name, corpus, annotator, kind=to_both_targets, **plan):
    pool = pool_of(corpus)
    accept, slip = annotator
    test = [Example(pool[0].document.passage(0, 40), Labels())]
    return simulation(
        f"people{'-dev' * IS_DEV}/{name}-{corpus}-{accept}-{slip}",
        (pool, test),
        Plan(accept=accept, slip=slip, corpus_f1=TARGETS[0], **plan),
        kind(PassageSimulation if corpus in IN_PASSAGES else Simulation),
        audit_share=LIVE_AUDIT_SHARE,
    )


@cache
def all_rounds():
    """By corpus, annotator and seed. Each round also has its share of all the unaided minutes."""
    found = {}
    for seed, annotator, corpus in product(SEEDS, ANNOTATORS, CORPORA):

        def rounds(seed=seed, annotator=annotator, corpus=corpus):
            budget = (TOKENS // 2,) if corpus == "CUAD" else ()
            runs = simulation_of("targets", corpus, annotator, tokens=budget)
            records = runs.run("coverage", seed).rounds
            return [r | {"share": r["minutes"] / unaided_minutes(runs)} for r in records]

        name = f"people{'-dev' * IS_DEV}/{corpus}-{annotator[0]}-{annotator[1]}-{seed}"
        found[corpus, annotator, seed] = kept(name, rounds)
    return found


def groups():
    """The runs of each corpus, of each annotator, and all."""
    runs = all_rounds()
    for corpus in CORPORA:
        yield corpus, [own for key, own in runs.items() if key[0] == corpus]
    for accept, slip in ANNOTATORS:
        name = f"Keeps {accept:.0%}, slips on {slip:.0%}"
        yield name, [own for key, own in runs.items() if key[1] == (accept, slip)]
    yield "All", list(runs.values())


def intervals():
    header("Runs", "Rounds", "Held", "Wholly above it", "Held, after an audit", "Claims", "False")
    for name, runs in groups():
        stated = [r for rounds in runs for r in rounds if "low" in r["corpus"]]
        low, true, high = np.array(
            [[r["corpus"][key] for key in ("low", "true", "high")] for r in stated]
        ).T
        held = (low <= true + 1e-9) & (true <= high + 1e-9)
        is_audited = np.array([r["audited_tokens"] > 0 for r in stated])
        shares = held.mean(), np.mean(low > true + 1e-9), held[is_audited].mean()
        claims = [r["corpus"]["true"] < f1 for r in stated for f1 in r["corpus"]["claims"]]
        row(name, len(stated), *(f"{share:.0%}" for share in shares), len(claims), sum(claims))


def _minutes_to_the_target(rounds):
    """To a true F1 95, interpolated, and to the claim that it is reached. NaN if never."""
    spent = [r["minutes"] for r in rounds]
    f1 = np.maximum.accumulate([r["corpus"]["true"] for r in rounds])
    claims = (r["minutes"] for r in rounds if TARGETS[0] in r["corpus"]["claims"])
    return np.interp(TARGETS[0], f1, spent, right=np.nan), next(claims, np.nan)


def minutes():
    """Each cell has the minutes to a true F1 95, and those until it is confirmed."""
    runs = all_rounds()
    header("Annotator", *CORPORA)
    firsts = (runs[corpus, ANNOTATORS[0], SEEDS[0]][0] for corpus in CORPORA)
    row("Everything, unaided", *(round(r["minutes"] / r["share"]) for r in firsts))
    for annotator in ANNOTATORS:
        cells = []
        for corpus in CORPORA:
            both = [_minutes_to_the_target(runs[corpus, annotator, seed]) for seed in SEEDS]
            cells.append("{:.0f} ({:.0f})".format(*np.mean(both, axis=0)).replace("nan", "never"))
        row("Keeps {:.0%}, slips on {:.0%}".format(*annotator), *cells)


def _audited_near_97(corpus, annotator, seed):
    """Label until the true F1 is near 97, audit 100 items, and rank the others for rereading."""
    outcome = {}

    def with_one_audit(kind):
        class WithOneAudit(kind):
            def _advice(self, run, lead):
                if run.audits:
                    lead.cross_validate()
                    outcome.update(_errors_found(self, run, lead))
                    return Advice("stop")
                true = true_f1(self.documents, self.corpus_spans(run, self.tagger, self.ahead))
                is_late = self.tasks.lengths[run.chosen].sum() > 0.5 * TOKENS
                return Advice("audit", 100) if true > 96 or is_late else Advice()

            def _predict_pool(self, run, dataset, tagger):
                self.tagger, self.ahead = tagger, super()._predict_pool(run, dataset, tagger)
                return self.ahead

        return WithOneAudit

    run = simulation_of("audit", corpus, annotator, with_one_audit).run("coverage", seed)
    return outcome | run.rounds[-1]["corpus"]


def _errors_found(runs, run, lead):
    """The errors in people's labels, and those in the first 30% of their tokens to be reread."""
    tasks = [run.chosen[draw.place] for draw in lead.auditor().likeliest_errors()]
    sides = ((runs.pool[task].spans, runs.work.final(task).spans) for task in tasks)
    errors = np.array(
        [len({s[:3] for s in true} ^ {s[:3] for s in given}) for true, given in sides]
    )
    tokens = np.cumsum(runs.tasks.lengths[tasks])
    return {"errors": int(errors.sum()), "found": int(errors[tokens <= 0.3 * tokens[-1]].sum())}


def audits():
    header(
        "Corpus", "Keeps", "True F1", "Width after 100 items", "Kept errors in 30% of the tokens"
    )
    for corpus, accept in product((c for c in CORPORA if c != "CUAD"), (0.0, 0.2)):
        runs = [
            kept(
                f"people{'-dev' * IS_DEV}/audit-{corpus}-{accept}-{seed}",
                partial(_audited_near_97, corpus, (accept, 0.0), seed),
            )
            for seed in SEEDS
        ]
        true, width = np.mean([(r["true"], r["high"] - r["low"]) for r in runs], axis=0)
        errors, found = np.sum([(r["errors"], r["found"]) for r in runs], axis=0)
        share = f"{found / errors:.0%} of {errors}" if errors else ""
        row(corpus, f"{accept:.0%}", f"{true:.1f}", f"{width:.1f}", share)


def _crowd(seed):
    """The live code. Half of the sentences have one worker's answer, and others read the audit."""
    truth, answers = read("crowd/truth.txt"), crowd.worker_spans()
    rng = np.random.default_rng(seed)
    stages = {}

    def result(spans):
        return [region(*span.key) for span in spans]

    def note(stage):
        stated = served.settle("aggregate", "round", "review")["corpus"]
        lines = list(served.corpus().values())
        true = f1_of([each.spans for each in truth], [line["spans"] for line in lines])
        stages[stage] = [true, stated["f1"], stated["low"], stated["high"]]

    with tempfile.TemporaryDirectory() as folder:
        config = label_config(labels_in(truth))
        served = served_on(folder, truth, kind=ServedWithAudits, tagger="quick", config=config)
        for number in rng.permutation(len(truth))[: len(truth) // 2].tolist():
            worker = int(rng.choice(list(answers[number])))
            served.studio.annotate(
                number + 1, result(answers[number].pop(worker)), completed_by=worker
            )
        note("No audit")
        served.draw_audit(200)
        for task in served.unread():
            if others := answers[task["data"]["source_task"] - 1]:
                worker = int(rng.choice(list(others)))
                served.audit.annotate(task["id"], result(others[worker]), completed_by=worker)
        note("Read by other workers")
        data = Context(served.project, served.settings).load_data()
        with Rulings.editing(served.project) as rulings:
            for id, second in data.second_readings.items():
                places = second.differences(data.before_audits[id])
                rulings.differences[id] = {p.key: is_second_right(p, truth[id - 1]) for p in places}
        note("Settled by the expert labels")
    return stages


def real_answers():
    header("Stage", "Seed", "True F1", "Stated", "Low", "High")
    for seed in SEEDS:
        for stage, figures in kept(f"people/crowd-{seed}", partial(_crowd, seed)).items():
            row(stage, seed, *(f"{figure:.1f}" for figure in figures))


if __name__ == "__main__":
    run_parts(intervals, minutes, audits, real_answers)
