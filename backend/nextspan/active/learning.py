"""One round: labelled tasks and a pool go in; a tagger and a ranking come out.

The live loop and the simulator both call `run_round`. It touches no network, stores nothing, and
is never given the pool's gold labels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

import nextspan_strategies as strategies
from nextspan.active import facts
from nextspan.active.costs import Costs
from nextspan.active.facts import FactData
from nextspan.active.hunting import Phrases
from nextspan.active.positive_set import UNLABELLED, classes_of, from_marginals
from nextspan.core import RELATIONS, Array, Layer, Span, look_up, offsets_of, ranges, tags
from nextspan.core.layers import columns, in_use, labels_of
from nextspan.models import Batch, Projection, Tagger, TaggerSpec
from nextspan.models.crf import boundaries, self_training, spreading, studying
from nextspan.models.crf.boundaries import Affixes
from nextspan.models.crf.imputation import imputed
from nextspan.models.crf.layer_model import Inference
from nextspan.models.crf.model import CRF
from nextspan.models.crf.teacher_votes import Teacher
from nextspan.models.crf.term_votes import WEIGHT as TERM_WEIGHT
from nextspan.models.crf.term_votes import Terms
from nextspan.models.crf.weights import Weights
from nextspan.models.detector import Detector
from nextspan.models.fine_tuned import FineTuned
from nextspan.models.sentences import training as sentence_training
from nextspan.models.sentences.classifier import SentenceClassifier
from nextspan.models.sentences.training import Whitening
from nextspan.settings import Method
from nextspan.supervision.teacher_spans import with_teachers_spans
from nextspan.supervision.teacher_weights import judged, with_doubt
from nextspan_strategies import measures

_OUTSIDE_BIAS = 2.5  # towards `O`, before the first label, where a teacher may speak
_RELATIONS_COST = 30  # of opening such a task, in tokens. Short texts teach few relations
_MOST_COST = 50  # of opening a task or checking a span, in tokens, whatever the timings say
_STUDENT = 0.6  # the weight of a tagger that has learned from the teachers alone
_CALIBRATED_TOKENS = 300  # from so many labelled ones on, people tell how common spans are
_DOUBT_IN_A_SPAN = 0.2  # the share of it that counts for a target recall


class Dataset(NamedTuple):
    """A round's input: the encoded tasks, which of them are labelled, and their allowed tags."""

    tasks: Batch
    layers: Sequence[Layer]
    labelled: Array  # places in `tasks`
    allowed: Array  # the labelled tasks' tokens x the layers' tags
    pool: Array  # places in `tasks`, rising
    # By token of `tasks`: 1 if likely part of an entity, 0 if not, -1 to let the tagger say.
    positive: Array | None = None
    projection: Projection | None = None  # if one is fitted already
    # By place of a labelled task. They tell what tags cannot: where in a token a span ends.
    spans: Mapping[int, Sequence[Span]] = {}
    facts: FactData = FactData()
    costs: Costs | None = None  # if tasks are to be ranked by their time, and not by their tokens
    seeks_misses: bool = False  # whether to rank for a target recall
    phrases: Phrases | None = None  # by which the labels without an example are hunted
    fine_tuned: FineTuned | None = None  # a model to put beside the CRFs

    @property
    def labels(self) -> list[str]:
        return labels_of(self.layers)

    def projected(self, method: Method, seed: int) -> "Dataset":
        return self._replace(
            projection=self.projection or method.spec.fit_projection(self.tasks, seed)
        )

    def allowed_in(self, layer: Layer) -> Array:
        kinds = [(layer.labels, layer.depth) for layer in self.layers]
        return columns(self.allowed, self.layers)[kinds.index((layer.labels, layer.depth))]

    @property
    def masks_of_crfs(self) -> list[tuple[Layer, Array]]:
        """Each layer that a CRF learns, with its allowed tags."""
        masks = in_use(self.layers, self.allowed)
        return [(layer, allowed) for layer, allowed in masks if not layer.is_long]

    @property
    def fingerprints(self) -> Array:
        """A hash of each labelled task's text and tags. The sums overflow on purpose."""
        lengths = self.tasks.lengths[self.labelled]
        tokens, tag_numbers = np.nonzero(self.allowed)
        cells = (ranges(0 * lengths, lengths)[tokens] * 8191 + tag_numbers + 1).astype(np.uint64)
        for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
            cells *= np.uint64(factor)
            cells ^= cells >> np.uint64(29)
        sums = np.append(np.uint64(0), np.cumsum(cells))[tokens.searchsorted(offsets_of(lengths))]
        return np.diff(sums).astype(np.int64) ^ self.tasks.keys[self.labelled]

    @property
    def classes(self) -> Array:
        """Each token's class, as supervision for the positive set's clustering."""
        classes = np.full(len(self.tasks.words), UNLABELLED)
        classes[self.tasks.tokens_of(self.labelled)] = classes_of(self.allowed_in(self.layers[0]))
        return classes


