"""The `round` job: read Label Studio, learn, and publish."""

import logging
import time
from itertools import islice

from nextspan.core import Json, files
from nextspan.core.passages.cutting import are_long
from nextspan.service.context import Context
from nextspan.service.data import EncodedData, ProjectData
from nextspan.service.jobs import refresh, strengthen, tune
from nextspan.service.round import (
    encoding,
    fits,
    languages,
    llm_plan,
    notices,
    publish,
    queue_preview,
    train,
)
from nextspan.service.round.prefill import show_peoples_labels
from nextspan.service.round.reading import read_for_a_round
from nextspan.service.serving.copies.links import link_again
from nextspan.service.store import (
    Project,
    Rulings,
    aggregated_labels,
    backlog,
    main_project,
    open_index,
    recovery,
    schedule,
    taggers,
)
from nextspan.service.store.records import PositiveSet, Sources
from nextspan.service.store.tuning import TuningState
from nextspan.service.sync.attach import attach
from nextspan.service.sync.changes import Effort

log = logging.getLogger(__name__)

_READING_SECONDS = 5  # for new tasks, before a round learns
_LEAST_TURN = 0.5  # seconds of reading between two rounds
# Beyond so many projects, each is polled less often, so that being idle costs no more.
_POLLED_FREELY = 5
# A round pre-fills so many documents with their passages' labels. `refresh` does the rest.
_DOCUMENTS = 10
# So many tasks are looked at to tell whether a project's texts are long.
_SIZED = 200


def run(context: Context) -> float:
    """Run a round. Returns the seconds that rounds tend to take, or 0 if this one only looked."""
    project = context.project
    started = time.monotonic()
    schedule.announce("round", project.id, "reading")
    recovery.repair_if_damaged(project)
    is_forced = schedule.take(project, "force")
    owner = main_project(project)
    if owner.id != project.id and not context.record.deleted:
        schedule.ask(owner, force=is_forced)
        schedule.finish(project, "force")
        schedule.unmark(project, "poll")
        return 0
    remote = attach(context)
    link_again(context, remote)
    usual_seconds = 0.0
    if not context.record.paused:
        usual_seconds = _read_and_learn(context, remote, is_forced, started)
    elif schedule.backlog(project):
        backlog.discard(project)
    schedule.finish(project, "force")
    _plan_next_poll(context)
    return usual_seconds


def poll_after(poll_seconds: float, projects: int) -> float:
    return poll_seconds * max(1, projects / _POLLED_FREELY)


def _plan_next_poll(context: Context) -> None:
    project = context.project
    record = context.record
    if record.has_ended:
        for mirror in context.serving.mirrors:
            mirror.project.release_memory()
        fits.release(project)
    if record.has_ended and (record.connection.titles or project.holds_texts()):
        schedule.unmark(project, "poll")  # only an event brings the next round
    else:
        polled = sum((other.schedule / "poll").exists() for other in project.store.projects())
        schedule.mark(project, "poll", poll_after(context.settings.poll_seconds, polled))


def _read_and_learn(context: Context, remote: Json, is_forced: bool, started: float) -> float:
    """Reading a large project and learning take turns, so that neither waits long."""
    project = context.project
    state = context.state
    turn_before = state.has_unread, state.reading_seconds
    seconds = _seconds_to_read(context, is_forced)
    was_readings_turn = bool(state.has_unread and seconds)
    is_all_read = read_for_a_round(context, remote, Effort(seconds, thorough=is_forced))
    state.has_unread = not is_all_read
    state.reading_seconds = 0 if is_all_read or was_readings_turn else _LEAST_TURN

    usual_seconds = 0.0
    is_incomplete = any(mirror.table.is_incomplete for mirror in context.serving.mirrors)
    if is_incomplete or (was_readings_turn and state.has_unread and not is_forced):
        state.save(project)
    elif is_forced or _has_more_to_learn(context):
        usual_seconds = _timed_round(context, started)
    elif turn_before != (state.has_unread, state.reading_seconds):
        state.save(project)

    if refresh.is_needed(context):
        schedule.ask(project, "refresh")
    if is_all_read and state.round and strengthen.is_needed(context):
        schedule.ask(project, "strengthen")
    elif is_all_read and tune.is_needed(context):
        schedule.ask(project, "tune")
    if not is_all_read and not encoding.is_starting(project, state):
        schedule.ask(project)
    return usual_seconds if is_all_read else 0


def _seconds_to_read(context: Context, is_forced: bool) -> float | None:
    """The time for tasks that we have not read yet, as `Effort` takes it."""
    state = context.state
    if not state.has_unread:
        return _READING_SECONDS if state.round else 0
    if not is_forced and encoding.is_starting(context.project, state):
        # Reading more would delay the first spans, since the encoder is still busy.
        return None
    return state.reading_seconds or None


def _has_more_to_learn(context: Context) -> bool:
    is_unfinished = encoding.has_more(context.state) or languages.is_changing(context)
    if is_unfinished and not schedule.backlog(context.project):
        return True
    return _signature(context) != context.state.signature


