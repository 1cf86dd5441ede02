"""The tasks that go before a strategy's choice, since no doubt of the tagger's points to them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from nextspan.active import hunting
from nextspan.active.learning import Dataset, Round
from nextspan.core.passages.joining import open_ends
from nextspan.models import Tagger
from nextspan.settings import Method
from nextspan_strategies import STRATEGIES

# A long span is followed over a full stop while it goes on at this share of the edges.
_OFTEN = 0.1
# One task in so many is a hunt. Where most tasks have spans, the others teach more, and meet rare
# labels by themselves.
_AMONG_RARE_SPANS = 2
_AMONG_COMMON_SPANS = 8


def with_priorities(result: Round, dataset: Dataset, method: Method) -> Round:
    """A round in which the rest of each cut span leads, and hunts take some of the places."""
    if not STRATEGIES[method.strategy].has_priorities:
        return result
    useful = result.ranking[: result.useful]
    order = useful.tolist()
    if phrases := dataset.phrases and dataset.phrases.without(_taught(result.tagger)):
        hunts = hunting.hunted(phrases, dataset.tasks, dataset.labelled, useful)
        order = _with_hunts(order, hunts, dataset, result.tagger)
    continuations = _continuations(dataset, result.tagger) if result.tagger else []
    leading = dict.fromkeys([*continuations, *order])
    rest = (task for task in result.ranking[result.useful :].tolist() if task not in leading)
    return result._replace(ranking=np.array([*leading, *rest], np.int64), useful=len(leading))


def _taught(tagger: Tagger | None) -> set[str]:
    """The labels that the tagger has from a teacher. Its own doubts lead to those."""
    teachers = (
        teacher for model in (tagger.models if tagger else ()) for teacher in model.teachers
    )
    return {label for teacher in teachers if teacher.weight for label in teacher.labels}


def _with_hunts(
    order: list[int], hunts: Sequence[int], dataset: Dataset, tagger: Tagger | None
) -> list[int]:
    spans = sum(map(len, dataset.spans.values()))
    has_votes = tagger and any(model.terms or model.teachers for model in tagger.models)
    if not spans and not has_votes:  # the tagger has nothing to be unsure of
        return [*hunts, *order]
    step = _AMONG_RARE_SPANS if spans < len(dataset.labelled) else _AMONG_COMMON_SPANS
    # Only the first of a queue may be labelled before the next round, so turns go on across rounds.
    first_place = -(len(dataset.labelled) + 1) % step
    queue = list(order)
    for number, task in enumerate(hunts):
        queue.insert(first_place + number * step, task)
    return queue


def _continuations(dataset: Dataset, tagger: Tagger) -> list[int]:
    """The unlabelled passages into which one of people's long spans may run on, likeliest first."""
    layers = [layer for layer in dataset.layers if layer.is_long]
    documents = dataset.tasks.documents
    if not layers:
        return []
    # By document and token, the passages that end there and that begin there.
    at_edge = defaultdict[tuple[int, int], list[int]](list)
    for place, document in enumerate(documents):
        for edge in (document.first_token, document.first_token + len(document)):
            at_edge[id(document.whole), edge].append(place)

    pool = set(dataset.pool.tolist())
    certain: list[int] = []
    possible: list[tuple[int, str]] = []
    went_on = []
    for place, spans in dataset.spans.items():
        for end in open_ends(documents[place], spans, layers):
            sides = at_edge[id(documents[place].whole), end.token]
            for other in (other for other in sides if other != place):
                if other in pool and end.has_full_stop:
                    possible.append((other, end.span.label))
                elif other in pool:
                    certain.append(other)
                elif other in dataset.spans and end.has_full_stop:
                    went_on.append(
                        any(span.label == end.span.label for span in dataset.spans[other])
                    )
    places = [place for place, _ in possible]
    guessed = tagger.tag(dataset.tasks.take(np.array(places))) if places else []
    likely = [
        place
        for (place, label), spans in zip(possible, guessed, strict=True)
        if any(span.label == label for span in spans)
    ]
    is_often = (sum(went_on) + 1) / (len(went_on) + 2) >= _OFTEN
    return certain + likely + (places if is_often else [])
