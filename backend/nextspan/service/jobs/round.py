"""The round as a job: read Label Studio, learn, and publish."""

import logging
import time
from itertools import islice

from nextspan.core import Json, files
from nextspan.core.passages import are_long
from nextspan.service.jobs import (
    encode,
    fits,
    languages,
    llm_plan,
    notices,
    passage_project,
    publish,
    refresh,
    strengthen,
    train,
)
from nextspan.service.jobs.attach import attach
from nextspan.service.jobs.publish_passages import PassagePublisher
from nextspan.service.jobs.queue_preview import save_next
from nextspan.service.jobs.reading import read_changes
from nextspan.service.store import (
    Context,
    Project,
    open_index,
    recovery,
    schedule,
    taggers,
)
from nextspan.service.store.project_data import EncodedData

log = logging.getLogger(__name__)

_READING_SECONDS, _LEAST_TURN = 5, 0.5
_POLLED_FREELY = 5  # projects; more take turns, so that being idle costs no more


def run(context: Context) -> float:
    """Run a round. Returns the seconds that rounds tend to take, or 0 if this one only looked."""
    project, started, usual = context.project, time.monotonic(), 0.0
    schedule.announce("round", project.id, "reading")
    recovery.repair_if_damaged(project)
    if passage_project.hand_over(context, force=(forced := schedule.take(project, "force"))):
        schedule.finish(project, "force")
        schedule.unmark(project, "poll")
        return 0
    remote, record = attach(context), context.record
    passage_project.link_again(context, remote)
    if not record.paused:
        usual = _read_and_learn(context, remote, forced, started)
    elif schedule.backlog(project):
        encode.discard(project)
    if record.has_ended:
        for each in context.projects:
            each.project.release_memory()
        fits.release(project)
    schedule.finish(project, "force")
    if record.has_ended and (record.connection.titles or project.holds_texts()):
        schedule.unmark(project, "poll")  # only an event brings the next round
    else:
        polled = sum((each.schedule / "poll").exists() for each in project.store.projects())
        schedule.mark(project, "poll", poll_after(context.settings.poll_seconds, polled))
    return usual


def poll_after(poll_seconds: float, projects: int) -> float:
    return poll_seconds * max(1, projects / _POLLED_FREELY)


def _read_and_learn(context: Context, remote: Json, forced: bool, started: float) -> float:
    # A backlog and the rounds take turns, so that neither waits long for the other.
    project, state, turn, usual = context.project, context.state, context.state.reading, 0.0
    if turn and not forced and encode.is_starting(project, state):
        turn = 0  # more tasks would only wait for the encoder, and the first spans for them
    reading = _READING_SECONDS * bool(state.round) if turn is None else turn or None
    whole = read_changes(context, remote, thorough=forced, seconds=reading)
    state.reading = None if whole else 0 if turn else _LEAST_TURN
    unfinished = not schedule.backlog(project) and (
        encode.has_more(state) or languages.is_changing(context)
    )
    is_incomplete = any(each.table.is_incomplete for each in context.projects)
    if is_incomplete or (turn and not whole and not forced):
        state.save(project)
    elif forced or unfinished or _signature(context) != state.signature:
        schedule.mark(project, "running-round")
        _learn(context, remote["task_number"])
        seconds = time.monotonic() - started
        log.info(
            "Round %d learned %d of %d labelled tasks in %.1f s",
            *(state.round, state.learned, state.labelled, seconds),
        )
        # One slow round is no trend: it may have loaded the encoder, or imported a reserve.
        usual, state.seconds = min(seconds, state.seconds), seconds
        state.reading = None if whole else usual / 2 + _LEAST_TURN
        state.save(project)
        fits.renew(project)
    elif state.reading != turn:
        state.save(project)
    if refresh.is_needed(context):
        schedule.ask(project, "refresh")
    if whole and state.round and strengthen.is_needed(context):
        schedule.ask(project, "strengthen")
    if not whole and not encode.is_starting(project, state):
        schedule.ask(project)
    return usual * whole


