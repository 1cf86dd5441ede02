"""Serving the user's own tasks. Each is one item, which has the task's id."""

from collections.abc import Collection, Sequence

from nextspan.core import Json
from nextspan.labelstudio.api.ordering import Order
from nextspan.service.data import Items, ProjectData
from nextspan.service.data.documents import Documents
from nextspan.service.serving.items import gather
from nextspan.service.serving.protocol import ExpectedSpans
from nextspan.service.store import Mirror, RoundState, Task
from nextspan.service.sync.changes import Effort, read_changes
from nextspan.service.sync.task_reader import reader_of_users_tasks


class WholeTasks:
    def __init__(self, mirror: Mirror):
        self.served = mirror
        self.mirrors = [mirror]

    def attach(self, remote: Json) -> None:
        """There is no project of our own."""

    def sync(self, remote: Json, effort: Effort) -> bool:
        return read_changes(self.served, remote, reader_of_users_tasks(self.served), effort)

    def items(self, documents: Documents, tokens: int, audited: Collection[Task] = ()) -> Items:
        return gather(self.served, documents, tokens, audited=audited)

    def make_tasks(
        self, items: Sequence[int], order: Order, expected: ExpectedSpans, apart: Collection[int]
    ) -> None:
        """Every item is a task already."""

    def maintain(
        self,
        ranked: Sequence[int],
        order: Order,
        expected: ExpectedSpans,
        data: ProjectData,
        state: RoundState,
    ) -> bool:
        """The tasks are the user's, so none is added or deleted."""
        return False

    def tidy(self, data: ProjectData, state: RoundState) -> bool:
        return False

    def report(self, data: ProjectData, state: RoundState) -> None:
        """The status has all that there is to say."""
