"""An item that was read a second time, with no spans on show, and the labels that then count."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from nextspan.core import Example, Fact, Labels, Span, overlap, trimmed
from nextspan.core.differences import Difference, differences, with_second_side


class SecondReading(NamedTuple):
    example: Example  # of the same text as the first labels. What it does not cover is unknown
    # By the key of each difference that the lead has settled, whether the second reading is right.
    rulings: Mapping[str, bool] = {}
    # Whether it stands where nothing is settled. It does if the first labels were pre-filled.
    is_preferred: bool = False

    def differences(self, first: Example) -> list[Difference]:
        """Where the two differ, leaving out what either was not asked."""
        return [
            place
            for place in self._known_to_both(first)
            if not _has_any(place, first.labels.unseen_labels)
        ]

    def covers(self, first: Example) -> bool:
        """Whether it checks all that the first labels say."""
        labels = self.example.labels
        return {*labels.unknown} <= {*first.labels.unknown} and {*labels.unseen_labels} <= {
            *first.labels.unseen_labels
        }

    def applied_to(self, first: Example) -> Example:
        """The first labels, with the second reading's spans wherever those stand.

        That includes its spans of a label that was added after the first reading.
        """
        unseen = first.labels.unseen_labels
        changed = [
            place
            for place in self._known_to_both(first)
            if _has_any(place, unseen) or self.rulings.get(place.key, self.is_preferred)
        ]
        if self.covers(first):
            unseen = self.example.labels.unseen_labels
        if not changed and {*unseen} == {*first.labels.unseen_labels}:
            return first
        spans = with_second_side(trimmed(first), changed)
        facts = _facts_on(spans, first.trimmed, self.example.trimmed)
        labels = replace(first.labels, spans=spans, facts=facts, unseen_labels=unseen)
        return replace(first, labels=labels)

    def _known_to_both(self, first: Example) -> list[Difference]:
        labels = self.example.labels
        unknown = [*first.labels.unknown, *labels.unknown]
        return [
            place
            for place in differences(trimmed(first), trimmed(self.example))
            if not _has_any(place, labels.unseen_labels)
            and not any(overlap(place.offsets, offsets) for offsets in unknown)
        ]


def _has_any(place: Difference, labels: Collection[str]) -> bool:
    return any(span.label in labels for span in (*place.first, *place.second))


def _facts_on(spans: list[Span], first: Labels, second: Labels) -> tuple[Fact, ...]:
    """The first facts whose spans are still there, and the second's on spans that are new."""
    marked = {span.offsets for span in spans}
    earlier = {span.offsets for span in first.spans}
    on_new_spans = (fact for fact in second.facts if not earlier.issuperset(fact.ends))
    return tuple(fact for fact in (*first.facts, *on_new_spans) if marked.issuperset(fact.ends))
