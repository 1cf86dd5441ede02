"""The review job: scores, the stopping hint and likely mistakes, for the dashboard and status."""

import logging
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest

import numpy as np

from nextspan.core import Json, counts_by_label, overall, trimmed
from nextspan.core.labels import Examples
from nextspan.evaluation import mistakes, review_list, sources, team
from nextspan.evaluation.completion import complete
from nextspan.evaluation.cross_validation import CrossValidation, FoldPredictions
from nextspan.evaluation.intervals import Quality, quality
from nextspan.evaluation.stopping import trend
from nextspan.labelstudio import LabelStudio, LabelStudioError
from nextspan.service.jobs import notices, review_facts
from nextspan.service.jobs.corpus_estimate import described, estimate_corpus
from nextspan.service.store import Context, ProjectData, Sample, Task, reviews, rulings, schedule

log = logging.getLogger(__name__)

_LISTED = 20
_ITEMS = 200  # of the review list, whose page shows the first that are not dismissed
_FEWEST_DRAWN = 1  # before the error estimate gives the tagger's score
_PACED = 200  # the newest annotations, whose pace says how long the rest will take
_LINKS = 5  # for each way in which a phrase was labelled
_CURVE_STEP = 1.01  # points closer than this ratio of labelled tasks replace each other


def run(context: Context) -> None:
    project, record, state, table = context.project, context.record, context.state, context.table
    if state.models and state.labels_version != record.labels_version:
        return  # the round that learns the new labels asks for a review
    subject = reviews.subject_of(project, record, state)
    sample, departures, labels = Sample.of(project), table.departures, record.config.labels
    encoded = (data := context.load_data()).encoded(context.cache())
    if len(places := encoded.labelled_places) < min(state.learned, len(data.labelled)):
        schedule.ask(project, force=True)  # the cache was lost, so the tagger would be weaker
        return
    # Our own corrections would flatter the tagger, so it is scored on what is exported.
    judged = {id: data.exported[id] for id in places}
    method = context.method()
    folds = CrossValidation(encoded.dataset, method)
    predictions = folds.predictions(encoded.dataset.labelled)

    drawn = {places[id]: judged[id] for id in sample.unaided(data) if id in places}
    on_draws = folds.predictions(np.fromiter(drawn, np.int64))
    at_random = _quality(drawn, on_draws, labels)
    unranked = {places[id]: judged[id] for id in places.keys() - set(sample.ranked)}
    kind, shown = "random", at_random
    if not at_random.overall and (crossed := _quality(unranked, predictions, labels)).overall:
        kind, shown = "cross-validated", crossed
    score = shown.overall and {"kind": kind, "tasks": shown.tasks, **shown.overall._asdict()}

    tagger = context.best_tagger()
    ahead = estimate_corpus(context, encoded, tagger, predictions)
    by_place = {places[id]: each for id, each in judged.items()}
    completion, on_labelled = complete(folds, by_place), _quality(by_place, predictions, labels)
    scored = [place for place in predictions if not judged[encoded.ids[place]].labels.is_partial]
    truth = [trimmed(judged[encoded.ids[place]]) for place in scored]
    guessed = [predictions[place].spans for place in scored]
    if ahead.pool and ahead.drawn >= _FEWEST_DRAWN:
        figures = ahead.pool.tagger(overall(counts_by_label(truth, guessed, record.config.layers)))
        score = {"kind": "random", "tasks": ahead.drawn, "checked": ahead.checked}
        score |= figures._asdict()
    by_age = np.array([places[id] for id in reversed(data.labelled) if id in places], np.int64)
    found = trend(folds, by_age, drawn)
    lists = _checklist(data, encoded.ids, folds, predictions), review_facts.items(encoded, folds)
    items = [*rulings.open_items(project, (_with_choices(e, data) for e in _in_turns(*lists)))]
    weighed = {id: data.aggregated[id] for id in sorted(data.weighed)}
    spans = Counter(span.label for each in judged.values() for span in each.spans)
    before = project.db.read("review")
    paces, names = habits(data.tasks), before.get("names", {}) | _names(context.client)
    earlier = {record.config.current_name(row["label"]) for row in before.get("labels", ())}
    # With no label in common, `labels_tag` has chosen another tag, unless a rename is awaited.
    curves = before if earlier & {*labels} or data.answers.held else {}
    corpus = described(ahead, completion, data, rulings.target(project, record))
    score = None if corpus["waits_for_rename"] else score
    whole: Json = {name: corpus[name] for name in ("f1", "low", "high") if name in corpus}
    theirs = {n: context.predicted(data.tasks[id], late=True) for id, n in places.items()}
    theirs |= {
        n: {} for id, n in places.items() if data.answers.counted[id][0].rewritten is not None
    }
    llm = context.settings.llm_version
    content = {
        "inputs": reviews.inputs_of(record, state)
        | {"labelled": len(data.labelled), "tasks": len(table.tasks)},
        "subject": subject,
        "labelled": len(places),
        "score": score,
        "corpus": corpus,
        "pace": pace({id: t for id, t in data.tasks.items() if t.source or not data.passages}),
        "whole_documents": [id for id in data.given if data.passages and not data.tasks[id].source],
        "drawn": {"tasks": at_random.tasks, "spans": at_random.spans},
        "labels": [
            {"label": label, "spans": spans[label], "score": each and each._asdict()}
            | {"is_of_hard_tasks": not own}
            for label, own in shown.by_label.items()
            for each in [own or on_labelled.by_label[label]]
        ],
        "held": data.answers.held + notices.strays_in(data),
        "layers": review_facts.layers(context, encoded, folds, drawn, unranked),
        "curve": _extended(curves.get("curve", []), len(places), score),
        "corpus_curve": _extended(curves.get("corpus_curve", []), len(places), whole),
        "trend": found and {"stop": found.is_flat, **found._asdict()},
        "items": items[:_ITEMS],
        "listed": len(items),
        "lapsed": data.answers.lapsed,
        "has_free_text": data.answers.has_free_text,
        "disagreements": [
            {"phrase": phrase, "uses": [[way, len(ids), ids[:_LINKS]] for way, ids in uses.items()]}
            for phrase, uses in mistakes.disagreements(judged)[:_LISTED]
        ],
        "annotators": [
            row | paces.get(row["source"], {}) for row in team.annotators(data.given, weighed)
        ],
        "names": {source: names[source] for source in paces.keys() & names.keys()},
        "agreement": team.agreement(data.given) if data.is_team else None,
        "weighed": len(weighed),
        "teachers": sources.teachers(theirs, [*state.teachers], drawn, on_draws, labels),
        "llm": llm and sources.against_the_tagger(theirs, llm, by_place, predictions, labels),
        "terms": sources.terms(encoded.dataset, method.terms, tagger),
        "term_file": project.db.read("terms").get("file"),
    }
    with project.db.transaction(write=True):
        if context.table.departures == departures:
            project.db.write("review", content)
        else:  # a task that it quotes may have been deleted meanwhile
            schedule.ask(project, "review")


