"""Runs the live loop's rounds on a labelled corpus, with a simulated annotator."""

import operator
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from nextspan.active import learning, positive_set
from nextspan.active.hunting import Phrases
from nextspan.active.incremental import Fit, fit_from_scratch, next_round
from nextspan.core import (
    Example,
    Json,
    NextspanError,
    Predicted,
    Span,
    files,
    labels_in,
    trimmed,
)
from nextspan.core.labels import labels_without_examples
from nextspan.core.long_spans import long_labels
from nextspan.core.scores import counts_by_label, counts_by_overlap, overall
from nextspan.encoders import open_cache
from nextspan.evaluation.advice import Advice
from nextspan.evaluation.completion import complete
from nextspan.evaluation.held_out import HeldOutPrediction, predict_held_out
from nextspan.evaluation.random_sample import RandomSample
from nextspan.models import Projection, Tagger
from nextspan.models.batch import Batch
from nextspan.models.facts.knowledge_base import KnowledgeBase
from nextspan.models.facts.model import FactModel
from nextspan.settings import Method
from nextspan.simulation import folder, scoring
from nextspan.simulation.annotator import Annotator
from nextspan.simulation.corpus import SimulatedCorpus
from nextspan.simulation.lead import Lead
from nextspan.simulation.plan import Plan
from nextspan.simulation.run import Run, Work
from nextspan.simulation.tuning import SimulatedTuning
from nextspan_strategies import STRATEGIES


class PaidTeacher(Protocol):
    """A model that is asked about single tasks while a run goes on."""

    def predictions_on(self, labelled: Sequence[int]) -> dict[int, Predicted]:
        """Its predictions on some of a run's labelled tasks, by which it is weighed."""


def versions_in(examples: Sequence[Example]) -> list[str]:
    """The models that predicted a span."""
    return sorted(
        {name for example in examples for name, labels in example.predicted.items() if labels.spans}
    )


