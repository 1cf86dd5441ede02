"""A project as it is exported: its newest labels, and a tagger for today's config."""

from functools import cached_property

import numpy as np

from nextspan.active import learning
from nextspan.active.facts import FactData
from nextspan.core import CONCEPTS, Array, NextspanError, Span, first_chunk
from nextspan.evaluation.completion import Filling, fill_in
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.evaluation.error_estimate import FEWEST_CHECKED
from nextspan.models import Tagger
from nextspan.service.context import Context
from nextspan.service.data.project_data import EncodedData
from nextspan.service.figures.corpus import ProjectEstimate
from nextspan.service.round import team
from nextspan.service.round.reading import catch_up
from nextspan.service.store import Project, Review, Sample
from nextspan.service.store.review import CorpusFigures, subject_of
from nextspan.settings import Settings

_CHECKED_TOKENS = 25_000  # that are cross-validated; more would hardly narrow the interval


class Snapshot(Context):
    def __init__(self, project: Project, settings: Settings):
        """Take a snapshot, first fetching Label Studio's changes if its address is set."""
        super().__init__(project, settings)
        if settings.label_studio_url:
            catch_up(self)
        with project.locked("aggregate", wait=-1):
            team.aggregate(self, patient=True)
        self._subject = subject_of(project, self.record, self.state)
        self.data = self.load_data()
        self._stored_tagger = self.best_tagger()  # at once, since later rounds remove its folder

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

    @property
    def undecided_labels(self) -> list[str]:
        """The labels that have left the config, of which the lead has not said what they became."""
        return sorted(self.data.answers.held)

    def figures(self) -> CorpusFigures:
        """The whole corpus's F1: the review's if that is of these labels, and else a new one."""
        with self.project.locked("review", wait=-1):  # so that the work is not done twice at once
            review = Review.of(self.project)
            if review.corpus and review.subject == self._subject and not self.needs_retraining:
                return review.corpus
            has_audit = bool(self.data.second_readings)
            figures, _ = self.estimate(cross_validates_all=has_audit).figures(None)
            return figures

    def estimate(self, *, cross_validates_all: bool) -> ProjectEstimate:
        """A new estimate. Cross-validating all items is slower, and shows where errors may be."""
        encoded = self._encoded
        labelled = encoded.dataset.labelled
        if len(labelled) < FEWEST_CHECKED:
            return ProjectEstimate(self, encoded, self._stored_tagger, {}, self._filling)
        predictions = self._folds.predictions(labelled if cross_validates_all else self._unchosen())
        return ProjectEstimate(self, encoded, self.tagger, predictions, self._filling)

    def _unchosen(self) -> Array:
        """The places of some labelled items that we did not choose, enough to score the tagger."""
        encoded = self._encoded
        ranked = set(Sample.of(self.project).ranked)
        unchosen = [n for n in encoded.dataset.labelled.tolist() if encoded.ids[n] not in ranked]
        shuffled = np.random.default_rng(0).permutation(unchosen).tolist()
        lengths = encoded.dataset.tasks.lengths.tolist()
        enough = len(first_chunk(shuffled, _CHECKED_TOKENS, lambda place: lengths[place]))
        return np.array(sorted(shuffled[: max(enough, FEWEST_CHECKED)]), np.int64)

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
            return Filling({}, [])
        places = self._encoded.labelled_places
        return fill_in(self._folds, {place: self.data.exported[id] for id, place in places.items()})
