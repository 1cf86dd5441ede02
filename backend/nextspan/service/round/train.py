"""A round's tagger: trained unless the stored one is better, and watched for a collapse."""

import logging
from collections.abc import Sequence

import numpy as np

from nextspan.active import learning
from nextspan.active.hunting import Phrases
from nextspan.active.incremental import Step
from nextspan.core import Layer
from nextspan.core.patterns import TooSlowError
from nextspan.evaluation.collapse import COMPARED_TOKENS, FEWEST_LEARNED, compare
from nextspan.evaluation.held_out import predict_held_out
from nextspan.models.tagger import DamagedModelError, Tagger
from nextspan.service.context import Context
from nextspan.service.data import EncodedData
from nextspan.service.round import fits, positive_set
from nextspan.service.store import (
    Project,
    Review,
    RoundState,
    Rulings,
    held_out,
    outcomes,
    schedule,
    taggers,
)
from nextspan.service.store.held_out import NextPredictor, Recorded
from nextspan.service.store.records import Sources
from nextspan.service.store.round_state import SoundTagger
from nextspan.service.store.tuning import TuningState

log = logging.getLogger(__name__)

# The check for a collapse is repeated once the labels have grown by this factor.
_COMPARED_EVERY = 1.04
# Up to so many new items get a held-out prediction, however few the tagger has learned.
_NOT_BULK = 10


def trained(context: Context, encoded: EncodedData, batch: int) -> tuple[Step, bool]:
    """Train and rank. Returns the outcome, and whether its tagger is new."""
    project = context.project
    state = context.state
    method = context.method()
    seeks_misses = bool(Rulings.of(project).targets(context.record).recall)
    dataset = encoded.dataset._replace(costs=Review.of(project).costs, seeks_misses=seeks_misses)
    if dataset.costs and not context.record.settings.allows.prefills:
        dataset = dataset._replace(costs=dataset.costs._replace(kept=dataset.costs.correction))
    dataset = dataset._replace(phrases=_phrases(context, encoded))
    dataset = TuningState.current(project, context.record).beside(project, dataset)
    if method.clusters:
        dataset = dataset._replace(positive=positive_set.latest(project, dataset.tasks))
    stored = _stored(project, state)
    if stored and _knows_more(stored, context, encoded):
        state.learned = min(state.learned, len(encoded.data.labelled))
        result = learning.rank(dataset, method, stored, seed=project.id, batch=batch)
        return Step(result, None, state.learned), False
    return fits.next_round(project, dataset, method, batch), True


def adopt(context: Context, encoded: EncodedData, step: Step) -> None:
    """Store the next round's tagger, and compare it with the last sound one."""
    state = context.state
    tagger = step.result.tagger
    predictor = NextPredictor.of(context.project)
    new_predictions = _predict_new_labels(context, encoded, predictor)
    state.models = taggers.add(context.project, state, tagger) if tagger else []
    predictor = NextPredictor(state.models[-1:], [*encoded.labelled_places], encoded.dataset.labels)
    held_out.add(context.project, context.record.config, new_predictions, predictor)
    state.learned = step.learned
    state.tokens_seen = len(encoded.dataset.tasks.words)
    state.is_tuned = bool(tagger and tagger.fine_tuned)
    state.teachers = tagger.teachers if tagger else {}
    slow = tagger.slow_patterns if tagger else []
    state.notice(
        "slow_pattern", bool(slow) and f"{TooSlowError(slow[0])} Until then it is not used."
    )
    if state.labels_version != context.record.labels_version:  # no earlier one has these labels
        state.labels_version = context.record.labels_version
        state.sound = None
    # An update is too small a step to tell much, so most of them are spared the comparison.
    compared = state.sound.compared if state.sound and step.fit else 0
    if state.collapsed or not compared < state.learned < _COMPARED_EVERY * compared:
        _watch_for_a_collapse(context, encoded, tagger)


def _phrases(context: Context, encoded: EncodedData) -> Phrases | None:
    """What to hunt by for each label that has no example: its hint, and the lead's phrases."""
    missing = encoded.data.labels_without_examples
    if not missing or not len(encoded.dataset.pool):
        return None
    record = context.record
    hints = record.config.descriptions
    given = Sources.of(context.project).phrases_under(record.config)
    by_label = {label: [hints[label], *given.get(label, ())] for label in missing}
    return Phrases.of(by_label, record.settings.spec.segmenter, context.cache())


