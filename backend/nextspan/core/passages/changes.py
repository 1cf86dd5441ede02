"""What a person changed in a pre-filled document, without vouching for the rest of it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from nextspan.core.facts import Range, moved
from nextspan.core.files import Json
from nextspan.core.labels import Labels, Span, overlap


class Changes(NamedTuple):
    """The spans and relations that a person drew, edited or deleted, and the choices they made."""

    # The spans that they drew, edited or related, with all the facts on those, and their choices.
    made: Labels = Labels()
    deleted_spans: Sequence[Range] = ()
    deleted_relations: Sequence[tuple[Range, Range]] = ()

    @property
    def is_empty(self) -> bool:
        made = self.made
        return not (made.spans or made.facts or self.deleted_spans or self.deleted_relations)

    def moved(self, move: Callable[[Range], Range | None]) -> "Changes":
        """These changes on other offsets. One whose range has none is dropped."""
        spans = [
            Span(*offsets, span.label)
            for span in self.made.spans
            if (offsets := move(span.offsets))
        ]
        pairs = ((move(head), move(tail)) for head, tail in self.deleted_relations)
        unknown = tuple(filter(None, map(move, self.made.unknown)))
        return Changes(
            made=Labels(spans, unknown=unknown, facts=tuple(moved(self.made.facts, move))),
            deleted_spans=tuple(filter(None, map(move, self.deleted_spans))),
            deleted_relations=tuple((head, tail) for head, tail in pairs if head and tail),
        )

    def outside(self, ranges: Sequence[Range]) -> "Changes":
        """These changes without those that lie within one of the ranges."""

        def stays(*ends: Range) -> bool:
            return not any(all(overlap(end, other) for end in ends) for other in ranges)

        made = Labels(
            spans=[span for span in self.made.spans if stays(span.offsets)],
            unknown=list(filter(stays, self.made.unknown)),
            facts=[fact for fact in self.made.facts if fact.is_choice or stays(*fact.ends)],
        )
        return Changes(
            made=made,
            deleted_spans=list(filter(stays, self.deleted_spans)),
            deleted_relations=[ends for ends in self.deleted_relations if stays(*ends)],
        )

    def without_choices(self, types: Collection[str] | None = None) -> "Changes":
        """These changes without their answers to some choices, or to all."""
        facts = [
            fact
            for fact in self.made.facts
            if not fact.is_choice or (types is not None and fact.type not in types)
        ]
        return self._replace(made=replace(self.made, facts=facts))

    def as_json(self) -> Json:
        return self._asdict() | {"made": self.made.as_json()}

    @classmethod
    def from_json(cls, stored: Json) -> "Changes":
        return cls(
            made=Labels.from_json(stored["made"]),
            deleted_spans=tuple(map(tuple, stored["deleted_spans"])),
            deleted_relations=tuple(
                (tuple(head), tuple(tail)) for head, tail in stored["deleted_relations"]
            ),
        )


def with_changes(labels: Labels, changes: Changes) -> Labels:
    """Some labels after a person's changes. The places that they touched are no longer unknown."""
    made = changes.made
    untouched = [
        span
        for span in labels.spans
        if span.offsets not in changes.deleted_spans
        and not any(overlap(span, other) for other in made.spans)
    ]
    spans = sorted([*untouched, *made.spans])
    marked = {span.offsets for span in spans}
    touched = {span.offsets for span in made.spans}
    submitted = {fact.key for fact in made.facts}
    chosen = {fact.type for fact in made.facts if fact.is_choice}
    earlier_facts = [
        fact
        for fact in labels.facts
        if marked.issuperset(fact.ends)
        and fact.type not in chosen
        and (fact.span, fact.target) not in changes.deleted_relations
        and (fact.target or fact.span not in touched or fact.key in submitted)
    ]
    new_facts = [fact for fact in made.facts if fact.score is None and marked.issuperset(fact.ends)]
    return replace(
        labels,
        spans=spans,
        facts=tuple(dict.fromkeys([*earlier_facts, *new_facts])),
        unknown=(*_without(labels.unknown, [*touched, *changes.deleted_spans]), *made.unknown),
    )


def _without(ranges: Iterable[Range], holes: Iterable[Range]) -> list[Range]:
    """What is left of some ranges once the holes are cut out."""
    pieces = list(ranges)
    for hole_start, hole_end in holes:
        sides = (
            side
            for start, end in pieces
            for side in ((start, min(end, hole_start)), (max(start, hole_end), end))
        )
        pieces = [(start, end) for start, end in sides if start < end]
    return pieces
