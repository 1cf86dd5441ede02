"""A project of our own, kept in step with the user's project, whose rounds do all its work."""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from functools import cached_property

from nextspan.core import Json, files
from nextspan.labelstudio import LabelStudio, LabelStudioError, parse_config
from nextspan.labelstudio.passages.project import Kind, passage_config, with_earlier_tags
from nextspan.service.data.annotations import tasks_in_words
from nextspan.service.serving.copies.reader import CopyReader, as_record
from nextspan.service.serving.copies.tasks import CopiedTasks
from nextspan.service.store import Mirror, Project, ProjectRecord, RoundState, Task, recovery
from nextspan.service.store.project_record import Link, Owner
from nextspan.service.store.records import SyncCursor
from nextspan.service.store.tasks import NOWHERE
from nextspan.service.sync import erase
from nextspan.service.sync.changes import Effort, read_changes


class OwnProject:
    def __init__(self, documents: Mirror, link: Link, kind: Kind):
        self._documents = documents
        self._link = link
        self._kind = kind
        project = documents.project.store.project(link.project)
        aside = project.set_aside(link.created)  # if another project has its id now
        self.mirror = Mirror(aside if aside.exists() else project, documents.settings)

    @cached_property
    def remote(self) -> Json | None:
        """The project from the API, unless it was deleted. Its record then has today's config."""
        mirror = self.mirror
        project = mirror.project
        if project.db.damage_flag.exists():
            with project.locked("round", wait=-1):
                recovery.repair_if_damaged(project)
        remote = _fetch(self._documents.client, self._link)
        if remote and Owner.of(project).project is None:  # its folder was lost
            claim(project, self._documents.project, remote)
        record = mirror.record = ProjectRecord.of(project)
        if record.created not in ("", self._link.created):
            record = mirror.record = ProjectRecord()
            mirror.project = project.set_aside(self._link.created)

        before = deepcopy(record)
        source = self._documents.record
        shown = parse_config(record.xml).fields[0] if record.xml else None
        record.xml = passage_config(source.xml, source.config, shown, self._kind)
        record.chosen = source.chosen | ({"mode": "observe"} if self._kind.is_blind else {})
        record.history = deepcopy(source.history)
        record.languages = source.languages
        record.deleted = not remote
        if record != before:
            record.save(mirror.project)
        return remote

    def send_settings(self, settings: Json) -> None:
        """Send the config and each of these settings, if it has changed since we last sent it."""
        mirror = self.mirror
        remote = self.remote
        owner = Owner.of(mirror.project)
        wanted = settings | {"label_config": mirror.record.xml}
        hashes = {name: files.digest(value) for name, value in wanted.items()}
        changed = {name: wanted[name] for name in wanted if owner.sent.get(name) != hashes[name]}
        if not remote or not changed:
            return
        if "label_config" in changed:
            changed["label_config"] = with_earlier_tags(mirror.record.xml, remote["label_config"])
        if body := {name: value for name, value in changed.items() if remote.get(name) != value}:
            remote |= mirror.client.call("PATCH", f"/api/projects/{remote['id']}/", body)
        owner.sent |= hashes
        owner.save(mirror.project)

    def sync(self, effort: Effort) -> bool:
        """Read its changes, once the documents are read. Returns whether all is read."""
        remote = self.remote
        owner = Owner.of(self.mirror.project)
        state_of_documents = self._state_of_documents()
        have_changed = owner.followed != state_of_documents
        reader = CopyReader(self.mirror, self._documents.table.tasks, seeks_lost=have_changed)
        is_all_read = True
        if remote:
            effort = effort._replace(seconds=Effort().seconds, every_task=have_changed)
            is_all_read = read_changes(self.mirror, remote, reader, effort)
        elif have_changed or self.mirror.table.is_incomplete:
            self._read_stored_again(reader)
        if have_changed:
            owner.followed = state_of_documents
            owner.save(self.mirror.project)
        return is_all_read

    @property
    def lost(self) -> list[Task]:
        """The copies whose words have left the documents."""
        documents = self._documents.table.tasks
        return [task for task in self.mirror.table.tasks.values() if is_lost(task, documents)]

    def tidy(
        self,
        tasks: CopiedTasks,
        unwanted: Sequence[Task],
        may_be_open: Collection[int],
        state: RoundState,
    ) -> None:
        """Delete the copies that are lost or unwanted, and bring the others up to date."""
        tasks.delete_untouched([*self.lost, *unwanted], may_be_open)
        tasks.rewrite_outdated()
        holding = [
            task.id
            for task in self.mirror.table.tasks.values()
            if (task.has_removed_words and not (task.item.document == NOWHERE and task.has_labels))
            or tasks.is_kept_for_a_draft(task)
        ]
        state.notice(
            self._kind.notice("removed_words"),
            bool(holding)
            and f"In the {self._kind.name} project, {tasks_in_words(holding)} may still hold words "
            "that were removed from the documents. People have worked on those, so nextspan leaves "
            "them as they are. If the words must go, delete the tasks, and today's text is served "
            "again.",
        )

    def warn_of_lost_labels(self, state: RoundState) -> None:
        lost = [task.id for task in self.lost if task.has_removed_words and task.has_labels]
        is_deleted = self.mirror.record.deleted
        state.notice(
            self._kind.notice("lost"),
            bool(lost and not state.has_unread and not is_deleted)
            and f"In the {self._kind.name} project, the words of {tasks_in_words(lost)} are no "
            "longer in any document. Those labels are not learned or exported unless the words "
            "come back. The tasks still hold them, so delete the tasks if the words must go.",
        )
        if is_deleted:
            state.notice(self._kind.notice("removed_words"), None)

    def _state_of_documents(self) -> str:
        """A hash that changes whenever a copy may have moved, or a lost one may be back."""
        stored = self.mirror.table.tasks.values()
        is_seeking = any(task.annotations and task.item.document == NOWHERE for task in stored)
        table = self._documents.table
        config = None if self.remote else self.mirror.record.config
        return files.digest(table.departures, is_seeking and table.newest, config)

    def _read_stored_again(self, reader: CopyReader) -> None:
        """Keep a deleted project's labels on their words, and under today's names."""
        mirror = self.mirror
        stored = mirror.table.tasks
        placed = {
            id: reader(as_record(task, mirror.record.config), task)
            for id, task in stored.items()
            if task.annotations and task.item.document != NOWHERE
        }
        mirror.table.put(dict.fromkeys(stored) | placed, is_complete=True)
        erase.departed(mirror.project, mirror.record, mirror.settings)


def is_lost(copy: Task, documents: Mapping[int, Task]) -> bool:
    document = documents.get(copy.item.document)
    return not document or copy.text != document.text[copy.item.start : copy.item.end]


def claim(own: Project, documents: Project, remote: Json) -> None:
    """Note in a project's folder that we made it for another."""
    with own.db.transaction(write=True):
        with ProjectRecord.editing(own) as record:
            record.created = remote["created_at"]
            record.xml = remote["label_config"]
            record.paused = record.paused if record.connection.titles else None
        Owner(documents.id).save(own)
        SyncCursor().save(own)  # it may have been read as an ordinary project


def _fetch(client: LabelStudio, link: Link) -> Json | None:
    try:
        remote = client.project(link.project)
    except LabelStudioError as error:
        if error.status != 404:
            raise
        return None
    return remote if remote["created_at"] == link.created else None