def _knows_more(stored: Tagger, context: Context, encoded: EncodedData) -> bool:
    """Whether only a part of what a tagger learned is at hand, as after the cache was lost."""
    state = context.state
    dataset = encoded.dataset
    learnable = len(dataset.labelled)
    has_fewer_labels = learnable < min(state.learned, len(encoded.data.labelled))
    has_less_text = learnable == state.learned and len(dataset.tasks.words) < state.tokens_seen
    return (
        (has_fewer_labels or (has_less_text and bool(schedule.backlog(context.project))))
        and context.record.can_use(stored)
        and _kinds(stored.layers) <= _kinds(dataset.layers)
        and stored.labels == dataset.labels
        and state.labels_version == context.record.labels_version
    )


def _predict_new_labels(
    context: Context, encoded: EncodedData, predictor: NextPredictor
) -> dict[int, Recorded]:
    """What the last tagger predicts for the items that were labelled since."""
    tagger = taggers.newest(context.project, predictor.model)
    if not tagger:
        return {}
    if not context.record.can_use(tagger):
        # An upgrade reads the same encoder, so the recorded errors still say much of it.
        if tagger.spec.learner.upgrades_to != context.record.settings.tagger:
            held_out.forget(context.project)
        return {}
    places = encoded.labelled_places
    learned = set(predictor.learned)
    new = [id for id in places if id not in learned]
    # Labels that come in bulk are better judged by cross-validation.
    is_few = 0 < len(new) <= max(len(learned), _NOT_BULK)
    if not is_few or {*predictor.labels} != {*encoded.dataset.labels}:
        return {}
    batch = encoded.dataset.tasks.take(np.array([places[id] for id in new]))
    predictions = predict_held_out(tagger, batch, len(learned))
    return {
        id: Recorded(document.key, prediction)
        for id, document, prediction in zip(new, batch.documents, predictions, strict=True)
    }


def _watch_for_a_collapse(context: Context, encoded: EncodedData, tagger: Tagger | None) -> None:
    project = context.project
    state = context.state
    sound = state.sound
    earlier = taggers.newest(project, [sound.model]) if sound else None
    is_sound = True
    warning = None
    is_comparable = earlier and tagger and {*earlier.labels} <= {*tagger.labels}
    if sound and earlier and tagger and is_comparable and context.record.can_use(earlier):
        # On the oldest labels, which both taggers learned, even a ruined one agrees.
        shared = set([*encoded.data.labelled][-sound.learned :])
        places = [place for place, id in enumerate(encoded.ids) if id not in shared]
        shuffled = np.random.default_rng(project.id).permutation(places)
        tasks = encoded.dataset.tasks
        comparison = compare(earlier, tagger, tasks.take(tasks.first_of(shuffled, COMPARED_TOKENS)))
        is_sound = comparison.is_sound(state.learned / sound.learned)
        if comparison.collapsed:
            warning = _collapse_warning(project, sound, 100 * comparison.kept // comparison.sure)
    else:
        state.sound = None
    if tagger and is_sound and state.learned >= FEWEST_LEARNED:
        state.sound = SoundTagger(state.models[-1], state.round + 1, state.learned)
        taggers.mark_sound(project, state)
    if state.sound:
        state.sound.compared = state.learned
    if warning and warning != state.collapse:
        log.warning("%s", warning)
    state.collapse = warning


def _collapse_warning(project: Project, sound: SoundTagger, percent_kept: int) -> str:
    return (
        f"The tagger has collapsed: it finds only {percent_kept}% of the spans that the tagger of "
        f"round {sound.round} was sure of. Check the annotations made or imported since that one "
        f"learned {sound.learned} tasks. Meanwhile the earlier tagger pre-fills and is exported. "
        f"If the labels are right, accept the new one: nextspan connect --project {project.id}"
    )


def _kinds(layers: Sequence[Layer]) -> set[object]:
    """The layers without `crosses` and `nests`, which depend on the examples that are at hand."""
    return {(layer.labels, layer.parts, layer.depth) for layer in layers}


def _stored(project: Project, state: RoundState) -> Tagger | None:
    try:
        return taggers.load(project, state.models[-1]) if state.models else None
    except DamagedModelError as error:
        outcomes.note_repair(project, f"{error} It is trained again.")
        return None
