"""Keeping a passage project tied to its documents' project, whose rounds do all its work."""

from copy import deepcopy

from nextspan.core import Json, NextspanError
from nextspan.labelstudio import LabelStudioError, parse_config
from nextspan.labelstudio.passages.project import documents_of, passage_config, with_earlier_tags
from nextspan.service.jobs.attach import find_our_place
from nextspan.service.store import Context, Project, ProjectRecord, main_project, recovery, schedule


def link(documents: Project, passages: Project, remote: Json) -> None:
    """Record that a project holds another's passages. The caller holds the latter's round lock."""
    own, record = ProjectRecord.of(passages), ProjectRecord.of(documents)
    own.created, own.documents_project = remote["created_at"], documents.id
    own.xml = remote["label_config"]
    own.save(passages)
    passages.db.write("sync", {})  # it may have been read as an ordinary project
    record.passage_project = passages.id
    record.save(documents)
    schedule.ask(documents, force=True)


def hand_over(context: Context, *, force: bool) -> bool:
    """Pass a passage project's round on to its documents' project. Returns whether it is one."""
    main = main_project(context.project)
    if is_linked := main.id != context.project.id and not context.record.deleted:
        schedule.ask(main, force=force)
    return is_linked


def link_again(context: Context, remote: Json) -> None:
    """Link a passage project of which the data folder has no record, as after its loss."""
    project, record = context.project, context.record
    if not (named := documents_of(remote)):
        return
    id, created = named
    if not (documents := project.store.project(id)).exists():
        schedule.ask(documents)
    record.paused = (
        f"Paused, because these are passages of project {id}, which does not use them. To go on: "
        f"nextspan passages --project {id}"
    )
    record.save(project)
    with documents.locked("round", wait=10) as held:
        theirs = ProjectRecord.of(documents)
        if held and theirs.created == created and theirs.passage_project in (None, project.id):
            link(documents, project, remote)


def follow(context: Context) -> Json | None:
    """Give the passage project's record our config and settings. Returns it from the API."""
    assert context.passages
    project, record = context.passages.project, context.record
    if project.db.damage_flag.exists():
        with project.locked("round", wait=-1):
            recovery.repair_if_damaged(project)
    own = context.passages.record = ProjectRecord.of(project)
    before, remote = deepcopy(own), None
    try:
        remote = context.client.project(project.id)
    except LabelStudioError as error:
        if error.status != 404:
            raise
    if remote and own.documents_project is None:  # its folder was lost, or its id is another's now
        if documents_of(remote) != (context.project.id, record.created):
            raise NextspanError(
                f"Project {project.id} no longer holds this project's passages. To make them "
                f"anew: nextspan passages --project {context.project.id}"
            )
        own.created, own.documents_project = remote["created_at"], context.project.id
        own.xml = remote["label_config"]
    own.deleted = not remote or remote["created_at"] != own.created
    shown = parse_config(own.xml).fields[0] if own.xml else None
    own.xml = passage_config(record.xml, record.config, shown)
    own.chosen, own.history, own.languages = (
        record.chosen,
        deepcopy(record.history),
        record.languages,
    )
    if own != before:
        own.save(project)
    return None if own.deleted else remote


def attach_passages(context: Context) -> Json | None:
    """Set the passage project up for a round. Returns it from the API, if there is one."""
    if not (passages := context.passages):
        return None
    id, remote = passages.project.id, follow(context)
    if not remote:
        context.record.notice(
            "passages",
            f"The passage project, {id}, was deleted, so no passages are served. Its labels are "
            "still learned and exported, but only the data folder has them now. To put them back "
            f"in a new one: nextspan passages --project {context.project.id}",
        )
        return None
    own, before = passages.record, deepcopy(passages.record)
    if own.sent_xml != own.xml:
        xml = with_earlier_tags(own.xml, remote["label_config"])
        remote |= context.client.call("PATCH", f"/api/projects/{id}/", {"label_config": xml})
        own.sent_xml = own.xml
    try:
        find_our_place(passages, remote, own.settings)
    finally:
        if own != before:
            own.save(passages.project)
    theirs = (each for each in own.notices.values() if each not in context.record.notices.values())
    trouble = own.paused or _added_labels(context, remote) or next(theirs, None)
    context.record.notice("passages", trouble and f"In the passage project, {id}: {trouble}")
    return remote


def _added_labels(context: Context, remote: Json) -> str | None:
    """A warning, if someone has edited the labels in the passage project's own config."""
    known = {key for version in context.record.history.versions for key in version.labels}
    added = (each for each in parse_config(remote["label_config"]).options if each.key not in known)
    return next(
        (
            f"The label {each.label!r} is not learned. Add it to the config of project "
            f"{context.project.id}, from which this one's is made."
            for each in added
        ),
        None,
    )
