"""A round's tagger: trained unless the stored one is better, and watched for a collapse."""

from collections.abc import Sequence

import numpy as np

from nextspan.active import learning
from nextspan.active.incremental import Step
from nextspan.core import Layer
from nextspan.evaluation.collapse import COMPARED_TOKENS, FEWEST_LEARNED, compare
from nextspan.models.tagger import DamagedModelError, Tagger
from nextspan.service.jobs import cluster, fits
from nextspan.service.store import Project, RoundState, held_out, outcomes, schedule, taggers
from nextspan.service.store.context import Context
from nextspan.service.store.project_data import EncodedData

_COMPARED_EVERY = 1.04  # times the labelled tasks


def trained(context: Context, encoded: EncodedData, batch: int) -> tuple[Step, bool]:
    """Train and rank. Returns the outcome, and whether its tagger is new."""
    project, record, state = context.project, context.record, context.state
    method, data, dataset = context.method(), encoded.data, encoded.dataset
    if method.clusters:
        dataset = dataset._replace(positive=cluster.latest(project, dataset))
    stored = _stored(project, state)
    # After the cache is lost, only a part of what the stored tagger learned is at hand.
    learned, tokens = len(dataset.labelled), len(dataset.tasks.words)
    fewer_labels = learned < min(state.learned, len(data.labelled))
    less_text = learned == state.learned and tokens < state.tokens_seen
    if (
        stored
        and (fewer_labels or (less_text and schedule.backlog(project)))
        and record.can_use(stored)
        and _kinds(stored.layers) <= _kinds(dataset.layers)
        and stored.labels == dataset.labels
        and state.labels_version == record.labels_version
    ):
        state.learned = min(state.learned, len(data.labelled))
        result = learning.rank(dataset, method, stored, seed=project.id, batch=batch)
        return Step(result, None, state.learned), False
    return fits.next_round(project, dataset, method, batch), True


def adopt(context: Context, encoded: EncodedData, step: Step) -> None:
    """Store the next round's tagger, and compare it with the last sound one."""
    project, record, state = context.project, context.record, context.state
    data, dataset, tagger = encoded.data, encoded.dataset, step.result.tagger
    last = taggers.newest(project, held_out.model_of(project))
    if last and not record.can_use(last):
        # `deep` reads the same encoder as `dense`, so the recorded errors still say much of it.
        if (last.spec.name, record.settings.tagger) != ("dense", "deep"):
            held_out.forget(project)
        last = None
    state.models = taggers.add(project, state, tagger) if tagger else []
    held_out.record_new(project, record.config, last, encoded, state.models)
    state.learned, state.tokens_seen = step.learned, len(dataset.tasks.words)
    state.teachers = tagger.teachers if tagger else {}
    if state.labels_version != record.labels_version:  # no earlier tagger has the same labels
        state.labels_version, state.sound = record.labels_version, {}
    before = state.sound
    # An update is too small a step to tell much, so most of them are spared the comparison.
    compared = before.get("compared", 0) if step.fit else 0
    if compared < state.learned < _COMPARED_EVERY * compared and not state.collapsed:
        return
    sound = taggers.newest(project, [before["model"]] if before else [])
    if tagger and sound and record.can_use(sound) and {*sound.labels} <= {*tagger.labels}:
        # On the oldest labels, which both taggers learned, even a ruined one agrees.
        shared = set([*data.labelled][-before["learned"] :])
        places = [place for place, id in enumerate(encoded.ids) if id not in shared]
        order = np.random.default_rng(project.id).permutation(places)
        some = dataset.tasks.first_of(order, COMPARED_TOKENS)
        found = compare(sound, tagger, dataset.tasks.take(some))
        advances = found.is_sound(state.learned / before["learned"])
        warning = found.collapsed and (
            f"The tagger has collapsed: it finds only {100 * found.kept // found.sure}% of the "
            f"spans that the tagger of round {before['round']} was sure of. Check the annotations "
            f"made or imported since that one learned {before['learned']} tasks. Meanwhile "
            "the earlier tagger pre-fills and is exported. If the labels are right, accept the new "
            f"one: nextspan connect --project {project.id}"
        )
    else:
        advances, warning, state.sound = True, False, {}
    if tagger and advances and state.learned >= FEWEST_LEARNED:
        about = {"round": state.round + 1, "learned": state.learned}
        state.sound = {"model": state.models[-1], **about}
        taggers.mark_sound(project, state)
    if state.sound:
        state.sound["compared"] = state.learned
    state.notice("collapse", warning)


def _kinds(layers: Sequence[Layer]) -> set[object]:
    """The layers without `crosses` and `nests`, which depend on the examples that are at hand."""
    return {(each.labels, each.parts, each.depth) for each in layers}


def _stored(project: Project, state: RoundState) -> Tagger | None:
    try:
        return Tagger.load(project.models / state.models[-1]) if state.models else None
    except DamagedModelError as error:
        outcomes.note_repair(project, f"{error} It is trained again.")
        return None
