"""The round as a job: read Label Studio, learn, and publish."""

import logging
import time
from dataclasses import replace
from zlib import crc32

from nextspan import files, learning
from nextspan.files import Json
from nextspan.labelstudio.client import LabelStudio
from nextspan.model.cache import Cache, evict
from nextspan.model.tagger import DamagedModelError, Tagger
from nextspan.service.jobs import encode as backlog
from nextspan.service.jobs import estimate as estimates
from nextspan.service.jobs import excerpts
from nextspan.service.jobs.attach import attach
from nextspan.service.jobs.publish import Publisher, queue_length
from nextspan.service.project.folder import Project, State, Store
from nextspan.service.project.material import Material, cache_of, material_of
from nextspan.service.project.mirror import Mirror, mirror_of
from nextspan.service.project.sample import Sample
from nextspan.settings import Settings

log = logging.getLogger(__name__)

_UNFAMILIAR = 0.5  # the share of letters that an encoder may fail to know before we say so


def run_round(store: Store, project: Project, client: LabelStudio, settings: Settings) -> None:
    started, pause = time.monotonic(), 0.2
    project.set_stage("reading")
    state, record = attach(store, project, client, settings)
    if state.paused:
        backlog.discard(project)
        project.marker("rest-round").set(pause)
        return
    mirror = mirror_of(project.folder)
    whole = mirror.sync(client, record, state.config, settings.max_task_characters)
    _note_new_labels(state, mirror)
    material = material_of(project, state, settings)
    publisher = Publisher(project, state, client, record)

    project.set_stage("encoding")
    cache = _encode(project, state, material, settings)
    signature = _signature(project, state, mirror)
    if (
        _model_is_damaged(project, state)  # first, so that it is always reported
        or signature != state.signature
        or project.marker("forced")
        or publisher.disturbed
    ):
        project.marker("waking").set()
        state = _learn(project, state, material, cache, publisher)
        state.signature = signature
        seconds = time.monotonic() - started
        project.record_round(_summary(state, seconds))
        # One slow round is no trend: it may have loaded the encoder, or imported a reserve.
        pause, state.seconds = rest(min(seconds, state.seconds)), seconds
    project.save(state)
    project.marker("rest-round").set(pause)
    if not whole:
        project.wake()


def rest(seconds: float) -> float:
    """Longer jobs get rarer, which leaves the processor to Label Studio and the encoder."""
    return min(seconds**2 / 10, 2 * seconds, 120)


def _learn(
    project: Project, state: State, material: Material, cache: Cache | None, publisher: Publisher
) -> State:
    project.set_stage("training")
    method, tasks = state.settings, mirror_of(project.folder).tasks
    ready = material.ready(cache, state.config.labels)
    lesson = ready.lesson
    if method.clusters:
        lesson = lesson._replace(positive=estimates.latest(project, lesson))
    length = queue_length(tasks, material, state)
    result = learning.run_round(lesson, method, seed=project.id, batch=length)

    project.set_stage("saving")
    models = project.add_model(state, result.tagger) if result.tagger else []
    sample, drawn = Sample.of(project), []
    if state.connection.orders:
        drawn = sample.advance(tasks, material, state, publisher.order.ledger.rows)
        sample.save(project)
    project.set_stage("publishing")
    with publisher.writing(ready, result, material):
        state = replace(
            state,
            queue=publisher.publish_queue(length, drawn),
            round=state.round + 1,
            signature="",  # until the reserve is in place too
            strategy=method.strategy,
            models=models,
            tasks=len(tasks),
            labelled=len(material.labelled),
            learned=len(lesson.labelled),
            adjusted=dict(ready.adjusted),
        )
        project.save(state)
        publisher.tend_reserve(state.queue)
    excerpts.save_next(project, state.queue, drawn, ready, result.ranker)
    _ask_for_slow_jobs(project, state, lesson)
    return state


def _ask_for_slow_jobs(project: Project, state: State, lesson: learning.Lesson) -> None:
    """Each is asked for only when what it reads has changed."""
    method, labels = state.settings, [lesson.labels, crc32(lesson.allowed.tobytes())]
    wanted = {"review": files.digest(state.chosen, labels, len(lesson.pool).bit_length())}
    if method.clusters:
        supervision = method.positive_set != "once" and labels
        wanted["estimate"] = files.digest(state.chosen, len(lesson.tasks.words), supervision)
    for kind, signature in wanted.items():
        if state.asked.get(kind) != signature:
            project.marker(kind).set()
    state.asked = wanted


def _encode(project: Project, state: State, material: Material, settings: Settings) -> Cache | None:
    """Encode what this round needs, and leave the rest to other jobs."""
    if not (cache := cache_of(project, settings.cache_dir, state.settings.recipe.encoding)):
        backlog.discard(project)
        state.encoded = 0, 0
        state.notice("script", None)
        return None
    encoding = cache.encoding
    documents = [*material.pool.values(), *(each.document for each in material.labelled.values())]
    backlog.encode_first(material, cache)
    missing = backlog.missing(material, cache)
    total = sum(map(len, documents))
    state.encoded = total - sum(map(len, missing)), total
    if state.encoding != (key := files.digest(encoding.key(), len(documents).bit_length())):
        state.encoding = key
        backlog.discard(project)
        state.notice(
            "script",
            encoding.load().unfamiliar_share(documents[:50]) > _UNFAMILIAR
            and f"The encoder {encoding.encoder} does not know the script of these texts. Set "
            "NEXTSPAN_ENCODER to a multilingual one, such as FacebookAI/xlm-roberta-base.",
        )
    if not backlog.slices(project):
        cache.keep(documents)
        full = evict(settings.cache_dir, settings.cache_gb * 1e9) > settings.cache_gb * 1e9
        state.notice(
            "cache",
            full
            and "The cache is full of texts in use, so no more of the pool is encoded. Raise "
            "NEXTSPAN_CACHE_GB, or lower NEXTSPAN_POOL_TOKENS.",
        )
        if full:
            missing = backlog.missing(replace(material, pool={}), cache)
        backlog.refill(project, missing, encoding, state.encoded[0])
    return cache


def _note_new_labels(state: State, mirror: Mirror) -> None:
    """Annotations up to now say nothing about a label that has just been added."""
    labels = state.config.labels
    if set(labels) != state.label_since.keys():
        times = (each.updated for task in mirror.tasks.values() for each in task.annotations)
        now = max(times, default="") if state.label_since else ""
        state.label_since = {label: state.label_since.get(label, now) for label in labels}


def _signature(project: Project, state: State, mirror: Mirror) -> str:
    settings = state.chosen, state.xml, state.version, state.connection.held, state.encoding
    return files.digest(settings, mirror.revision, state.encoded, estimates.stamp(project))


def _model_is_damaged(project: Project, state: State) -> bool:
    try:
        for name in state.models[-1:]:
            Tagger.load(project.model_folder(name))
    except DamagedModelError as error:
        log.warning("Project %d: %s", project.id, error)
        project.note_mended(f"{error} It is trained again.")
        return True
    return False


def _summary(state: State, seconds: float) -> Json:
    log.info(
        "Round %d learned %d of %d labelled tasks in %.1f s",
        *(state.round, state.learned, state.labelled, seconds),
    )
    kept = ("round", "strategy", "labelled", "learned")
    return {name: getattr(state, name) for name in kept} | {"time": time.time(), "seconds": seconds}
