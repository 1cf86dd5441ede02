"""Facts: what is said of spans besides their labels, as attributes, concepts and relations."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import NamedTuple

Range = tuple[int, int]  # of characters; the end is exclusive


class FactKind(StrEnum):
    """The three kinds of fact, under the names that users see."""

    ATTRIBUTES = "attributes"
    CONCEPTS = "concepts"
    RELATIONS = "relations"


class BuiltInType(StrEnum):
    """The types of fact that are no attribute. An attribute's type is its control's name.

    The values are stored, and no control can have them as its name.
    """

    CONCEPTS = "<concepts>"
    RELATIONS = "<relations>"

    __repr__ = str.__repr__


CONCEPTS = BuiltInType.CONCEPTS
RELATIONS = BuiltInType.RELATIONS
_KINDS: dict[str, FactKind] = {CONCEPTS: FactKind.CONCEPTS, RELATIONS: FactKind.RELATIONS}


class Fact(NamedTuple):
    """A span's attribute or concept, or its relation to another. Spans are named by offsets."""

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
    def ends(self) -> tuple[Range, ...]:
        return (self.span, self.target) if self.target else (self.span,)

    @property
    def question(self) -> tuple[str, frozenset[Range]]:
        """What the fact is an answer to: its type, asked of its span or pair of spans."""
        return self.type, frozenset(self.ends)


class FactType(NamedTuple):
    """One attribute, the concepts, or the relations, as a project or a corpus has them."""

    name: str
    values: tuple[str, ...] = ()  # of concepts, none unless a taxonomy lists them
    labels: tuple[str, ...] = ()  # of the spans that it is asked of, unless it is of all
    multiple: bool = False  # whether a span may have several values
    is_flag: bool = False  # whether no answer means that no value applies, and not "unknown"

    @property
    def kind(self) -> FactKind:
        return _KINDS.get(self.name, FactKind.ATTRIBUTES)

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
        span = move(fact.span)
        target = fact.target and move(fact.target)
        if span and (target or not fact.target):
            kept.append(fact._replace(span=span, target=target))
    return kept
