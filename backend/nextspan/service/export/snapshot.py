"""A project as it is exported: its newest labels, and a tagger for today's config."""

from dataclasses import replace
from functools import cached_property

from nextspan.active import learning
from nextspan.active.facts import FactData
from nextspan.core import CONCEPTS, NextspanError, Span
from nextspan.evaluation.completion import Filling, fill_in
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.evaluation.error_estimate import FEWEST_CHECKED
from nextspan.inference.outlook import Outlook
from nextspan.inference.thresholds import Thresholds
from nextspan.models import Tagger
from nextspan.service.context import Context
from nextspan.service.data.project_data import EncodedData
from nextspan.service.figures.corpus import ProjectEstimate
from nextspan.service.round import team
from nextspan.service.round.reading import catch_up
from nextspan.service.store import Project, Review, Rulings
from nextspan.service.store.review import CorpusFigures, subject_of
from nextspan.settings import Settings


class Snapshot(Context):
    def __init__(self, project: Project, settings: Settings):
        """Take a snapshot, first fetching Label Studio's changes if its address is set."""
        super().__init__(project, settings)
        if settings.label_studio_url:
            catch_up(self)
        with project.locked("aggregate", wait=-1):
            team.aggregate(self, patient=True)
        self._subject = subject_of(project, self.record, self.state)
        self.targets = Rulings.of(project).targets(self.record)
        self.data = self.load_data()
        tagger = self.best_tagger()  # at once, since later rounds remove its folder
        if tagger and tagger.fine_tuned:
            tagger = tagger.with_fine_tuned(replace(tagger.fine_tuned, computes=True))
        self._stored_tagger = tagger

    @property
    def needs_retraining(self) -> bool:
        """Whether the labels, the encoder or the concepts have changed since the last round."""
        tagger = self._stored_tagger
        is_outdated = bool(tagger and not self.record.can_use(tagger))
        if tagger and CONCEPTS in (fact_type.name for fact_type in self.data.fact_types):
            is_outdated |= tagger.facts.knowledge_base is not self.data.knowledge_base
        return is_outdated or self.state.labels_version != self.record.labels_version

    @cached_property
    def tagger(self) -> Tagger:
        if not self.needs_retraining:
            tagger = self._stored_tagger
        else:
            method = self._folds.method.model_copy(update={"strategy": "RS"})
            tagger = learning.run_round(self._encoded.dataset, method, seed=0, batch=1).tagger
        if not tagger:
            raise NextspanError(f"Project {self.project.id} has no tagger. Label a task first.")
        return tagger

    @cached_property
    def filled(self) -> dict[int, list[Span]]:
        """The tagger's spans in each partly labelled item."""
        by_place = self._filling.filled
        return {self._encoded.ids[place]: list(by_place[place].spans) for place in by_place}

    @cached_property
    def uncertain(self) -> dict[int, list[Span]]:
        """The words in those items that a threshold may add, by a tagger that has not seen them."""
        return {self._encoded.ids[place]: words for place, words in self._filling.uncertain.items()}

    @property
    def undecided_labels(self) -> list[str]:
        """The labels that have left the config, of which the lead has not said what they became."""
        return sorted(self.data.answers.held)

    def figures(self) -> CorpusFigures:
        """The whole corpus's F1 and recall."""
        assert self._review.corpus
        return self._review.corpus

    def corpus_thresholds(self) -> Thresholds:
        return Thresholds(self._review.recall_in_corpus, self.targets.recall)

    def tagger_thresholds(self) -> Thresholds:
        """Those for new texts."""
        estimate = self._recent_review.recall_in_new_texts
        return Thresholds(estimate, self.targets.recall, self.undecided_labels)

    def outlook(self) -> Outlook:
        texts = [task.text for task in self.table.tasks.values()]
        return Outlook.of(texts, self._recent_review.error_rates)

    @cached_property
    def _recent_review(self) -> Review:
        """A review for what is said of new texts. One of somewhat fewer labels will do."""
        review = Review.latest(self.project, self.record, self.state)
        will_do = review.recall_in_new_texts and not self.needs_retraining
        return review if will_do and not self.undecided_labels else self._review

    @cached_property
    def estimate(self) -> ProjectEstimate:
        encoded = self._encoded
        labelled = encoded.dataset.labelled
        if len(labelled) < FEWEST_CHECKED:
            return ProjectEstimate(
                self, encoded, self._stored_tagger, self._folds, {}, self._filling
            )
        predictions = self._folds.predictions(labelled)
        return ProjectEstimate(self, encoded, self.tagger, self._folds, predictions, self._filling)

    @cached_property
    def _review(self) -> Review:
        """The stored review if it is of these labels, and else a new one of the corpus alone."""
        with self.project.locked("review", wait=-1):  # so that the work is not done twice at once
            review = Review.of(self.project)
            if review.corpus and review.subject == self._subject and not self.needs_retraining:
                return review
            estimate = self.estimate
            figures, _ = estimate.figures(self.targets)
            return Review(
                corpus=figures,
                recall_in_corpus=estimate.recall_in_corpus,
                recall_in_new_texts=estimate.recall and estimate.recall.new_texts,
                error_rates=estimate.error_rates,
            )

    @property
    def _is_partial(self) -> bool:
        return any(example.labels.is_partial for example in self.data.exported.values())

    @cached_property
    def _encoded(self) -> EncodedData:
        cache = self.cache()
        if cache and (self.needs_retraining or self._is_partial):
            cache.fill(example.document for example in self.data.labelled.values())
        return self.data.encoded(cache)

    @cached_property
    def _folds(self) -> CrossValidation:
        """Cross-validation of the spans alone, since no figure of an export is of facts."""
        return CrossValidation(self._encoded.dataset._replace(facts=FactData()), self.method())

    @cached_property
    def _filling(self) -> Filling:
        if not self._is_partial:
            return Filling({}, [], {})
        places = self._encoded.labelled_places
        return fill_in(self._folds, {place: self.data.exported[id] for id, place in places.items()})
