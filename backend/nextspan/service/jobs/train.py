"""A round's tagger: trained unless the stored one is better, and watched for a collapse."""

import logging

import numpy as np

from nextspan import learning
from nextspan.model.tagger import DamagedModelError, Tagger
from nextspan.review.collapse import COMPARED_TOKENS, FEWEST_LEARNED, compare
from nextspan.service.jobs import estimate, fits
from nextspan.service.project import foreseen, models, outcomes, termlist
from nextspan.service.project.folder import Project
from nextspan.service.project.material import Material, Ready
from nextspan.service.project.state import Link, Progress
from nextspan.text.slices import first_slice
from nextspan.updating import Step

log = logging.getLogger(__name__)

_COMPARED_EVERY = 1.04  # times the labelled tasks


def trained(
    project: Project, link: Link, progress: Progress, material: Material, ready: Ready, batch: int
) -> tuple[Step, bool]:
    """The round, and whether its tagger is new."""
    method, lesson = termlist.method_of(project, link), ready.lesson
    if method.clusters:
        lesson = lesson._replace(positive=estimate.latest(project, lesson))
    stored = _stored(project, progress)
    # After the cache is lost, only a part of what the stored tagger learned is at hand.
    learned, tokens = len(lesson.labelled), len(lesson.tasks.words)
    fewer_labels = learned < min(progress.learned, len(material.labelled))
    less_text = learned == progress.learned and tokens < progress.tokens_seen
    if (
        stored
        and (fewer_labels or (less_text and project.slices()))
        and reads_alike(stored, link)
        and {each[:4] for each in stored.layers} <= {each[:4] for each in lesson.layers}
        and stored.labels == lesson.labels
        and progress.scheme == link.scheme
    ):
        progress.learned = min(progress.learned, len(material.labelled))
        result = learning.rank(lesson, method, stored, seed=project.id, batch=batch)
        return Step(result, None, progress.learned), False
    return fits.next_round(project, lesson, method, batch), True


def adopt(
    project: Project,
    link: Link,
    progress: Progress,
    material: Material,
    ready: Ready,
    step: Step,
) -> None:
    """Store the next round's tagger."""
    lesson, tagger = ready.lesson, step.result.tagger
    last = models.newest(project, foreseen.model_of(project))
    progress.models = models.add(project, progress, tagger) if tagger else []
    foreseen.advance(
        project,
        link.config,
        last if last and reads_alike(last, link) else None,
        ready,
        progress.models,
    )
    progress.learned, progress.tokens_seen = step.learned, len(lesson.tasks.words)
    progress.teachers = tagger.teachers if tagger else {}
    if progress.scheme != link.scheme:  # no earlier tagger has the same labels to be compared on
        progress.scheme, progress.sound = link.scheme, {}
    before = progress.sound
    # An update is too small a step to tell much, so most of them are spared the comparison.
    compared = before.get("compared", 0) if step.fit else 0
    if compared < progress.learned < _COMPARED_EVERY * compared and not progress.collapsed:
        return
    sound = models.newest(project, [before["model"]] if before else [])
    if tagger and sound and reads_alike(sound, link) and {*sound.labels} <= {*tagger.labels}:
        # On the oldest labels, which both taggers learned, even a ruined one agrees.
        shared = set([*material.labelled][-before["learned"] :])
        places = [place for place, id in enumerate(ready.ids) if id not in shared]
        order = np.random.default_rng(project.id).permutation(places)
        some = first_slice(order, COMPARED_TOKENS, lesson.tasks.lengths.item)
        found = compare(sound, tagger, lesson.tasks.take(np.array(some, np.int64)))
        advances = found.is_sound(progress.learned / before["learned"])
        warning = found.collapsed and (
            f"The tagger has collapsed: it finds only {100 * found.kept // found.sure}% of the "
            f"spans that the tagger of round {before['round']} was sure of. Check the annotations "
            f"made or imported since that one learned {before['learned']} tasks. Meanwhile "
            "the earlier tagger pre-fills and is exported. If the labels are right, accept the new "
            f"one: nextspan connect --project {project.id}"
        )
    else:
        advances, warning, progress.sound = True, False, {}
    if tagger and advances and progress.learned >= FEWEST_LEARNED:
        about = {"round": progress.round + 1, "learned": progress.learned}
        progress.sound = {"model": progress.models[-1], **about}
    if progress.sound:
        progress.sound["compared"] = progress.learned
    progress.notice("collapse", warning)


def _stored(project: Project, progress: Progress) -> Tagger | None:
    try:
        return Tagger.load(project.models / progress.models[-1]) if progress.models else None
    except DamagedModelError as error:
        log.warning("Project %d: %s", project.id, error)
        outcomes.note_mended(project, f"{error} It is trained again.")
        return None


def reads_alike(tagger: Tagger, link: Link) -> bool:
    """Whether it takes the vectors that the project's settings give now."""
    recipes = tagger.recipe, link.settings.recipe
    return len({(each.name, each.encoding and each.encoding.key()) for each in recipes}) == 1
