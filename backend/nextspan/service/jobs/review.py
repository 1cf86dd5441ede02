"""The `review` job: scores, the stopping hint and likely mistakes, for the dashboard and status."""

import logging
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from nextspan.core import Json, counts_by_label, overall, trimmed
from nextspan.core.labels import Examples
from nextspan.core.long_spans import long_labels, snapped
from nextspan.evaluation import mistakes, sources, team
from nextspan.evaluation.completion import fill_in
from nextspan.evaluation.cross_validation import CrossValidation, FoldPredictions
from nextspan.evaluation.error_estimate import Errors
from nextspan.evaluation.intervals import Quality, quality
from nextspan.evaluation.stopping import trend
from nextspan.labelstudio import LabelStudio, LabelStudioError
from nextspan.service.context import Context
from nextspan.service.data import EncodedData, draws
from nextspan.service.figures import audit, review_list
from nextspan.service.figures.corpus import ProjectEstimate
from nextspan.service.figures.facts import fact_figures
from nextspan.service.figures.habits import habits
from nextspan.service.round import notices
from nextspan.service.store import Review, Rulings, Sample, schedule
from nextspan.service.store.records import Sources
from nextspan.service.store.review import Inputs, TaskAddress, subject_of
from nextspan.service.store.tuning import TuningState

log = logging.getLogger(__name__)

_PHRASES = 20
# The review list keeps so many entries. Its page shows the first that are not dismissed.
_ENTRIES = 200
_LINKS = 5  # for each way in which a phrase was labelled
# A point of the learning curve replaces the last, unless the labels have grown by this factor.
_CURVE_STEP = 1.01


def run(context: Context) -> None:
    project = context.project
    state = context.state
    if state.models and state.labels_version != context.record.labels_version:
        return  # the round that learns the new labels asks for a review
    subject = subject_of(project, context.record, state)
    departures = context.table.departures
    rulings = Rulings.of(project)  # before the data, which then has all of them
    encoded = context.load_data().encoded(context.cache())
    if len(encoded.labelled_places) < min(state.learned, len(encoded.data.labelled)):
        schedule.ask(project, force=True)  # the cache was lost, so the tagger would be weaker
        return
    review = _Reviewer(context, encoded, rulings).review(subject)
    with project.db.transaction(write=True):
        if context.table.departures == departures:
            review.save(project)
        else:  # a task that it quotes may have been deleted meanwhile
            schedule.ask(project, "review")


