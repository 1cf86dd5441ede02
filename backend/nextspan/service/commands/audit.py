"""`nextspan audit`: copying a sample of the corpus to a project in which it is read unaided."""

from collections.abc import Sequence

from nextspan.core import Item, NextspanError, overlap
from nextspan.evaluation.advice import USUAL_AUDIT
from nextspan.evaluation.audit import Draw, sampling_of
from nextspan.labelstudio.passages.project import AUDIT
from nextspan.service.commands.connect import connected
from nextspan.service.context import Context
from nextspan.service.data import ProjectData
from nextspan.service.export.snapshot import Snapshot
from nextspan.service.serving import Audited
from nextspan.service.serving.copies.ids import passage_id
from nextspan.service.serving.copies.making import make_project
from nextspan.service.serving.copies.own_project import OwnProject
from nextspan.service.store import ProjectRecord, Review, RoundState, Sample, schedule
from nextspan.service.store.sample import Audit
from nextspan.service.sync.changes import Effort
from nextspan.settings import Settings

MOST_ITEMS = 5000  # at a time


def audit(
    settings: Settings, project_id: int, count: int | None = None, *, likeliest: bool = False
) -> str:
    """Draw an audit, or with `likeliest` the items that may have errors. Returns what it did."""
    project = connected(settings, project_id, with_config=True)
    if count is not None and not 0 < count <= MOST_ITEMS:
        raise NextspanError(f"An audit takes 1 to {MOST_ITEMS:,} items at a time, not {count:,}.")
    if paused := ProjectRecord.of(project).paused:
        raise NextspanError(paused)
    if not settings.label_studio_url:
        raise NextspanError("An audit is made in Label Studio, so LABEL_STUDIO_URL must be set.")
    snapshot = Snapshot(project, settings)
    if not snapshot.data.given:
        raise NextspanError(
            f"Project {project_id} has nothing to audit yet. Label some tasks first."
        )
    drawn = _draw(snapshot, count, likeliest=likeliest)
    if not drawn:
        raise NextspanError(
            f"Every item {'that people labelled ' * likeliest}is in the audit project already."
        )
    with project.locked("round", wait=-1):
        serving = _ready_for_copies(Context(project, settings))
        added = _add(serving, snapshot, drawn, likeliest=likeliest)
        with RoundState.editing(project) as state:
            state.audit = serving.progress(is_team=snapshot.data.is_team)
    schedule.ask(project, force=True)
    return _what_to_do(snapshot, serving.mirror.project.id, added, likeliest=likeliest)


def _draw(snapshot: Snapshot, count: int | None, *, likeliest: bool) -> dict[Item, Draw]:
    """The items to read, in order. Without a `count`, they are as many as the dashboard advises."""
    estimate = snapshot.estimate
    advice = estimate.advice(snapshot.targets)
    is_advised = advice.action in (("reread",) if likeliest else ("audit", "first_audit"))
    count = count or (advice.items if is_advised else USUAL_AUDIT)
    draws = (
        estimate.auditor.likeliest_errors()[:count] if likeliest else estimate.auditor.draw(count)
    )
    ids = {True: list(estimate.items), False: estimate.pool_ids}
    return {snapshot.data.tasks[ids[draw.is_labelled][draw.place]].item: draw for draw in draws}


def _ready_for_copies(context: Context) -> Audited:
    """Make the audit project if need be, and read it. The caller holds the round's lock."""
    remote = context.client.project(context.project.id)
    link = context.record.audit
    old = OwnProject(context, link, AUDIT) if link else None
    if not old or not old.remote:
        make_project(context, remote, AUDIT, old.mirror if old else None)
    serving = Context(context.project, context.settings).serving
    assert isinstance(serving, Audited)
    serving.attach(remote)
    serving.sync(remote, Effort(to_the_end=True))
    return serving


def _add(
    serving: Audited, snapshot: Snapshot, drawn: dict[Item, Draw], *, likeliest: bool
) -> list[Draw]:
    """Copy the items, but for any that was edited or copied while they were being drawn."""
    data = snapshot.data
    there = [task.item for task in serving.mirror.table.tasks.values()]
    ids = {item.id for item in there}
    documents = snapshot.table.tasks
    copies: dict[Item, Draw] = {}
    notes = {}
    names = Review.of(snapshot.project).names
    for item, draw in drawn.items():
        document = documents.get(item.document)
        is_as_drawn = document and document.text[item.start : item.end] == data.tasks[item.id].text
        others = (other for other in there if other.document == item.document)
        if is_as_drawn and not any(overlap(item.offsets, other.offsets) for other in others):
            is_free = item.id != item.document and item.id not in ids
            id = item.id if is_free else passage_id(item.document, item.start, ids)
            ids.add(id)
            copies[item._replace(id=id)] = draw
            notes[id] = _note(data, item.id, names)

    sampling = None if likeliest else sampling_of(list(copies.values()), len(data.given))
    rates = {item.id: float(draw.rate) for item, draw in copies.items() if draw.is_labelled}
    with Sample.editing(snapshot.project) as sample:  # first, so that no copy lacks its chance
        sample.audits.append(Audit(sampling, rates))
    serving.add({item: draw.chance for item, draw in copies.items()}, notes)
    return list(copies.values())


def _note(data: ProjectData, id: int, names: dict[str, str | None]) -> str:
    """In a team, a request to leave an item to someone who has not labelled it."""
    if not data.is_team or id not in data.given:
        return ""
    people = [
        names.get(answer.source) or f"user {answer.source}" for answer in data.given[id].answers
    ]
    return f"First labelled by {', '.join(people)}. If that is you, skip it for a colleague."


def _what_to_do(snapshot: Snapshot, id: int, draws: Sequence[Draw], *, likeliest: bool) -> str:
    settings = snapshot.settings
    address = settings.label_studio_public_url or settings.label_studio_url
    labelled = sum(draw.is_labelled for draw in draws)
    added = f"{labelled:,} that people labelled, and {len(draws) - labelled:,} of the tagger's"
    if likeliest:
        added = f"the {labelled:,} that are likeliest to have an error"
    lines = [
        f"The audit is in project {id}: {address}/projects/{id}/data",
        f"Items added: {added}.",
        'Press "Label All Tasks" there, and mark every span. None is pre-filled. Then settle the '
        "differences under Review on the dashboard.",
    ]
    if snapshot.data.is_team:
        lines.append("Each task says who labelled it first, so that someone else can read it.")
    return "\n".join(lines)
