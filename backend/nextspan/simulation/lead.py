"""The lead of a simulated project, who reads the dashboard and follows its advice."""

from collections.abc import Sequence
from functools import cached_property

from nextspan.active.facts import FactData
from nextspan.active.learning import Dataset
from nextspan.core import Example, Json, wholes
from nextspan.core.labels import labels_without_examples
from nextspan.core.long_spans import long_labels
from nextspan.evaluation.advice import Advice, Adviser, Targets, adviser_for
from nextspan.evaluation.audit import Auditor, Draw, sampling_of
from nextspan.evaluation.corpus_estimate import CorpusEstimate
from nextspan.evaluation.corpus_recall import CorpusRecall, PoolToTag, estimate_recall
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.evaluation.held_out import HeldOutPrediction
from nextspan.models import Tagger
from nextspan.settings import Method
from nextspan.simulation.run import COSTS, Run, Work

# A live project cross-validates in every review. That is slow, so here it is done only before
# second readings, and again when the labels have grown by this factor.
_CROSS_VALIDATED_EVERY = 1.4


class Lead:
    """What the lead sees after one round. None of it rests on the true labels."""

    def __init__(
        self,
        run: Run,
        work: Work,
        dataset: Dataset,
        method: Method,
        pool: Sequence[HeldOutPrediction],
        exported: Sequence[Example],
        tagger: Tagger | None,
    ):
        self._run = run
        self._work = work
        self._dataset = dataset
        self._method = method
        self._pool = pool
        self._exported = exported
        self._tagger = tagger
        self._targets = Targets()  # of the last advice

    @cached_property
    def estimate(self) -> CorpusEstimate | None:
        chosen = self._run.chosen
        if not chosen:
            return None
        items = self._work.items()
        missing = labels_without_examples(self._dataset.labels, self._exported)
        estimate = CorpusEstimate.of(
            items,
            self._exported,
            self._pool,
            learned=len(chosen),
            long_labels=long_labels(self._dataset.layers),
            labels_without_examples=missing if len(self._dataset.pool) else (),
        )
        return estimate if estimate.pool or not len(self._dataset.pool) else None

    @cached_property
    def recall(self) -> CorpusRecall | None:
        if not self.estimate or not self._tagger:
            return None
        tasks = self._dataset.tasks
        examples = {task: self._work.final(task) for task in self._run.chosen}
        pool = PoolToTag(self._tagger, tasks.take(self._dataset.pool))
        documents = len(wholes(tasks.documents))
        return estimate_recall(self._folds, examples, pool, self.estimate, documents)

    def stated(self) -> Json:
        """The corpus's F1 as the dashboard has it, if that can tell."""
        if not self.estimate:
            return {}
        stated: Json = self.estimate.whole.estimate()._asdict()
        if self.estimate.long_labels:
            stated["by_overlap"] = self.estimate.by_overlap.estimate()._asdict()
        return stated

    def advice(self, targets: Targets) -> Advice:
        self._targets = targets
        if not any(targets) or not self.estimate:
            return Advice()
        adviser, target = self._adviser()
        return adviser.advice(target)

    def audit(self, advice: Advice) -> None:
        """Have the advised items read, and settle their differences."""
        run = self._run
        if advice.action == "reread":
            draws = self._worth_rereading()
            if len(run.chosen) > _CROSS_VALIDATED_EVERY * len(run.cross_validated):
                self.cross_validate()
                draws = self._worth_rereading() or draws
        else:
            draws = self.auditor().draw(advice.items)
        run.audits += 1
        for draw in draws:
            if draw.is_labelled:
                run.read_twice[str(run.chosen[draw.place])] = float(draw.rate)
            else:
                run.audited.append(int(self._dataset.pool[draw.place]))
                run.chosen.append(run.audited[-1])
        if advice.action != "reread" and (sampling := sampling_of(draws, len(run.chosen))):
            run.sampling = sampling._asdict()

    def cross_validate(self) -> None:
        """Look for the places in people's labels that a tagger disputes."""
        predictions = self._folds.predictions(self._dataset.labelled)
        folds = predictions.items()
        self._run.cross_validated = {str(task): fold.held_out.as_json() for task, fold in folds}
        vars(self).pop("estimate", None)  # it is worked out anew

    def auditor(self) -> Auditor:
        assert self.estimate
        pool = self._dataset.pool.tolist() if self._pool else []
        return Auditor(self.estimate, self._run.chosen, pool, COSTS, seed=self._run.seed)

    @cached_property
    def _folds(self) -> CrossValidation:
        return CrossValidation(self._dataset._replace(facts=FactData()), self._method)

    def _adviser(self) -> tuple[Adviser, float | None]:
        assert self.estimate
        targets = self._targets
        recall = self.recall.corpus if targets.recall and self.recall else None
        return adviser_for(targets, self.estimate, recall, self.auditor(), COSTS, prefills=True)

    def _worth_rereading(self) -> list[Draw]:
        adviser, target = self._adviser()
        return adviser.worth_rereading(target)
