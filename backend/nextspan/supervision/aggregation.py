"""Label aggregation: the labels that a team's answers most likely stand for.

Reliabilities and labels are estimated in turns. Taggers that have not seen a task vote on
it, which is what tells a careless annotator from a careful one where no task was labelled twice.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from nextspan.core import Array, counts_by_label, overall, tags
from nextspan.core.alignment import aligned, allowed_tags, neighbours, on_tokens, trimmed
from nextspan.core.facts import moved
from nextspan.core.labels import Example, Labels, Layer, Span, overlap, trim
from nextspan.core.layers import in_layer, outermost
from nextspan.core.long_spans import with_long_labels
from nextspan.models import CRF, Batch, TaggerSpec
from nextspan.models.crf import kernels
from nextspan.models.crf.decoding import Decoding, spans_in
from nextspan.supervision import reliability
from nextspan.supervision.annotation_matrix import AnnotationMatrix
from nextspan.supervision.fact_votes import voted_facts

# With fewer labelled tasks, no tagger votes.
FEWEST_TASKS = 30
_PASSES = 3
_FOLDS = 3
_TURNS = 5
# The log odds for `O` where no tagger votes.
_OUTSIDE = 2.5
_RECALL = 0.7  # taken off a tagger's `O`: it has learned from labels that miss much
_UNSEEN_STEP = -10  # the score of a transition that a tagger has ruled out
_OVERSURE = 2  # scores are divided by this before they are read as odds
_NEWCOMER = 10  # tasks, before which too little is known of someone to overrule them
_CAREFUL = 93  # the F1 above which a source is not overruled, unless most others differ


class AggregatedLabels(NamedTuple):
    """One task's most likely labels, given all its annotators' answers."""

    labels: Labels
    errors: float = 0  # to expect in those spans
    doubt: float = 0  # the errors to expect in what is exported, which may be a person's own


def is_team(examples: Sequence[Example]) -> bool:
    """Whether there are several annotators. One person's labels are taken as they are."""
    return len({answer.source for example in examples for answer in example.answers}) > 1


def aggregate_all(
    examples: Sequence[Example],
    layers: Sequence[Layer],
    batch: Batch | None = None,
    spec: TaggerSpec | None = None,
) -> list[AggregatedLabels]:
    """Aggregate each example's answers. With a `batch` and a `spec`, taggers vote too.

    Each tag is weighed on its outermost spans. One within another stands if most answers have it.
    """
    batch = batch or Batch.of([example.document for example in examples])
    outer = [Layer(layer.labels, layer.parts) for layer in layers if not layer.depth]
    outer = with_long_labels(outer, examples)
    by_layer = [
        _aggregate_layer(
            [in_layer(example, layer, outer) for example in examples],
            layer,
            batch,
            None if layer.is_long else spec,  # a CRF is too poor a judge of long spans
        )
        for layer in outer
    ]
    return [
        AggregatedLabels(
            Labels(
                [*dict.fromkeys(span for of_layer in of_example for span in of_layer.labels.spans)]
            ),
            sum(of_layer.errors for of_layer in of_example),
            sum(of_layer.doubt for of_layer in of_example),
        )
        for of_example in zip(*by_layer, strict=True)
    ]


def _aggregate_layer(
    examples: Sequence[Example], layer: Layer, batch: Batch, spec: TaggerSpec | None
) -> list[AggregatedLabels]:
    matrix = AnnotationMatrix.of(examples, layer.labels)
    flat: Array = np.zeros(matrix.certain.shape)
    flat[:, tags.OUTSIDE] = _OUTSIDE
    flat[batch.beyond(layer), 1:] = -np.inf
    prior = flat
    steps = tags.legal_transitions(flat.shape[1])
    # Answers alone say something of their sources only where they overlap.
    turns = _TURNS * (len(matrix.token) > 1.5 * len(flat))
    evidence = reliability.evidence(matrix, reliability.assumed(matrix))
    by_taggers = bool(spec) and len({document.key for document in batch.documents}) >= FEWEST_TASKS
    for number in range(1 + _PASSES * by_taggers):
        if number and spec:
            best = kernels.best_paths(prior + evidence, steps, batch.sentences).tags
            emissions, steps = _held_out(batch, best, layer, spec)
            prior = np.where(matrix.unaided[:, None], flat, emissions)
            turns = _TURNS
        for _ in range(turns):
            truth = kernels.posterior(prior + evidence, steps, batch.sentences).marginals
            evidence = reliability.evidence(matrix, reliability.learned(matrix, truth))
    best = kernels.best_paths(prior + evidence, steps, batch.sentences).tags
    softened = (prior + evidence) / _OVERSURE, steps / _OVERSURE, batch.sentences
    marginals = kernels.posterior(*softened).marginals
    return _aggregated(examples, layer.labels, batch, marginals, best, by_taggers=by_taggers)


