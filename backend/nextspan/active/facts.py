"""A round's work on facts: training their models, and the pool's entropy."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nextspan.core import CONCEPTS, Array, FactType, Labels, spellings
from nextspan.core.passages.cutting import OPENING_TOKENS
from nextspan.models import Batch, Tagger
from nextspan.models.crf.decoding import spans_of
from nextspan.models.crf.layer_model import Inference
from nextspan.models.facts.choices import ChoiceClassifier
from nextspan.models.facts.classifier import Classifier
from nextspan.models.facts.knowledge_base import KnowledgeBase
from nextspan.models.facts.linker import Linker
from nextspan.models.facts.model import FactModel, Part
from nextspan.supervision import teacher_weights

_LEARNED = 30  # tasks with a type of fact, from which ours are shown in place of a teacher's
_UNANSWERED = 5  # openings that leave a choice blank, after which no more are sought for it
# A choice's entropy counts for so much at each token of the opening. A long label's doubt lies on
# every token of its sentence, so beside those a choice needs more.
_OF_A_CHOICE = 0.15
_BESIDE_LONG_LABELS = 0.4
_SETTLED = 200  # examples, from which a classifier is updated and not trained anew
_PSEUDO_LABELLED_TOKENS = 7000  # people's labels are topped up to this with a teacher's
_PSEUDO_LABEL_WEIGHT = 0.2
_WEIGHED_TOKENS = 60_000  # of the pool, for which the entropy is worked out


class FactData(NamedTuple):
    """The part of a round's input that concerns facts."""

    types: Sequence[FactType] = ()
    given: Mapping[int, Labels] = {}  # by place of a labelled task, trimmed
    knowledge_base: KnowledgeBase | None = None
    labels: Sequence[str] = ()  # of spans
    concepts: Mapping[str, str] = {}  # by id, the names that the config lists
    # Documents in which people answered a choice, though nobody labelled their first passage.
    visited: Sequence[tuple[Batch, Sequence[Labels]]] = ()


def train(
    data: FactData,
    tasks: Batch,
    labelled: Array,
    pool: Array,
    learns_from: Callable[[str], bool],
    earlier: tuple[FactModel, Array] | None = None,
) -> FactModel:
    """Train a model of each type. With an `earlier` one and the places that it lacks, update it."""
    parts: list[Part] = []
    earlier_parts = {part.type: part for part in earlier[0].parts} if earlier else {}
    peoples = [data.given[place] for place in labelled.tolist()] if data.types else []
    for type in data.types:
        teachers = teacher_weights.of_facts(type, tasks, labelled, peoples, learns_from)
        if type.name == CONCEPTS:
            batch = tasks.take(labelled)
            linker = Linker.of(type, batch, peoples, data.knowledge_base, data.concepts)
            if linker.linked or data.knowledge_base or data.concepts or teachers:
                parts.append(replace(linker, teachers=teachers))
            continue
        if type.is_choice:
            chooser = ChoiceClassifier.trained(
                type, [(tasks.take(labelled), peoples), *data.visited]
            )
            parts += [replace(chooser, teachers=teachers)] if chooser else []
            continue
        classifier = earlier_parts.get(type)
        if earlier and isinstance(classifier, Classifier) and classifier.examples >= _SETTLED:
            places = earlier[1]
            labels = [data.given[place] for place in places.tolist()]
            weights = np.ones(len(places))
        else:
            classifier = Classifier.blank(type, tasks)
            pseudo_labelled, pseudo_labels = _pseudo_labelled(tasks, pool, teachers, data)
            places = np.append(labelled, pseudo_labelled)
            labels = peoples + pseudo_labels
            weights = np.ones(len(places))
            weights[len(labelled) :] = _PSEUDO_LABEL_WEIGHT
        classifier = classifier.trained(tasks.take(places), labels, weights)
        if classifier.seen:
            parts.append(replace(classifier, teachers=teachers))
    uses: Counter[str] = Counter()
    for labels_of_task in peoples if parts else ():
        uses.update({fact.type for fact in labels_of_task.facts})
    learned = [name for name in uses if uses[name] >= _LEARNED]
    return FactModel(data.types, parts, learned, _wanted_choices(data, tasks))


def _wanted_choices(data: FactData, tasks: Batch) -> list[str]:
    choices = [type.name for type in data.types if type.is_choice]
    openings = [
        labels
        for place, labels in (data.given.items() if choices else ())
        if not tasks.documents[place].first_token
    ]
    return [name for name in choices if sum(not o.predates(name) for o in openings) < _UNANSWERED]


def entropy(tagger: Tagger, pool: Batch, inferred: Sequence[Inference]) -> Array | None:
    """By token, the entropy of the facts of the tagger's spans. The pool is in random order."""
    if not tagger.facts.parts and not tagger.facts.wanted:
        return None
    some = pool.take(pool.first_of(np.arange(len(pool)), _WEIGHED_TOKENS))
    size = len(some.words)
    decodings = [
        model.spans(some, inference.paths.tags[:size], inference.posterior.marginals[:size])
        for model, inference in zip(tagger.models, inferred, strict=True)
    ]
    by_token = tagger.facts.entropy(some, spans_of(some, decodings))
    weight = _BESIDE_LONG_LABELS if tagger.classifiers else _OF_A_CHOICE
    in_the_opening = np.repeat(np.minimum(pool.lengths, OPENING_TOKENS), pool.lengths)
    of_choices = weight * in_the_opening * tagger.facts.entropy_of_choices(pool)
    return np.pad(by_token, (0, len(pool.words) - size)) + of_choices


def _pseudo_labelled(
    tasks: Batch, pool: Array, teachers: Mapping[str, float], data: FactData
) -> tuple[Array, list[Labels]]:
    """Some of the pool's tasks with the best teacher's labels, while people's are few."""
    best = next((version for version, weight in teachers.items() if weight), None)
    room = _PSEUDO_LABELLED_TOKENS - tasks.lengths[[*data.given]].sum()
    if best is None or room <= 0:
        return pool[:0], []
    places = tasks.first_of(
        np.array([n for n in pool if best in tasks.predicted[n]], np.int64), room
    )
    meant = spellings(data.labels)
    theirs = [tasks.predicted[place][best] for place in places.tolist()]
    return places, [
        replace(
            labels,
            spans=[s._replace(label=label) for s in labels.spans if (label := meant(s.label))],
        )
        for labels in theirs
    ]
