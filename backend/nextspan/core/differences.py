"""The places at which two sets of spans on one text differ."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nextspan.core import files
from nextspan.core.facts import Range
from nextspan.core.labels import Span


class Difference(NamedTuple):
    """Overlapping spans that only one side has. Either side may have none there."""

    first: list[Span]
    second: list[Span]

    @property
    def offsets(self) -> Range:
        spans = [*self.first, *self.second]
        return min(span.start for span in spans), max(span.end for span in spans)

    @property
    def key(self) -> str:
        """A name for the place, which stays when a label is renamed."""
        sides = [[span.offsets for span in side] for side in self]
        return files.digest(sides)[:12]


def differences(first: Iterable[Span], second: Iterable[Span]) -> list[Difference]:
    """Compare two sets of spans. The places come in the order of the text."""
    one, other = ({Span(*span.key) for span in side} for side in (first, second))
    places: list[Difference] = []
    end = 0
    for span in sorted(one ^ other):
        if not places or span.start >= end:
            places.append(Difference([], []))
        side = places[-1].first if span in one else places[-1].second
        side.append(span)
        end = max(end, span.end)
    return places


def with_second_side(first: Iterable[Span], places: Sequence[Difference]) -> list[Span]:
    """The first side's spans, but with the second's at these places."""
    removed = {span for place in places for span in place.first}
    added = (span for place in places for span in place.second)
    return sorted([*(span for span in first if span not in removed), *added])
