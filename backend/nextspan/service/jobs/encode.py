"""Encoding texts: a round does what it needs, and leaves a backlog that any worker may take."""

import json
import random
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import chain, zip_longest

from nextspan.core import Document, files, first_chunk, in_chunks, wholes
from nextspan.core.document import remembered_document
from nextspan.encoders.cache import Cache, erase, evict
from nextspan.models import TaggerSpec
from nextspan.service.store import Context, Project, RoundState, schedule
from nextspan.service.store.project_data import ProjectData
from nextspan.service.store.shuffling import in_turn
from nextspan.service.store.tasks import departures_of, in_other_projects, texts_in

_CHUNK_TOKENS = 1000
_NEW_LABEL_TOKENS = 2000  # what a round encodes itself before it trains, at most
FEW_TOKENS = 250  # the same, while the encoder has a backlog
_BUSY_SECONDS = 2
_TURN_SECONDS = 2  # after which another project's texts are encoded
_LONG_TEXT = 10_000  # characters
ENOUGH_POOL = 20_000  # tokens
_FEWEST_CHUNKS, _MOST_CHUNKS = 6, 64
_UNFAMILIAR = 0.5  # the share of letters that an encoder may fail to know before we say so


def prepare(context: Context, data: ProjectData) -> Cache | None:
    """Encode what a round needs at once, and put more in the backlog. Returns the cache."""
    project, state, settings = context.project, context.state, context.settings
    if not (cache := context.cache()):
        discard(project)
        state.encoded = 0, 0
        state.notice("script", None)
        state.notice("cache", None)
        return None
    encoding = cache.encoding
    documents = documents_of(data)
    project.db.write("long_text", {})  # its next turn counts it again
    _encode_first(data, cache, FEW_TOKENS if schedule.backlog(project) else _NEW_LABEL_TOKENS)
    missing = _missing(data, cache)
    total = sum(map(len, documents))
    state.encoded = total - sum(map(len, missing)), total
    if state.encoding != (key := files.digest(encoding.key(), len(documents).bit_length())):
        state.encoding = key
        discard(project)
        state.notice(
            "script",
            bool(context.record.settings.encoder)
            and encoding.load().unfamiliar_share(documents[:50]) > _UNFAMILIAR
            and f"The encoder {encoding.encoder} does not know the script of these texts. Unset "
            "NEXTSPAN_ENCODER, and a multilingual one is chosen.",
        )
    if not schedule.backlog(project):
        cache.keep(documents)
        full = evict(settings.cache_dir, settings.cache_gb * 1e9) > settings.cache_gb * 1e9
        state.notice(
            "cache",
            full
            and "The cache is full of texts in use, so no more of the pool is encoded. Raise "
            "NEXTSPAN_CACHE_GB, or lower NEXTSPAN_POOL_TOKENS.",
        )
        if full:
            missing = _missing(replace(data, pool={}, sample=()), cache)
        spec = replace(context.record.settings.spec, encoding=encoding)
        refill(project, missing, spec, state.encoded[0])
    return cache


def documents_of(data: ProjectData) -> list[Document]:
    """The whole texts of all that rounds and reviews read."""
    labelled = (each.document for each in data.labelled.values())
    return wholes([*data.pool.values(), *_sample(data), *labelled])


def has_more(state: RoundState) -> bool:
    """Whether the last round left texts that a later one can take in."""
    done, total = state.encoded
    return state.learned < state.labelled or (done < total and "cache" not in state.notices)


def is_starting(project: Project, state: RoundState) -> bool:
    """Whether the first chunks are still being encoded. The last of them asks for a round."""
    return state.encoded[0] < _FEWEST_CHUNKS * _CHUNK_TOKENS and bool(schedule.backlog(project))


def discard(project: Project) -> None:
    schedule.unmark(project, *schedule.backlog(project))
    project.db.replace("backlog", {})
    project.db.write("long_text", {})