class Simulation(SimulatedCorpus):
    """The runs on a corpus, each of one strategy and seed. They are stored in `out`."""

    def __init__(
        self,
        pool: Sequence[Example],
        test: Sequence[Example],
        method: Method,
        plan: Plan,
        *,
        out: Path,
        cache: Path,
        knowledge_base: KnowledgeBase | None = None,
        llm: tuple[str, int] | None = None,  # the model and budget of one that will teach it
    ):
        has_begun_with_it = folder.stored_digests(out).get("tagger") == files.digest(method.tagger)
        resolved = method.for_texts([example.document.text for example in pool])
        if not has_begun_with_it:  # a curve is resumed with the tagger that began it
            resolved = resolved.stronger or resolved
        learner = resolved.spec.learner
        self._fine_tunes = learner.fine_tunes and not learner.upgrades_to  # only if it is named
        if self._fine_tunes and not plan.tokens:
            raise NextspanError(
                f"The tagger {method.tagger} trains its model at each of --tokens. Give some, such "
                "as --tokens 4000,16000."
            )
        super().__init__(pool, test, resolved, plan, cache=cache, knowledge_base=knowledge_base)
        self.out = out
        self._prepared: tuple[int, Projection | None, positive_set.Clustering | None] | None = None
        self._annotator = Annotator(labels_in(self.documents), plan.accept, plan.slip)
        # These two are of the run at hand.
        self._fit: Fit | None = None
        self.work = Work(Run("", 0), self.pool, self._annotator)
        self._teachers: list[PaidTeacher] = []
        folder.claim(out, self._inputs(llm))

    def add_teacher(self, teacher: PaidTeacher) -> None:
        self._teachers.append(teacher)

    def run(
        self, strategy: str, seed: int, progress: Callable[[float], object] = lambda _: None
    ) -> Run:
        """Carry a run on from its last saved round, reporting the share that is done."""
        method = self.method.overridden(strategy=strategy)
        path = self.out / "runs" / f"{method.strategy}-{seed}.json"
        run = Run(**files.read_json(path)) if path.exists() else Run(method.strategy, seed)
        self.work = Work(run, self.pool, self._annotator)
        if not run.chosen and not self._is_taught:  # teachers give a tagger before any label
            shuffled = np.random.default_rng(seed).permutation(len(self.pool))
            self._label(run, shuffled[: self.plan.initial(len(self.pool))].tolist())
        self._fit = self._refitted(run, method) if run.fitted and not run.finished else None
        while not run.finished:
            share = self._round(run, method)
            files.write_json(path, asdict(run))
            progress(min(share, 1))
        self._tuning.remove_models(run)
        progress(1)
        return run

    @cached_property
    def full_f1(self) -> float:
        """The F1 of training on the whole pool."""
        path = self.out / "runs" / "full.json"
        if not path.exists():
            tagger = learning.train(self.dataset(np.arange(len(self.pool))), self.method, seed=0)
            files.write_json(path, {"f1": overall(self.score(tagger)).f1})
        return float(files.read_json(path)["f1"])

    def corpus_spans(
        self, run: Run, tagger: Tagger | None, ahead: Sequence[HeldOutPrediction]
    ) -> list[Sequence[Span]]:
        """Each of the `documents`' spans in an export: people's, and the tagger's on the rest."""
        chosen = set(run.chosen)
        predicted = (prediction.spans for prediction in ahead)
        return [
            trimmed(self.work.final(task)) if task in chosen else next(predicted, ())
            for task in range(len(self.pool))
        ]

    def covering_spans(self, run: Run, tagger: Tagger, threshold: float | None) -> list[list[Span]]:
        """Each of the `documents`' spans in an export, with those that a threshold adds."""
        people = self._peoples_labels(run)
        batch = self._whole_texts
        completed = complete(replace(tagger, facts=FactModel()), batch, people)
        spans = [
            [*(trimmed(example) if example else ()), *labels.spans]
            for example, labels in zip(people, completed.added, strict=True)
        ]
        if not threshold:
            return spans
        added = completed.words(tagger, batch, people).uncertain(threshold)
        return list(map(operator.add, spans, added))

    def estimate(self, dataset: learning.Dataset, seed: int) -> positive_set.Estimate:
        projection, clustering = self._prepare(seed)
        if clustering is None:
            clustering = positive_set.Clustering(self.tasks.encoded, self.method.positive_set, seed)
            self._prepared = seed, projection, clustering
        return clustering.estimate(dataset.classes)

    @property
    def _whole_texts(self) -> Batch:
        return self.tasks

    def _peoples_labels(self, run: Run) -> Sequence[Example | None]:
        """What people have said of each of the `documents`."""
        chosen = set(run.chosen)
        return [self.work.final(task) if task in chosen else None for task in range(len(self.pool))]

    def _as_labelled(self, run: Run) -> list[Example]:
        """The tasks that people have labelled, with the labels that count."""
        return list(map(self.work.final, run.chosen))

    def _dataset_in_a_run(self, run: Run) -> learning.Dataset:
        chosen = run.chosen
        tasks = self.tasks
        for teacher in self._teachers:
            more = teacher.predictions_on(chosen)
            if more:
                tasks = tasks.with_predictions(
                    {**predicted, **more.get(place, {})}
                    for place, predicted in enumerate(tasks.predicted or [{}] * len(self.pool))
                )
        answers = list(map(self.work.final, chosen))
        layers = self.layers_after(self._as_labelled(run))
        dataset = self.dataset(np.array(chosen, np.int64), answers, layers)
        spec = self.method.spec
        phrases = Phrases.of(
            dict.fromkeys(labels_without_examples(dataset.labels, answers), ()),
            spec.segmenter,
            open_cache(self.cache, spec.encoding) if spec.encoding else None,
        )
        projection, _ = self._prepare(run.seed)
        dataset = dataset._replace(tasks=tasks, projection=projection, phrases=phrases)
        return self._tuning.beside(run, dataset)

    @cached_property
    def _tuning(self) -> SimulatedTuning:
        texts = [example.document for example in (*self.pool, *self.test)]
        return SimulatedTuning(self.method, texts, self.out, self.cache)

    def _round(self, run: Run, method: Method) -> float:
        tokens, sentences = self._cost(run)
        before = run.rounds[-1]["tokens"] if run.rounds else 0
        if self._fine_tunes and any(before < budget <= tokens for budget in self.plan.tokens):
            examples = dict(zip(run.chosen, map(self.work.final, run.chosen), strict=True))
            self._tuning.train(run, self._dataset_in_a_run(run), examples)
        dataset = self._dataset_in_a_run(run)
        share = max(self.plan.spent(tokens, sentences), len(run.chosen) / len(self.pool))
        started = time.perf_counter()
        estimate = self.estimate(dataset, run.seed) if method.clusters and share < 1 else None
        if estimate:
            dataset = dataset._replace(positive=estimate.positive.astype(np.int8))
            run.picture = scoring.picture(estimate, self.in_entity)
        size = self.plan.initial(len(self.pool))
        if run.chosen:
            batches = len(run.rounds) - run.audits - self._is_taught
            size = self.plan.next_batch(batches, len(run.chosen))
        step = next_round(dataset, method, self._fit, seed=run.seed, batch=size, wait=True)
        result = step.result
        seconds = time.perf_counter() - started
        if step.wants_fit or step.fit is not self._fit:
            run.fitted = [len(run.chosen), size] if step.fit else []
        self._fit = self._refitted(run, method) if step.wants_fit else step.fit
        counts, by_overlap = self.scorer.exactly_and_by_overlap(result.tagger)
        record = {"sentences": sentences, "tokens": tokens, "counts": counts, "seconds": seconds}
        record["overlap"] = by_overlap
        if STRATEGIES[method.strategy].needs_positive_set and share < 1:
            record["positive_set"] = scoring.positive_counts(dataset, result.tagger, self.in_entity)
        if self.fact_types:
            record["facts"] = self.scorer.facts(result.tagger)
        ahead = self._predict_pool(run, dataset, result.tagger)
        lead = Lead(run, self.work, dataset, method, ahead, self._as_labelled(run), result.tagger)
        advice = self._advice(run, lead)
        record["corpus"] = self._corpus(run, result.tagger, ahead) | lead.stated()
        if self.plan.corpus_recall and result.tagger:
            record["recall"] = self._recall(run, result.tagger, lead)
        record["minutes"] = self.work.seconds / 60
        record["audited_tokens"] = self.work.audited_tokens
        record["advice"] = advice.action
        run.rounds.append(record)

        target = self.full_f1 if self.plan.match_full else self.plan.target_f1
        run.finished = (
            self.plan.spent(tokens, sentences) >= 1
            or (target is not None and overall(counts).f1 >= target)
            or advice.action == "stop"
            or (advice.action == "label" and not len(dataset.pool))
        )
        if run.finished:
            run.held_out = {}
            run.cross_validated = {}
            return share
        if advice.action == "label":
            size = self.plan.towards_the_target(size, advice.remaining, len(run.chosen))
            self._label(run, self._with_draws(run, result.ranking[:size].tolist()), result.tagger)
        else:
            lead.audit(advice)
            run.fitted = []  # labels have changed, so the last fit could not be made again
            self._fit = None
        for task in run.chosen[len(dataset.labelled) :] if ahead else ():
            run.held_out[str(task)] = ahead[dataset.pool.searchsorted(task)].as_json()
        return share

    def _advice(self, run: Run, lead: Lead) -> Advice:
        return lead.advice(self.plan.targets)

    def _refitted(self, run: Run, method: Method) -> Fit | None:
        """Train the run's last fit again, as the live loop does in the background."""
        labelled, batch = run.fitted
        dataset = self._dataset_in_a_run(replace(run, chosen=run.chosen[:labelled]))
        if method.clusters:
            flags = self.estimate(dataset, run.seed).positive
            dataset = dataset._replace(positive=flags.astype(np.int8))
        return fit_from_scratch(dataset, method, seed=run.seed, batch=batch).fit

    def _predict_pool(
        self, run: Run, dataset: learning.Dataset, tagger: Tagger | None
    ) -> list[HeldOutPrediction]:
        batch = self.tasks.take(dataset.pool)
        return predict_held_out(tagger, batch, len(run.chosen)) if tagger and len(batch) else []

    def _corpus(self, run: Run, tagger: Tagger | None, ahead: Sequence[HeldOutPrediction]) -> Json:
        """The true F1 of people's labels and the tagger's together."""
        truth = list(map(trimmed, self.documents))
        spans = self.corpus_spans(run, tagger, ahead)
        scores: Json = {"true": overall(counts_by_label(truth, spans, self.layers)).f1}
        if long_labels(self.layers):
            scores["true_by_overlap"] = counts_by_overlap(truth, spans)
        return scores

    def _recall(self, run: Run, tagger: Tagger, lead: Lead) -> Json:
        """The corpus's stated recall with the true one, unless it is too early to state."""
        if not lead.recall:
            return {}
        stated = lead.recall.corpus.for_target(self.plan.corpus_recall)
        spans = self.covering_spans(run, tagger, stated.threshold)
        return asdict(stated) | {"true": scoring.recall(self.documents, spans)}

    @cached_property
    def _is_taught(self) -> bool:
        return any(map(self.method.learns_from, versions_in(self.pool)))

    def _with_draws(self, run: Run, tasks: list[int]) -> list[int]:
        """Lead a batch with its share of tasks drawn at random."""
        share = self.method.audit_share
        if not share:
            return tasks
        draws = RandomSample(**run.draws)
        shuffled = np.random.default_rng([run.seed, 1]).permutation(len(self.pool)).tolist()
        drawn = draws.draw(shuffled, set(run.chosen), share * self._affordable(run, tasks))
        run.draws = asdict(draws)
        run.unaided += sorted(set(drawn).difference(run.unaided))
        return [*dict.fromkeys(drawn + tasks)][: len(tasks)]

    def _label(self, run: Run, tasks: list[int], tagger: Tagger | None = None) -> None:
        run.chosen += tasks[: self._affordable(run, tasks)]

    def _affordable(self, run: Run, tasks: list[int]) -> int:
        sizes = self.tasks.lengths[tasks], np.diff(self.tasks.tasks)[tasks]
        return self.plan.cut(*sizes, *self._cost(run))

    def _cost(self, run: Run) -> tuple[int, int]:
        tokens = self.tasks.lengths[run.chosen]
        sentences = np.diff(self.tasks.tasks)[run.chosen]
        return int(tokens.sum()), int(sentences.sum())

    def _prepare(self, seed: int) -> tuple[Projection | None, positive_set.Clustering | None]:
        """The projection and clustering that all strategies' runs of one seed share."""
        if self._prepared is None or self._prepared[0] != seed:
            self._prepared = seed, self.method.spec.fit_projection(self.tasks, seed), None
        return self._prepared[1:]

    def _inputs(self, llm: object) -> Json:
        """All that decides a run, by the name that an error gives it."""
        method = self.method.model_dump(include=set(Method.model_fields) - {"strategy"})
        wanted = {"corpus": folder.described(self.pool, self.test), **method, **asdict(self.plan)}
        wanted["tagger spec"] = self.method.spec
        wanted["set of predictions"] = [
            {name: labels.spans for name, labels in example.predicted.items()}
            for example in (*self.pool, *self.test)
        ]
        wanted["set of attributes, concepts or relations"] = [
            example.labels.facts for example in (*self.pool, *self.test)
        ]
        wanted["--concepts"] = self.knowledge_base and self.knowledge_base.folder.name
        wanted["LLM or budget"] = llm
        return wanted