def _timed_round(context: Context, started: float) -> float:
    """Learn and publish. Returns the seconds that rounds tend to take."""
    state = context.state
    schedule.mark(context.project, "running-round")
    _learn(context)
    seconds = time.monotonic() - started
    message = "Round %d learned %d of %d labelled tasks in %.1f s"
    log.info(message, state.round, state.learned, state.labelled, seconds)
    # One slow round is no trend: it may have loaded the encoder, or imported a reserve.
    usual_seconds = min(seconds, state.seconds)
    state.seconds = seconds
    if state.has_unread:
        state.reading_seconds = usual_seconds / 2 + _LEAST_TURN
    state.save(context.project)
    fits.renew(context.project)
    return usual_seconds


def _learn(context: Context) -> None:
    project = context.project
    state = context.state
    sources_before = _other_sources(project), PositiveSet.last_change(project)

    def begin(stage: str) -> None:
        schedule.announce("round", project.id, stage)
        schedule.mark(project, f"stage-{stage}")

    strengthen.take_over(context)
    data = languages.load_data(context)
    begin("encoding")
    cache = encoding.prepare(context, data)
    begin("training")
    encoded = data.encoded(cache)
    length = publish.plan_queue(context, data)
    step, is_new_tagger = train.trained(context, encoded, length)
    begin("saving")
    if is_new_tagger:
        train.adopt(context, encoded, step)

    begin("publishing")
    with open_index(context.serving.served.project) as index:
        state.round += 1
        publisher = publish.Publisher(context, index, encoded, step.result)
        publisher.publish_queue(length)
        _describe(context, data, encoded)
        state.signature = ""  # until the reserve is in place too
        state.save(project)
        has_work_left = publisher.top_up_reserve()
    has_work_left |= context.serving.tidy(data, state)
    if has_work_left:
        schedule.ask(project)
    if show_peoples_labels(context, data, publisher.prefill, _DOCUMENTS):
        schedule.ask(project, "refresh")
    queue_preview.save(context, encoded, publisher.queue, step.result.ranker)
    if llm_plan.renew(context, encoded, step.result, publisher.queue):
        schedule.ask(project, "llm")
    if is_new_tagger:
        _ask_for_background_jobs(context, encoded)
    else:
        state.asked = {}
    has_same_sources = sources_before == (_other_sources(project), PositiveSet.last_change(project))
    if step.is_whole and not has_work_left and has_same_sources:
        state.signature = _signature(context)


def _describe(context: Context, data: ProjectData, encoded: EncodedData) -> None:
    """Note in the state the counts and warnings that the status shows."""
    id = context.project.id
    record = context.record
    state = context.state
    state.strategy = record.settings.strategy
    state.adjusted = dict(encoded.adjusted)
    state.tasks = len(context.table.tasks)
    state.labelled = len(data.labelled)
    state.labels_without_examples = data.labels_without_examples
    state.has_long_tasks = are_long(list(islice(data.pool.values(), _SIZED)))
    state.notice("labels", notices.unknown_labels(record, data))
    state.notice("misquoting", notices.misquoting_teacher(record, data))
    state.notice("values", notices.stray_values(id, data))
    state.notice("held", notices.question(id, data.answers))


def _ask_for_background_jobs(context: Context, encoded: EncodedData) -> None:
    """Ask for each background job whose inputs have changed."""
    project = context.project
    record = context.record
    state = context.state
    method = record.settings
    dataset = encoded.dataset
    labels = record.xml, record.labels_version, context.revision, len(dataset.labelled)
    pool_size = len(dataset.pool).bit_length()
    inputs = labels, pool_size, _other_sources(project), state.collapsed, record.served_elsewhere
    wanted = {"review": files.digest(record.chosen, method.tagger, inputs)}
    if encoded.data.is_team:
        wanted["aggregate"] = files.digest(record.chosen, labels, Rulings.last_change(project))
    if method.clusters:
        supervision = method.positive_set != "once" and labels
        wanted["cluster"] = files.digest(record.chosen, len(dataset.tasks.words), supervision)
    for kind, signature in wanted.items():
        if state.asked.get(kind) != signature:
            schedule.ask(project, kind)
    state.asked = wanted


def _other_sources(project: Project) -> list[object]:
    """The revision of each source of labels besides the tasks."""
    with project.db.transaction():
        return [
            Sources.last_change(project),
            Rulings.last_change(project),
            aggregated_labels.revision(project),
            files.stamp(project.llm_answers),
            TuningState.of(project).revision,
        ]


def _signature(context: Context) -> str:
    """A hash of all that a round depends on, worked out without a look at the tasks."""
    orders = []
    for mirror in context.serving.mirrors:
        project_record = mirror.record
        titles = project_record.connection.titles[-1:]
        scores = []
        if mirror is context.serving.served:
            with open_index(mirror.project) as index:
                scores = sorted(row.score for row in index.rows.values() if row.version in titles)
        orders.append(
            (
                project_record.version,
                project_record.connection.held,
                project_record.paused,
                project_record.deleted,
                scores,
            )
        )
    record = context.record
    return files.digest(
        (record.chosen, record.xml, record.labels_version, record.served_elsewhere),
        record.settings.spec.key(),
        context.settings.llm_version,
        context.revision,
        orders,
        _other_sources(context.project),
        PositiveSet.last_change(context.project),
        taggers.stamp(context.project, context.state),
    )
