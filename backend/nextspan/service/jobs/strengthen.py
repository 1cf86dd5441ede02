"""The `strengthen` job: while idle, encode the texts for the stronger tagger, and try it."""

import time
from dataclasses import replace

from nextspan.core import (
    Counts,
    counts_by_label,
    first_chunk,
    in_chunks,
    overall,
    trimmed,
)
from nextspan.encoders.cache import evict
from nextspan.encoders.encoding import release_encoders
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.service.context import Context
from nextspan.service.data.project_data import ProjectData
from nextspan.service.round import encoding
from nextspan.service.store import Sample, held_out, schedule
from nextspan.service.store.records import StrongerTrial
from nextspan.service.sync import erase
from nextspan.settings import Method, Settings

_TURN_SECONDS = 20
_AT_ONCE = 4000  # tokens in a shard
# The two taggers are compared once so much is labelled.
_FEWEST_TASKS = 5
_FEWEST_SPANS = 50
_COMPARED_TOKENS = 20_000
# If the stronger tagger is worse, it is tried again once the labels have grown by this factor.
_RETRY_GROWTH = 1.3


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
    project = context.project
    record = context.record
    if record.settings.stronger and StrongerTrial.of(project).is_better:
        record.is_strengthened = True
        with project.db.transaction(write=True):
            record.save(project)
            # The draws set the level of errors, and are now cross-validated with the new tagger.
            held_out.forget(project, Sample.of(project).drawn)


def run(context: Context) -> None:
    method = context.method()
    stronger = method.stronger
    if not is_needed(context) or not stronger:
        return
    data = context.load_data()
    encoder = encoding.NextEncoder(context, stronger.spec, encoding.documents_of(data))
    spans = sum(len(example.spans) for example in data.labelled.values())
    is_better = False
    retry_at = int(_RETRY_GROWTH * len(data.labelled)) + 1
    if not encoder.is_nearly_ready:
        if _cache_has_room(context.settings):
            _encode(context, encoder, gives_way=True)
            schedule.ask(context.project, "strengthen")
            return
    elif len(data.labelled) < _FEWEST_TASKS or spans < _FEWEST_SPANS:
        retry_at = len(data.labelled) + 1
    else:
        _encode(context, encoder, gives_way=False)
        present_f1 = _cross_validated(context, data, method).f1
        is_better = _cross_validated(context, data, stronger).f1 >= present_f1
    release_encoders()
    StrongerTrial(is_better, retry_at).save(context.project)
    if is_better:
        schedule.ask(context.project, force=True)


def _cache_has_room(settings: Settings) -> bool:
    limit = settings.cache_gb * 1e9
    return evict(settings.cache_dir, limit) <= limit


def _encode(context: Context, encoder: encoding.NextEncoder, *, gives_way: bool) -> None:
    """Encode what is missing. If it `gives_way`, stop as soon as any project has other work."""
    deadline = time.monotonic() + _TURN_SECONDS
    departures = context.table.departures

    def must_stop() -> bool:
        is_wanted = schedule.has_work_but(context.project.store, "strengthen", "tune", "llm")
        return gives_way and (is_wanted or time.monotonic() > deadline)

    for documents in in_chunks(encoder.missing, _AT_ONCE):
        is_done = encoder.cache.fill_until(documents, must_stop, encoding.FEW_TOKENS)
        if context.table.departures != departures:  # a text may have been erased meanwhile
            erase.vectors_of_departed(context.project, context.settings.cache_dir, documents)
            return
        if not is_done or must_stop():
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
