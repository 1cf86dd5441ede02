"""Using the idle processor: encode the texts for the stronger tagger, and try it on the labels."""

import time
from dataclasses import replace

from nextspan.core import (
    Counts,
    Document,
    counts_by_label,
    first_chunk,
    in_chunks,
    overall,
    trimmed,
)
from nextspan.encoders.cache import Cache, evict
from nextspan.encoders.encoding import release_encoders
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.service.jobs import encode
from nextspan.service.store import Context, ProjectData, Sample, held_out, schedule
from nextspan.settings import Method

_TURN_SECONDS = 20
_AT_ONCE = 4000  # tokens in a shard
_LAST_TOKENS = 1000  # that are encoded in the turn that compares, since labels keep coming
_FEWEST_TASKS, _FEWEST_SPANS = 5, 50  # labelled, to compare the two
_COMPARED_TOKENS = 20_000
_RETRY_GROWTH = 1.3  # times the labelled tasks, after it was found worse


def is_needed(context: Context) -> bool:
    """Whether the job has work to do, and the usual encoder has none."""
    state, record, last = context.state, context.record, context.project.db.read("stronger")
    is_busy = state.encoded[0] < state.encoded[1] or state.reading is not None or state.collapsed
    if not record.settings.stronger or is_busy or record.paused or record.next_languages:
        return False
    return not last.get("is_better") and state.labelled >= last.get("retry_at", 0)


def take_over(context: Context) -> None:
    """In a round: change to the stronger tagger, if the job has found it no worse."""
    project, record = context.project, context.record
    if record.settings.stronger and project.db.read("stronger").get("is_better"):
        record.is_strengthened = True
        with project.db.transaction(write=True):
            record.save(project)
            # The draws set the level of errors, and are now cross-validated with the new tagger.
            held_out.forget(project, Sample.of(project).drawn)


def run(context: Context) -> None:
    project, method, settings = context.project, context.method(), context.settings
    if not is_needed(context) or not (stronger := method.stronger):
        return
    data, cache = context.load_data(), context.cache(stronger.spec)
    assert cache
    cache.keep(documents := encode.documents_of(data))
    missing = [each for each in documents if each not in cache]
    spans = sum(len(each.spans) for each in data.labelled.values())
    if sum(map(len, missing)) > _LAST_TOKENS:
        if evict(settings.cache_dir, settings.cache_gb * 1e9) <= settings.cache_gb * 1e9:
            _encode(context, cache, missing)
            schedule.ask(project, "strengthen")
            return
        is_better, growth = False, _RETRY_GROWTH
    elif len(data.labelled) < _FEWEST_TASKS or spans < _FEWEST_SPANS:
        is_better, growth = False, 1
    else:
        _encode(context, cache, missing, yields=False)
        before, after = (_cross_validated(context, data, each).f1 for each in (method, stronger))
        is_better, growth = after >= before, _RETRY_GROWTH
    release_encoders()
    retry_at = int(growth * len(data.labelled)) + 1
    project.db.write("stronger", {"is_better": is_better, "retry_at": retry_at})
    if is_better:
        schedule.ask(project, force=True)


def _encode(context: Context, cache: Cache, missing: list[Document], yields: bool = True) -> None:
    """Encode for one turn, which ends as soon as any project has other work."""
    deadline, departures = time.monotonic() + _TURN_SECONDS, context.table.departures

    def must_give_way() -> bool:
        markers = map(schedule.markers_of, context.project.store.projects())
        is_wanted = any(each.has_work_but("strengthen", "llm") for each in markers)
        return yields and (is_wanted or time.monotonic() > deadline)

    for some in in_chunks(missing, _AT_ONCE):
        is_done = cache.fill_until(some, must_give_way, encode.FEW_TOKENS)
        if context.table.departures != departures:  # a text may have been erased meanwhile
            encode.erase_if_departed(context, cache, some)
            return
        if not is_done or must_give_way():
            return


def _cross_validated(context: Context, data: ProjectData, method: Method) -> Counts:
    """A tagger's counts on the newest labelled tasks, from folds that left each out."""
    newest = first_chunk(data.given, _COMPARED_TOKENS, lambda id: len(data.given[id].document))
    some = replace(data, given={id: data.given[id] for id in newest})
    dataset = (encoded := some.encoded(context.cache(method.spec))).dataset
    found = CrossValidation(dataset, method).predictions(dataset.labelled)
    whole = {n: e for n in found if not (e := some.exported[encoded.ids[n]]).labels.is_partial}
    guessed = [found[place].spans for place in whole]
    return overall(counts_by_label([*map(trimmed, whole.values())], guessed, dataset.layers))
