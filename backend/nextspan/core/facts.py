"""Facts: attributes, concepts and relations of spans, and choices for the whole document."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import NamedTuple

Range = tuple[int, int]  # of characters; the end is exclusive
WHOLE_DOCUMENT: Range = (0, 0)  # stands for the span in a choice, which has none


class FactKind(StrEnum):
    """The kinds of fact, under the names that users see."""

    ATTRIBUTES = "attributes"
    CONCEPTS = "concepts"
    RELATIONS = "relations"
    CHOICES = "choices"


class BuiltInType(StrEnum):
    """The types of fact that have no name. An attribute's or a choice's is its control's.

    The values are stored, and no control can have them as its name.
    """

    CONCEPTS = "<concepts>"
    RELATIONS = "<relations>"

    __repr__ = str.__repr__


CONCEPTS = BuiltInType.CONCEPTS
RELATIONS = BuiltInType.RELATIONS
_KINDS: dict[str, FactKind] = {CONCEPTS: FactKind.CONCEPTS, RELATIONS: FactKind.RELATIONS}


class Fact(NamedTuple):
    """A span's attribute, concept or relation, or a document's choice. Offsets name the spans."""

    type: str
    span: Range
    value: str  # an attribute's value, a concept's id, or a relation's label, which may be empty
    target: Range | None = None  # of a relation
    score: float | None = None  # where a model gave it, and no person is known to have seen it

    @property
    def key(self) -> tuple[str, Range, str, Range | None]:
        """What must be equal for two facts to count as the same."""
        return self.type, self.span, self.value, self.target

    @property
    def is_choice(self) -> bool:
        return self.span == WHOLE_DOCUMENT

    @property
    def ends(self) -> tuple[Range, ...]:
        """The spans that it is about."""
        if self.is_choice:
            return ()
        return (self.span, self.target) if self.target else (self.span,)

    @property
    def question(self) -> tuple[str, frozenset[Range]]:
        """What the fact is an answer to: its type, asked of its span or pair of spans."""
        return self.type, frozenset(self.ends)


class FactType(NamedTuple):
    """One attribute or choice, the concepts, or the relations, as a project or corpus has them."""

    name: str
    values: tuple[str, ...] = ()  # of concepts, none unless a taxonomy lists them
    labels: tuple[str, ...] = ()  # of the spans that it is asked of, unless it is of all
    multiple: bool = False  # whether a span may have several values
    is_flag: bool = False  # whether no answer means that no value applies, and not "unknown"
    is_choice: bool = False  # whether it is asked of the whole document

    @property
    def kind(self) -> FactKind:
        return FactKind.CHOICES if self.is_choice else _KINDS.get(self.name, FactKind.ATTRIBUTES)

    @property
    def title(self) -> str:
        return title_of(self.name)

    def is_asked_of(self, label: str) -> bool:
        return not self.labels or label in self.labels


def title_of(type: str) -> str:
    """A type's name as users see it."""
    return _KINDS[type].value if type in _KINDS else type


def moved(facts: Iterable[Fact], move: Callable[[Range], Range | None]) -> list[Fact]:
    """Facts on their spans' new offsets. One whose span has none is dropped."""
    kept = []
    for fact in facts:
        span = fact.span if fact.is_choice else move(fact.span)
        target = fact.target and move(fact.target)
        if span and (target or not fact.target):
            kept.append(fact._replace(span=span, target=target))
    return kept
