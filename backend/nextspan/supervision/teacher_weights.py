"""How far each other model's predictions can be trusted, judged by people's labels.

A model is a source like an annotator, with a table of the tag that it gives for each true tag.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nextspan.core import Array, Counts, FactType, Labels, Layer, spellings, tags
from nextspan.core.scores import fact_counts
from nextspan.models import Batch
from nextspan.models.crf.teacher_votes import SILENT, Teacher, said
from nextspan.supervision import reliability
from nextspan.supervision.annotation_matrix import AnnotationMatrix

_WEIGHT = 0.25  # of a teacher whose F1 is 0; it grows as one over the root of its errors
_DECISIVE = 12.0  # the weight of one that has made no error yet
_PRIOR_AGREEMENT = Counts(
    4, 5, 5
)  # before any label, a fact is taken to be right four times in five
_FEWEST_MARKED = 20  # tokens, before a teacher can be dropped
_LEAST_LIFT = 0.15  # the share of the way from chance to always that its marks must hit an entity


def judged(
    tasks: Batch, layer: Layer, labelled: Array, allowed: Array, wanted: Callable[[str], bool]
) -> list[Teacher]:
    """Weigh each model by the labels. The best is first, and of equals the one most often first."""
    if not tasks.predicted:
        return []
    used: dict[str, set[str]] = {}
    for by_version in tasks.predicted:
        for version, labels in by_version.items():
            used.setdefault(version, set()).update(span.label for span in labels.spans)
    leads = Counter(next(iter(predicted)) for predicted in tasks.predicted if predicted)
    batch = tasks.take(labelled)
    meant = spellings(layer.labels)
    ranked = []
    for version in sorted(filter(wanted, used), key=lambda version: (-leads[version], version)):
        if known := {*filter(None, map(meant, used[version]))}:
            teachers_tags = said(batch, version, layer)
            unused = np.array([False, *(label not in known for label in layer.labels)])
            table = _table(
                teachers_tags, allowed, unused[tags.classes(np.arange(allowed.shape[1]))]
            )
            f1, weight = _merit(teachers_tags, allowed, unused, batch.breaks(layer))
            teacher = Teacher(version, weight, table.round(3).tolist(), sorted(known))
            ranked.append((-f1 if weight else 0, teacher))
    return [teacher for _, teacher in sorted(ranked, key=lambda pair: pair[0])]


def of_facts(
    type: FactType,
    tasks: Batch,
    labelled: Array,
    peoples: Sequence[Labels],
    wanted: Callable[[str], bool],
) -> dict[str, float]:
    """Weigh each model that gives a type of fact, by its agreement with people. The best is first.

    Facts are compared on the spans that both have marked.
    """
    versions = {
        version
        for predicted in tasks.predicted
        for version, labels in predicted.items()
        if any(fact.type == type.name for fact in labels.facts)
    }
    weights = {}
    for version in filter(wanted, sorted(versions)):
        counts = [_PRIOR_AGREEMENT]
        for place, gold in zip(labelled.tolist(), peoples, strict=True):
            theirs = tasks.predicted[place].get(version)
            if theirs is not None:
                counts.append(_agreement(gold, theirs, type))
        agreement = Counts(*np.sum(counts, axis=0)).f1 / 100
        weights[version] = max(2 * math.log(agreement / (1 - agreement)), 0)
    return dict(sorted(weights.items(), key=lambda pair: -pair[1]))


def _agreement(gold: Labels, theirs: Labels, type: FactType) -> Counts:
    shared = {span.offsets for span in gold.spans} & {span.offsets for span in theirs.spans}

    def on_shared_spans(labels: Labels) -> Labels:
        return replace(gold, facts=[fact for fact in labels.facts if shared.issuperset(fact.ends)])

    return fact_counts(on_shared_spans(gold), on_shared_spans(theirs), type)


def with_doubt(
    marginals: Array, pool: Batch, teachers: Sequence[Teacher], layer: Layer, known: Array
) -> Array:
    """Marginals for ranking, in which a teacher's span is in doubt while its label is rare."""
    n_tags = marginals.shape[1]
    examples = known[known.sum(axis=1) == 1][:, tags.BEGINS].sum(axis=0)
    doubt = np.append(0, 1 / (1 + examples) ** 2)[tags.classes(np.arange(n_tags))]
    marginals = marginals.copy()
    for teacher in (teacher for teacher in teachers if teacher.weight):
        teachers_tags = said(pool, teacher.version, layer)
        marked = np.flatnonzero(teachers_tags > tags.OUTSIDE)
        marginals[marked] *= 1 - doubt[teachers_tags[marked], None]
        marginals[marked, teachers_tags[marked]] += doubt[teachers_tags[marked]] / 2
        marginals[marked, tags.OUTSIDE] += doubt[teachers_tags[marked]] / 2
    return marginals


def _table(teachers_tags: Array, allowed: Array, unused: Array) -> Array:
    """A teacher's table of votes. It says nothing of the `unused` tags, which it never gives."""
    masks = np.eye(len(unused), dtype=bool)
    masks[tags.OUTSIDE] |= unused
    sure = (teachers_tags != SILENT) & (allowed.sum(axis=1) == 1)
    matrix = AnnotationMatrix.of_one(masks[teachers_tags[sure]])
    tables = reliability.learned(matrix, allowed[sure].astype(float))
    table = reliability.evidence(AnnotationMatrix.of_one(masks), tables)
    return table - table.max(axis=1, keepdims=True)


def _merit(
    teachers_tags: Array, allowed: Array, unused: Array, breaks: Array
) -> tuple[float, float]:
    """A teacher's F1 on the labels that it uses, shrunk towards a half, and its weight."""
    truth = allowed.argmax(axis=1)
    sure = (teachers_tags != SILENT) & (allowed.sum(axis=1) == 1)
    truth[unused[tags.classes(truth)]] = tags.OUTSIDE
    ours, theirs = (
        {*map(tuple, tags.entities(side * sure, breaks).tolist())}
        for side in (truth, teachers_tags)
    )
    errors = len(ours ^ theirs)
    spans = len(ours) + len(theirs)
    f1 = 1 - (errors + 1) / (spans + 2)
    marked = sure & (teachers_tags != tags.OUTSIDE)
    entity = truth != tags.OUTSIDE
    if marked.sum() >= _FEWEST_MARKED:
        chance = entity[sure].mean()
        if entity[marked].mean() - chance < _LEAST_LIFT * (1 - chance):
            return f1, 0
    if allowed[teachers_tags == SILENT][:, tags.BEGINS].sum() > max(_FEWEST_MARKED, spans):
        # The tagger knows much on which this model was not tried, so it does not overrule it.
        errors = errors + 1
        spans = spans + 3
    return f1, round(_WEIGHT * (spans / errors) ** 0.5, 3) if errors else _DECISIVE
