"""An LLM as a teacher, and marking repeats: python -m benchmarks.llm [PART]...

A stand-in server replays the answers in the files of `benchmarks.teachers`.
"""

import numpy as np

from benchmarks.common import header, kept, read, row, run_parts, simulation, spread
from benchmarks.teachers import FILES, examples, own_f1, split
from nextspan.core import Counts, overall
from nextspan.core.occurrences import occurrences, repeats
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


def marking():
    """A person marks each span that is not marked yet, in the order of the text."""
    header("Corpus", "Rule", "Spans that were offered", "Offers that were right")
    rules = {"Ours": repeats, "Every match": lambda text, at: occurrences(text, text[slice(*at)])}
    for corpus in ("ncbi-abstracts/test.jsonl", "craft/train.jsonl"):
        for name, rule in rules.items():
            spans = offered = right = 0
            for each in read(corpus):
                gold, text = {span[:3] for span in each.spans}, each.document.text
                taken, marked = np.zeros(len(text), bool), set()
                for start, end, label in (span for span in sorted(gold) if span not in marked):
                    taken[start:end] = True
                    for place in rule(text, (start, end)):
                        if not taken[slice(*place)].any():
                            is_right = (*place, label) in gold
                            taken[slice(*place)] = is_right  # a wrong one is deleted
                            marked.add((*place, label))
                            offered, right = offered + 1, right + is_right
                spans += len(gold)
            row(corpus, name, f"{right / spans:.0%}", f"{right / offered:.0%}")


if __name__ == "__main__":
    run_parts(teaching, marking)
