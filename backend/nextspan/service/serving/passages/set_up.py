"""Setting a passage project up, and the periods in which it is served."""

from copy import deepcopy

from nextspan.core import Json, NextspanError
from nextspan.labelstudio import parse_config
from nextspan.labelstudio.api.client import timestamp
from nextspan.labelstudio.passages.project import PASSAGES
from nextspan.service.serving.copies.making import make_project
from nextspan.service.serving.copies.own_project import OwnProject
from nextspan.service.store import Mirror, Project, schedule
from nextspan.service.store.project_record import PassageLink, Period
from nextspan.service.sync.attach import find_our_place


def serve_passages(documents: Mirror, remote: Json) -> int:
    """Have passages served, and return their project's id. The caller holds the round's lock."""
    link = documents.record.passages
    old = OwnProject(documents, link, PASSAGES) if link else None
    if link and old:
        set_served(documents, link, is_served=bool(old.remote))
        if old.remote:
            return link.project
    return make_project(documents, remote, PASSAGES, old.mirror if old else None)


def stop_serving_passages(documents: Mirror) -> Project | None:
    """Have whole documents served. Returns the passage project, if we are still connected to it."""
    link = documents.record.passages
    if not link:
        raise NextspanError(f"Project {documents.project.id} has no passages.")
    set_served(documents, link, is_served=False)
    passages = OwnProject(documents, link, PASSAGES).mirror
    return None if passages.record.has_ended else passages.project


def set_served(documents: Mirror, link: PassageLink, *, is_served: bool) -> None:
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


def take_our_place(documents: Mirror, passages: Mirror, remote: Json) -> str | None:
    """Claim the passage project's order and pre-fills. Returns any trouble there."""
    record = passages.record
    before = deepcopy(record)
    try:
        find_our_place(passages, remote, record.settings)
    finally:
        if record != before:
            record.save(passages.project)
    known = documents.record.notices.values()
    further = (notice for notice in record.notices.values() if notice not in known)
    return record.paused or _added_labels(documents, remote) or next(further, None)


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
