"""The tagger's labels where people's leave something open, and how often those are wrong.

People leave a place open if they did not read it, if its label or type of fact is newer than their
work, or if it is a pair of spans that no passage showed together.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nextspan.core import Example, Fact, Labels, Span, known_tags, overlap
from nextspan.core.labels import Examples
from nextspan.core.layers import columns
from nextspan.core.passages.cutting import is_opening
from nextspan.evaluation.calibration import CheckedPrediction
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.evaluation.held_out import HeldOutPrediction, from_decodings
from nextspan.models import Batch, Tagger
from nextspan.models.crf.decoding import Decoding, spans_of
from nextspan.models.facts.model import FactModel
from nextspan.models.thresholds import Words


class Completed(NamedTuple):
    added: list[Labels]  # by document: the model's spans and facts, without people's
    decodings: list[Decoding]  # by layer

    def words(self, tagger: Tagger, batch: Batch, people: Sequence[Example | None]) -> Words:
        """The documents' words, under people's spans and the model's together."""
        spans = [
            [*(settled_spans(example) if example else ()), *labels.spans]
            for example, labels in zip(people, self.added, strict=True)
        ]
        return Words(batch, self.decodings, spans, tagger.detector)


class Filling(NamedTuple):
    """What cross-validated taggers add to partly labelled tasks, and trials of how well they do."""

    filled: dict[int, HeldOutPrediction]  # by the task's place
    checks: list[CheckedPrediction]
    uncertain: dict[int, list[Span]]  # by place too: the words that a threshold may add


def complete(
    model: Tagger,
    batch: Batch,
    people: Sequence[Example | None],
    filled: Sequence[Sequence[Span]] | None = None,
) -> Completed:
    """Label whatever people have left open in each document. `None` is one that nobody labelled.

    The model decodes under people's labels, so it never contradicts them. If `filled` is given, it
    holds the spans to add in the ranges that people read, in place of the model's.
    """
    examples = [
        Example(document, example.labels if example else Labels(unknown=[(0, len(document.text))]))
        for document, example in zip(batch.documents, people, strict=True)
    ]
    masks = columns(known_tags(examples, model.layers)[0], model.layers) if any(people) else None
    decodings = model.decode(batch, masks)
    added_spans = spans_of(batch, decodings)
    for number, example in enumerate(people):
        if example:
            spans = _in_open_places(added_spans[number], example, model)
            added_spans[number] = spans if filled is None else _with(filled[number], spans, example)

    all_spans = [
        [*settled_spans(example), *spans]
        for example, spans in zip(examples, added_spans, strict=True)
    ]
    all_facts = model.facts.predict(batch, all_spans)
    added = [
        Labels(spans, facts=tuple(_unasked(facts, example) if example else facts))
        for spans, facts, example in zip(added_spans, all_facts, people, strict=True)
    ]
    return Completed(added, decodings)


def together(people: Example, added: Labels) -> Labels:
    """People's labels and what a model has added to them, as one set of labels."""
    return Labels(
        sorted([*settled_spans(people), *added.spans]), facts=[*people.labels.facts, *added.facts]
    )


def fill_in(folds: CrossValidation, examples: Examples) -> Filling:
    """Complete each partly labelled task with a tagger that was not trained on it.

    To learn how well that works, the same is done to the fully labelled tasks, with their spans of
    the later labels hidden. `examples` are all labelled ones, keyed by place.
    """
    filling = Filling({}, [], {})
    if not any(example.labels.is_partial for example in examples.values()):
        return filling
    later = {label for example in examples.values() for label in example.labels.unseen_labels}
    for tagger, held in folds.taggers(folds.dataset.labelled):
        places = held.tolist()
        batch = folds.dataset.tasks.take(held)
        shown = [_with_labels_hidden(examples[place], later) for place in places]
        completed = complete(replace(tagger, facts=FactModel()), batch, shown)
        predictions = from_decodings(batch, completed.decodings, 1)
        uncertain = completed.words(tagger, batch, shown).uncertain()
        for number, place in enumerate(places):
            example = examples[place]
            prediction = predictions[number].with_only(completed.added[number].spans)
            hidden = example.with_spans([span for span in example.spans if span.label in later])
            if example.labels.is_partial:
                filling.filled[place] = prediction
                filling.uncertain[place] = uncertain[number]
            elif check := CheckedPrediction.of(prediction, hidden, drawn=False):
                filling.checks.append(check)
    return filling


def settled_spans(example: Example) -> list[Span]:
    """People's spans, but for those whose label was split: the tagger has to choose for them."""
    labels_on = Counter(span.offsets for span in example.spans)
    unknown = set(example.labels.unknown)
    return [
        span
        for span in example.spans
        if labels_on[span.offsets] == 1 or span.offsets not in unknown
    ]


def was_asked_the_choice(people: Example, name: str) -> bool:
    """Whether people answered a choice, or read the opening while it was on the screen."""
    text = people.document.text
    return any(fact.type == name for fact in people.labels.facts) or any(
        is_opening(text, reading.start) and name not in reading.unseen.types
        for reading in people.labels.readings_of(text)
    )


def _in_open_places(spans: Sequence[Span], people: Example, model: Tagger) -> list[Span]:
    """The spans that lie where people have not decided, and overlap none of theirs of that tag."""
    tag_of = {label: layer.labels for layer in model.layers for label in layer.labels}
    readings = people.labels.readings_of(people.document.text)
    settled = settled_spans(people)

    def is_open(span: Span) -> bool:
        if any(overlap(span, unknown) for unknown in people.labels.unknown):
            return True
        around = [reading for reading in readings if overlap(span, reading)]
        return bool(around) and all(span.label in reading.unseen.labels for reading in around)

    def has_rival(span: Span) -> bool:
        tag = tag_of[span.label]
        return any(
            overlap(span, other) and tag_of.get(other.label, tag) == tag for other in settled
        )

    return [span for span in spans if is_open(span) and not has_rival(span)]


def _with(filled: Sequence[Span], spans: Sequence[Span], people: Example) -> list[Span]:
    """The `filled` spans, and those of the others that lie where people did not read."""
    readings = people.labels.readings_of(people.document.text)
    unread = [span for span in spans if not any(overlap(span, reading) for reading in readings)]
    return sorted([*filled, *unread])


def _unasked(facts: Sequence[Fact], people: Example) -> list[Fact]:
    """The facts that nobody gave or was asked about, while all their spans were on the screen."""
    readings = people.labels.readings_of(people.document.text)
    marked = {span.offsets for span in settled_spans(people)}
    answered = {fact.question for fact in people.labels.facts}

    def was_asked(fact: Fact) -> bool:
        if fact.is_choice:
            return was_asked_the_choice(people, fact.type)
        unseen_there = [
            reading.unseen
            for reading in readings
            if all(overlap(end, reading) for end in fact.ends)
        ]
        if not unseen_there or not marked.issuperset(fact.ends):
            return fact.question in answered
        unseen = unseen_there[0]
        if fact.type in unseen.types:
            return fact.question in answered
        return (fact.type, fact.value) not in unseen.values

    return [fact for fact in facts if not was_asked(fact)]


def _with_labels_hidden(example: Example, hidden: set[str]) -> Example:
    """A fully labelled example as if it predated some labels. A partial one stays as it is."""
    if example.labels.is_partial:
        return example
    spans = [span for span in example.spans if span.label not in hidden]
    return replace(example, labels=Labels(spans, unseen_labels=hidden))
