"""The round as a job: read Label Studio, learn, and publish."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from nextspan import files
from nextspan.files import Json
from nextspan.labelstudio.client import client_for
from nextspan.labelstudio.ledger import Ledger
from nextspan.labelstudio.predictions import Predictions
from nextspan.service.jobs import encode, fits, imports, publish, refresh, renames, train, upcoming
from nextspan.service.jobs.attach import attach
from nextspan.service.jobs.sync import Sync
from nextspan.service.project import agenda, memory, models
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Journal
from nextspan.service.project.material import Ready, material_of
from nextspan.service.project.rows import open_ledger
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings

log = logging.getLogger(__name__)

_READING_SECONDS, _LEAST_TURN = 5, 0.5
Stage = Callable[[str], None]  # is told each step, so that a crash can be placed


class Ending(NamedTuple):
    seconds: float = 0  # that rounds of this project tend to take, if this one learned
    polled: bool = True  # false if only an event should bring the next


def run(project: Project, settings: Settings, stage: Stage) -> Ending:
    started, forced = time.monotonic(), agenda.take(project, "force")
    stage("reading")
    link, record = attach(project, settings)
    ending = Ending()
    if link.paused:
        encode.discard(project)
        if link.has_ended:
            memory.release(project)
            fits.release(project)
            ending = Ending(polled=not link.connection.titles and not project.holds_texts())
    else:
        # A backlog and the rounds take turns, so that neither waits long for the other.
        turn = (progress := Progress.of(project)).reading
        if turn and not forced and encode.is_starting(project, progress):
            turn = 0  # more tasks would only wait for the encoder, and the first spans for them
        reading = _READING_SECONDS * bool(progress.round) if turn is None else turn or None
        with open_ledger(project, link) as ledger:
            whole = _read(project, link, ledger, record, settings, forced, reading)
        progress.reading = None if whole else 0 if turn else _LEAST_TURN
        unfinished = not project.slices() and encode.has_more(progress)
        if turn and not whole and not forced:
            progress.save(project)
        elif (
            forced
            or unfinished
            or _signature(project, link, progress, ledger) != progress.signature
        ):
            agenda.show_running(project, "round")
            ledger = _learn(project, link, progress, settings, stage, record["task_number"])
            seconds = time.monotonic() - started
            log.info(
                "Round %d learned %d of %d labelled tasks in %.1f s",
                *(progress.round, progress.learned, progress.labelled, seconds),
            )
            # One slow round is no trend: it may have loaded the encoder, or imported a reserve.
            usual, progress.seconds = min(seconds, progress.seconds), seconds
            ending, progress.reading = (
                Ending(usual * whole),
                None if whole else usual / 2 + _LEAST_TURN,
            )
            progress.save(project)
            fits.renew(project)
        elif progress.reading != turn:
            progress.save(project)
        if refresh.stale(ledger, Journal.of(project).tasks, link, progress):
            agenda.ask(project, "refresh")
        if not whole and not encode.is_starting(project, progress):
            agenda.ask(project)
    agenda.finish(project, "force")
    return ending


def _read(
    project: Project,
    link: Link,
    ledger: Ledger,
    record: Json,
    settings: Settings,
    thorough: bool,
    seconds: float | None,
) -> bool:
    client, titles = client_for(settings), link.connection.titles
    predictions = Predictions(client, project.id, ledger)
    if unread := ledger.titles != titles:
        predictions.read(titles)
    whole = Sync(project, link, ledger, settings).run(record, thorough=thorough, seconds=seconds)
    if not unread and not client.could_count(record, ledger.total, "total_predictions_number"):
        predictions.read(titles)
    publish.check_version(link, ledger)
    if whole:
        imports.check(project, link, client)
    before, versions = dict(link.notices), +Journal.of(project).versions
    link.notice("others", publish.hidden_predictions(link, versions))
    link.notice("teachers", whole and link.settings.stray_teachers(versions))
    link.notice("renamed", renames.followed(project.id, link))
    link.notice("import", imports.warning(project))
    link.notice(
        "addresses",
        bool(count := Journal.of(project).addresses)
        and f"{count:,} tasks hold only an address, which is shown and learned as their text. To "
        'label the files, give the text\'s tag valueType="url" in the config.',
    )
    if before != link.notices:
        link.save(project)
    return whole


def _learn(
    project: Project, link: Link, progress: Progress, settings: Settings, stage: Stage, size: int
) -> Ledger:
    slow_results = _slow_results(project)
    material, tasks = material_of(project, link, settings), Journal.of(project).tasks
    stage("encoding")
    cache = encode.prepare(project, link, progress, material, settings)
    stage("training")
    ready = material.ready(cache)
    length = publish.queue_length(tasks, material, progress)
    step, is_new = train.trained(project, link, progress, material, ready, length)
    result = step.result
    stage("saving")
    if is_new:
        train.adopt(project, link, progress, material, ready, step)
    stage("publishing")
    with open_ledger(project, link) as ledger:
        predictions = publish.predictions_of(project, settings, ledger)
        progress.round += 1
        tagger = models.best(project, progress) if progress.collapsed else result.tagger
        publisher = publish.Publisher(
            project, link, progress, predictions, size, tasks, material, ready, result, tagger
        )
        publisher.publish_queue(length)
        progress.strategy, progress.adjusted = link.settings.strategy, dict(ready.adjusted)
        progress.notice("labels", publish.unknown_labels(link, material))
        progress.notice("misquoting", publish.misquoting_teacher(link, material))
        progress.notice("held", renames.question(project.id, material.answers))
        progress.tasks, progress.labelled = len(tasks), len(material.labelled)
        progress.signature = ""  # until the reserve is in place too
        progress.save(project)
        if is_short := publisher.tend_reserve():
            agenda.ask(project)
    upcoming.save_next(project, progress, ready, result.ranker)
    if is_new:
        _ask_for_slow_jobs(project, link, progress, ready, material.is_team)
    else:
        progress.asked = {}
    if step.is_whole and not is_short and slow_results == _slow_results(project):
        progress.signature = _signature(project, link, progress, ledger)
    return ledger


def _ask_for_slow_jobs(
    project: Project, link: Link, progress: Progress, ready: Ready, is_team: bool
) -> None:
    """Each is asked for only when what it reads has changed."""
    method, lesson = link.settings, ready.lesson
    labels = link.xml, link.scheme, Journal.of(project).revision, len(lesson.labelled)
    pool, verdicts = len(lesson.pool).bit_length(), files.stamp(project.verdicts)
    wanted = {
        "review": files.digest(
            link.chosen, labels, pool, verdicts, files.stamp(project.terms), progress.collapsed
        )
    }
    if is_team:
        wanted["refine"] = files.digest(link.chosen, labels)
    if method.clusters:
        supervision = method.positive_set != "once" and labels
        wanted["estimate"] = files.digest(link.chosen, len(lesson.tasks.words), supervision)
    for kind, signature in wanted.items():
        if progress.asked.get(kind) != signature:
            agenda.ask(project, kind)
    progress.asked = wanted


def _slow_results(project: Project) -> list[int | None]:
    return [*map(files.stamp, (project.positive_set, project.verdicts, project.terms))]


def _signature(project: Project, link: Link, progress: Progress, ledger: Ledger) -> str:
    """Of all that a round depends on. Working it out takes no look at the tasks."""
    encoding, title = link.settings.recipe.encoding, link.connection.title
    return files.digest(
        (link.chosen, link.xml, link.scheme, link.version, link.connection.held),
        encoding and encoding.key(),
        Journal.of(project).revision,
        sorted(row.score for row in ledger.rows.values() if row.version == title),
        _slow_results(project),
        models.stamp(project, progress),
    )
