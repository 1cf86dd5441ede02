"""The `tune` job: while nobody labels, fine-tune a model, try it, and keep its predictions."""

import logging
import uuid
from collections.abc import Sequence

from nextspan.active.tuning import TuningFolder
from nextspan.core import Document, files
from nextspan.encoders.encoding import release_encoders
from nextspan.evaluation.tuning import FEWEST_TASKS, Tuning, keep_predictions
from nextspan.service.context import Context
from nextspan.service.data import EncodedData, draws
from nextspan.service.round import encoding
from nextspan.service.store import Sample, schedule, tuning
from nextspan.service.store.tuning import TuningState
from nextspan.service.sync import erase

log = logging.getLogger(__name__)

IDLE_SECONDS = 120  # without a new label in any project
# A model is trained anew once less than this share of the labels is as the last one found it.
_STILL_CURRENT = 0.77


def is_needed(context: Context) -> bool:
    """Whether nobody is labelling, and the job has not seen the last round."""
    state = context.state
    record = context.record
    done, total = state.encoded
    is_busy = done < total or state.has_unread or state.collapsed or record.next_languages
    if not record.fine_tunes or is_busy or record.paused or state.learned < FEWEST_TASKS:
        return False
    has_seen_it = TuningState.current(context.project, record).round == state.round
    return not has_seen_it and schedule.seconds_idle(context.project.store) >= IDLE_SECONDS


def run(context: Context) -> None:
    """If it gives way, a later poll asks for it again."""
    if not is_needed(context):
        return
    job = _Job(context)
    try:
        job.run()
    finally:
        if job.has_lost_a_text:
            erase.vectors_of_departed(context.project, context.settings.cache_dir, job.texts)
            files.remove(context.project.fine_tuned)
        release_encoders()


class _Job:
    def __init__(self, context: Context):
        self._context = context
        self._project = context.project
        self._departures = context.table.departures
        self._state = TuningState.current(context.project, context.record)
        self._has_given_way = False
        self._encoded: EncodedData = context.load_data().encoded(context.cache())
        self.texts: Sequence[Document] = encoding.documents_of(self._encoded.data)

    @property
    def has_lost_a_text(self) -> bool:
        """Whether a text has left meanwhile, or the whole project."""
        is_gone = not self._project.db.path.exists()
        return is_gone or self._context.table.departures != self._departures

    def run(self) -> None:
        state = self._state
        if len(self._encoded.labelled_places) < self._context.state.learned:
            return  # the cache was lost, and a round will fill it
        revision = state.revision
        if state.serving and not self._folder(state.serving).model.exists():
            state.serving = state.newest = None
        if not state.newest or self._share_seen(state.newest) < _STILL_CURRENT:
            state.newest = uuid.uuid4().hex
            state.is_training = True
        if state.is_training:
            self._train(state.newest)
        if state.serving and self._keep_predictions(state.serving):
            state.changes += 1
        if not self._has_given_way:
            state.round = self._context.state.round
        self._save()
        if state.revision != revision:
            schedule.ask(self._project)

    def _train(self, name: str) -> None:
        """Go on with the newest model. It takes over once it is trained and found no worse."""
        state = self._state
        encoded = self._encoded
        places = encoded.labelled_places
        drawn = draws.unaided(Sample.of(self._project), encoded.data)
        work = Tuning(
            encoded.dataset,
            self._context.method(),
            {place: encoded.data.labelled[id] for id, place in places.items()},
            [places[id] for id in drawn if id in places],
            self._folder(name),
        )
        if not work.has_enough_labels:
            state.newest = None
            state.is_training = False
            return
        self._save()
        state.remove_unused(self._project)
        log.info("Project %d: fine-tuning a model, until there is other work", self._project.id)
        if not work.train(self._must_give_way):
            return
        trial = work.trial()
        if trial.is_no_worse:
            self._keep_predictions(name)
            if self._has_given_way:
                return
            state.serving = name
        else:
            files.remove(self._folder(name).model)
        log.info("On %d held-out tasks, the F1 is %.1f without it and %.1f with it", *trial)
        state.is_training = False

    def _keep_predictions(self, name: str) -> bool:
        cache = self._context.settings.cache_dir
        dataset = self._encoded.dataset
        has_read = keep_predictions(
            self._folder(name), dataset, self.texts, cache, self._must_give_way
        )
        return has_read and not self._has_given_way

    def _must_give_way(self) -> bool:
        store = self._project.store
        is_wanted = schedule.has_work_but(store, "tune") or not self._project.exists()
        # A short round may have come and gone during one step.
        self._has_given_way |= is_wanted or schedule.seconds_idle(store) < IDLE_SECONDS
        return self._has_given_way

    def _share_seen(self, name: str) -> float:
        return self._folder(name).share_seen(self._encoded.dataset)

    def _folder(self, name: str) -> TuningFolder:
        return tuning.folder(self._project, name)

    def _save(self) -> None:
        if not self.has_lost_a_text:
            self._state.save(self._project)
