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

_LAST_TOKENS = 1000  # that a round encodes itself, since labels keep coming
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
        record.languages, record.next_languages = record.next_languages, None
        record.save(context.project)
    context.state.notice("languages", None)
    return context.load_data()


def is_changing(context: Context) -> bool:
    """Whether a change of languages is pending, and not waiting to retry a failed download."""
    return bool(context.record.next_languages) and time.time() > context.state.retry_encoder


def _identify(context: Context) -> None:
    """Set `next_languages`, if the texts or the settings call for others than those in use."""
    record, state, table = context.record, context.state, context.table
    wanted, named = record.next_languages or record.languages, record.chosen.get("languages")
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
    project, record, state = context.project, context.record, context.state
    spec = record.settings.overridden(languages=record.next_languages).spec
    if not spec.encoding or spec == record.settings.spec:
        return True
    if not is_changing(context) or schedule.backlog(project):
        return False
    said = f"The texts' languages are now {record.next_languages}"
    try:
        cache = context.cache(spec)
        spec.encoding.load()
    except NextspanError as error:
        state.retry_encoder = time.time() + _RETRY_SECONDS
        state.notice("languages", f"{said}, but the tagger stays as it is for now. {error}")
        return False
    assert cache
    labelled = (each.document for each in data.labelled.values())
    needed = wholes([*labelled, *first_chunk(wholes(data.pool.values()), encoding.ENOUGH_POOL)])
    documents = [each.segmented(spec.segmenter) for each in needed]
    missing = [each for each in documents if each not in cache]
    cache.keep(documents)
    if (left := sum(map(len, missing))) <= _LAST_TOKENS:
        cache.fill(missing)
        return True
    encoding.refill(project, missing, spec.pinned(), sum(map(len, documents)) - left)
    state.notice(
        "languages",
        f"{said}, so the labelled tasks are being encoded again, with {spec.encoding.encoder}. "
        "The present tagger serves until then.",
    )
    return False