def learned(example: Example, aggregate: AggregatedLabels) -> Example:
    """The example as a tagger is taught it. What no answer could judge stays unknown."""
    spans = aggregate.labels.spans
    answers = example.answers
    if len(answers) == 1 and _same(example.spans, spans):
        return example
    answered = [answer.labels for answer in answers]
    labels = Labels(
        spans=example.spans if _same(example.spans, spans) else spans,
        unknown=sorted(_in_all(labels.unknown for labels in answered)),
        unseen_labels=_in_all(labels.unseen_labels for labels in answered),
        unseen_types=_in_all(labels.unseen_types for labels in answered),
        unseen_values=_in_all(labels.unseen_values for labels in answered),
    )
    return _with_voted_facts(replace(example, labels=labels), example)


def _in_all(collections: Iterable[Iterable[Any]]) -> set[Any]:
    return set.intersection(*map(set, collections))


def exported(example: Example, aggregate: AggregatedLabels | None) -> Example:
    """The example as it is exported: only what some person marked, and all that everyone did.

    So aggregation only chooses where people differ, and one person's work stays as they left it.
    """
    if not aggregate or len(example.answers) == 1:
        return example
    merged = learned(example, aggregate)
    views = [{*trimmed(answer.on(example.document))} for answer in example.answers]
    agreed = set.intersection(*views)
    marked = set.union(*views)
    chosen = {*trimmed(example.with_spans(as_marked(example, merged.spans)))}
    for span in sorted(chosen - marked):  # our own edges: the nearest that someone drew
        near = [other for other in marked if other.label == span.label and overlap(other, span)]
        free = [span for span in near if not any(overlap(span, s) for s in chosen & marked)]
        chosen.update(sorted(free, key=lambda s: (-sum(s in view for view in views), s))[:1])
    spans = agreed | chosen & marked
    return (
        merged
        if spans == {*trimmed(merged)}
        else _with_voted_facts(merged.with_spans(sorted(spans)), example)
    )


def as_marked(example: Example, spans: Sequence[Span]) -> list[Span]:
    """Spans of whole tokens, each on the offsets that most people gave it, if any marked it."""
    document = example.document
    drawn = dict[Span, Span]()
    votes = Counter(span for answer in example.answers for span in trimmed(answer.on(document)))
    for span, _ in votes.most_common():
        for widened in aligned(Example(document, Labels([span]))):
            drawn.setdefault(widened, span)
    return [span if span in votes else drawn.get(span, span) for span in spans]


def _with_voted_facts(merged: Example, answered: Example) -> Example:
    if not any(answer.labels.facts for answer in answered.answers):
        return merged
    text = answered.document.text
    drawn = {trim(text, span.offsets): span.offsets for span in merged.spans}
    return replace(
        merged, labels=replace(merged.labels, facts=moved(voted_facts(answered), drawn.get))
    )


def _held_out(batch: Batch, best: Array, layer: Layer, spec: TaggerSpec) -> tuple[Array, Array]:
    """Emissions by taggers that saw neither the task nor a copy of it, and their transitions."""
    allowed = best[:, None] == np.arange(tags.count(len(layer.labels)))
    _, texts = np.unique([document.key for document in batch.documents], return_inverse=True)
    emissions = np.zeros(allowed.shape)
    transitions = []
    projection = spec.fit_projection(batch, 0)
    for fold in range(_FOLDS):
        held, rest = (np.flatnonzero((texts % _FOLDS == fold) == side) for side in (True, False))
        weights = spec.learner.train(
            batch.take(rest), allowed[batch.tokens_of(rest)], projection, layer
        )
        emissions[batch.tokens_of(held)] = CRF(layer, spec.learner.features, weights).emissions(
            batch.take(held)
        )
        transitions.append(np.maximum(weights.transitions, _UNSEEN_STEP))
    emissions[:, tags.OUTSIDE] -= _RECALL
    return emissions, np.mean(transitions, axis=0) + tags.legal_transitions(allowed.shape[1])


