"""How good the attributes, concepts and relations are, and which of people's deserve a look."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextspan.core import CONCEPTS, Array, Document, Example, Fact, FactType, Labels
from nextspan.core.labels import Examples
from nextspan.core.passages.cutting import sentences_between
from nextspan.core.scores import fact_counts
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.evaluation.intervals import FEWEST_SPANS, Score, score_of
from nextspan.supervision.fact_votes import answers_by_question

# What people gave is disputed if the tagger's probability for it is below this.
_DISPUTED = 0.05
_DISPUTED_CONCEPT = 0.1


class FactQuality(NamedTuple):
    tasks: int
    score: Score | None  # none with too few


class FactDispute(NamedTuple):
    place: int
    about: Fact  # its type and spans are what is in question
    suggested: Sequence[Fact]


def predicted(folds: CrossValidation, tasks: Array) -> dict[int, Labels]:
    """Cross-validate these tasks: each one's spans and facts, from a tagger that never saw it."""
    return {
        place: labels
        for tagger, held in folds.taggers(tasks)
        for place, labels in zip(
            held.tolist(), tagger.annotate(folds.dataset.tasks.take(held)), strict=True
        )
    }


def quality(examples: Examples, predicted: dict[int, Labels], type: FactType) -> FactQuality:
    """One type's end-to-end score, on the tasks that are fully labelled and could have had it."""
    counts = [
        fact_counts(example.trimmed, predicted[place], type)
        for place, example in examples.items()
        if place in predicted
        and not example.labels.is_partial
        and was_answered(example.labels, type)
        and not (type.is_choice and example.document.first_token)
    ]
    return FactQuality(len(counts), score_of(np.array(counts).reshape(-1, 3), FEWEST_SPANS))


def quality_across_sentences(
    examples: Examples, predicted: dict[int, Labels], relations: FactType
) -> FactQuality:
    """The score of the relations whose spans lie in different sentences."""

    def across(labels: Labels, document: Document) -> Labels:
        facts = [f for f in labels.facts if f.target and sentences_between(document, f)]
        return replace(labels, facts=facts)

    gold = {
        place: replace(example, labels=across(example.labels, example.document))
        for place, example in examples.items()
    }
    guessed = {
        place: across(predicted[place], examples[place].document)
        for place in gold.keys() & predicted
    }
    return quality(gold, guessed, relations)


def was_answered(labels: Labels, type: FactType) -> bool:
    """Whether people were asked for a type of fact in a task, and saw all that it has."""
    return not labels.predates(type.name) and not labels.has_unchecked(type.name)


def least_corpus_f1(*unlabelled: tuple[float, Score | None]) -> float:
    """A lower limit of a type's F1 in the corpus, from each share left to the tagger and its score.

    The hardest tasks are chosen first, so the tagger does no worse on the rest than at random.
    """
    return 100 - sum(share * (100 - (score.low if score else 0)) for share, score in unlabelled)


def disputes(folds: CrossValidation) -> list[FactDispute]:
    """Where a model that never saw a task firmly disagrees with it, the firmest first."""
    disputed = []
    peoples = folds.dataset.facts.given
    for tagger, held in folds.taggers(folds.dataset.labelled) if peoples else ():
        batch = folds.dataset.tasks.take(held)
        labels = [peoples[place] for place in held.tolist()]
        for part in tagger.facts.parts:
            doubted = [*part.disputes(batch, labels)]
            for task, fact in doubted:
                chance = fact.score or 0
                odds = min(chance, 1 - chance)
                if odds < (
                    _DISPUTED_CONCEPT if fact.type == CONCEPTS and chance > 0.5 else _DISPUTED
                ):
                    same = (f for n, f in doubted if n == task and is_about(f, fact))
                    ours = [fact for fact in same if (fact.score or 0) > 0.5]
                    disputed.append((odds, FactDispute(int(held[task]), fact, ours)))
    return [dispute for _, dispute in sorted(disputed, key=lambda pair: pair[0])]


def contested(place: int, example: Example, merged: Example) -> Iterator[FactDispute]:
    """Yield the facts on which a task's annotators differ, unless a ground truth settles it."""
    if len(example.answers) > 1 and not any(answer.is_truth for answer in example.answers):
        for answers in answers_by_question(example).values():
            if len({*answers}) > 1:
                about = min(fact for answer in answers for fact in answer)
                yield FactDispute(
                    place, about, [f for f in merged.trimmed.facts if is_about(f, about)]
                )


def is_about(fact: Fact, other: Fact) -> bool:
    """Whether two facts answer the same question."""
    return fact.question == other.question
