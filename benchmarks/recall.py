"""The stated recall, and what a threshold covers: python -m benchmarks.recall [PART]...

CORPUS and SEEDS choose some of the runs, so that several processes can share them.
"""

import os
import re
import tempfile
from collections import Counter
from dataclasses import asdict, replace
from functools import partial
from itertools import combinations, product

import numpy as np
from pydantic import TypeAdapter

import nextspan
from benchmarks.common import (
    SPLITS,
    corpus_path,
    header,
    kept,
    read,
    row,
    run_parts,
    served_on,
    simulation,
)
from nextspan.active import learning
from nextspan.core import Example, Labels, Span, first_chunk, labels_in, overall, overlap
from nextspan.evaluation.advice import Advice
from nextspan.evaluation.recall import RecallEstimate
from nextspan.evaluation.recall_evidence import WordCounts
from nextspan.importing.configs import label_config
from nextspan.inference.stand_ins import redact
from nextspan.inference.thresholds import Thresholds
from nextspan.models.thresholds import THRESHOLDS, Words
from nextspan.settings import LIVE_AUDIT_SHARE
from nextspan.simulation.passages import PassageSimulation
from nextspan.simulation.plan import Plan
from nextspan.simulation.runner import Simulation
from tests.support.scoring import covered_by
from tests.support.standin import lines_of

CORPORA = (os.environ.get("CORPUS") or "tab,meddocan,CoNLL").split(",")
SEEDS = [int(seed) for seed in os.environ["SEEDS"].split(",")] if "SEEDS" in os.environ else None
RUNS = 16  # of each corpus
TARGETS = (None, 95, 98, 99)
# The runs take turns with these: the share of the tokens to label, and the annotator's habits.
SHARES = (0.1, 0.2)
ANNOTATORS = ((0.0, 0.0), (0.0, 0.0), (0.2, 0.0), (0.2, 0.02))
AUDITED = 50


def shuffled(examples, seed):
    return [examples[n] for n in np.random.default_rng(seed).permutation(len(examples))]


