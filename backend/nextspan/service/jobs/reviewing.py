"""The review as a slow job. It leaves a file, which the dashboard and the status show."""

import logging
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np

from nextspan import files
from nextspan.files import Json
from nextspan.labelstudio.client import LabelStudio, LabelStudioError, client_for
from nextspan.review import checklist, mistakes, sources, team
from nextspan.review.completion import complete
from nextspan.review.folds import Folds, Opinion
from nextspan.review.quality import Quality, quality
from nextspan.review.stopping import trend
from nextspan.service.jobs.outlook import described, outlook
from nextspan.service.project import agenda, models, reviews, termlist, verdicts
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Journal, Task
from nextspan.service.project.material import Material, cache_of, material_of
from nextspan.service.project.sample import Sample
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings
from nextspan.text.scores import counts_by_label, overall
from nextspan.text.spans import Example, trimmed

log = logging.getLogger(__name__)

_LISTED = 20
_ITEMS = 200  # of the review list, whose page shows the first that are not dismissed
_FEWEST_DRAWN = 2  # before the forecast gives the tagger's score
_PACED = 200  # the newest annotations, whose pace says how long the rest will take
_LINKS = 5  # for each way in which a phrase was labelled
_CURVE_STEP = 1.01  # points closer than this ratio of labelled tasks replace each other


def run(project: Project, settings: Settings) -> None:
    link, progress, sample = Link.of(project), Progress.of(project), Sample.of(project)
    if progress.models and progress.scheme != link.scheme:
        return  # the round that learns the new labels asks for a review
    generation = Journal.of(project).header.get("generation")
    material, labels = material_of(project, link, settings), link.config.labels
    ready = material.ready(cache_of(project, settings, link.settings.recipe.encoding))
    places = {ready.ids[place]: place for place in ready.lesson.labelled.tolist()}
    if len(places) < min(progress.learned, len(material.labelled)):
        agenda.ask(project, force=True)  # the cache was lost, and this would be of a weaker tagger
        return
    # Our own corrections would flatter the tagger, so it is scored on what is exported.
    judged = {id: material.exported[id] for id in places}
    method = termlist.method_of(project, link)
    folds = Folds(ready.lesson, method)
    opinions = folds.opinions(ready.lesson.labelled)

    drawn = {places[id]: judged[id] for id in sample.unaided(material) if id in places}
    on_draws = folds.opinions(np.fromiter(drawn, np.int64))
    at_random = _quality(drawn, on_draws, labels)
    unranked = {places[id]: judged[id] for id in places.keys() - set(sample.ranked)}
    kind, shown = "random", at_random
    if not at_random.overall and (crossed := _quality(unranked, opinions, labels)).overall:
        kind, shown = "cross-validated", crossed
    score = shown.overall and {"kind": kind, "tasks": shown.tasks, **shown.overall._asdict()}

    ahead = outlook(project, link, material, ready, models.best(project, progress), opinions)
    completion = complete(folds, {places[id]: each for id, each in judged.items()})
    scored = [place for place in opinions if not judged[ready.ids[place]].is_partial]
    truth = [trimmed(judged[ready.ids[place]]) for place in scored]
    held_out = overall(
        counts_by_label(truth, [opinions[place].spans for place in scored], link.config.layers)
    )
    if ahead.pool and ahead.drawn >= _FEWEST_DRAWN:
        score = {
            "kind": "random",
            "tasks": ahead.drawn,
            "checked": ahead.checked,
            **ahead.pool.tagger(held_out)._asdict(),
        }
    by_age = np.array([places[id] for id in reversed(material.labelled) if id in places], np.int64)
    found, gone = trend(folds, by_age, drawn), verdicts.dismissed(project)
    items = _checklist(material, ready.ids, folds, opinions)
    items = (item for item in items if gone.get(item["task"]) != item["key"])
    weighed = {id: material.verdicts[id] for id in sorted(material.weighed)}
    paces, names = habits(Journal.of(project).tasks), _names(client_for(settings))
    spans = Counter(span.label for each in judged.values() for span in each.spans)
    before = files.read_disposable(project.review)
    earlier = {link.config.current_name(row["label"]) for row in before.get("labels", ())}
    # With no label in common, `labels_tag` has chosen another tag, unless a rename is awaited.
    curve = before.get("curve", []) if earlier & {*labels} or material.answers.held else []
    corpus = described(ahead, completion, material, method.target_f1)
    score = None if corpus["waits_for_rename"] else score
    content = {
        "basis": reviews.basis(link, progress)
        | {"labelled": len(material.labelled), "tasks": len(Journal.of(project).tasks)},
        "labelled": len(places),
        "score": score,
        "corpus": corpus,
        "pace": pace(Journal.of(project).tasks),
        "drawn": {"tasks": at_random.tasks, "spans": at_random.spans},
        "labels": [
            {"label": label, "spans": spans[label], "score": each and each._asdict()}
            for label, each in shown.by_label.items()
        ],
        "curve": _extended(curve, len(places), score),
        "trend": found and {"stop": found.is_flat, **found._asdict()},
        "items": [*islice(items, _ITEMS)],
        "disagreements": [
            {"phrase": phrase, "uses": [[way, len(ids), ids[:_LINKS]] for way, ids in uses.items()]}
            for phrase, uses in mistakes.disagreements(judged)[:_LISTED]
        ],
        "annotators": [
            row | paces.get(row["source"], {}) for row in team.annotators(material.given, weighed)
        ],
        "names": {source: names[source] for source in paces.keys() & names.keys()},
        "agreement": team.agreement(material.given) if material.is_team else None,
        "weighed": len(weighed),
        "teachers": sources.teachers(ready.lesson, [*progress.teachers], drawn, on_draws),
        "terms": sources.terms(ready.lesson, method.terms),
        "term_file": termlist.stored(project).get("file"),
    }
    if Journal.of(project).header.get("generation") == generation:
        files.write_json(project.review, content)
    else:  # a task that it quotes may have been deleted meanwhile
        agenda.ask(project, "review")