class _Reviewer:
    """Works out one review. Its examples and predictions are keyed by place in the dataset."""

    def __init__(self, context: Context, encoded: EncodedData, rulings: Rulings):
        self.rulings = rulings
        self.context = context
        self.encoded = encoded
        self.data = encoded.data
        self.places = encoded.labelled_places
        self.labels = context.record.config.labels
        self.method = context.method()
        self.tagger = context.best_tagger()
        self.earlier = Review.of(context.project)

        sample = Sample.of(context.project)
        # Our own corrections would flatter the tagger, so it is scored on what is exported.
        self.examples = {place: self.data.exported[id] for id, place in self.places.items()}
        self.drawn = self._examples_of(draws.unaided(sample, self.data))
        self.unranked = self._examples_of(sorted(self.places.keys() - set(sample.ranked)))
        tuning = TuningState.current(context.project, context.record)
        self.folds = CrossValidation(tuning.beside(context.project, encoded.dataset), self.method)
        self.predictions = self.folds.predictions(encoded.dataset.labelled)
        self.on_draws = self.folds.predictions(np.fromiter(self.drawn, np.int64))
        filling = fill_in(self.folds, self.examples)
        self.estimate = ProjectEstimate(
            context, encoded, self.tagger, self.folds, self.predictions, filling
        )

    def review(self, subject: str) -> Review:
        context = self.context
        data = self.data
        inputs = Inputs.of(context.record, context.state)
        review = Review(
            inputs=replace(inputs, labelled=len(data.labelled), tasks=len(context.table.tasks)),
            subject=subject,
            labelled=len(self.places),
            addresses={
                task.item.id: TaskAddress(mirror.project.id, task.id)
                # A passage has the same id as its copy in the audit, which must not hide it.
                for mirror in reversed(context.serving.mirrors[1:])
                for task in mirror.table.tasks.values()
                if task.has_labels
            },
            held=dict(data.answers.held + notices.strays_in(data)),
            lapsed=data.answers.lapsed,
            visited=data.answers.visited,
            has_free_text=data.answers.has_free_text,
        )
        self._add_scores(review)
        self._add_curves(review)
        self._add_mistakes(review)
        self._add_audit(review)
        self._add_people(review)
        self._add_other_sources(review)
        return review

    def _add_scores(self, review: Review) -> None:
        targets = self.rulings.targets(self.context.record)
        review.corpus, review.advice = self.estimate.figures(targets)
        review.recall_in_corpus = self.estimate.recall_in_corpus
        review.recall_in_new_texts = self.estimate.recall and self.estimate.recall.new_texts
        review.error_rates = self.estimate.error_rates
        review.costs = self.estimate.costs

        at_random = self._quality(self.drawn, self.on_draws)
        crossed = None if at_random.overall else self._quality(self.unranked, self.predictions)
        shown = crossed if crossed and crossed.overall else at_random
        if review.corpus.waits_for_rename:
            review.score = None
        elif self.estimate.drawn and (in_pool := self.estimate.corpus.in_pool):
            review.score = self._estimated_score(in_pool)
        elif shown.overall:
            kind = "random" if shown is at_random else "cross-validated"
            review.score = {"kind": kind, "tasks": shown.tasks, **shown.overall._asdict()}
        review.drawn = {"tasks": at_random.tasks, "spans": at_random.spans}
        basis = (
            (self.drawn, self.on_draws) if shown is at_random else (self.unranked, self.predictions)
        )
        review.labels = self._by_label(*basis)
        review.layers = fact_figures(
            self.data, self.folds, self.examples, self.drawn, self.unranked, targets.f1
        )

        by_age = [self.places[id] for id in reversed(self.data.labelled) if id in self.places]
        if change := trend(self.folds, np.array(by_age, np.int64), self.drawn):
            may_stop = change.is_flat and not self.data.labels_without_examples
            review.trend = {"stop": may_stop, **change._asdict()}

    def _estimated_score(self, in_pool: Errors) -> Json:
        """The tagger's score on the whole project, from the estimate of its errors."""
        scored = [place for place in self.predictions if not self.examples[place].labels.is_partial]
        truth = [trimmed(self.examples[place]) for place in scored]
        guessed = [self.predictions[place].spans for place in scored]
        on_labelled = overall(counts_by_label(truth, guessed, self.context.record.config.layers))
        estimate = self.estimate
        basis = {"kind": "random", "tasks": estimate.drawn, "checked": len(estimate.checks)}
        return basis | in_pool.plus(Errors.known(on_labelled)).score()._asdict()

    def _by_label(self, unbiased: Examples, predictions: FoldPredictions) -> list[Json]:
        """Each label's score. One that is too rare in those is scored on all labelled items."""
        long = long_labels(self.encoded.dataset.layers)
        sides = (unbiased, predictions), (self.examples, self.predictions)
        exact = [self._quality(*side).by_label for side in sides]
        by_overlap = [self._quality(*side, long).by_label for side in sides] if long else exact
        spans = Counter(span.label for example in self.examples.values() for span in example.spans)
        rows = []
        for label in self.labels:
            is_of_hard_tasks = not exact[0][label]
            score = exact[is_of_hard_tasks][label]
            overlapping = by_overlap[is_of_hard_tasks][label] if label in long else None
            rows.append(
                {
                    "label": label,
                    "spans": spans[label],
                    "score": score and score._asdict(),
                    "is_of_hard_tasks": is_of_hard_tasks,
                    "is_long": label in long,
                    "by_overlap": overlapping and overlapping._asdict(),
                }
            )
        return rows

    def _add_curves(self, review: Review) -> None:
        config = self.context.record.config
        earlier_labels = {config.current_name(row["label"]) for row in self.earlier.labels}
        # With no label in common, `labels_tag` has chosen another tag, unless a rename is awaited.
        goes_on = earlier_labels & {*self.labels} or self.data.answers.held
        earlier = self.earlier if goes_on else Review()
        corpus = review.corpus
        point = None
        if corpus and corpus.f1 is not None:
            point = {"f1": corpus.f1, "low": corpus.low, "high": corpus.high}
        review.curve = _extended(earlier.curve, review.labelled, review.score)
        review.corpus_curve = _extended(earlier.corpus_curve, review.labelled, point)

    def _add_mistakes(self, review: Review) -> None:
        entries = review_list.entries(self.encoded, self.folds, self.predictions)
        # An audit's findings take the place of the tagger's guesses.
        audited = {*self.data.second_readings, *self.data.items.from_an_audit}
        readings = audit.readings_against_the_tagger(self.data, self.estimate.items)
        others = (entry for entry in entries if entry["task"] not in audited)
        open_entries = list(self.rulings.open_entries([*readings, *others]))
        review.items = open_entries[:_ENTRIES]
        review.listed = len(open_entries)
        by_item = {id: self.examples[place] for id, place in self.places.items()}
        review.disagreements = [
            {"phrase": phrase, "uses": [[way, len(ids), ids[:_LINKS]] for way, ids in uses.items()]}
            for phrase, uses in mistakes.disagreements(by_item)[:_PHRASES]
        ]

    def _add_audit(self, review: Review) -> None:
        differences = list(audit.differences(self.data))
        review.differences = differences[:_ENTRIES]
        review.differing = len(differences)
        review.audit_read = self.context.state.audit.read
        review.settled = self.rulings.settled_differences
        if self.data.second_readings:
            people = self.estimate.corpus.annotators.people()
            review.audited = [
                person._asdict() | {"is_misled": person.is_misled} for person in people
            ]

    def _add_people(self, review: Review) -> None:
        data = self.data
        by_person = habits(data.tasks.values())
        readers = {a.source for r in data.second_readings.values() for a in r.example.answers}
        weighed = {id: data.aggregated[id] for id in sorted(data.weighed)}
        if data.second_readings:
            weighed = audit.with_its_findings(weighed, data, self.estimate)
        names = self.earlier.names | _names(self.context.client)
        review.annotators = [
            row | by_person.get(row["source"], {}) for row in team.annotators(data.given, weighed)
        ]
        review.names = {person: names[person] for person in {*by_person, *readers} & names.keys()}
        review.agreement = team.agreement(data.given) if data.is_team else None
        review.weighed = len(weighed)

    def _add_other_sources(self, review: Review) -> None:
        context = self.context
        theirs = {}
        for id, place in self.places.items():
            was_edited = self.data.answers.counted[id][0].rewritten is not None
            theirs[place] = {} if was_edited else context.predicted(self.data.tasks[id], late=True)
        versions = list(context.state.teachers)
        review.teachers = sources.teachers(theirs, versions, self.drawn, self.on_draws, self.labels)
        if llm := context.settings.llm_version:
            review.llm = sources.against_the_tagger(
                theirs, llm, self.examples, self.predictions, self.labels
            )
        review.terms = sources.terms(self.encoded.dataset, self.method.terms, self.tagger)
        review.term_file = Sources.of(context.project).file

    def _examples_of(self, items: list[int]) -> Examples:
        places = (self.places[id] for id in items if id in self.places)
        return {place: self.examples[place] for place in places}

    def _quality(
        self, examples: Examples, predictions: FoldPredictions, by_overlap: Collection[str] = ()
    ) -> Quality:
        places = sorted(examples.keys() & predictions.keys())
        guessed = [
            snapped(predictions[place].spans, trimmed(examples[place]), by_overlap)
            for place in places
        ]
        return quality([examples[place] for place in places], guessed, self.labels)


def _extended(curve: list[Json], labelled: int, score: Json | None) -> list[Json]:
    """Add a point to the learning curve, dropping those of labels that have been deleted."""
    curve = [point for point in curve if point["labelled"] < labelled]
    if not score:
        return curve
    if len(curve) > 1 and labelled < _CURVE_STEP * curve[-2]["labelled"]:
        curve.pop()
    return [*curve, {"labelled": labelled, **score}]


def _names(client: LabelStudio) -> dict[str, str | None]:
    try:
        return {str(user["id"]): user.get("email") for user in client.get("/api/users/")}
    except LabelStudioError as error:
        log.warning("New annotators are shown by number. %s", error)
        return {}