class WordEntropy(NamedTuple):
    """Each word's entropy, summed over a whole pool."""

    words: Array  # sorted hashes
    entropy: Array  # summed over each one's uses


class Round(NamedTuple):
    tagger: Tagger | None  # none until a token is labelled, or there are terms or teachers
    ranking: Array  # the pool's places in `tasks`, first to be labelled first
    useful: int  # how many lead the ranking on merit; blank tasks and copies follow them
    ranker: Tagger | None = None  # the tagger before self-training, whose doubts gave the ranking
    doubts: WordEntropy | None = None


def run_round(dataset: Dataset, method: Method, *, seed: int, batch: int) -> Round:
    """Train a tagger and rank the pool. About `batch` tasks are labelled before the next round."""
    tagger, taught = _trained(dataset := dataset.projected(method, seed), method)
    if not tagger or not dataset.projection or not tagger.spec.learner.is_flexible:
        return rank(dataset, method, tagger, seed=seed, batch=batch)
    useful, _ = distinct(dataset)
    pool = dataset.tasks.take(useful)
    fit = partial(tagger.spec.learner.train, projection=dataset.projection)
    studied = [
        _self_trained(dataset, crf, allowed, useful, pool, partial(fit, layer=crf.layer), seed)
        for crf, allowed in zip(tagger.crfs, taught, strict=True)
    ]
    # Ranking uses the earlier marginals: a tagger is too sure of the pseudo-labels it learned.
    inferred = [inference for inference, _ in studied]
    inferred += (classifier.tempered.infer(pool) for classifier in tagger.classifiers)
    result = rank(dataset, method, tagger, seed=seed, batch=batch, inferred=inferred)
    return result._replace(tagger=replace(tagger, crfs=[crf for _, crf in studied]))


def train(dataset: Dataset, method: Method, *, seed: int) -> Tagger | None:
    """Train a tagger on the labelled tasks alone, with no self-training."""
    return _trained(dataset.projected(method, seed), method)[0]


def with_weak_labels(crf: CRF, dataset: Dataset, method: Method) -> CRF:
    """Weigh a CRF's terms, teachers and repeats of names by how well the labels bear them out."""
    layer = crf.layer
    affixes = crf.boundaries.affixes if crf.boundaries else None
    allowed = dataset.allowed_in(layer)
    labelled = dataset.tasks.take(dataset.labelled)
    terms, teachers = _voters(layer, dataset, labelled, method, affixes)
    if len(allowed):
        crf = replace(crf, spreading=spreading.learned(labelled, allowed, layer))
    offered = {label for teacher in teachers if teacher.weight for label in teacher.labels}
    examples = tags.by_class(allowed[~allowed[:, tags.OUTSIDE]])[:, 1:].sum(axis=0)
    barred = [
        number
        for number, label in enumerate(layer.labels)
        if not (examples[number] or method.terms.get(label) or label in offered)
    ]
    return replace(crf, terms=terms, teachers=teachers, barred=barred)


def sentence_classifiers(
    dataset: Dataset, method: Method, whitening: Whitening | None = None
) -> list[SentenceClassifier]:
    """Train the model of each long label. That is quick, so it is never an update."""
    layers = [layer for layer in dataset.layers if layer.is_long]
    if not layers:
        return []
    labelled = dataset.tasks.take(dataset.labelled)
    whitening = whitening or Whitening.fitted(dataset.tasks)
    classifiers = []
    for layer in layers:
        weights = sentence_training.train(labelled, dataset.allowed_in(layer), whitening)
        terms, teachers = _voters(layer, dataset, labelled, method)
        classifiers.append(SentenceClassifier(layer, weights, terms=terms, teachers=teachers))
    return classifiers


def _voters(
    layer: Layer, dataset: Dataset, labelled: Batch, method: Method, affixes: Affixes | None = None
) -> tuple[Terms, list[Teacher]]:
    allowed = dataset.allowed_in(layer)
    terms = Terms.of(method.terms, layer.labels, affixes)
    teachers = judged(dataset.tasks, layer, dataset.labelled, allowed, method.learns_from)
    return terms.judged(labelled, allowed) if len(allowed) else terms, teachers


