"""The review as a slow job. It leaves a file, which the dashboard and the status show."""

import logging
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from nextspan import files
from nextspan.files import Json
from nextspan.labelstudio.client import LabelStudio, LabelStudioError, client_for
from nextspan.review import mistakes
from nextspan.review.folds import Folds, Opinion
from nextspan.review.quality import Quality, quality
from nextspan.review.stopping import trend
from nextspan.service.jobs.excerpts import excerpt
from nextspan.service.project import agenda
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Journal, Task
from nextspan.service.project.material import cache_of, material_of
from nextspan.service.project.sample import Sample
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings
from nextspan.text.spans import Example

log = logging.getLogger(__name__)

_LISTED = 20
_LINKS = 5  # for each way in which a phrase was labelled
_CURVE_STEP = 1.01  # points closer than this ratio of labelled tasks replace each other


def run(project: Project, settings: Settings) -> None:
    link, sample = Link.of(project), Sample.of(project)
    material, labels = material_of(project, link, settings), link.config.labels
    ready = material.ready(cache_of(project, settings, link.settings.recipe.encoding), labels)
    places = {ready.ids[place]: place for place in ready.lesson.labelled.tolist()}
    if len(places) < min(Progress.of(project).learned, len(material.labelled)):
        agenda.ask(project, force=True)  # the cache was lost, and this would be of a weaker tagger
        return
    examples = {place: material.labelled[id] for id, place in places.items()}
    folds = Folds(ready.lesson, link.settings)
    opinions = folds.opinions(ready.lesson.labelled)

    drawn = {places[id]: material.labelled[id] for id in sample.drawn if id in places}
    at_random = _quality(drawn, folds.opinions(np.fromiter(drawn, np.int64)), labels)
    unranked = {places[id]: material.labelled[id] for id in places.keys() - set(sample.ranked)}
    kind, shown = "random", at_random
    if not at_random.overall and (crossed := _quality(unranked, opinions, labels)).overall:
        kind, shown = "cross-validated", crossed
    score = shown.overall and {"kind": kind, "tasks": shown.tasks, **shown.overall._asdict()}

    by_age = np.array([places[id] for id in reversed(material.labelled) if id in places], np.int64)
    found, disputes = trend(folds, by_age, drawn), []
    if len(places) >= mistakes.FEWEST_TO_DISPUTE:
        disputes = mistakes.disputes(examples, opinions, folds.stiff_opinions())
    spans = Counter(span.label for each in material.labelled.values() for span in each.spans)
    tag, before = link.config.from_name, files.read_disposable(project.review)
    curve = before.get("curve", []) if before.get("tag", tag) == tag else []
    content = {
        "tag": tag,
        "labelled": len(places),
        "score": score,
        "drawn": {"tasks": at_random.tasks, "spans": at_random.spans},
        "labels": [
            {"label": label, "spans": spans[label], "score": each and each._asdict()}
            for label, each in shown.by_label.items()
        ],
        "curve": _extended(curve, len(places), score),
        "trend": found and {"stop": found.is_flat, **found._asdict()},
        "disputes": [
            _described(d, examples[d.task], ready.ids[d.task]) for d in disputes[:_LISTED]
        ],
        "disagreements": [
            {"phrase": phrase, "uses": [[way, len(ids), ids[:_LINKS]] for way, ids in uses.items()]}
            for phrase, uses in mistakes.disagreements(material.labelled)[:_LISTED]
        ],
        "annotators": annotators(Journal.of(project).tasks, _names(client_for(settings))),
    }
    files.write_json(project.review, content)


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


def _described(dispute: mistakes.Dispute, example: Example, id: int) -> Json:
    text, around = example.document.text, min([*dispute.labelled, *dispute.suggested]).start
    marks = dispute.labelled or [span._replace(label="?") for span in dispute.suggested]
    return {
        "task": id,
        "runs": excerpt(text, marks, around),
        "unlabelled": not dispute.labelled,
        "suggested": [(text[span.start : span.end], span.label) for span in dispute.suggested],
    }


def _names(client: LabelStudio) -> dict[str, str]:
    try:
        return {str(user["id"]): user.get("email") for user in client.get("/api/users/")}
    except LabelStudioError as error:
        log.warning("Annotators are shown by number. %s", error)
        return {}


def annotators(tasks: Mapping[int, Task], names: Mapping[str, str]) -> list[Json]:
    by_person = defaultdict(list)
    for task in tasks.values():
        for annotation in task.annotations:
            if not annotation.skip and not annotation.copied:
                by_person[annotation.annotator].append(annotation)
    rows = []
    for person, work in sorted(by_person.items(), key=lambda each: -len(each[1])):
        seconds = [each.seconds for each in work if each.seconds]
        prefilled = [each for each in work if each.shown]
        rows.append(
            {
                "name": names.get(person) or f"User {person}",
                "tasks": len(work),
                "kept": sum(min(each.kept, each.shown or 0) for each in prefilled),
                "shown": sum(each.shown or 0 for each in prefilled),
                "seconds": statistics.median(seconds) if seconds else None,
            }
        )
    return rows
