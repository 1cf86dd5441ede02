"""Keeping a passage project tied to its documents' project, whose rounds do all its work."""

from copy import deepcopy

from nextspan.core import Json, files
from nextspan.labelstudio import LabelStudio, LabelStudioError, parse_config
from nextspan.labelstudio.api.backends import listed_backends
from nextspan.labelstudio.api.client import timestamp
from nextspan.labelstudio.passages.project import (
    documents_of,
    inherited_settings,
    passage_config,
    with_earlier_tags,
)
from nextspan.service.store import Mirror, Project, ProjectRecord, RoundState, recovery, schedule
from nextspan.service.store.project_record import Owner, PassageLink, Period
from nextspan.service.store.records import SyncCursor
from nextspan.service.sync.attach import find_our_place


def link(documents: Mirror, remote: Json) -> None:
    """Record that a project holds another's passages. The caller holds the latter's round lock."""
    passages = documents.project.store.project(remote["id"])
    _claim(passages, documents.project, remote)
    earlier = documents.record.served_elsewhere
    periods = [*earlier, Period(remote["created_at"])]
    documents.record.passages = PassageLink(passages.id, remote["created_at"], periods)
    documents.record.save(documents.project)
    schedule.ask(documents.project, force=True)


def set_served(documents: Mirror, link: PassageLink, is_served: bool) -> None:
    """Begin or end a period of serving passages, at the time of Label Studio's last answer."""
    if link.is_served == is_served:
        return
    # That time is in whole seconds, and the work that we have read must lie before it.
    times = (a.updated for task in documents.table.tasks.values() for a in task.annotations)
    now = max([timestamp(documents.client.now), *times])
    if is_served:
        link.periods.append(Period(now))
    else:
        link.periods[-1].until = now
    documents.record.save(documents.project)
    schedule.ask(documents.project, force=True)


def find_earlier(client: LabelStudio, documents: Json) -> Json | None:
    """A project's passage project, by its description."""
    wanted = documents["id"], documents["created_at"]
    for listed in client.projects("id,description"):
        if documents_of(listed) == wanted:
            return client.project(listed["id"])
    return None


def link_again(mirror: Mirror, remote: Json) -> None:
    """Restore a link of which the data folder has no record, from either of its two projects."""
    if named := documents_of(remote):
        _link_to_documents(mirror, remote, *named)
    elif not mirror.record.paused and not mirror.record.passages:
        is_first_round = not RoundState.of(mirror.project).round
        passages = find_earlier(mirror.client, remote) if is_first_round else None
        if passages and listed_backends(mirror.client, passages["id"]):
            link(mirror, passages)


def mirror_of(documents: Mirror, link: PassageLink) -> Mirror:
    """Our copy of the passage project. It has been set aside if another project has its id now."""
    project = documents.project.store.project(link.project)
    aside = project.set_aside(link.created)
    return Mirror(aside if aside.exists() else project, documents.settings)


def follow(documents: Mirror, passages: Mirror, link: PassageLink) -> Json | None:
    """Give the passage project's record our config. Returns it from the API, unless it is gone."""
    project = passages.project
    if project.db.damage_flag.exists():
        with project.locked("round", wait=-1):
            recovery.repair_if_damaged(project)
    remote = _remote(documents.client, link)
    if remote and Owner.of(project).project is None:  # its folder was lost
        _claim(project, documents.project, remote)
    record = passages.record = ProjectRecord.of(project)
    if record.created not in ("", link.created):
        record = passages.record = ProjectRecord()
        passages.project = project = project.set_aside(link.created)
    before = deepcopy(record)
    source = documents.record
    shown = parse_config(record.xml).fields[0] if record.xml else None
    record.xml = passage_config(source.xml, source.config, shown)
    record.chosen = source.chosen
    record.history = deepcopy(source.history)
    record.languages = source.languages
    record.deleted = not remote
    if record != before:
        record.save(project)
    if not remote:
        set_served(documents, link, False)
    return remote


def set_up(documents: Mirror, passages: Mirror, documents_remote: Json, remote: Json) -> str | None:
    """Pass the config and the settings on, and take our place. Returns any trouble there."""
    record = passages.record
    _send_settings(passages, inherited_settings(documents_remote), remote)
    before = deepcopy(record)
    try:
        find_our_place(passages, remote, record.settings)
    finally:
        if record != before:
            record.save(passages.project)
    known = documents.record.notices.values()
    further = (notice for notice in record.notices.values() if notice not in known)
    return record.paused or _added_labels(documents, remote) or next(further, None)


def _claim(passages: Project, documents: Project, remote: Json) -> None:
    with passages.db.transaction(write=True):
        with ProjectRecord.editing(passages) as record:
            record.created = remote["created_at"]
            record.xml = remote["label_config"]
        Owner(documents.id).save(passages)
        SyncCursor().save(passages)  # it may have been read as an ordinary project


def _link_to_documents(passages: Mirror, remote: Json, id: int, created: str) -> None:
    documents = Mirror(passages.project.store.project(id), passages.settings)
    if not documents.project.exists():
        schedule.ask(documents.project)
    passages.record.paused = (
        f"Paused, because these are passages of project {id}, which does not use them. To go on: "
        f"nextspan passages --project {id}"
    )
    passages.record.save(passages.project)
    with documents.project.locked("round", wait=10) as held:
        if held and documents.record.created == created and not documents.record.passages:
            link(documents, remote)
        elif remote["id"] in documents.record.own_projects:
            schedule.ask(documents.project)


def _remote(client: LabelStudio, link: PassageLink) -> Json | None:
    try:
        remote = client.project(link.project)
    except LabelStudioError as error:
        if error.status != 404:
            raise
        return None
    return remote if remote["created_at"] == link.created else None


def _send_settings(passages: Mirror, inherited: Json, remote: Json) -> None:
    """Send each setting that has changed since we last sent it."""
    owner = Owner.of(passages.project)
    wanted = inherited | {"label_config": passages.record.xml}
    hashes = {name: files.digest(value) for name, value in wanted.items()}
    changed = {name: wanted[name] for name in wanted if owner.sent.get(name) != hashes[name]}
    if not changed:
        return
    if "label_config" in changed:
        changed["label_config"] = with_earlier_tags(passages.record.xml, remote["label_config"])
    if body := {name: value for name, value in changed.items() if remote.get(name) != value}:
        remote |= passages.client.call("PATCH", f"/api/projects/{remote['id']}/", body)
    owner.sent |= hashes
    owner.save(passages.project)


def _added_labels(documents: Mirror, remote: Json) -> str | None:
    """A warning, if someone has edited the labels in the passage project's own config."""
    known = {key for version in documents.record.history.versions for key in version.labels}
    for option in parse_config(remote["label_config"]).options:
        if option.key not in known:
            return (
                f"The label {option.label!r} is not learned. Add it to the config of project "
                f"{documents.project.id}, from which this one's is made."
            )
    return None
