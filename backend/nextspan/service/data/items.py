"""A project's items at one moment, as its way of serving has cut them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from nextspan.core.passages.changes import Changes
from nextspan.service.data.annotations import AnnotationSummary
from nextspan.service.store import Task


class Unlabelled(NamedTuple):
    items: int
    characters: int
    waiting: int  # the items that Label Studio can still serve


class Pool(Protocol):
    """The unlabelled items, by their ids."""

    window: list[int]  # those to rank, in seeded random order
    is_whole: bool  # whether the window has all that wait
    sample: Sequence[int]  # others at random, if those of the window do not stand for all
    skipped: list[int]
    blank: list[int]
    shares_documents: bool  # whether several items lie in one document

    def shuffled(self, seed: int) -> Iterable[int]:
        """All that can be served, labelled or not, in random order."""

    def unlabelled(self) -> Unlabelled: ...


@dataclass(frozen=True)
class Items:
    tasks: Mapping[int, Task]  # by item
    answers: AnnotationSummary
    pool: Pool
    # By document that nobody has labelled whole:
    parts: Mapping[int, Sequence[int]] = field(default_factory=dict)  # its labelled items
    changes: Mapping[int, Sequence[Changes]] = field(default_factory=dict)  # oldest first
    within_pool: Collection[int] = ()  # labelled items that lie inside an unlabelled one
    finished: Collection[int] = ()  # documents that are served, but were read in projects of ours
    relation_reach: int = 0  # the most sentence ends between related spans, if documents are cut
    lost: Sequence[Task] = ()  # copies whose words have left the documents
    superseded: Sequence[Task] = ()  # copies of a document that was labelled whole, and doubles

    from_an_audit: Collection[int] = ()  # items that only an audit's reader has labelled
    # By labelled item: the audit's tasks that lie in it and were read, and the lead's rulings.
    second_readings: Mapping[int, Sequence[Task]] = field(default_factory=dict)
    rulings: Mapping[int, Mapping[str, bool]] = field(default_factory=dict)
