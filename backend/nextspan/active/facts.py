"""A round's work on attributes, concepts and relations: training, and the pool's doubt in them."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextspan.core import CONCEPTS, Array, Counts, FactType, Labels, spellings
from nextspan.core.scores import fact_counts
from nextspan.models import Batch, Tagger
from nextspan.models.crf.decoding import spans_of
from nextspan.models.crf.model import Inference
from nextspan.models.facts.classifier import Classifier
from nextspan.models.facts.knowledge_base import KnowledgeBase
from nextspan.models.facts.linker import Linker
from nextspan.models.facts.model import FactModel

_LEARNED = 30  # tasks with a type of fact, from which ours are shown in place of a teacher's
_SETTLED = 200  # examples, from which a classifier is updated and not trained anew
_TAUGHT_TOKENS, _TEACHERS_TRUST = 7000, 0.2  # of the pool, with a teacher's facts; a label has 1
_WEIGHED_TOKENS = 60_000  # of the pool, in which the doubt is worked out


class FactData(NamedTuple):
    """The part of a round's input that concerns facts."""

    types: Sequence[FactType] = ()
    given: Mapping[int, Labels] = {}  # by place of a labelled task, trimmed
    knowledge_base: KnowledgeBase | None = None
    labels: Sequence[str] = ()  # of spans
    concepts: Mapping[str, str] = {}  # by id, the names that the config lists


def train(
    data: FactData,
    tasks: Batch,
    labelled: Array,
    pool: Array,
    learns_from: Callable[[str], bool],
    earlier: tuple[FactModel, Array] | None = None,
) -> FactModel:
    """Train a model of each type. With an `earlier` one and the places that it lacks, update it."""
    parts: list[Classifier | Linker] = []
    before = {each.type: each for each in earlier[0].parts} if earlier else {}
    for type in data.types:
        teachers = _teachers(type, data, tasks, labelled, learns_from)
        places, given = labelled, [data.given[place] for place in labelled.tolist()]
        part, known = before.get(type), data.knowledge_base or data.concepts
        if type.name == CONCEPTS:
            part = Linker.of(type, tasks.take(places), given, data.knowledge_base, data.concepts)
            parts += [replace(part, teachers=teachers)] * bool(part.linked or known or teachers)
            continue
        if earlier and isinstance(part, Classifier) and part.examples >= _SETTLED:
            places, given = earlier[1], [data.given[place] for place in earlier[1].tolist()]
            trust = np.ones(len(places))
        else:
            taught, theirs = _taught(tasks, pool, teachers, data)
            part, places, given = (
                Classifier.blank(type, tasks),
                np.append(places, taught),
                given + theirs,
            )
            trust = np.append(np.ones(len(labelled)), np.full(len(taught), _TEACHERS_TRUST))
        part = replace(part.trained(tasks.take(places), given, trust), teachers=teachers)
        parts += [part] * bool(part.seen)
    uses = (
        Counter(name for n in labelled.tolist() for name in {f.type for f in data.given[n].facts})
        if parts
        else {}
    )
    return FactModel(data.types, parts, [name for name in uses if uses[name] >= _LEARNED])


def entropy(tagger: Tagger, pool: Batch, inferred: Sequence[Inference]) -> Array | None:
    """By token, the entropy of the facts of the tagger's spans. The pool is in random order."""
    if not tagger.facts.parts:
        return None
    some = pool.take(pool.first_of(np.arange(len(pool)), _WEIGHED_TOKENS))
    size = len(some.words)
    decodings = [
        crf.spans(some, each.paths.tags[:size], each.posterior.marginals[:size])
        for crf, each in zip(tagger.crfs, inferred, strict=True)
    ]
    found = tagger.facts.entropy(some, spans_of(some, decodings))
    return np.pad(found, (0, len(pool.words) - size))


def _teachers(
    type: FactType,
    data: FactData,
    tasks: Batch,
    labelled: Array,
    learns_from: Callable[[str], bool],
) -> dict[str, float]:
    """The models that give a type, each weighed by its agreement with people. The best is first."""
    versions = {
        version
        for own in tasks.predicted
        for version, labels in own.items()
        if any(fact.type == type.name for fact in labels.facts)
    }
    weights = {}
    for version in filter(learns_from, sorted(versions)):
        counts = [Counts(4, 5, 5)]  # before any label, it is taken to be right four times in five
        for place in labelled.tolist():
            if (theirs := tasks.predicted[place].get(version)) is not None:
                gold = data.given[place]
                marked = {span.offsets for span in gold.spans} & {s.offsets for s in theirs.spans}
                both = (
                    replace(gold, facts=[f for f in each.facts if marked.issuperset(f.ends)])
                    for each in (gold, theirs)
                )
                counts.append(fact_counts(next(both), next(both), type))
        agreement = Counts(*np.sum(counts, axis=0)).f1 / 100
        weights[version] = max(2 * math.log(agreement / (1 - agreement)), 0)
    return dict(sorted(weights.items(), key=lambda each: -each[1]))


def _taught(
    tasks: Batch, pool: Array, teachers: Mapping[str, float], data: FactData
) -> tuple[Array, list[Labels]]:
    """Some of the pool's tasks with the best teacher's labels, while people's are few."""
    best = next((version for version, weight in teachers.items() if weight), None)
    room = _TAUGHT_TOKENS - tasks.lengths[[*data.given]].sum()
    if best is None or room <= 0:
        return pool[:0], []
    places = tasks.first_of(
        np.array([n for n in pool if best in tasks.predicted[n]], np.int64), room
    )
    meant = spellings(data.labels)
    theirs = [tasks.predicted[place][best] for place in places.tolist()]
    return places, [
        replace(
            each, spans=[s._replace(label=label) for s in each.spans if (label := meant(s.label))]
        )
        for each in theirs
    ]
