"""The tagger's spans where people's labels leave something open, and how often they are wrong.

A task is partly labelled if it predates a label, or if a range of it is unknown. A tagger that was
not trained on the task fills in the rest. To learn how well that works, the same is done to the
fully labelled tasks, with their spans of the later labels hidden.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from nextspan.model.batch import Batch
from nextspan.model.tagger import Tagger
from nextspan.review.folds import Folds
from nextspan.review.forecast import Check
from nextspan.review.foresight import Foresight, of_beliefs
from nextspan.text.layers import columns, known_tags
from nextspan.text.spans import Example, Span, overlap


class Completion(NamedTuple):
    filled: dict[int, Foresight]  # by place of a partly labelled task: what the tagger adds
    checks: list[Check]  # the trials on the others


def complete(folds: Folds, examples: Mapping[int, Example]) -> Completion:
    """`examples` are the labelled tasks, by place in the lesson."""
    found = Completion({}, [])
    if not any(each.is_partial for each in examples.values()):
        return found
    later = {label for each in examples.values() for label in each.unseen_labels}
    for tagger, held in folds.taggers(folds.lesson.labelled):
        whole = [examples[place] for place in held.tolist()]
        shown = [
            each
            if each.is_partial
            else replace(each, spans=_of(each, later, False), unseen_labels=later)
            for each in whole
        ]
        filled = _filled(tagger, folds.lesson.tasks.take(held), shown)
        for place, example, added in zip(held.tolist(), whole, filled, strict=True):
            hidden = replace(example, spans=_of(example, later, True))
            if example.is_partial:
                found.filled[place] = added
            elif check := Check.of(added, hidden, drawn=False):
                found.checks.append(check)
    return found


def decided(example: Example) -> list[Span]:
    """People's spans, but for those whose label was split: the tagger has to choose for them."""
    labels_on, unknown = Counter(span[:2] for span in example.spans), {*example.unknown}
    return [span for span in example.spans if labels_on[span[:2]] == 1 or span[:2] not in unknown]


def _of(example: Example, labels: set[str], wanted: bool) -> list[Span]:
    return [span for span in example.spans if (span.label in labels) == wanted]


def _filled(tagger: Tagger, batch: Batch, examples: Sequence[Example]) -> list[Foresight]:
    masks = columns(known_tags(examples, tagger.layers)[0], tagger.layers)
    decisions = [c.decide(batch, mask) for c, mask in zip(tagger.chains, masks, strict=True)]
    tag_of = {label: layer.labels for layer in tagger.layers for label in layer.labels}
    found = []
    for example, (spans, cells, _) in zip(examples, of_beliefs(batch, decisions, 1), strict=True):
        people, added = decided(example), []
        for number, span in enumerate(spans):
            own = tag_of[span.label]
            rivals = (each for each in people if tag_of.get(each.label, own) == own)
            is_open = span.label in example.unseen_labels or any(
                overlap(span, each) for each in example.unknown
            )
            if is_open and not any(overlap(span, each) for each in rivals):
                added.append(number)
        kept = bytes(cells[number] for number in added) + cells[len(spans) :]
        found.append(Foresight([spans[number] for number in added], kept, 1))
    return found