def _trained(dataset: Dataset, method: Method) -> tuple[Tagger | None, list[Array]]:
    """Train a tagger. Also returns the mask of tags that each of its CRFs was trained on."""
    spec = method.spec.pinned()
    labelled = dataset.tasks.take(dataset.labelled)
    crfs = []
    taught = []
    spans = {place: dataset.spans.get(place, ()) for place in dataset.labelled.tolist()}
    spans = with_teachers_spans(spans, dataset.tasks, dataset.labels, method.learns_from)
    tag_labels = {layer.labels for layer, _ in dataset.masks_of_crfs}
    ends = {labels: boundaries.train(dataset.tasks, spans, labels) for labels in tag_labels}
    for layer, allowed in dataset.masks_of_crfs:
        weights = Weights.blank(len(layer.labels), 0)
        blank = CRF(layer, spec.learner.features, weights, boundaries=ends[layer.labels])
        fit = partial(_fitted, with_weak_labels(blank, dataset, method), spec, dataset.projection)
        taught.append(imputed(labelled, allowed, fit))
        crfs.append(fit(labelled, taught[-1]))
    tagger = Tagger(spec, crfs, classifiers=sentence_classifiers(dataset, method))
    if not len(dataset.allowed) and not any(m.terms or m.teachers for m in tagger.models):
        return None, taught
    model = facts.train(
        dataset.facts, dataset.tasks, dataset.labelled, dataset.pool, method.learns_from
    )
    tagger = replace(tagger, facts=model, detector=_detector(dataset, labelled))
    return tagger.with_fine_tuned(dataset.fine_tuned), taught


def _detector(dataset: Dataset, labelled: Batch) -> Detector | None:
    masks = [allowed for _, allowed in dataset.masks_of_crfs]
    if labelled.vectors is None or not masks:
        return None
    inside = np.any([~allowed[:, tags.OUTSIDE] for allowed in masks], axis=0)
    may_be_inside = np.any([allowed[:, 1:].any(axis=1) for allowed in masks], axis=0)
    return Detector.train(labelled.vectors, inside, ~may_be_inside)


def _fitted(
    crf: CRF, spec: TaggerSpec, projection: Projection | None, batch: Batch, allowed: Array
) -> CRF:
    labels = range(len(crf.layer.labels))
    if allowed.all():  # nothing is known of its tag
        # A term just outweighs `O`, so a strategy that seeks doubt serves the tasks with terms.
        leaning = _OUTSIDE_BIAS if crf.teachers else TERM_WEIGHT - 1
        return replace(crf, weights=Weights.blank(len(labels), leaning))
    weights = spec.learner.train(batch, allowed, projection, crf.layer)
    return replace(crf, weights=weights.admitting([n not in crf.barred for n in labels]))


def rank(
    dataset: Dataset,
    method: Method,
    tagger: Tagger | None,
    *,
    seed: int,
    batch: int,
    inferred: Sequence[Inference] = (),
    doubts: WordEntropy | None = None,
) -> Round:
    """Rank the pool with a tagger, or with `inferences` on its distinct texts if they are given.

    `doubts` are of a larger pool, of which this one is a part.
    """
    rng = np.random.default_rng([seed, len(dataset.labelled)])
    useful, rest = distinct(dataset)
    if tagger is None:
        return Round(None, np.concatenate([rng.permutation(useful), rest]), len(useful))
    pool = dataset.tasks.take(useful)
    inferred = inferred or [model.tempered.infer(pool) for model in tagger.models]
    described = _describe(dataset, useful, pool, tagger, inferred)
    (ids, words) = pool.folded
    if doubts and len(doubts.words):
        rows, known = look_up(doubts.words, ids)
        described = replace(described, word_entropy=doubts.entropy[rows] * known)
    strategy = strategies.STRATEGIES[method.strategy]
    filters = method.similarity_filter
    order = strategies.rank(strategy, described, rng, batch=batch, similarity_filter=filters)
    ranking = np.concatenate([useful[order], rest])
    doubts = WordEntropy(ids, np.bincount(words, measures.entropy(described)))
    return Round(tagger, ranking, len(useful), tagger.tempered, doubts)


def _self_trained(
    dataset: Dataset,
    crf: CRF,
    allowed: Array,
    useful: Array,
    pool: Batch,
    fit: self_training.Train,
    seed: int,
) -> tuple[Inference, CRF]:
    """Run a CRF on the pool, and train it again with its own pseudo-labels. Returns both."""
    emissions = crf.tempered.emissions(pool)
    student = None
    taught = [teacher for teacher in crf.teachers if teacher.weight]
    if taught and len(allowed) < self_training.TOKENS:
        versions = [teacher.version for teacher in taught]
        is_early = len(allowed) < _CALIBRATED_TOKENS
        student = studying.student(pool, versions, crf, fit, seed, calibrated=is_early)
    if student:
        learned = CRF(crf.layer, crf.features, student).infer(pool).posterior.marginals
        emissions += _STUDENT * learned @ np.array(taught[0].table)
    inferred = Inference.of(emissions, crf.transitions, pool)
    if allowed.all():
        return inferred, replace(crf, weights=student or crf.weights)
    guessed, guesses = self_training.guesses(pool, inferred, crf, len(allowed), seed)
    if len(guessed):
        both = dataset.tasks.take(np.concatenate([dataset.labelled, useful[guessed]]))
        crf = replace(crf, weights=self_training.retrained(both, allowed, guesses, fit))
    return inferred, crf


