"""Passages against whole documents: python -m benchmarks.passages [PART]...

The size of a passage was chosen on the development splits, by `sizes`.
"""

import re
import tempfile
import time
from functools import cache, partial
from types import SimpleNamespace
from unittest import mock

import numpy as np

from benchmarks.common import (
    Memory,
    header,
    kept,
    read,
    row,
    run_parts,
    served_on,
    show,
    simulation,
)
from benchmarks.documents import articles, running_text
from benchmarks.live import fresh_studio
from nextspan.core import Document, Example, Labels, Span, files, first_chunk, in_chunks, labels_in
from nextspan.core.passages import cutting
from nextspan.core.passages.joining import example_within
from nextspan.importing.configs import label_config
from nextspan.importing.content import result_of
from nextspan.settings import LIVE_AUDIT_SHARE
from nextspan.simulation.passages import PassageSimulation
from nextspan.simulation.plan import Plan
from nextspan.simulation.runner import Simulation
from tests.support.backend import Backend
from tests.support.passages import ServedInPassages
from tests.support.scoring import f1_of
from tests.support.studio import Person, Project

CORPORA = ("ncbi-abstracts", "craft", "CoNLL")
TARGETS, SEEDS = (95, 98), 3
OPENING = 25  # tokens charged for opening a task