def _extended(curve: list[Json], labelled: int, score: Json | None) -> list[Json]:
    """Add a point to the learning curve, dropping those of labels that have been deleted."""
    curve = [point for point in curve if point["labelled"] < labelled]
    if score and len(curve) > 1 and labelled < _CURVE_STEP * curve[-2]["labelled"]:
        curve.pop()
    return curve + ([{"labelled": labelled, **score}] if score else [])


def _quality(examples: Examples, predictions: FoldPredictions, labels: tuple[str, ...]) -> Quality:
    tasks = sorted(examples.keys() & predictions.keys())
    return quality([examples[t] for t in tasks], [predictions[t].spans for t in tasks], labels)


def _checklist(
    data: ProjectData, ids: Sequence[int], folds: CrossValidation, predictions: FoldPredictions
) -> Iterator[Json]:
    """Yield the review list's items. `ids` gives the task at each place in the dataset."""
    given, found = data.given, data.aggregated
    if data.is_team:
        yield from review_list.team_items(review_list.of_a_team(given, found), given, found)
    elif len(folds.dataset.labelled) >= mistakes.FEWEST_TO_DISPUTE:
        examples = {place: given[ids[place]] for place in folds.dataset.labelled.tolist()}
        for dispute in mistakes.disputes(examples, predictions, folds.regularised_predictions()):
            yield review_list.dispute_item(ids[dispute.task], examples[dispute.task], dispute)


def _in_turns(*lists: Iterable[Json]) -> Iterator[Json]:
    """Yield the items of several lists in turns, one for each task."""
    listed = set[int]()
    for item in filter(None, chain.from_iterable(zip_longest(*lists))):
        if item["task"] not in listed:
            listed.add(item["task"])
            yield item


def _with_choices(item: Json, data: ProjectData) -> Json:
    """An item with the annotations among which the lead may choose, by who made them."""
    own = data.answers.counted[item["task"]]
    choices = {each.annotator: each.id for each in own if own[1:]}
    return item | {"annotations": choices, "among": rulings.states_of(own)}


def _names(client: LabelStudio) -> dict[str, str]:
    try:
        return {str(user["id"]): user.get("email") for user in client.get("/api/users/")}
    except LabelStudioError as error:
        log.warning("New annotators are shown by number. %s", error)
        return {}


def pace(tasks: Mapping[int, Task]) -> float | None:
    """The median seconds that people spend on a task, over all its annotations."""
    timed = [own for task in tasks.values() if (own := [a for a in task.annotations if a.seconds])]
    newest = sorted(timed, key=lambda own: own[-1].updated)[-_PACED:]
    return statistics.median(sum(a.seconds or 0 for a in own) for own in newest) if timed else None


def habits(tasks: Mapping[int, Task]) -> dict[str, Json]:
    """Each person's pace, and the pre-filled spans that they were shown and kept."""
    by_person = defaultdict(list)
    for task in tasks.values():
        for annotation in task.annotations:
            if not annotation.skip and not annotation.copied:
                by_person[annotation.annotator].append(annotation)
    figures = {}
    for person, work in by_person.items():
        counted = [annotation for annotation in work if not annotation.is_shown_unsure]
        figures[person] = {
            "kept": sum(min(each.kept, each.shown or 0) for each in counted),
            "shown": sum(each.shown or 0 for each in counted),
            "seconds": statistics.median([each.seconds for each in work if each.seconds] or [0]),
        }
    return figures
