"""Keeping a project's encoder and sentence splitter in step with the languages of its texts.

When they must change, rounds go on with the old ones until the new encoder has read the labelled
tasks, so that no weaker tagger serves meanwhile.
"""

import time

from nextspan.core import NextspanError, files, first_chunk, wholes
from nextspan.core.languages import languages_of
from nextspan.service.context import Context
from nextspan.service.data.project_data import ProjectData
from nextspan.service.round import encoding
from nextspan.service.store import backlog, schedule

_RETRY_SECONDS = 600


def load_data(context: Context) -> ProjectData:
    """Load a project's data, having first settled its languages."""
    _identify(context)
    record = context.record
    if record.next_languages and context.state.learned:  # a tagger is serving
        data = context.load_data()
        if not _encode_ahead(context, data):
            return data
    if record.next_languages:
        record.languages = record.next_languages
        record.next_languages = None
        record.save(context.project)
    context.state.notice("languages", None)
    return context.load_data()


def is_changing(context: Context) -> bool:
    """Whether a change of languages is pending, and not waiting to retry a failed download."""
    return bool(context.record.next_languages) and time.time() > context.state.retry_encoder


def _identify(context: Context) -> None:
    """Set `next_languages`, if the texts or the settings call for others than those in use."""
    record = context.record
    state = context.state
    table = context.table
    wanted = record.next_languages or record.languages
    named = record.chosen.get("languages")
    mark = files.digest(len(table.tasks), table.newest, table.departures, named)
    if mark != state.identified or not wanted:
        texts = [task.text for task in table.tasks.values()]
        wanted = named or ",".join(languages_of(texts, wanted.split(",") if wanted else ()))
        state.identified = mark
    if wanted != (record.next_languages or record.languages):
        record.next_languages = wanted if wanted != record.languages else None
        record.segmenters = sorted({*record.segmenters, wanted.split(",")[0]})
        record.save(context.project)
        state.retry_encoder = 0
        backlog.discard(context.project)


def _encode_ahead(context: Context, data: ProjectData) -> bool:
    """Have the texts encoded for the next languages. Returns whether a tagger can be trained."""
    project = context.project
    record = context.record
    state = context.state
    spec = record.settings.overridden(languages=record.next_languages).spec
    if not spec.encoding or spec == record.settings.spec:
        return True
    if not is_changing(context) or schedule.backlog(project):
        return False
    change = f"The texts' languages are now {record.next_languages}"
    try:
        context.cache(spec)
        spec.encoding.load()
    except NextspanError as error:
        state.retry_encoder = time.time() + _RETRY_SECONDS
        state.notice("languages", f"{change}, but the tagger stays as it is for now. {error}")
        return False
    labelled = [example.document for example in data.labelled.values()]
    some_pool = first_chunk(wholes(data.pool.values()), encoding.ENOUGH_POOL)
    documents = [document.segmented(spec.segmenter) for document in wholes(labelled + some_pool)]
    encoder = encoding.NextEncoder(context, spec, documents)
    if encoder.is_nearly_ready:
        encoder.cache.fill(encoder.missing)
        return True
    encoding.refill(project, encoder.missing, spec.pinned(), encoder.tokens_done)
    state.notice(
        "languages",
        f"{change}, so the labelled tasks are being encoded again, with {spec.encoding.encoder}. "
        "The present tagger serves until then.",
    )
    return False