class SmallSteps(Plan):
    """Starts with about 400 tokens, and labels at most a twelfth of the pool in a round."""

    def initial(self, pool):
        return max(self.batch // 30, 1)

    def next_batch(self, round_, labelled):
        return min(super().next_batch(round_, labelled), self.batch)


def until_the_last_target(kind):
    class Stopping(kind):
        def _round(self, run, method):
            share = super()._round(run, method)
            run.finished |= run.rounds[-1]["corpus"]["true"] >= TARGETS[-1]
            return share

    return Stopping


@cache
def documents(corpus, split):
    if corpus == "CoNLL":
        return [*map(running_text, articles()[split == "dev"])]
    return read(f"{corpus}/{split}.jsonl")


def _runs(corpus, split, name, seeds):
    """Each seed's rounds, with the tasks that were labelled by then. `name` is the folder's."""
    pool, is_cut = documents(corpus, split), name != "whole"
    tasks = sum(len(cutting.cut(each.document)) if is_cut else 1 for each in pool)
    kind = until_the_last_target(PassageSimulation if is_cut else Simulation)
    folder, plan = f"passages/{corpus}-{split}-{name}", SmallSteps(batch=max(tasks // 12, 1))
    found = simulation(folder, (pool, pool[:1]), plan, kind, audit_share=LIVE_AUDIT_SHARE)
    for seed in range(seeds):
        run = found.run("coverage", seed)
        tokens = found.tasks.lengths[run.chosen].cumsum()
        opened = np.cumsum(~np.isin(run.chosen, run.continued))
        yield [r | {"tasks": opened[tokens.searchsorted(r["tokens"])]} for r in run.rounds]


def _cost(runs, target, opening):
    """The mean cost of reaching a true F1. Between two rounds, it is interpolated."""
    costs = []
    for rounds in runs:
        f1 = np.maximum.accumulate([each["corpus"]["true"] for each in rounds])
        spent = [each["tokens"] + opening * each["tasks"] for each in rounds]
        costs.append(np.interp(target, f1, spent))
    return np.mean(costs)


def _size(corpus, split):
    return sum(len(each.document) for each in documents(corpus, split))


def reading():
    """The share of the tokens to label, and what passages need of what whole documents need."""
    header("Corpus", "F1", "Whole", "Passages", "Ratio", f"With {OPENING} tokens a task")
    ratios = []
    for corpus in CORPORA:
        both = [[*_runs(corpus, "train", name, SEEDS)] for name in ("whole", "passages")]
        for target in TARGETS:
            costs = np.array([[_cost(runs, target, c) for runs in both] for c in (0, OPENING)])
            ratios.append(costs[:, 1] / costs[:, 0])
            shares = (f"{cost / _size(corpus, 'train'):.0%}" for cost in costs[0])
            row(corpus, target, *shares, *ratios[-1].round(2))
    row("Mean", "", "", "", *np.mean(ratios, axis=0).round(2))


def intervals():
    """How often the stated interval holds the documents' true F1, and the spans that edges cut."""
    header("Corpus", "Rounds", "Held the true F1", "Wholly above it", "Spans", "Cut by an edge")
    for corpus in CORPORA:
        rounds = (r["corpus"] for own in _runs(corpus, "train", "passages", SEEDS) for r in own)
        stated = [each for each in rounds if "low" in each]
        held = np.mean([each["low"] <= each["true"] <= each["high"] for each in stated])
        above = np.mean([each["true"] < each["low"] for each in stated])
        whole = [
            any(start <= span.start and span.end <= end for start, end in ranges)
            for each in documents(corpus, "train")
            for ranges in [cutting.cut(each.document)]
            for span in each.spans
        ]
        row(corpus, len(stated), f"{held:.0%}", f"{above:.0%}", len(whole), whole.count(False))


def sizes():
    """The cost of both targets as a share of the tokens, by a passage's least size."""
    header("Fewest tokens", "Tokens alone", f"With {OPENING} tokens a task")
    for size in (1, 10, 20, 40):
        with mock.patch.object(cutting, "FEWEST_TOKENS", size):
            runs = {corpus: [*_runs(corpus, "dev", f"size-{size}", 2)] for corpus in CORPORA}
        shares = (
            np.mean([_cost(runs[c], t, opening) / _size(c, "dev") for c in runs for t in TARGETS])
            for opening in (0, OPENING)
        )
        row(size, *(f"{share:.1%}" for share in shares))


def _answer(task, gold):
    """The gold regions of a passage. `gold` has the documents by their task's id."""
    start, text = task["data"]["source_start"], task["data"]["text"]
    return result_of(example_within(gold[task["data"]["source_task"]], start, start + len(text)))


def _window(corpus):
    """The live code on a stand-in, checked by a scorer that shares no code with it."""
    pool, found = documents(corpus, "train"), []
    with tempfile.TemporaryDirectory() as folder:
        chosen = {"tagger": "quick", "audit_share": LIVE_AUDIT_SHARE}
        chosen["config"] = label_config(labels_in(pool))
        chosen |= {"kind": ServedInPassages, "pool_tokens": _size(corpus, "train") // 5}
        served = served_on(folder, pool, **chosen)
        served.start()
        for labelled in range(20, 801, 20):
            for each in served.passages.order()[:20]:
                task = served.passages.tasks[each["task"]]
                served.passages.annotate(task["id"], _answer(task, served.gold))
            served.settle()
            if not labelled % 100:
                spans = [line["spans"] for line in served.corpus().values()]
                stated = files.read_json(served.folder / "export" / "export.json")["corpus"]
                found.append([labelled, stated, f1_of([each.spans for each in pool], spans)])
    return found


def window():
    """The stated F1 where only a fifth of the corpus is ranked at a time."""
    header("Corpus", "Passages", "Stated", "True")
    for corpus in ("ncbi-abstracts", "CoNLL"):
        for labelled, stated, true in kept(f"passages/window-{corpus}", partial(_window, corpus)):
            row(corpus, labelled, "{f1} ({low} to {high})".format(**stated), round(true, 2))


def _papers(count, tokens):
    """Long documents, each made of CoNLL's articles at random."""
    pool, rng = documents("CoNLL", "train"), np.random.default_rng(0)
    for _ in range(count):
        text, spans = "", []
        for each in first_chunk(
            (pool[n] for n in rng.permutation(len(pool))), tokens, lambda e: len(e.document)
        ):
            spans += [Span(len(text) + a, len(text) + b, label) for a, b, label, _ in each.spans]
            text += each.document.text + "\n\n"
        yield Example(Document.from_text(text), Labels(spans))


def _scale():
    pool = [*_papers(2000, 5000)]
    with fresh_studio() as (studio, folder), Backend(studio, folder) as backend:
        project = Project(studio, [], label_config(labels_in(pool[:1])))
        for some in in_chunks(pool, 200, lambda _: 1):
            project.add([{"text": each.document.text} for each in some])
        gold, person = dict(zip(project.ids, pool, strict=True)), Person(studio)
        with Memory(backend.family) as memory:
            started, waits, others = time.monotonic(), [], 0
            backend.connect(project)
            said = backend.run("passages", "--project", project.id).stdout
            served = SimpleNamespace(id=int(re.search(r"project (\d+)", said)[1]))
            backend.wait(served, lambda s: "labelled" in s["passages"] and s["queue"], state=None)
            task, first = person.next_task(served), time.monotonic() - started
            while time.monotonic() < started + 600:
                person.submit(task, _answer(task, gold))
                submitted = time.monotonic()
                backend.wait(served, state=None, labelled=len(waits) + 1)
                waits.append(time.monotonic() - submitted)
                others = max(others, project.api.project(served.id)["task_number"] - len(waits))
                task = person.next_task(served)
    return {
        "Seconds from connecting to the first passage": first,
        "Passages labelled in ten minutes, each after the last one's round": len(waits),
        "Seconds from submit to updated queue, median": np.median(waits),
        "The same, of the last twenty": np.median(waits[-20:]),
        "Most unlabelled passages held": others,
        "Peak memory, GB": memory.peak / 1e9,
    }


def scale():
    """2,000 documents of 5,000 tokens, in Label Studio."""
    show(kept("passages/scale", _scale))


if __name__ == "__main__":
    run_parts(reading, intervals, sizes, window, scale)
