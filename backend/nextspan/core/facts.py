"""Facts: what is said of spans besides their labels, as attributes, concepts and relations."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

Range = tuple[int, int]  # of characters; the end is exclusive

# Two types of fact. Every other is an attribute, and has its name.
RELATIONS, CONCEPTS = "<relations>", "<concepts>"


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


class FactType(NamedTuple):
    """One attribute, the concepts, or the relations, as a project or a corpus has them."""

    name: str
    values: tuple[str, ...] = ()  # of concepts, none unless a taxonomy lists them
    labels: tuple[str, ...] = ()  # of the spans that it is asked of, unless it is of all
    multiple: bool = False  # whether a span may have several values
    is_flag: bool = False  # whether no answer means that no value applies, and not "unknown"

    @property
    def kind(self) -> str:
        """`attributes`, `concepts` or `relations`."""
        return self.title if self.name in (RELATIONS, CONCEPTS) else "attributes"

    @property
    def title(self) -> str:
        return title_of(self.name)

    def is_asked_of(self, label: str) -> bool:
        return not self.labels or label in self.labels


def title_of(type: str) -> str:
    """A type's name as users see it."""
    return type.strip("<>") if type in (RELATIONS, CONCEPTS) else type


def moved(facts: Iterable[Fact], move: Callable[[Range], Range | None]) -> list[Fact]:
    """Facts on their spans' new offsets. One whose span has none is dropped."""
    found = []
    for fact in facts:
        span, target = move(fact.span), fact.target and move(fact.target)
        if span and (target or not fact.target):
            found.append(fact._replace(span=span, target=target))
    return found
