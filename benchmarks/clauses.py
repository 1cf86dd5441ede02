"""Contracts: their text from PDFs, their clauses, the hunt for a label, and their kind.

    python -m benchmarks.clauses [pdfs scaling taggers passages kinds skills]

SPLIT=dev scores on the development splits, on which everything was tuned.
"""

import json
import multiprocessing
import os
import re
import resource
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pypdfium2
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.common import corpus_path, header, kept, read, row, run_parts, simulation, spread
from nextspan.active import learning
from nextspan.core import Counts, Fact, overall
from nextspan.core.facts import WHOLE_DOCUMENT
from nextspan.formats.documents import read_document
from nextspan.simulation.passages import PassageSimulation
from nextspan.simulation.plan import Plan
from tests.support.scoring import f1_by_overlap

SPLIT = os.environ.get("SPLIT") or "test"
SEEDS = range(int(os.environ.get("SEEDS") or 3))
TAGGER = "dense"
SHARES_READ = (0.01, 0.03, 0.05, 0.075, 0.09, 0.1, 0.11, 0.12, 0.135, 0.15)


def contracts():
    return read("cuad/train.jsonl"), read(f"cuad/{SPLIT}.jsonl")


def pdfs():
    """The clauses that come out of the PDFs whole, white space aside."""
    lines = map(json.loads, corpus_path("cuad/train.jsonl").read_text().splitlines())
    by_file = {line["file"]: line for line in lines}
    whole = []
    for path in sorted(corpus_path("cuad/pdf").iterdir()):
        line = by_file[path.stem]
        text = re.sub(r"\s", "", read_document(path)["text"])
        clauses = (line["text"][span["start"] : span["end"]] for span in line["spans"])
        whole += (re.sub(r"\s", "", clause) in text for clause in clauses)
    print(f"Clauses that come out whole: {sum(whole)} of {len(whole)}")