def _aggregated(
    examples: Sequence[Example],
    labels: Sequence[str],
    batch: Batch,
    marginals: Array,
    best: Array,
    *,
    by_taggers: bool,
) -> list[AggregatedLabels]:
    """Each task's aggregated labels. What most people gave stands, unless there is good reason."""
    decoding = Decoding.by_viterbi(Layer(tuple(labels)), best, marginals, batch)
    aggregated_spans = [[Span(*span.key) for span in spans] for spans in spans_in(batch, decoding)]
    careful = _careful_sources(examples, aggregated_spans)
    used = defaultdict[str, set[str]](set)
    for answer in (answer for example in examples for answer in example.answers):
        used[answer.source].update(span.label for span in answer.labels.spans)
    tasks = Counter(answer.source for example in examples for answer in example.answers)
    newcomers = {source for source, count in tasks.items() if count < _NEWCOMER}
    aggregated = []
    for example, ours, (start, stop) in zip(
        examples, aggregated_spans, pairwise(batch.offsets), strict=True
    ):
        answers = example.answers
        document = example.document
        path = best[start:stop]
        theirs, size = Counter(frozenset(a.labels.spans) for a in answers).most_common(1)[0]
        most = [a for a in answers if 2 * size > len(answers) and theirs == {*a.labels.spans}]
        is_by_a_newcomer = len(answers) == 1 and answers[0].source in newcomers
        if is_by_a_newcomer or any(answer.is_truth for answer in answers):
            spans = [*example.spans]
        elif not by_taggers and len(answers) == 2:  # nothing tells who of the two is right
            spans = _both_answers(example, ours)
        elif most and (
            any(answer.source in careful for answer in most)
            or (theirs and not by_taggers)
            or allowed_tags(most[0].on(document), labels)[0][np.arange(len(path)), path].all()
        ):
            others = {span for answer in answers for span in answer.labels.spans} - theirs
            known = set.union(*(used[answer.source] for answer in most))
            spans = _overlaid(
                most[0].labels.spans,
                [s for s in {*as_marked(example, ours)} & others if s.label not in known],
            )
        else:
            spans = sorted({*as_marked(example, ours), *_beyond_tags(example, labels)})
        of_document = marginals[start:stop]
        errors = doubt = _expected_errors(Example(document, Labels(spans)), labels, of_document)
        if len(answers) == 1 and not _same(spans, example.spans):
            doubt = _expected_errors(example, labels, of_document)
        aggregated.append(AggregatedLabels(Labels(spans), errors, doubt))
    return aggregated


def _both_answers(example: Example, ours: Sequence[Span]) -> list[Span]:
    """The spans that either of two people marked. Where they clash, the likelier stays."""
    first, second = ({*trimmed(answer.on(example.document))} for answer in example.answers)
    likely = {*as_marked(example, ours)}
    latest = {*trimmed(example)}
    kept = first & second
    for span in sorted(first ^ second, key=lambda s: (s not in likely, s not in latest, s)):
        rivals = kept - (first if span in first else second)
        if not any(overlap(span, rival) for rival in rivals):
            kept.add(span)
    return sorted(kept)


def _overlaid(spans: Sequence[Span], over: Sequence[Span]) -> list[Span]:
    kept = [s for s in spans if not any(overlap(s, span) for span in over)]
    return sorted([*kept, *over]) if over else kept


def _careful_sources(examples: Sequence[Example], aggregated: Sequence[list[Span]]) -> set[str]:
    pairs: dict[str, list[tuple[list[Span], list[Span]]]] = {}
    for example, spans in zip(examples, aggregated, strict=True):
        for answer in example.answers:
            answered = aligned(outermost(answer.on(example.document)))
            pairs.setdefault(answer.source, []).append((spans, answered))
    scores = {
        who: overall(counts_by_label(*zip(*of_source, strict=True)))
        for who, of_source in pairs.items()
    }
    return {source for source, score in scores.items() if score.f1 >= _CAREFUL}


def _beyond_tags(example: Example, labels: Sequence[str]) -> list[Span]:
    """Spans that tags cannot hold, such as one inside another, if most answers have them."""
    votes = Counter[Span]()
    for answer in example.answers:
        answered = answer.on(example.document)
        mask, adjusted = allowed_tags(answered, labels)
        beside = neighbours(on_tokens(answered.document, answered.spans)).values()
        beyond = {Span(span.start, span.end, span.label) for span in beside}
        if adjusted.keys() - {"trimmed"}:
            held = _held_by(example, mask, labels)
            beyond.update(as_marked(example, [s for s in aligned(answered) if s not in held]))
        votes.update(beyond)
    return [span for span, count in votes.items() if 2 * count > len(example.answers)]


def _held_by(example: Example, mask: Array, labels: Sequence[str]) -> set[Span]:
    document = example.document
    return {
        Span(int(document.starts[first]), int(document.ends[stop - 1]), labels[label])
        for first, stop, label in tags.entities(mask.argmax(axis=1), document.sentences).tolist()
    }


def _expected_errors(example: Example, labels: Sequence[str], marginals: Array) -> float:
    """The expected number of an example's spans that are wrong, plus those that are missing."""
    chosen_tags = allowed_tags(example, labels)[0].argmax(axis=1)
    certainty = marginals[np.arange(len(chosen_tags)), chosen_tags]
    right = 0.0
    spans = tags.entities(chosen_tags, example.document.sentences).tolist()
    for first, stop, label in spans:
        goes_on = marginals[stop, tags.inside(label)] if stop < len(chosen_tags) else 0
        right += min(certainty[first:stop].min(), 1 - goes_on)
    return round(float(len(spans) + marginals[:, tags.BEGINS].sum() - 2 * right), 3)


def _same(some: Sequence[Span], others: Sequence[Span]) -> bool:
    return {*some} == {*others}
