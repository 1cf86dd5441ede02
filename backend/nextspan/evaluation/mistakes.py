"""Labels that deserve a second look. We only point; people decide."""

from collections import defaultdict
from itertools import groupby
from typing import NamedTuple

import numpy as np

from nextspan.core import Span, trimmed
from nextspan.core.alignment import on_tokens
from nextspan.core.labels import Examples
from nextspan.evaluation.cross_validation import FoldPredictions

_FIRM = 0.02  # the probability of an annotator's choice below which a tagger disputes it
_DOUBTFUL = 0.5
FEWEST_TO_DISPUTE = 30  # labelled tasks; a tagger trained on fewer disputes everything
_LONGEST_PHRASE = 8  # tokens


class Dispute(NamedTuple):
    task: int
    certainty: float
    labelled: list[Span]  # what the annotator marked there; perhaps nothing
    suggested: list[Span]


class Disagreement(NamedTuple):
    phrase: str
    uses: dict[str, list[int]]  # tasks by label, the rarest first; "" is left unlabelled


def disputes(
    examples: Examples, predictions: FoldPredictions, regularised: FoldPredictions
) -> list[Dispute]:
    """Where cross-validation contradicts the labels: one place a task, the likeliest mistake first.

    A tagger also disputes a name that it has merely never met. So unless it would give another
    label, the `regularised` one, if any, must doubt the place too, though it has learned the
    task. It also gives the order.
    """
    disputed = []
    for task, prediction in predictions.items():
        second_opinion = regularised.get(task, prediction).certainty
        is_disputed = prediction.certainty < _FIRM
        if is_disputed.any():
            certainty = np.where(is_disputed, second_opinion, np.inf)
            document = examples[task].document
            token = certainty.argmin()
            sides = trimmed(examples[task]), prediction.spans
            start = document.starts[token]
            end = document.ends[token]
            for _ in range(2):  # the second pass takes in what the first pass's spans touch
                near = [[s for s in side if s.start < end and s.end > start] for side in sides]
                start = min([start, *(span.start for side in near for span in side)])
                end = max([end, *(span.end for side in near for span in side)])
            labelled, suggested = ({span.key for span in side} for side in near)
            labels = [{span.label for span in side} for side in near]
            is_another_label = all(labels) and labels[0] != labels[1]
            if labelled != suggested and (is_another_label or certainty.min() < _DOUBTFUL):
                disputed.append(Dispute(task, float(certainty.min()), near[0], near[1]))
    return sorted(disputed, key=lambda dispute: dispute.certainty)


def disagreements(examples: Examples) -> list[Disagreement]:
    """Phrases labelled in several ways. Those whose odd way stands out most come first."""
    uses: dict[tuple[str, ...], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    written: dict[tuple[str, ...], str] = {}
    forms: dict[tuple[str, ...], tuple[str, ...]] = {}  # each phrase, by the whole words around it
    outside = {}
    for task, example in examples.items():
        document = example.document
        outside[task] = np.ones(len(document), bool)
        for start, end in example.labels.unknown:
            outside[task][document.within(start, end)] = False
        marked = sorted({*on_tokens(document, example.spans)})
        for (first, stop, start, end), same in groupby(marked, key=lambda span: span[:4]):
            edges = zip(document.starts[first:stop], document.ends[first:stop], strict=True)
            phrase = tuple(document.text[max(a, start) : min(b, end)] for a, b in edges)
            uses[phrase][" or ".join(span.label for span in same)].append(task)
            written[phrase] = document.text[start:end]
            forms[phrase] = phrase
            forms.setdefault(tuple(document.words[first:stop]), phrase)
            outside[task][first:stop] = False
    openers = {words[0] for words in forms}
    for task, example in examples.items():
        words = example.document.words
        for first in (place for place, word in enumerate(words) if word in openers):
            for stop in range(first + 1, min(first + _LONGEST_PHRASE, len(words)) + 1):
                if not outside[task][stop - 1]:
                    break
                ways = uses.get(forms.get(tuple(words[first:stop]), ()))
                if ways and ways.keys() - {"", *example.labels.unseen_labels}:
                    ways[""].append(task)
    entries = [
        Disagreement(written[phrase], dict(sorted(ways.items(), key=lambda way: len(way[1]))))
        for phrase, ways in uses.items()
        if len(ways) > 1
    ]
    return sorted(entries, key=_odd_share)


def _odd_share(disagreement: Disagreement) -> float:
    counts = [len(tasks) for tasks in disagreement.uses.values()]
    return counts[0] / sum(counts)