def distinct(dataset: Dataset) -> tuple[Array, Array]:
    """Split the pool into texts that can teach something, and copies followed by blanks."""
    keys = dataset.tasks.keys
    new = np.zeros(len(dataset.pool), bool)
    new[np.unique(keys[dataset.pool], return_index=True)[1]] = True
    new &= dataset.tasks.lengths[dataset.pool] > 0
    new &= ~np.isin(keys[dataset.pool], keys[dataset.labelled])
    rest = dataset.pool[~new]
    return dataset.pool[new], rest[np.argsort(dataset.tasks.lengths[rest] == 0, kind="stable")]


def _describe(
    dataset: Dataset, tasks: Array, batch: Batch, tagger: Tagger, inferred: Sequence[Inference]
) -> strategies.Pool:
    """The pool as a strategy sees it: sentences summed over layers, tokens at their least sure."""
    views = []
    positive = np.zeros(len(batch.words), bool)
    for model, (_, posterior, paths) in zip(tagger.models, inferred, strict=True):
        marginals = posterior.marginals
        positive |= from_marginals(marginals)
        if model.teachers:
            allowed = dataset.allowed_in(model.layer)
            marginals = with_doubt(marginals, batch, model.teachers, model.layer, allowed)
        if dataset.seeks_misses:
            marginals = _towards_misses(marginals, paths.tags)
        views.append((marginals, paths.tags))
    marginals, best_tags = reduce(_least_sure, views)
    log_best = np.sum(
        [inference.paths.best - inference.posterior.log_partition for inference in inferred], axis=0
    )
    if dataset.positive is not None:
        estimated = dataset.positive[dataset.tasks.tokens_of(tasks)]
        positive = np.where(estimated < 0, positive, estimated > 0)
    entropy = np.sum([inference.posterior.entropy for inference in inferred], axis=0)
    of_facts = facts.entropy(tagger, batch, inferred)
    if of_facts is not None:
        by_sentence = np.add.reduceat(of_facts, batch.sentences[:-1])
        entropy = entropy + by_sentence
        log_best = log_best - by_sentence / 2
    described = strategies.Pool(
        sentences=batch.sentences,
        tasks=batch.tasks,
        texts=[document.text for document in batch.documents],
        labelled_lengths=dataset.tasks.lengths[dataset.labelled],
        words=batch.folded[1],
        marginals=marginals,
        best_tags=best_tags,
        positive=positive,
        log_best=log_best,
        log_second=log_best + np.max([b.paths.second - b.paths.best for b in inferred], axis=0),
        entropy=entropy,
        fact_entropy=of_facts,
    )
    if dataset.costs:
        described = _with_costs(described, dataset.costs)
    has_relations = any(fact_type.name == RELATIONS for fact_type in tagger.facts.types)
    if has_relations:
        return replace(described, task_cost=np.maximum(described.task_cost, _RELATIONS_COST))
    return described


def _towards_misses(marginals: Array, best_tags: Array) -> Array:
    """Discount the doubt inside the tagger's spans, since a word there is covered either way."""
    inside = np.flatnonzero(best_tags != tags.OUTSIDE)
    discounted = marginals.copy()
    discounted[inside] *= _DOUBT_IN_A_SPAN
    discounted[inside, best_tags[inside]] += 1 - _DOUBT_IN_A_SPAN
    return discounted


def _with_costs(pool: strategies.Pool, costs: Costs) -> strategies.Pool:
    """Give each task the time that it takes besides reading, for the spans to expect in it.

    Corrections are left out, since an error takes as long to correct in whichever task it lies.
    """
    spans = pool.sum_tokens(pool.marginals[:, tags.BEGINS].sum(axis=1))
    in_tokens = (costs.task + costs.kept * spans) / costs.word
    return replace(pool, task_cost=np.minimum(in_tokens, _MOST_COST * (1 + spans)))


def _least_sure(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
    """For each token, the marginals and best tag of the less certain of two layers."""
    width = max(one[0].shape[1], other[0].shape[1])
    first, second = (np.pad(m, [(0, 0), (0, width - m.shape[1])]) for m, _ in (one, other))
    surer = first.max(axis=1) > second.max(axis=1)
    return np.where(surer[:, None], second, first), np.where(surer, other[1], one[1])
