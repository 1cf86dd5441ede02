"""Relations, attributes and concept ids: python -m benchmarks.facts [PART]...

SPLIT=dev scores on the development splits, on which all choices were made.
"""

import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common import (
    OUT,
    corpus_path,
    curves,
    header,
    kept,
    read,
    row,
    run_parts,
    served_on,
    show,
    simulation,
    spread,
)
from nextspan.active import learning
from nextspan.core import CONCEPTS, Counts, Fact, Labels, labels_in
from nextspan.core.fact_types import types_in
from nextspan.formats.concepts import read_concepts
from nextspan.importing.configs import label_config
from nextspan.importing.content import result_of
from nextspan.models.facts.knowledge_base import KnowledgeBase, write_knowledge_base
from nextspan.service.round import fits
from nextspan.simulation.plan import Plan

SPLIT = os.environ.get("SPLIT") or "test"


class ByTexts(Plan):
    """As `growing`, with a round at 100 texts and at 300."""

    def next_batch(self, round_, labelled):
        return min(
            [
                super().next_batch(round_, labelled),
                *(n - labelled for n in (100, 300) if n > labelled),
            ]
        )


def _simulation(corpus, most_scored=None, texts=300):
    parts = read(f"{corpus}/train.jsonl"), read(f"{corpus}/{SPLIT}.jsonl")[:most_scored]
    found = simulation(f"facts/{corpus}-{SPLIT}", parts, ByTexts(), tagger="deep")
    round_ = found._round

    def until_enough(run, method):
        labelled, share = len(run.chosen), round_(run, method)
        run.finished |= labelled >= texts
        return share

    found._round = until_enough
    return found


def _at(found, run, texts, kind, column):
    tokens = found.tasks.lengths[run.chosen[:texts]].sum()
    return Counts(*next(r for r in run.rounds if r["tokens"] >= tokens)["facts"][kind][column]).f1


def _on_all(found, kind):
    tagger = learning.train(found.dataset(np.arange(len(found.pool))), found.method, seed=0)
    return [each.f1 for each in found.scorer.facts(tagger)[kind]]


def relations():
    """F1 on CoNLL04: end to end, and with the true spans given."""
    found, budgets = _simulation("conll04"), (2000, 4000, 6000)
    header("Order", "Spans", "100 texts", "300", *(f"{n:,} tokens" for n in budgets))
    for name, own in curves(found, ("coverage", "RS"), 3).items():
        for column, spans in ((1, "its own"), (0, "given")):
            texts = [
                spread([_at(found, r, n, "relations", column) for r in own.runs])
                for n in (100, 300)
            ]
            tokens = [round(own.facts_at("relations", n), 1) if column else "" for n in budgets]
            row(name, spans, *texts, *tokens)
    given, whole = kept(f"facts/conll04-all-{SPLIT}", lambda: _on_all(found, "relations"))
    print(f"From all {len(found.pool)} texts: {whole:.1f}, and {given:.1f} with the spans given")


def attributes():
    """Accuracy of polarity on the true spans of 400 of SemEval-2014's restaurant texts."""
    found = _simulation("semeval14-restaurants", 400)
    header("Order", "100 texts", "300")
    for name, own in curves(found, ("coverage", "RS"), 3).items():
        row(
            name,
            *(spread([_at(found, r, n, "attributes", 0) for r in own.runs]) for n in (100, 300)),
        )


def _medic():
    concepts = read_concepts(corpus_path("medic/concepts.tsv"), "utf-8")
    return KnowledgeBase(write_knowledge_base(concepts, OUT / "facts" / "medic"))


def concepts():
    """Accuracy on the true spans of NCBI's abstracts. An empty field counts as wrong."""
    header("Vocabulary", "Abstracts labelled", "Accuracy", "Left empty", "Right, of those filled")
    found = _simulation("ncbi-abstracts")
    batch, gold = found._test
    for base, sizes in ((_medic(), (0, 50, 592)), (None, (50, 592))):
        for size in sizes:
            found.knowledge_base, figures = base, []
            for seed in range(3 if size == 50 else 1):
                labelled = np.sort(np.random.default_rng(seed).permutation(len(found.pool))[:size])
                data = found.dataset(labelled).facts
                model = learning.facts.train(data, found.tasks, labelled, labelled[:0], bool)
                given = model.predict(batch, [each.spans for each in gold])
                right = sum(
                    len({f.key for f in a} & {f.key for f in b.facts})
                    for a, b in zip(given, gold, strict=True)
                )
                filled, wanted = sum(map(len, given)), sum(len(each.facts) for each in gold)
                figures.append([right / wanted, 1 - filled / wanted, right / filled])
            row("MEDIC" if base else "None", size, *(100 * np.mean(figures, axis=0)).round(1))


def _with_all_layers(example):
    """A CoNLL04 text with a made-up attribute and concept on every span, for timing alone."""
    text, facts = example.document.text, [*example.labels.facts]
    for span in example.spans:
        name = text[span.start : span.end]
        facts += (
            Fact("length", span.offsets, str(len(name.split()) > 1)),
            Fact(CONCEPTS, span.offsets, name[:8]),
        )
    return replace(example, labels=Labels(example.spans, facts=facts))


def _round_seconds(examples, types, labelled):
    config = label_config(labels_in(examples), types)
    with tempfile.TemporaryDirectory() as folder:
        served, seconds = served_on(folder, examples, config=config, tagger="deep"), []
        for task in range(1, labelled + 1):
            served.studio.annotate(task, result_of(served.gold[task], config))
        served.settle()
        for _ in range(15):
            task = served.studio.order()[0]["task"]
            served.studio.annotate(task, result_of(served.gold[task], config))
            started = time.perf_counter()
            served.run("round")
            seconds.append(time.perf_counter() - started)
            with fits._fitting:  # a fit in the background ends while the annotator reads
                pass
    return np.median(seconds)


def _cost():
    examples, found = [*map(_with_all_layers, read("conll04/train.jsonl"))], {}
    for labelled in (30, 300):
        spans, every = (
            _round_seconds(examples, t, labelled)
            for t in ((), types_in([e.labels for e in examples]))
        )
        found |= {f"Seconds a round at {labelled} texts, with spans alone": spans}
        found |= {f"With all four layers at {labelled}, times that": every / spans}
    return found


def cost():
    """A live round on a stand-in for Label Studio, which answers at once."""
    show(kept("facts/cost", _cost))


def _large():
    rng, medic = np.random.default_rng(0), read_concepts(corpus_path("medic/concepts.tsv"), "utf-8")
    words = np.array([word for own in medic.values() for name in own for word in name.split()])
    names = [
        " ".join(each) for each in words[rng.integers(len(words), size=(1_000_000, 4))].tolist()
    ]
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        path = write_knowledge_base(
            {str(n): names[n : n + 4] for n in range(0, len(names), 4)}, Path(folder)
        )
        base, built = KnowledgeBase(path), time.perf_counter()
        for name in names[:200]:
            base.nearest(name.lower())
        return {
            "Seconds to index a million names": built - started,
            "Milliseconds to look one up": (time.perf_counter() - built) * 5,
            "MB on disk": sum(each.stat().st_size for each in path.iterdir()) / 1e6,
        }


def large():
    show(kept("facts/large", _large))


if __name__ == "__main__":
    run_parts(relations, attributes, concepts, cost, large)