def _extended(curve: list[Json], labelled: int, score: Json | None) -> list[Json]:
    """Points beyond `labelled` were of labels that have since been deleted."""
    curve = [point for point in curve if point["labelled"] < labelled]
    if score and len(curve) > 1 and labelled < _CURVE_STEP * curve[-2]["labelled"]:
        curve.pop()
    return curve + ([{"labelled": labelled, **score}] if score else [])


def _quality(
    examples: Mapping[int, Example], opinions: Mapping[int, Opinion], labels: tuple[str, ...]
) -> Quality:
    tasks = sorted(examples.keys() & opinions.keys())
    return quality([examples[t] for t in tasks], [opinions[t].spans for t in tasks], labels)


def _checklist(
    material: Material, ids: Sequence[int], folds: Folds, opinions: Mapping[int, Opinion]
) -> Iterator[Json]:
    """`ids` are by place in the lesson."""
    given, found = material.given, material.verdicts
    if material.is_team:
        yield from checklist.team_items(checklist.of_a_team(given, found), given, found)
    elif len(folds.lesson.labelled) >= mistakes.FEWEST_TO_DISPUTE:
        examples = {place: given[ids[place]] for place in folds.lesson.labelled.tolist()}
        for dispute in mistakes.disputes(examples, opinions, folds.stiff_opinions()):
            yield checklist.dispute_item(ids[dispute.task], examples[dispute.task], dispute)


def _names(client: LabelStudio) -> dict[str, str]:
    try:
        return {str(user["id"]): user.get("email") for user in client.get("/api/users/")}
    except LabelStudioError as error:
        log.warning("Annotators are shown by number. %s", error)
        return {}


def pace(tasks: Mapping[int, Task]) -> float | None:
    """The usual seconds of all the annotations of a task."""
    timed = [own for task in tasks.values() if (own := [a for a in task.annotations if a.seconds])]
    newest = sorted(timed, key=lambda own: own[-1].updated)[-_PACED:]
    return statistics.median(sum(a.seconds or 0 for a in own) for own in newest) if timed else None


def habits(tasks: Mapping[int, Task]) -> dict[str, Json]:
    """By person: their pace, and the pre-filled spans that they were shown and kept."""
    by_person = defaultdict(list)
    for task in tasks.values():
        for annotation in task.annotations:
            if not annotation.skip and not annotation.copied:
                by_person[annotation.annotator].append(annotation)
    return {
        person: {
            "kept": sum(min(each.kept, each.shown or 0) for each in work),
            "shown": sum(each.shown or 0 for each in work),
            "seconds": statistics.median([each.seconds for each in work if each.seconds] or [0]),
        }
        for person, work in by_person.items()
    }
