"""How good the whole corpus would be if it were exported now, and how far the target is."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from nextspan.active.costs import Costs
from nextspan.core import Counts, first_chunk, overlap, trimmed
from nextspan.core.long_spans import long_labels
from nextspan.evaluation import predict_held_out
from nextspan.evaluation.advice import Advice, Adviser, Targets, adviser_for
from nextspan.evaluation.audit import Auditor
from nextspan.evaluation.calibration import FLAWLESS, Calibration
from nextspan.evaluation.completion import Filling, settled_spans
from nextspan.evaluation.corpus_estimate import CorpusEstimate
from nextspan.evaluation.corpus_recall import CorpusRecall, PoolToTag, estimate_recall
from nextspan.evaluation.cross_validation import CrossValidation, FoldPredictions
from nextspan.evaluation.error_estimate import (
    Errors,
    expected_errors,
    places_by_cell,
    spans_in_checks,
)
from nextspan.evaluation.recall import RecallEstimate
from nextspan.models import Batch, Tagger
from nextspan.service.context import Context
from nextspan.service.data import EncodedData
from nextspan.service.figures.labelled_items import fitted_costs, labelled_items
from nextspan.service.serving import Audited
from nextspan.service.store.review import CorpusFigures, PartFigures

FEWEST_COMPLETE = 20  # items labelled with today's config, if earlier ones lack a label
# While a pool is being encoded, a figure needs so many of its tokens.
_FEWEST_TOKENS = 2000
# A figure from a sample of a large corpus needs so many documents.
_FEWEST_DOCUMENTS = 5
# No figure is stated while a larger share of people's spans has a label that the config lacks.
_MOST_HELD = 0.01


class ProjectEstimate:
    """The estimate for a project. `predictions` and `filling` are keyed by place in the dataset."""

    def __init__(
        self,
        context: Context,
        encoded: EncodedData,
        tagger: Tagger | None,
        folds: CrossValidation,
        predictions: FoldPredictions,
        filling: Filling,
    ):
        self._context = context
        self._encoded = encoded
        self._data = data = encoded.data
        self._tagger = tagger if tagger and context.record.can_use(tagger) else None
        self._filling = filling
        self._folds = folds
        cross_validated = {encoded.ids[place]: fold.held_out for place, fold in predictions.items()}
        self.items = labelled_items(context, data, cross_validated)
        self.checks = [item.check for item in self.items.values() if item.check]
        self.drawn = sum(check.drawn for check in self.checks)
        self.costs = fitted_costs(data)
        self.pool_ids, self._batch = _to_judge(context, encoded)
        self._unlabelled = data.items.pool.unlabelled()
        characters = sum(len(document.text) for document in self._batch.documents)
        self._scale = max(self._unlabelled.characters / max(characters, 1), 1)
        self._held = data.answers.held.total()
        self._partial = sum(example.labels.is_partial for example in data.exported.values())
        self._exported = [
            example.with_spans(settled_spans(example))
            for id, example in data.exported.items()
            if id not in data.items.within_pool
        ]
        self._spans = sum(len(trimmed(example)) for example in self._exported)

    @cached_property
    def corpus(self) -> CorpusEstimate:
        batch = self._batch
        learned = len(self._encoded.dataset.labelled)
        has_text = any(document.text for document in batch.documents)
        pool = predict_held_out(self._tagger, batch, learned) if self._tagger and has_text else []
        items = list(self.items.values())
        estimate = CorpusEstimate.of(
            items,
            self._exported,
            pool,
            learned=learned,
            scale=self._scale,
            long_labels=long_labels(self._encoded.dataset.layers),
            labels_without_examples=self._data.labels_without_examples,
        )
        # A span whose label the config lacks is wrong, and the right one is missed.
        held = Errors.known(Counts(-self._held, 0, 0))
        estimate = replace(estimate, peoples=estimate.peoples.plus(held), filled=self._filled())

        _, documents = np.unique(
            [text.whole.number for text in batch.documents], return_inverse=True
        )
        has_enough_documents = len({*documents}) >= _FEWEST_DOCUMENTS
        is_all_encoded = len(batch) >= len(self._data.pool)
        if not self._data.items.pool.shares_documents:
            is_enough = is_all_encoded or len(batch.words) >= _FEWEST_TOKENS
        elif estimate.pool and has_enough_documents:
            return replace(estimate, pool=estimate.pool.clustered(documents))
        else:
            is_enough = is_all_encoded and self._data.items.pool.is_whole
        return estimate if is_enough else replace(estimate, pool=None)

    @cached_property
    def auditor(self) -> Auditor:
        serving = self._context.serving
        copies = serving.mirror.table.tasks.values() if isinstance(serving, Audited) else ()
        ranges: dict[int, list[tuple[int, int]]] = {}
        for copy in copies:
            ranges.setdefault(copy.item.document, []).append(copy.item.offsets)
        pool_ids = self.pool_ids if self.corpus.predictions else []
        items = (self._data.tasks[id].item for id in (*self.items, *pool_ids))
        taken = [
            item.id
            for item in items
            if any(overlap(item.offsets, copied) for copied in ranges.get(item.document, ()))
        ]
        costs = self.costs or Costs()
        return Auditor(self.corpus, list(self.items), pool_ids, costs, taken=taken)

    @cached_property
    def recall(self) -> CorpusRecall | None:
        """The recall, unless labels are too few, or some have a name that the config lacks."""
        if self._held or not self._tagger or not self.items:
            return None
        places = self._encoded.labelled_places
        examples = {place: self._data.exported[id] for id, place in places.items()}
        pool = PoolToTag(self._tagger, self._batch, self._scale)
        documents = len(self._data.documents.tasks)
        return estimate_recall(self._folds, examples, pool, self.corpus, documents)

    @property
    def recall_in_corpus(self) -> RecallEstimate | None:
        return self.recall.corpus if self._can_tell and self.recall else None

    @property
    def error_rates(self) -> list[list[float]] | None:
        """The tagger's, from which an export tells what to expect of new texts."""
        pool = self.corpus.pool if self._can_tell else None
        if not pool or pool.rates is None:
            return None
        return [[float(f"{rate:.3g}") for rate in rates] for rates in pool.rates]

    def advice(self, targets: Targets) -> Advice:
        if not self._can_tell:
            return Advice()
        adviser, target = self._adviser_for(targets)
        return adviser.advice(target)

    def figures(self, targets: Targets) -> tuple[CorpusFigures, Advice]:
        data = self._data
        figures = CorpusFigures(
            target=targets.f1,
            target_recall=targets.recall,
            checked=len(self.checks),
            checked_spans=spans_in_checks(self.checks),
            drawn=self.drawn,
            unlabelled=self._unlabelled.items,
            waiting=self._unlabelled.waiting,
            spans=self._spans,
            partial=self._partial,
            left_out=data.adjusted["too_long"] + data.adjusted["unreadable_file"],
            waits_for_rename=self._waits_for_rename,
            labels_without_examples=data.labels_without_examples,
        )
        if not self._can_tell:
            if self._partial and not figures.waits_for_rename:
                figures.checked = len(self._filling.checks)
            return figures, Advice()

        corpus = self.corpus
        advice = self.advice(targets)
        adviser, _ = self._adviser_for(Targets())
        figures.f1, figures.low, figures.high = corpus.whole.estimate()
        if corpus.long_labels:
            figures.by_overlap = {
                "labels": corpus.long_labels,
                **corpus.by_overlap.estimate()._asdict(),
            }
        figures.peoples_part = _part(corpus.peoples)
        figures.taggers_part = corpus.taggers and _part(corpus.taggers)
        figures.maybe_cut = corpus.cut.meetings
        figures.is_audited = corpus.is_audited
        figures.is_as_good_as_people = adviser.is_as_good_as_people()
        if corpus.is_audited and corpus.pool:
            figures.if_all_were_labelled = adviser.if_all_were_labelled()._asdict()
        if advice.action in ("audit", "reread") and not advice.remaining:
            figures.remaining = advice.items  # since 0 says that the target is reached
        elif advice.remaining or advice.action == "stop":
            figures.remaining = min(advice.remaining or 0, figures.unlabelled)
        if self.recall:
            in_new_texts = self.recall.new_texts.for_target(targets.recall)
            figures.recall = self.recall.corpus.for_target(targets.recall)
            figures.recall.new_texts = in_new_texts
            adviser, target = self._adviser_for(Targets(recall=targets.recall))
            figures.is_recall_reached = target is not None and adviser.has_reached(target)
        return figures, advice

    @property
    def _waits_for_rename(self) -> bool:
        return self._held > _MOST_HELD * self._spans

    @property
    def _can_tell(self) -> bool:
        """Whether there is an estimate for every part of the corpus."""
        if self._waits_for_rename or not self.items:
            return False
        has_the_pool = self.corpus.pool or not self._unlabelled.items
        return bool(has_the_pool and (self.corpus.filled or not self._partial))

    def _adviser_for(self, targets: Targets) -> tuple[Adviser, float | None]:
        return adviser_for(
            targets,
            self.corpus,
            self.recall_in_corpus if targets.recall else None,
            self.auditor,
            self.costs or Costs(),
            prefills=self._context.record.settings.allows.prefills,
        )

    def _filled(self) -> Errors | None:
        """The tagger's errors where people's labels leave something open, if those can be told."""
        checks = self._filling.checks
        filled = list(self._filling.filled.values())
        if not self._partial or len(filled) < self._partial or len(checks) < FEWEST_COMPLETE:
            return None
        calibration = Calibration(checks, places_by_cell(filled), learned=1)
        return expected_errors(calibration, filled, FLAWLESS).errors


def _part(errors: Errors) -> PartFigures:
    fewest, most = np.quantile(errors.total, [0.05, 0.95]).tolist()
    return PartFigures(
        spans=round(errors.given),
        **errors.estimate()._asdict(),
        fewest_errors=round(fewest * errors.upper_limit_weight),
        most_errors=round(most),
    )


def _to_judge(context: Context, encoded: EncodedData) -> tuple[list[int], Batch]:
    """The unlabelled items that stand for all of them, and their texts."""
    data = encoded.data
    cache = context.cache()
    if data.items.pool.sample:
        tasks = (data.tasks[id] for id in data.items.pool.sample)
        ready = [task for task in tasks if cache is None or data.documents.of(task) in cache]
    elif data.pool:
        pool = encoded.dataset.pool
        return [encoded.ids[place] for place in pool.tolist()], encoded.dataset.tasks.take(pool)
    else:  # only skipped items are left
        tasks = (data.tasks[id] for id in data.last if data.tasks[id].text.strip())
        ready = first_chunk(tasks, _FEWEST_TOKENS, lambda task: len(data.documents.of(task)))
    batch = Batch.cached(list(map(data.documents.of, ready)), cache)
    return [task.item.id for task in ready], batch.with_predictions(map(context.predicted, ready))
