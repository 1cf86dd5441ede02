"""Precision, recall and F1, in 0-100. Spans must match exactly, unless a name says otherwise."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nextspan.core.facts import RELATIONS, FactType
from nextspan.core.labels import Labels, Layer, Span
from nextspan.core.long_spans import matches_by_overlap


class Counts(NamedTuple):
    correct: int
    predicted: int
    gold: int

    @property
    def precision(self) -> float:
        return 100 * self.correct / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return 100 * self.correct / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 200 * self.correct / max(self.predicted + self.gold, 1)


def counts_by_label(
    gold: Iterable[Sequence[Span]],
    predicted: Iterable[Sequence[Span]],
    layers: Sequence[Layer] = (),
) -> dict[str, Counts]:
    """Compare two lists of spans for each document.

    Gold labels of one tag on the same range make one span, for which any of them is right.
    """
    tag_of = {label: layer.labels[0] for layer in layers for label in layer.labels}
    right = Counter[str]()
    predicted_counts = Counter[str]()
    wanted = Counter[str]()
    for gold_spans, predicted_spans in zip(gold, predicted, strict=True):
        guess = {span.key for span in predicted_spans}
        matched_last = sorted((span.key for span in gold_spans), key=guess.__contains__)
        truth = {*{(*key[:2], tag_of.get(key[2])): key for key in matched_last}.values()}
        truth |= guess & {*matched_last}
        for counter, spans in ((right, truth & guess), (predicted_counts, guess), (wanted, truth)):
            for *_, label in spans:
                counter[label] += 1
    return {
        name: Counts(right[name], predicted_counts[name], wanted[name])
        for name in sorted(predicted_counts | wanted)
    }


def counts_by_overlap(
    gold: Iterable[Sequence[Span]], predicted: Iterable[Sequence[Span]]
) -> Counts:
    """Compare spans that need only share half of their union's characters."""
    sides = list(zip(gold, predicted, strict=True))
    return Counts(
        correct=sum(len(matches_by_overlap(*pair)) for pair in sides),
        predicted=sum(len(guessed) for _, guessed in sides),
        gold=sum(len(true_spans) for true_spans, _ in sides),
    )


def fact_counts(gold: Labels, predicted: Labels, type: FactType) -> Counts:
    """Compare one type of fact in a text. A fact is right only if its spans and their labels are.

    What the gold labels leave unknown does not count.
    """

    def facts(labels: Labels) -> set[tuple[object, ...]]:
        label_at = {span.offsets: span.label for span in sorted(labels.spans)}
        return {
            (fact.span, fact.target, fact.value, *map(label_at.get, fact.ends))
            for fact in labels.facts
            if fact.type == type.name and (type.name, fact.value) not in gold.unseen_values
        }

    if gold.predates(type.name):
        return Counts(0, 0, 0)
    truth = facts(gold)
    guess = facts(predicted)
    if type.is_choice and not type.is_flag and not truth:
        return Counts(0, 0, 0)
    if type.name != RELATIONS and not type.is_flag:
        blank = {span.offsets for span in gold.spans} - {fact[0] for fact in truth}
        guess = {fact for fact in guess if fact[0] not in blank}
    return Counts(len(truth & guess), len(guess), len(truth))


def overall(counts: dict[str, Counts]) -> Counts:
    return Counts(*(sum(of_label[column] for of_label in counts.values()) for column in range(3)))