def _learn(context: Context, project_size: int) -> None:
    project, record, state = context.project, context.record, context.state
    before = _background_results(project)

    def stage(name: str) -> None:
        schedule.announce("round", project.id, name)
        schedule.mark(project, f"stage-{name}")

    strengthen.take_over(context)
    data = languages.load_data(context)
    stage("encoding")
    cache = encode.prepare(context, data)
    stage("training")
    encoded, length = data.encoded(cache), publish.plan_queue(context, data)
    step, is_new = train.trained(context, encoded, length)
    stage("saving")
    if is_new:
        train.adopt(context, encoded, step)
    stage("publishing")
    with open_index(context.projects[-1].project) as index:
        state.round += 1
        kind = PassagePublisher if context.passages else publish.Publisher
        publisher = kind(context, index, encoded, step.result)
        publisher.publish_queue(length)
        state.strategy, state.adjusted = record.settings.strategy, dict(encoded.adjusted)
        state.notice("labels", notices.unknown_labels(record, data))
        state.notice("misquoting", notices.misquoting_teacher(record, data))
        state.notice("values", notices.stray_values(project.id, data))
        state.notice("held", notices.question(project.id, data.answers))
        state.tasks, state.labelled = len(context.table.tasks), len(data.labelled)
        state.has_long_tasks = are_long([*islice(data.pool.values(), 200)])
        state.signature = ""  # until the reserve is in place too
        state.save(project)
        if is_short := publisher.top_up_reserve(project_size):
            schedule.ask(project)
    save_next(context, publisher.encoded, step.result.ranker)
    if llm_plan.plan(context, publisher.encoded, step.result):
        state.save(project)
        schedule.ask(project, "llm")
    if is_new:
        _ask_for_background_jobs(context, encoded)
    else:
        state.asked = {}
    if step.is_whole and not is_short and before == _background_results(project):
        state.signature = _signature(context)


def _ask_for_background_jobs(context: Context, encoded: EncodedData) -> None:
    """Ask for each background job whose inputs have changed."""
    project, record, state = context.project, context.record, context.state
    method, dataset = record.settings, encoded.dataset
    labels = record.xml, record.labels_version, context.revision, len(dataset.labelled)
    _, *other_sources = _background_results(project)
    inputs = labels, len(dataset.pool).bit_length(), other_sources, state.collapsed
    wanted = {"review": files.digest(record.chosen, method.tagger, inputs)}
    if encoded.data.is_team:
        wanted["refine"] = files.digest(
            record.chosen, labels, project.db.revision("records", "rulings")
        )
    if method.clusters:
        supervision = method.positive_set != "once" and labels
        wanted["estimate"] = files.digest(record.chosen, len(dataset.tasks.words), supervision)
    for kind, signature in wanted.items():
        if state.asked.get(kind) != signature:
            schedule.ask(project, kind)
    state.asked = wanted


def _background_results(project: Project) -> list[object]:
    """The revisions of the positive set, and then of each other source of labels."""
    with (db := project.db).transaction():
        records = (db.revision("records", name) for name in ("positive_set", "terms", "rulings"))
        return [*records, db.revision("aggregated"), files.stamp(project.llm_answers)]


def _signature(context: Context) -> str:
    """A hash of all that a round depends on, worked out without a look at the tasks."""
    project, record, orders = context.project, context.record, []
    for each in context.projects:
        with open_index(each.project) as index:
            own, titles = each.record, each.record.connection.titles[-1:]
            scores = sorted(row.score for row in index.rows.values() if row.version in titles)
            orders.append((own.version, own.connection.held, own.paused, own.deleted, scores))
    return files.digest(
        (record.chosen, record.xml, record.labels_version),
        record.settings.spec.key(),
        context.settings.llm_version,
        context.revision,
        orders,
        _background_results(project),
        taggers.stamp(project, context.state),
    )
