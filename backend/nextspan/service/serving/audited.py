"""The `Serving` of a project that has an audit: its usual one, and the audit project beside it.

That project has no model, only our webhook. So nothing can pre-fill its tasks.
"""

from collections.abc import Collection, Mapping, Sequence

from nextspan.core import Item, Json
from nextspan.labelstudio.api import backends
from nextspan.labelstudio.api.ordering import Order
from nextspan.labelstudio.passages.project import AUDIT, CHANCE, FIRST_READER
from nextspan.service.data import Items, ProjectData
from nextspan.service.data.documents import Documents
from nextspan.service.serving.copies.own_project import OwnProject
from nextspan.service.serving.copies.tasks import CopiedTasks
from nextspan.service.serving.protocol import ExpectedSpans, Serving
from nextspan.service.store import Mirror, RoundState, Task, open_index
from nextspan.service.store.project_record import Link, Owner
from nextspan.service.store.round_state import AuditProgress
from nextspan.service.sync.changes import Effort


class Audited:
    def __init__(self, usual: Serving, documents: Mirror, link: Link):
        self._usual = usual
        self._documents = documents
        self._own = OwnProject(documents, link, AUDIT)
        self.mirror = self._own.mirror
        self.mirrors = [*usual.mirrors, self.mirror]

    @property
    def served(self) -> Mirror:
        return self._usual.served

    def attach(self, remote: Json) -> None:
        self._usual.attach(remote)
        record = self._documents.record
        record.notice(
            "audit",
            not self._own.remote
            and f"The audit project, {self.mirror.project.id}, was deleted. Its readings still "
            "count, but only the data folder has them now. The next audit puts them back in a new "
            f"one: nextspan audit --project {self._documents.project.id}",
        )
        if self._own.remote:
            self._own.send_settings(AUDIT.settings(remote))
            self._keep_webhook()

    def remove_webhook(self) -> None:
        mirror = self.mirror
        if self._own.remote:
            url = self._documents.record.connection.url
            backends.remove_backend(mirror.client, mirror.project.id, None, url)
            with Owner.editing(mirror.project) as owner:
                owner.webhook = None

    def sync(self, remote: Json, effort: Effort) -> bool:
        return self._usual.sync(remote, effort) & self._own.sync(effort)

    def items(self, documents: Documents, tokens: int, audited: Collection[Task] = ()) -> Items:
        return self._usual.items(documents, tokens, list(self.mirror.table.tasks.values()))

    def make_tasks(
        self, items: Sequence[int], order: Order, expected: ExpectedSpans, apart: Collection[int]
    ) -> None:
        self._usual.make_tasks(items, order, expected, apart)

    def maintain(
        self,
        ranked: Sequence[int],
        order: Order,
        expected: ExpectedSpans,
        data: ProjectData,
        state: RoundState,
    ) -> bool:
        return self._usual.maintain(ranked, order, expected, data, state)

    def tidy(self, data: ProjectData, state: RoundState) -> bool:
        has_work_left = self._usual.tidy(data, state)
        if not state.has_unread and self._own.remote:  # else a copy's document may not be read yet
            with open_index(self.mirror.project) as index:
                tasks = CopiedTasks(self.mirror, self._documents.table.tasks, index)
                self._own.tidy(tasks, unwanted=(), may_be_open=(), state=state)
            has_work_left |= tasks.ran_out_of_time
        return has_work_left

    def report(self, data: ProjectData, state: RoundState) -> None:
        self._usual.report(data, state)
        self._own.warn_of_lost_labels(state)
        state.audit = self.progress(is_team=data.is_team)

    def add(self, chances: Mapping[Item, float], notes: Mapping[int, str]) -> None:
        """Copy items to the audit project, each with the chance that it had, and its note."""
        more_data = {
            item.id: {CHANCE: round(chance, 6), FIRST_READER: notes[item.id]}
            for item, chance in chances.items()
        }
        with open_index(self.mirror.project) as index:
            tasks = CopiedTasks(self.mirror, self._documents.table.tasks, index)
            tasks.create(list(chances), more_data)

    def progress(self, *, is_team: bool) -> AuditProgress:
        lost = {task.id for task in self._own.lost}
        tasks = [task for task in self.mirror.table.tasks.values() if task.id not in lost]
        unread = [task for task in tasks if not task.has_labels]
        # In a team, whoever labelled an item is asked to skip it, so one skip leaves it waiting.
        most_skips = 1 if is_team else 0
        waiting = sum(len(task.annotations) <= most_skips for task in unread)
        return AuditProgress(len(tasks), len(tasks) - len(unread), waiting)

    def _keep_webhook(self) -> None:
        """Have a reading bring a round at once, also after our address has changed."""
        mirror = self.mirror
        url = self._documents.record.connection.url
        owner = Owner.of(mirror.project)
        if owner.webhook != url:
            backends.add_webhook(mirror.client, mirror.project.id, url, owner.webhook)
            owner.webhook = url
            owner.save(mirror.project)
        backends.sign_webhooks(mirror.client, mirror.project.id, url, mirror.settings.credentials)