def _cost_of_reading(path):
    read_document(next(corpus_path("cuad/pdf").glob("Soupman*")))  # loads the libraries
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    started = time.process_time()
    read_document(path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - started, peak / 1000, before / 1000


def scaling():
    """The time and the peak memory for ten times the pages, each in a process of its own."""
    sources = [pypdfium2.PdfDocument(path) for path in sorted(corpus_path("cuad/pdf").iterdir())]
    costs = []
    header("Pages", "Processor seconds", "Peak MB", "MB before the file")
    with tempfile.TemporaryDirectory() as folder:
        for copies in (1, 10):
            joined = pypdfium2.PdfDocument.new()
            for source in sources * copies:
                joined.import_pages(source)
            joined.save(path := Path(folder, f"{copies}.pdf"))
            with multiprocessing.get_context("forkserver").Pool(1) as pool:
                costs.append(pool.apply(_cost_of_reading, [path]))
            row(len(joined), *np.round(costs[-1], 1))
    row("Ratio", *np.round(np.divide(costs[1], costs[0]), 1))


def taggers():
    """The tagger from whole contracts. F1 by overlap is scored by code that is not nextspan's."""
    pool, test = contracts()
    header("Contracts", "Exact F1", "F1 by overlap")
    for count in (20, 70):

        def measure(count=count):
            runs = simulation(
                f"clauses/{SPLIT}-{count}", (pool[:count], test), Plan(), tagger=TAGGER
            )
            tagger = learning.train(runs.dataset(np.arange(count)), runs.method, seed=0)
            truth = [[span.key for span in example.spans] for example in test]
            guessed = [[span.key for span in spans] for spans in tagger.tag(runs.scorer.batch)]
            return overall(runs.score(tagger)).f1, f1_by_overlap(truth, guessed)

        row(count, *np.round(kept(f"clauses/taggers-{SPLIT}-{count}", measure), 1))


def passages():
    """Passages of the 70 contracts, from the labels' names alone, with a tenth drawn at random."""
    pool, test = contracts()
    tokens = sum(len(example.document) for example in pool)
    plan = Plan(tokens=tuple(round(share * tokens) for share in SHARES_READ))
    runs = simulation(
        f"clauses/passages-{SPLIT}",
        (pool, test),
        plan,
        PassageSimulation,
        tagger=TAGGER,
        audit_share=0.1,
    )
    finished = [runs.run("coverage", seed) for seed in SEEDS]
    header("Seed", "Labels within 100 passages", "Passages until all 8", "Read for 90% of clauses")
    for run in finished:
        first = {}
        for number, place in enumerate(run.chosen, 1):
            first = {span.label: number for span in runs.pool[place].spans} | first
        recalls = [Counts(*record["corpus"]["true_by_overlap"]).recall for record in run.rounds]
        enough = [
            r["tokens"] for r, recall in zip(run.rounds, recalls, strict=True) if recall >= 90
        ]
        share = f"{enough[0] / tokens:.1%}" if enough else "more"
        row(run.seed, sum(number <= 100 for number in first.values()), max(first.values()), share)

    header(
        "Read",
        "Clauses in the corpus",
        "Exact: true",
        "Stated",
        "By overlap: true",
        "Stated",
        "On new contracts",
    )
    for share, budget in zip(SHARES_READ, plan.tokens, strict=True):
        records = [next(r for r in run.rounds if r["tokens"] >= budget) for run in finished]
        corpora = [record["corpus"] for record in records]
        true = [Counts(*corpus["true_by_overlap"]) for corpus in corpora]
        row(
            f"{share:.1%}",
            spread([counts.recall for counts in true]),
            spread([corpus["true"] for corpus in corpora]),
            _stated(corpora),
            spread([counts.f1 for counts in true]),
            _stated([corpus.get("by_overlap", {}) for corpus in corpora]),
            spread([Counts(*record["overlap"]).f1 for record in records]),
        )
    stated = [r["corpus"] for run in finished for r in run.rounds if "f1" in r["corpus"]]
    exact = [corpus["low"] <= corpus["true"] <= corpus["high"] for corpus in stated]
    by_overlap = [
        c["by_overlap"]["low"] <= Counts(*c["true_by_overlap"]).f1 <= c["by_overlap"]["high"]
        for c in stated
    ]
    print(
        f"\nIntervals that held, of {len(stated)}: {sum(exact)} exact, {sum(by_overlap)} by overlap"
    )


def _stated(figures):
    known = [
        [figure[name] for name in ("f1", "low", "high")] for figure in figures if "f1" in figure
    ]
    return "{:.0f} ({:.0f} to {:.0f})".format(*np.mean(known, axis=0)) if known else "not yet"


def with_kinds(examples):
    return [
        replace(
            example,
            labels=replace(
                example.labels, facts=[Fact("kind", WHOLE_DOCUMENT, example.record["kind"])]
            ),
        )
        for example in examples
    ]


def kinds():
    """The accuracy of a contract's kind. The baseline has the best of several settings."""
    pool, test = map(with_kinds, contracts())
    truth = np.array([example.record["kind"] for example in test])
    header("Contracts", "TF-IDF", "nextspan")
    for count in (20, 70):
        labelled = pool[:count]
        baselines = []
        for characters in (300, 1000, None):
            for strength in (10, 1000):
                model = make_pipeline(
                    TfidfVectorizer(sublinear_tf=True),
                    LogisticRegression(C=strength, class_weight="balanced", max_iter=1000),
                )
                texts = [example.document.text[:characters] for example in labelled]
                model.fit(texts, [example.record["kind"] for example in labelled])
                guessed = model.predict([example.document.text[:characters] for example in test])
                baselines.append(100 * np.mean(guessed == truth))
        # The config lists the kinds of all 70 contracts, as a user's would.
        runs = simulation(f"clauses/kinds-{SPLIT}", (pool, test), Plan(), tagger=TAGGER)
        tagger = learning.train(runs.dataset(np.arange(count)), runs.method, seed=0)
        guessed = [labels.facts[0].value for labels in tagger.annotate(runs.scorer.batch)]
        row(count, round(max(baselines), 1), round(100 * np.mean(guessed == truth), 1))


def skills():
    """SkillSpan's exact F1 from 16,000 tokens."""
    corpus = read("skillspan/train.jsonl"), read(f"skillspan/{SPLIT}.jsonl")
    runs = simulation(f"clauses/skills-{SPLIT}", corpus, Plan(tokens=(16_000,)), tagger=TAGGER)
    ends = [runs.run("coverage", seed).rounds[-1]["counts"].values() for seed in SEEDS]
    print("SkillSpan:", spread([Counts(*np.sum(list(counts), axis=0)).f1 for counts in ends]))


if __name__ == "__main__":
    run_parts(pdfs, scaling, taggers, passages, kinds, skills)
