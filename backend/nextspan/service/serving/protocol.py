"""What the rest of the service asks of a way of serving."""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from nextspan.core import Json, Span
from nextspan.labelstudio.api.ordering import Order
from nextspan.service.data import Items, ProjectData
from nextspan.service.data.documents import Documents
from nextspan.service.store import Mirror, RoundState, Task
from nextspan.service.sync.changes import Effort

ExpectedSpans = Callable[[int], Sequence[Span]]  # the tagger's, by document


class Serving(Protocol):
    """Only the holder of the round's lock calls the methods that change something."""

    @property
    def mirrors(self) -> Sequence[Mirror]:
        """The user's project, and then any of our own that holds labels."""

    @property
    def served(self) -> Mirror:
        """The project in which people label."""

    def attach(self, remote: Json) -> None:
        """Set our own project up like the user's, which is given as the API has it."""

    def sync(self, remote: Json, effort: Effort) -> bool:
        """Read what has changed in all the projects. Returns whether all is read."""

    def items(self, documents: Documents, tokens: int, audited: Collection[Task] = ()) -> Items:
        """The items as they are now, with about so many tokens of them to rank.

        `audited` are the audit project's tasks.
        """

    def make_tasks(
        self, items: Sequence[int], order: Order, expected: ExpectedSpans, apart: Collection[int]
    ) -> None:
        """See to it that Label Studio has these of the latest `items()` as tasks.

        One may become a part of its neighbour's task, unless it is to be kept `apart`.
        """

    def maintain(
        self,
        ranked: Sequence[int],
        order: Order,
        expected: ExpectedSpans,
        data: ProjectData,
        state: RoundState,
    ) -> bool:
        """Keep enough tasks waiting, and none that is stale. Returns whether work is left."""

    def tidy(self, data: ProjectData, state: RoundState) -> bool:
        """Update the copies in our projects that have no queue. Returns whether work is left."""

    def report(self, data: ProjectData, state: RoundState) -> None:
        """Note in the state what the status says of this way of serving."""