def in_a_row(examples, tokens, seed):
    """Sentences that follow one another, so that names repeat as they do in articles."""
    start = np.random.default_rng(seed).integers(len(examples) // 2)
    return first_chunk(examples[start:], tokens, lambda example: len(example.document))


def texts_of(corpus, seed):
    """A pool, and new texts."""
    if corpus == "tab":
        judgments = shuffled(read("tab/train.jsonl"), seed)
        return judgments[:48], judgments[48:]
    if corpus == "meddocan":
        cases = shuffled(read("meddocan/train.jsonl"), seed)
        return cases[:100], shuffled(read("meddocan/dev.jsonl"), seed)[:50]
    pool = in_a_row(read("conll2003/eng.train"), 45_000, seed)
    return pool, in_a_row(read("conll2003/eng.testa"), 15_000, seed)


def simulation_of(name, corpus, pool, plan, kind=lambda base: base):
    return simulation(
        f"recall/{name}",
        (pool, [Example(pool[0].document.passage(0, 40), Labels())]),
        plan,
        kind(Simulation if corpus == "CoNLL" else PassageSimulation),
        tagger="quick" if corpus == "CoNLL" else "dense",
        audit_share=LIVE_AUDIT_SHARE,
    )


def by_threshold(truth, spans):
    """The true recall at each threshold, of all labels and of each. Spans have their scores."""
    least = [covered_by(e.document.text, e.spans, own) for e, own in zip(truth, spans, strict=True)]
    scores = np.concatenate(least)
    labels = np.array([span.label for example in truth for span in example.spans])
    parts = {"": scores} | {label: scores[labels == label] for label in set(labels.tolist())}
    return {name: [100 * np.mean(part >= t) for t in THRESHOLDS] for name, part in parts.items()}


def scored(sure, uncertain):
    return [
        [(span.start, span.end, np.inf) for span in spans]
        + [(word.start, word.end, word.score) for word in words]
        for spans, words in zip(sure, uncertain, strict=True)
    ]


def with_one_audit(base, tokens, new):
    class WithOneAudit(base):
        """Labels so many tokens, audits once, and only then states the recall."""

        def _advice(self, run, lead):
            if run.audits:
                return Advice("stop")
            is_done = self._cost(run)[0] >= tokens and lead.estimate
            return Advice("audit", AUDITED) if is_done else Advice()

        def _corpus(self, run, tagger, ahead):
            return {}

        def _recall(self, run, tagger, lead):
            if not run.audits:
                return {}
            sure = self.covering_spans(run, tagger, None)
            every = self.covering_spans(run, tagger, THRESHOLDS[-1])
            uncertain = [spans[len(own) :] for spans, own in zip(every, sure, strict=True)]
            segmented = [example.segmented(self.method.spec.segmenter) for example in new]
            words = Words.by(tagger, self._batch(segmented))
            corpus, new_texts = lead.recall
            of_file = RecallEstimate(new_texts.evidence, len(new), WordCounts.of(words))
            in_new = by_threshold(new, scored(words.spans, words.uncertain()))
            return {
                "corpus": [asdict(corpus), by_threshold(self.documents, scored(sure, uncertain))],
                "new texts": [asdict(new_texts), in_new],
                "a file": [asdict(of_file), in_new],
            }

    return WithOneAudit


def one_run(corpus, seed):
    pool, new = texts_of(corpus, seed)
    tokens = int(SHARES[seed % 2] * sum(len(example.document) for example in pool))
    accept, slip = ANNOTATORS[seed // 2 % len(ANNOTATORS)]
    plan = Plan(tokens=(tokens, 10 * tokens), accept=accept, slip=slip, corpus_recall=99)
    runs = simulation_of(
        f"{corpus}-{seed}", corpus, pool, plan, lambda base: with_one_audit(base, tokens, new)
    )
    return runs.run("coverage", seed).rounds[-1]["recall"]


def limits():
    """How often the stated limit holds. Each run is asked for every target."""
    outcomes = {}
    for seed, corpus in product(SEEDS or range(RUNS), CORPORA):
        parts = kept(f"recall/limits-{corpus}-{seed}", lambda c=corpus, s=seed: one_run(c, s))
        for (part, (stored, truth)), target in product(parts.items(), TARGETS):
            estimate = TypeAdapter(RecallEstimate).validate_python(stored)
            stated = estimate.for_target(target)
            if part == "a file":  # the threshold travels with the tagger
                general = TypeAdapter(RecallEstimate).validate_python(parts["new texts"][0])
                chosen = general.step_for(target)
                stated = estimate.at(chosen).no_surer_than(general.at(chosen))
            step = THRESHOLDS.tolist().index(stated.threshold or np.inf)
            of_labels = [
                truth[label][step] >= figures.low
                for label, figures in stated.labels.items()
                if figures.low is not None and label in truth
            ]
            outcome = truth[""][step] - stated.low, truth[""][step] - stated.value, of_labels
            for name in (corpus, "All"):
                outcomes.setdefault((part, name), []).append(outcome)
    header("Of", "Corpus", "Runs", "Holds", "Holds by label", "Below the truth by", "Value's error")
    for (part, corpus), listed in sorted(outcomes.items()):
        margins, errors, of_labels = zip(*listed, strict=True)
        held = np.mean(np.array(margins) >= 0), np.mean(np.concatenate(of_labels))
        gaps = f"{np.median(margins):.1f}", f"{-np.median(errors):+.1f}"
        row(part, corpus, len(listed) // len(TARGETS), *(f"{share:.0%}" for share in held), *gaps)


class SmallBatches(Plan):
    """A live project is advised after every few labels, so it does not overshoot its target."""

    def next_batch(self, round_, labelled):
        return min(super().next_batch(round_, labelled), 120)


def reading():
    """The share of meddocan's tokens that are read until a recall of 99 is confirmed."""
    pool = read("meddocan/train.jsonl")
    tokens = sum(len(example.document) for example in pool)
    header("Seed", "Labelled", "Read in all", "Stated", "True", "Other words hidden", "Confirmed")
    for seed in SEEDS or range(3):
        plan = SmallBatches(tokens=(tokens // 3,), corpus_recall=99)
        runs = simulation_of("reading", "meddocan", pool, plan)
        run = runs.run("coverage", seed)
        twice = sum(len(runs.pool[int(task)].document) for task in run.read_twice)
        last = run.rounds[-1]
        recall = last["recall"]
        shares = last["tokens"] / tokens, (last["tokens"] + twice) / tokens
        figures = recall["low"], recall["true"], recall["other_words_hidden"]
        cells = *(f"{share:.1%}" for share in shares), *(f"{figure:.1f}" for figure in figures)
        row(seed, *cells, "yes" if last["advice"] == "stop" else "no")


def new_cases(corpus):
    """The labelled texts, and the new ones with their records."""
    if corpus == "tab":
        return read("tab/train.jsonl")[:48], lines_of(corpus_path("tab/train.jsonl"))[48:]
    return read("meddocan/train.jsonl")[:50], lines_of(corpus_path("meddocan/dev.jsonl"))


def outcome(records, tagged):
    """The percentages covered: of all spans, of the direct identifiers, and of the other words."""
    covered, direct, hidden = [], [], []
    for record, spans in zip(records, tagged, strict=True):
        text = record["text"]
        gold = [(span["start"], span["end"]) for span in record["spans"]]
        ours = [(span["start"], span["end"], 1) for span in spans]
        covered += (scores := [score > 0 for score in covered_by(text, gold, ours)])
        kinds = (span.get("identifier") for span in record["spans"])
        direct += [score for score, kind in zip(scores, kinds, strict=True) if kind == "DIRECT"]
        for word in re.finditer(r"[^\W_]+", text):
            if not any(overlap(word.span(), span) for span in gold):
                hidden.append(any(overlap(word.span(), span) for span in ours))
    of_direct = f"{sum(direct)} of {len(direct)}" if direct else ""
    return f"{100 * np.mean(covered):.1f}", of_direct, f"{100 * np.mean(hidden):.2f}"


def exported(corpus):
    """Label a project, export it, and tag the new texts as `nextspan tag` does."""
    labelled, records = new_cases(corpus)
    config = label_config(labels_in(labelled))
    tagger = "deep" if corpus == "tab" else "dense"  # the first is what `dense` grows into there
    with tempfile.TemporaryDirectory() as folder:
        served = served_on(folder, labelled, labelled=len(labelled), config=config, tagger=tagger)
        served.settle()
        _, out = served.export(everything=False)
        stated = Thresholds.read(out / "tagger").estimate.for_target(99)
        spans = nextspan.load(out).tag([record["text"] for record in records], recall=99)
    return stated.low, spans


def new_texts():
    header("Corpus", "Spans", "Stated", "Covered", "Direct identifiers", "Other words hidden")
    for corpus in (corpus for corpus in CORPORA if corpus != "CoNLL"):
        _, records = new_cases(corpus)
        low, tagged = kept(f"recall/new-{corpus}", partial(exported, corpus))
        plain = [[span for span in spans if "for_recall" not in span] for spans in tagged]
        row(corpus, "`tag`", "", *outcome(records, plain))
        row(corpus, "`tag --recall 99`", f"{low:.1f}", *outcome(records, tagged))


def presidio():
    """Presidio's own recognisers on the same judgments. It needs spaCy's `en_core_web_lg`."""
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.nlp_engine import NerModelConfiguration, SpacyNlpEngine

    _, records = new_cases("tab")
    models = [{"lang_code": "en", "model_name": "en_core_web_lg"}]
    header("Presidio", "Covered", "Direct identifiers", "Other words hidden")
    with_organisations = SpacyNlpEngine(models, NerModelConfiguration(labels_to_ignore=[]))
    for name, engine in (("As installed", None), ("With organisations", with_organisations)):
        analyzer = AnalyzerEngine(nlp_engine=engine)
        results = (analyzer.analyze(record["text"], "en") for record in records)
        row(name, *outcome(records, [[span.to_dict() for span in spans] for spans in results]))


def exact():
    """The F1 on meddocan's `dev`, from all of its training cases."""
    both = read("meddocan/train.jsonl"), read("meddocan/dev.jsonl")
    print(f"Exact F1: {simulation('recall/exact', both, Plan(), tagger='dense').full_f1:.1f}")


def spreading():
    """Exact F1 with and without the votes for a name's repeats, from 16,000 labelled tokens."""
    judgments = read("tab/train.jsonl")
    corpora = {
        "TAB": (judgments[:48], judgments[48:]),
        "MEDDOCAN": (read("meddocan/train.jsonl"), read("meddocan/dev.jsonl")),
        "NCBI abstracts": (read("ncbi-abstracts/train.jsonl"), read("ncbi-abstracts/test.jsonl")),
    }
    corpora |= {name: map(read, SPLITS[name]) for name in list(SPLITS)[:5]}
    header("Corpus", "Without", "With")
    for name, (pool, test) in corpora.items():
        labelled = first_chunk(shuffled(pool, 0), 16_000, lambda example: len(example.document))
        runs = simulation(f"recall/spreading-{name}", (labelled, test), Plan())
        tagger = learning.train(runs.dataset(np.arange(len(labelled))), runs.method, seed=0)
        without = replace(tagger, crfs=[replace(crf, spreading=()) for crf in tagger.crfs])
        row(name, *(f"{overall(runs.score(model)).f1:.1f}" for model in (without, tagger)))


def stand_ins():
    """Whether two mentions of people in a judgment share a stand-in, as they share an entity."""
    pairs = Counter()
    for record in lines_of(corpus_path("tab/train.jsonl")):
        people = [span for span in record["spans"] if span["label"] == "PERSON"]
        spans = [Span(span["start"], span["end"], span["label"]) for span in people]
        originals = redact(record["text"], spans).originals
        stand_in = {text: name for name, texts in originals.items() for text in texts}
        named = [(stand_in.get(record["text"][s["start"] : s["end"]]), s["entity"]) for s in people]
        pairs.update((a[0] == b[0], a[1] == b[1]) for a, b in combinations(named, 2))
    print(f"One person: {pairs[True, True]} pairs share a stand-in, {pairs[False, True]} do not.")
    print(f"Two people: {pairs[True, False]} pairs share a stand-in, {pairs[False, False]} do not.")


if __name__ == "__main__":
    run_parts(new_texts, presidio, exact, spreading, stand_ins, limits, reading)
