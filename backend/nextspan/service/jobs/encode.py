"""The `encode` job: encode one chunk of the backlog. The next round lists a lost one again."""

import time

from nextspan.core import Document
from nextspan.core.document import remembered_document
from nextspan.service.context import Context
from nextspan.service.round.encoding import CHUNK_TOKENS, FEW_TOKENS
from nextspan.service.store import Project, backlog, schedule
from nextspan.service.store.records import LongText
from nextspan.service.store.tasks import departures_of
from nextspan.service.sync import erase

# Another round is likely to follow within so many seconds of a round's rest.
_BUSY_SECONDS = 2
_TURN_SECONDS = 2  # after which another project's texts are encoded
_LONG_TEXT = 10_000  # characters


def run(context: Context, name: str) -> None:
    project = context.project
    departures = departures_of(project)
    chunk = backlog.chunk(project, name)
    if chunk and not _encode(context, chunk, departures):
        return
    # Asked first too, so that the project never looks idle between its last chunk and the round.
    if schedule.backlog(project) == [name]:
        schedule.ask(project)
    schedule.unmark(project, name)
    if not schedule.backlog(project):
        schedule.ask(project)


def _encode(context: Context, chunk: backlog.Chunk, departures: object) -> bool:
    """Encode for one turn. Returns whether the chunk is done."""
    project = context.project
    cache = context.cache(chunk.spec)
    if not cache:
        return True
    deadline = time.monotonic() + _TURN_SECONDS
    projects = project.store.projects()

    def must_give_way() -> bool:
        return time.monotonic() > deadline or any(map(_round_waits, projects))

    segmenter = chunk.spec.segmenter
    documents = [
        (remembered_document if len(text) > _LONG_TEXT else Document.from_text)(text, segmenter)
        for text in chunk.texts
    ]
    # Small steps are slower, and pay only while rounds follow each other closely.
    is_busy = time.time() < schedule.markers_of(project).rests_until("round") + _BUSY_SECONDS
    is_done = cache.fill_until(documents, must_give_way, FEW_TOKENS if is_busy else CHUNK_TOKENS)
    if departures_of(project) != departures:
        erase.vectors_of_departed(project, context.settings.cache_dir, documents)
    has_long_text = any(len(text) > _LONG_TEXT for text in chunk.texts)
    LongText(cache.tokens_read(documents) if has_long_text else 0).save(project)
    return is_done


def _round_waits(project: Project) -> bool:
    markers = schedule.markers_of(project)
    start = max(markers.rests_until("round"), markers.importing_until)
    is_due = markers.asked("round") is not None and start < time.time()
    return is_due and not markers.is_running("round")