def run(context: Context, name: str) -> None:
    """Encode one chunk of the backlog. The next round lists a lost one again."""
    project, deadline = context.project, time.monotonic() + _TURN_SECONDS
    projects = project.store.projects()

    def must_give_way() -> bool:
        return time.monotonic() > deadline or any(map(_round_waits, projects))

    departures = departures_of(project)
    for *_, row in project.db.select("backlog", "key = ?", name):
        spec = TaggerSpec.from_json(content := json.loads(row))
        documents = [
            (remembered_document if len(t) > _LONG_TEXT else Document.from_text)(t, spec.segmenter)
            for t in content["texts"]
        ]
        # Small steps are slower, and pay only while rounds follow each other closely.
        is_busy = time.time() < schedule.markers_of(project).rests_until("round") + _BUSY_SECONDS
        step, cache = FEW_TOKENS if is_busy else _CHUNK_TOKENS, context.cache(spec)
        is_done = not cache or cache.fill_until(documents, must_give_way, step)
        if cache and departures_of(project) != departures:
            erase_if_departed(context, cache, documents)
        is_long = any(len(text) > _LONG_TEXT for text in content["texts"])
        read = cache.tokens_read(documents) if cache and is_long else 0
        project.db.write("long_text", {"tokens": read})
        if not is_done:
            return
    # Asked first too, so that the project never looks idle between its last chunk and the round.
    if schedule.backlog(project) == [name]:
        schedule.ask(project)
    schedule.unmark(project, name)
    if not schedule.backlog(project):
        schedule.ask(project)


def erase_if_departed(context: Context, cache: Cache, documents: Sequence[Document]) -> None:
    """Erase the vectors that were just written, of texts that have left Label Studio meanwhile."""
    gone = {document.text for document in documents} - {*texts_in(context.project)}
    gone -= in_other_projects(gone, context.project)
    erase(cache.folder.parent, [document for document in documents if document.text in gone])


def _round_waits(project: Project) -> bool:
    markers = schedule.markers_of(project)
    start = max(markers.rests_until("round"), markers.importing_until)
    is_due = markers.asked("round") is not None and start < time.time()
    return is_due and not markers.is_running("round")


def _encode_first(data: ProjectData, cache: Cache, tokens: int) -> None:
    """Encode what a round cannot do without: the newest labels, and something to rank."""
    newest = first_chunk((each.document.whole for each in data.labelled.values()), tokens)
    cache.fill(each for each in newest if len(each) <= _NEW_LABEL_TOKENS)  # else other rounds wait
    ready = (document for document in data.pool.values() if document in cache)
    if sum(map(len, first_chunk(ready, _CHUNK_TOKENS))) < _CHUNK_TOKENS:
        short = (each for each in wholes(data.pool.values()) if len(each) <= _NEW_LABEL_TOKENS)
        cache.fill(first_chunk(short, _CHUNK_TOKENS))


def _missing(data: ProjectData, cache: Cache) -> list[Document]:
    """The documents to encode: labelled and pool in turns, and then the rest of the pool."""
    labelled = [data.labelled[id].document for id in in_turn(data.labelled)]
    pool = wholes(data.pool.values())
    enough = len(first_chunk(pool, ENOUGH_POOL))
    labels, first, rest, sample = (
        [each for each in wholes(side) if each not in cache]
        for side in (labelled, pool[:enough], pool[enough:], _sample(data))
    )
    turns = chain(*zip_longest(labels, first), *zip_longest(rest, sample))
    return wholes(each for each in turns if each is not None)


def _sample(data: ProjectData) -> list[Document]:
    return [data.documents.of(data.tasks[id]) for id in data.sample]


def refill(project: Project, documents: list[Document], spec: TaggerSpec, done: int) -> None:
    """Fill the backlog with about as much as is done already, so that rounds in between are few."""
    count = min(max(done // _CHUNK_TOKENS, _FEWEST_CHUNKS), _MOST_CHUNKS)
    # Texts of one length encode fastest together.
    by_length = sorted(first_chunk(documents, count * _CHUNK_TOKENS), key=len)
    groups = list(in_chunks(by_length, _CHUNK_TOKENS))
    random.Random(done).shuffle(groups)
    texts = {f"encode-{n:02}": [each.text for each in group] for n, group in enumerate(groups)}
    project.db.replace("backlog", {name: asdict(spec) | {"texts": texts[name]} for name in texts})
    for name in texts:
        schedule.mark(project, name)
    schedule.wake_workers(project.store)
