"""An LLM as a teacher, and marking repeats: python -m benchmarks.llm [PART]...

A stand-in server replays the answers in the files of `benchmarks.teachers`.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.common import header, kept, read, row, run_parts, simulation, some_of, spread
from benchmarks.teachers import FILES, examples, own_f1, split
from nextspan.active import learning
from nextspan.core import Counts, Labels, Span, overall
from nextspan.core.layers import known_tags, layers_in
from nextspan.core.occurrences import occurrences, repeats
from nextspan.encoders import open_cache
from nextspan.models import Batch
from nextspan.models.repeats import likely_repeats
from nextspan.settings import Method, Settings
from nextspan.simulation.llm import SimulatedLLM
from nextspan.simulation.plan import Plan
from nextspan.supervision.llm.client import LLM
from tests.support.llm import StandInLLM

BUDGET = 500


def _at_random(found, teacher, seed):
    some = np.random.default_rng(seed).permutation(len(found.pool)).tolist()
    teacher._ask([each for place in some for each in teacher._requests(place)])
    found.add_predictions(teacher.answers.predicted(each.document.text) for each in found.pool)


def _run(name, is_chosen, seed):
    """The requests, and the tagger's F1 with no label and with 250 tokens."""
    pool, test = split(examples(name))
    bare = [[type(each)(each.document, each.labels) for each in part] for part in (pool, test)]
    found = simulation(f"llm/{name}-{is_chosen}-{seed}", bare, Plan(tokens=(250,)))
    with StandInLLM({e.document.text: e.predicted["teacher"].spans for e in pool}) as server:
        teacher = SimulatedLLM(found, LLM(server.url, "replay", "replay"), BUDGET)
        teacher.teach(1, seed) if is_chosen else _at_random(found, teacher, seed)
        first, *_, last = found.run("coverage", seed).rounds
    counts = ({k: Counts(*own) for k, own in each["counts"].items()} for each in (first, last))
    return teacher.answers.spent, *(overall(each).f1 for each in counts)


def teaching():
    header("File", "The LLM's F1", "Texts", "Requests", "No label", "250 tokens")
    for name in FILES:
        for is_chosen in (True, False):
            runs = [
                kept(f"llm/{name}-{is_chosen}-{n}", lambda a=(name, is_chosen, n): _run(*a))
                for n in range(3)
            ]
            requests, *f1 = np.transpose(runs)
            theirs = f"{own_f1(split(examples(name))[1]):.1f}"
            how = "Chosen" if is_chosen else "At random"
            row(name, theirs, how, round(requests.mean()), *map(spread, f1))


def _with_no_label(name, share):
    """The F1 of an LLM that gives only a share of its spans, and of the tagger that it teaches."""
    rng = np.random.default_rng(0)

    def weakened(example):
        spans = [span for span in example.predicted["teacher"].spans if rng.random() < share]
        return replace(example, predicted={"teacher": Labels(spans)})

    pool, test = (some_of(list(map(weakened, part)), 1500) for part in split(examples(name)))
    bare = [[replace(example, predicted={}) for example in part] for part in (pool, test)]
    runs = simulation(f"llm/{name}-{share}", bare, Plan(tokens=(1,)))
    with StandInLLM({e.document.text: e.predicted["teacher"].spans for e in pool}) as server:
        SimulatedLLM(runs, LLM(server.url, "replay", "replay"), BUDGET).teach(1)
        first, *_ = runs.run("coverage", 0).rounds
    assert not first["tokens"]
    return own_f1(test), overall({k: Counts(*own) for k, own in first["counts"].items()}).f1


def weak():
    """With 1,500 texts in the pool and as many to score on, and one seed."""
    header("File", "Spans kept", "The LLM's F1", "The tagger's, with no label")
    for name in FILES:
        for share in (1, 0.5):
            both = kept(f"llm/weak-{name}-{share}", partial(_with_no_label, name, share))
            row(name, f"{share:.0%}", *(f"{f1:.1f}" for f1 in both))


def _tagger_of(name, documents):
    """A tagger that has learned the first documents of a corpus, and its cache."""
    method, labelled = Method(tagger="quick"), read(name)[:documents]
    cache = open_cache(Settings.from_environment().cache_dir, method.spec.encoding)
    batch, places = Batch.cached([e.document for e in labelled], cache), np.arange(documents)
    layers = layers_in(labelled)
    dataset = learning.Dataset(batch, layers, places, known_tags(labelled, layers)[0], places[:0])
    return learning.train(dataset, method, seed=0), cache


def marking():
    """A person marks each span that is not marked yet, in the order of the text."""
    header("Corpus", "Rule", "Spans that were offered", "Offers that were right")
    for corpus, documents in (("ncbi-abstracts", 10), ("craft", 1)):
        tagger, cache = _tagger_of(f"{corpus}/train.jsonl", documents)
        for name in ("Ours", "Without the tagger", "Every match"):
            spans = offered = right = 0
            for each in read(f"{corpus}/test.jsonl"):
                batch = Batch.cached([each.document], cache)
                gold, text = {span[:3] for span in each.spans}, each.document.text
                taken, marked = np.zeros(len(text), bool), set()
                for start, end, label in (span for span in sorted(gold) if span not in marked):
                    taken[start:end] = True
                    places = repeats(text, (start, end))
                    if name == "Every match":
                        places = occurrences(text, text[start:end])
                    free = [Span(*at, label) for at in places if not taken[slice(*at)].any()]
                    if name == "Ours" and free:
                        free = likely_repeats(tagger, batch, free)
                    for place in (span.offsets for span in free):
                        if not taken[slice(*place)].any():
                            is_right = (*place, label) in gold
                            taken[slice(*place)] = is_right  # a wrong one is deleted
                            marked.add((*place, label))
                            offered, right = offered + 1, right + is_right
                spans += len(gold)
            row(corpus, name, f"{right / spans:.0%}", f"{right / offered:.0%}")


if __name__ == "__main__":
    run_parts(teaching, weak, marking)
