"""Tying a project of our own to the user's, also after the data folder was lost."""

from nextspan.core import Json
from nextspan.labelstudio import LabelStudio
from nextspan.labelstudio.api.backends import listed_backends
from nextspan.labelstudio.passages.project import AUDIT, PASSAGES, Kind
from nextspan.service.serving.copies.own_project import claim
from nextspan.service.store import Mirror, RoundState, schedule
from nextspan.service.store.project_record import Link, PassageLink, Period


def link(documents: Mirror, remote: Json, kind: Kind) -> None:
    """Record that a project holds another's copies. The caller holds the latter's round lock."""
    record = documents.record
    id = remote["id"]
    created = remote["created_at"]
    claim(documents.project.store.project(id), documents.project, remote)
    if kind is AUDIT:
        record.audit = Link(id, created)
    else:
        record.passages = PassageLink(id, created, [*record.served_elsewhere, Period(created)])
    record.save(documents.project)
    schedule.ask(documents.project, force=True)


def find_earlier(client: LabelStudio, documents: Json) -> dict[str, Json]:
    """The projects that we once made for a project, by their kinds' names."""
    wanted = documents["id"], documents["created_at"]
    return {
        kind.name: client.project(listed["id"])
        for listed in client.projects("id,description")
        for kind in (PASSAGES, AUDIT)
        if kind.documents_of(listed) == wanted
    }


def link_again(mirror: Mirror, remote: Json) -> None:
    """Restore the links of which the data folder has no record."""
    record = mirror.record
    if named := PASSAGES.documents_of(remote):
        _link_to_documents(mirror, remote, *named)
    elif named := AUDIT.documents_of(remote):
        record.paused = f"Paused, because this is an audit of project {named[0]}, and has no spans."
        record.save(mirror.project)
        schedule.ask(mirror.project.store.project(named[0]))
    elif not record.paused and not RoundState.of(mirror.project).round:
        earlier = find_earlier(mirror.client, remote)
        passages = earlier.get(PASSAGES.name)
        if passages and not record.passages and listed_backends(mirror.client, passages["id"]):
            link(mirror, passages, PASSAGES)
        if AUDIT.name in earlier and not record.audit:
            link(mirror, earlier[AUDIT.name], AUDIT)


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
            link(documents, remote, PASSAGES)
        elif remote["id"] in documents.record.own_projects:
            schedule.ask(documents.project)
