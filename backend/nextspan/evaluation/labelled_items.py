"""A labelled item as the estimate sees it: how it was labelled, and where errors could hide."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nextspan.core import Array, Example, Span, overlap, trimmed
from nextspan.core.differences import Difference, differences
from nextspan.core.long_spans import as_sentences
from nextspan.evaluation.calibration import USUAL_RATES, CheckedPrediction, Way
from nextspan.evaluation.held_out import HeldOutPrediction
from nextspan.supervision.second_readings import SecondReading

# A place that cross-validation disputes is as suspect as uncertain places with so many errors.
_DISPUTED = 1.5
_SHARE_OF_CROSS_VALIDATION = 0.95  # in an item's exposure. The rest is the pre-fill's uncertainty
_ERRORS_PER_SPAN = 0.3  # in a pre-fill of which we have no record
_SHARE_BY_LENGTH = 0.2  # of the slips, which lie where neither people nor the tagger have a span


@dataclass(frozen=True)
class LabelledItem:
    example: Example  # before any second reading, with a team's answers merged
    is_aided: bool = False  # whether people began from a pre-fill, even an empty one
    is_drawn: bool = False  # at random, and labelled unaided
    held_out: HeldOutPrediction | None = None  # by the tagger of that time; it is the pre-fill
    cross_validated: HeldOutPrediction | None = None
    is_from_an_audit: bool = (
        False  # whether it was the tagger's until an audit's reader labelled it
    )
    is_settled: bool = True  # whether the lead has compared that reading with the tagger's spans
    second: SecondReading | None = None
    # What its second reading counts as evidence: 1 if it stands for as many items as a typical one.
    weight: float = 1.0
    long_labels: Collection[str] = ()  # on which the tagger is checked by overlap
    unknown_to_the_tagger: Collection[str] = ()  # those of them of which it had no example then

    @property
    def person(self) -> str | None:
        """Who labelled it, unless several did."""
        answers = self.example.answers
        return answers[0].source if len(answers) == 1 else None

    @cached_property
    def spans(self) -> Sequence[Span]:
        return trimmed(self.example)

    @cached_property
    def check(self) -> CheckedPrediction | None:
        if not self.held_out:
            return None
        way: Way = "audit" if self.is_from_an_audit else "aided" if self.is_aided else "unaided"
        example = self.example
        if self.long_labels and example.spans and len(example.document):
            known = [span for span in example.spans if span.label not in self.unknown_to_the_tagger]
            example = as_sentences(example.with_spans(known), self.held_out.spans, self.long_labels)
        return CheckedPrediction.of(self.held_out, example, drawn=self.is_drawn, way=way)

    @cached_property
    def corrections(self) -> list[Difference]:
        """The places at which people's labels differ from the tagger's."""
        prediction = self.held_out or self.cross_validated
        return differences(prediction.spans, self.spans) if prediction else []

    @cached_property
    def differences(self) -> list[Difference]:
        """The places at which the second reading differs from the first."""
        return self.second.differences(self.example) if self.second else []

    def was_kept(self, place: Difference) -> bool:
        """Whether people left a place as it was pre-filled."""
        return self.is_aided and not any(
            overlap(place.offsets, corrected.offsets) for corrected in self.corrections
        )

    @cached_property
    def contested(self) -> dict[Span, float]:
        """Each span on which a team's answers differ, with the chance that the merge is wrong."""
        answers = self.example.answers
        if len(answers) < 2 or any(answer.is_truth for answer in answers):
            return {}
        document = self.example.document
        votes = Counter(span for answer in answers for span in {*trimmed(answer.on(document))})
        chances = {}
        for span, marked in votes.items():
            asked = sum(span.label not in answer.labels.unseen_labels for answer in answers)
            if marked < asked:
                is_true = marked**2 / (marked**2 + (asked - marked) ** 2)
                chances[span] = 1 - is_true if span in self.spans else is_true
        return chances

    def suspicion(self, prediction: HeldOutPrediction) -> float:
        """How likely a tagger thinks the places that people left unchanged are to be wrong."""
        disputed = list(filter(self.was_kept, differences(prediction.spans, self.spans)))
        spans = len(prediction.spans)
        rates = USUAL_RATES[np.frombuffer(prediction.cells, np.uint8)]
        for place in (*self.corrections, *disputed):
            rates[:spans][[overlap(span, place.offsets) for span in prediction.spans]] = 0
            rates[spans:][self.example.document.within(*place.offsets)] = 0
        # These are odds, since a place that was left is right unless its error was overlooked.
        return float((rates / (1 - 0.8 * rates)).sum()) + _DISPUTED * len(disputed)


def checked_by_overlap(
    items: Sequence[LabelledItem], labels: Collection[str]
) -> list[LabelledItem]:
    """The items, checked by overlap. A label's first example says nothing of a later tagger."""
    learned = [item.held_out.learned if item.held_out else -1 for item in items]
    first_seen: dict[str, int] = {}
    for before, item in zip(learned, items, strict=True):
        for label in {span.label for span in item.spans}.intersection(labels):
            first_seen[label] = min(first_seen.get(label, before), before)
    return [
        replace(
            item,
            long_labels=labels,
            # Cross-validation gives all items one count, and its taggers knew most labels.
            unknown_to_the_tagger=[
                label for label, first in first_seen.items() if before == first < max(learned)
            ],
        )
        for before, item in zip(learned, items, strict=True)
    ]


def exposure_to_kept_errors(items: Sequence[LabelledItem]) -> Array:
    """For each item, about the errors that it would have if every wrong pre-fill were kept."""
    exposure = np.zeros(len(items))
    by_cross_validation = {}
    for number, item in enumerate(items):
        if not item.is_aided:
            continue
        prefill = item.held_out or item.cross_validated
        exposure[number] = (
            item.suspicion(prefill) if prefill else _ERRORS_PER_SPAN * len(item.spans)
        )
        if item.held_out and item.cross_validated:
            by_cross_validation[number] = item.suspicion(item.cross_validated)
    # Cross-validation tells better which items have the errors, and not how many there are.
    numbers = list(by_cross_validation)
    scores = np.array(list(by_cross_validation.values()))
    if scores.sum():
        spread = scores * exposure[numbers].sum() / scores.sum()
        exposure[numbers] += _SHARE_OF_CROSS_VALIDATION * (spread - exposure[numbers])
    return exposure


def exposure_to_slips(items: Sequence[LabelledItem]) -> Array:
    """For each item, about its true spans. People may have missed one that the tagger has."""
    spans = np.array(
        [
            len(item.spans) + sum(not place.second for place in item.corrections) / 2
            for item in items
        ]
    )
    tokens = np.array([len(item.example.document) for item in items])
    by_length = tokens * max(spans.sum(), 1) / max(tokens.sum(), 1)
    return spans + _SHARE_BY_LENGTH * (by_length - spans)
