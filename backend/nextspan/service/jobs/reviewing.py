"""The review as a slow job. It leaves `review.json`, which the dashboard and the status show."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from nextspan import files
from nextspan.files import Json
from nextspan.labelstudio.client import LabelStudio
from nextspan.labelstudio.ordering import live_version
from nextspan.review import mistakes
from nextspan.review.folds import Folds, Opinion
from nextspan.review.quality import Quality, quality
from nextspan.review.stopping import trend
from nextspan.service.jobs.excerpts import excerpt
from nextspan.service.project.folder import Project, State
from nextspan.service.project.material import cache_of, material_of
from nextspan.service.project.mirror import Task, mirror_of
from nextspan.service.project.sample import Sample
from nextspan.settings import Settings
from nextspan.text.spans import Example

_LISTED = 20
_LINKS = 5  # for each way in which a phrase was labelled
_FEWEST_TO_DISPUTE = 30  # labelled tasks; a tagger trained on fewer disputes everything


def latest(project: Project) -> Json:
    return files.read_disposable(project.folder / "review.json")


def review(project: Project, client: LabelStudio, settings: Settings) -> None:
    state, sample = project.state(), Sample.of(project)
    material, labels = material_of(project, state, settings), state.config.labels
    cache = cache_of(project, settings.cache_dir, state.settings.recipe.encoding)
    ready = material.ready(cache, labels)
    places = {ready.ids[place]: place for place in ready.lesson.labelled.tolist()}
    examples = {place: material.labelled[id] for id, place in places.items()}
    folds = Folds(ready.lesson, state.settings)
    opinions = folds.opinions(ready.lesson.labelled)

    drawn = {places[id]: material.labelled[id] for id in sample.drawn if id in places}
    at_random = _quality(drawn, folds.opinions(np.fromiter(drawn, np.int64)), labels)
    unranked = {places[id]: material.labelled[id] for id in places.keys() - set(sample.ranked)}
    kind, shown = "random", at_random
    if not at_random.overall and (crossed := _quality(unranked, opinions, labels)).overall:
        kind, shown = "cross-validated", crossed
    score = shown.overall and {"kind": kind, "tasks": shown.tasks, **shown.overall._asdict()}
    curve = [point for point in latest(project).get("curve", []) if point["labelled"] < len(places)]

    by_age = np.array([places[id] for id in reversed(material.labelled) if id in places], np.int64)
    tagger, f1 = project.tagger(state), at_random.overall and at_random.overall.f1
    current = tagger and (tagger.recipe, [*tagger.labels]) == (state.settings.recipe, [*labels])
    found = trend(folds, tagger, by_age, drawn, f1) if tagger and current else None
    disputes = []
    if len(places) >= _FEWEST_TO_DISPUTE:
        disputes = mistakes.disputes(examples, opinions, folds.stiff_opinions())
    spans = Counter(span.label for each in material.labelled.values() for span in each.spans)
    content = {
        "labelled": len(places),
        "score": score,
        "drawn": {"tasks": at_random.tasks, "spans": at_random.spans},
        "labels": [
            {"label": label, "spans": spans[label], "score": each and each._asdict()}
            for label, each in shown.by_label.items()
        ],
        "curve": curve + ([{"labelled": len(places), **score}] if score else []),
        "trend": found and {"stop": found.is_flat, **found._asdict()},
        "disputes": [
            _described(d, examples[d.task], ready.ids[d.task]) for d in disputes[:_LISTED]
        ],
        "disagreements": [
            {"phrase": phrase, "uses": [[way, len(ids), ids[:_LINKS]] for way, ids in uses.items()]}
            for phrase, uses in mistakes.disagreements(material.labelled)[:_LISTED]
        ],
        "annotators": _annotators(mirror_of(project.folder).tasks, client, project, state),
    }
    files.write_json(project.folder / "review.json", content)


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


def _annotators(
    tasks: Mapping[int, Task], client: LabelStudio, project: Project, state: State
) -> list[Json]:
    by_person = defaultdict(list)
    for task in tasks.values():
        for annotation in task.annotations:
            if not annotation.skip:
                by_person[annotation.annotator].append((task.id, annotation))
    if not by_person:
        return []
    names = {str(user["id"]): user.get("email") for user in client.get("/api/users/")}
    ours = {*state.connection.titles, *map(live_version, state.connection.titles)}
    predictions = client.get("/api/predictions/", project=project.id)
    shown = {
        row["task"]: len(row["result"] or []) for row in predictions if row["model_version"] in ours
    }
    rows = []
    for person, work in sorted(by_person.items(), key=lambda each: -len(each[1])):
        seconds = [each.seconds for _, each in work if each.seconds]
        # A prediction may have been rewritten while its task was open.
        counts = [(each.kept, max(each.kept, shown[id])) for id, each in work if id in shown]
        rows.append(
            {
                "name": names.get(person) or f"User {person}",
                "tasks": len(work),
                "kept": sum(kept for kept, _ in counts),
                "shown": sum(given for _, given in counts),
                "seconds": statistics.median(seconds) if seconds else None,
            }
        )
    return rows
