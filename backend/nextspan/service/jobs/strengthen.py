"""The `strengthen` job: while idle, encode the texts for the stronger tagger, and try it."""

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
from nextspan.service.context import Context
from nextspan.service.data.project_data import ProjectData
from nextspan.service.round import encoding
from nextspan.service.store import Sample, held_out, schedule
from nextspan.service.store.records import StrongerTrial
from nextspan.service.sync import erase
from nextspan.settings import Method

_TURN_SECONDS = 20
_AT_ONCE = 4000  # tokens in a shard
_LAST_TOKENS = 1000  # that are encoded in the turn that compares, since labels keep coming
_FEWEST_TASKS, _FEWEST_SPANS = 5, 50  # labelled, to compare the two
_COMPARED_TOKENS = 20_000
_RETRY_GROWTH = 1.3  # times the labelled tasks, after it was found worse


def is_needed(context: Context) -> bool:
    """Whether the job has work to do, and the usual encoder has none."""
    state = context.state
    record = context.record
    done, total = state.encoded
    is_busy = done < total or state.has_unread or state.collapsed
    if not record.settings.stronger or is_busy or record.paused or record.next_languages:
        return False
    trial = StrongerTrial.of(context.project)
    return not trial.is_better and state.labelled >= trial.retry_at


def take_over(context: Context) -> None:
    """In a round: change to the stronger tagger, if the job has found it no worse."""
    project, record = context.project, context.record
    if record.settings.stronger and StrongerTrial.of(project).is_better:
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
    documents = encoding.documents_of(data)
    cache.keep(documents)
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
    StrongerTrial(is_better, retry_at).save(project)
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
        is_done = cache.fill_until(some, must_give_way, encoding.FEW_TOKENS)
        if context.table.departures != departures:  # a text may have been erased meanwhile
            erase.vectors_of_departed(context.project, context.settings.cache_dir, some)
            return
        if not is_done or must_give_way():
            return


def _cross_validated(context: Context, data: ProjectData, method: Method) -> Counts:
    """A tagger's counts on the newest labelled tasks, from folds that left each out."""
    newest = first_chunk(data.given, _COMPARED_TOKENS, lambda id: len(data.given[id].document))
    recent = replace(data, given={id: data.given[id] for id in newest})
    encoded = recent.encoded(context.cache(method.spec))
    dataset = encoded.dataset
    predictions = CrossValidation(dataset, method).predictions(dataset.labelled)
    examples = {place: recent.exported[encoded.ids[place]] for place in predictions}
    scored = [place for place, example in examples.items() if not example.labels.is_partial]
    truth = [trimmed(examples[place]) for place in scored]
    guessed = [predictions[place].spans for place in scored]
    return overall(counts_by_label(truth, guessed, dataset.layers))
