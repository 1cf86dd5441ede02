"""The review list of a project: the items that deserve a second look, best first."""

from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest

from nextspan.core import Json
from nextspan.evaluation import facts, mistakes, review_list
from nextspan.evaluation.cross_validation import CrossValidation, FoldPredictions
from nextspan.service.data import EncodedData
from nextspan.service.store.rulings import states_of


def entries(
    encoded: EncodedData, folds: CrossValidation, predictions: FoldPredictions
) -> Iterator[Json]:
    """Yield the entries on spans and on facts in turns, each with its annotations' states."""
    for entry in _in_turns(_on_spans(encoded, folds, predictions), _on_facts(encoded, folds)):
        annotations = encoded.data.answers.counted[entry["task"]]
        yield entry | {"among": states_of(annotations)}


def _on_spans(
    encoded: EncodedData, folds: CrossValidation, predictions: FoldPredictions
) -> Iterator[Json]:
    data = encoded.data
    if data.is_team:
        listed = review_list.of_a_team(data.given, data.aggregated)
        yield from review_list.team_items(listed, data.given, data.aggregated)
    elif len(folds.dataset.labelled) >= mistakes.FEWEST_TO_DISPUTE:
        examples = {place: data.given[id] for id, place in encoded.labelled_places.items()}
        for dispute in mistakes.disputes(examples, predictions, folds.regularised_predictions()):
            place = dispute.task
            yield review_list.dispute_item(encoded.ids[place], examples[place], dispute)


def _on_facts(encoded: EncodedData, folds: CrossValidation) -> Iterator[Json]:
    """Yield the facts on which people differ, and then those on which a model does."""
    data = encoded.data
    places = encoded.labelled_places
    if not data.fact_types:
        return
    disputes = [
        dispute
        for id, place in places.items()
        for dispute in facts.contested(place, data.given[id], data.exported[id])
    ]
    if len(places) >= mistakes.FEWEST_TO_DISPUTE:
        disputes += facts.disputes(folds)
    for dispute in disputes:
        id = encoded.ids[dispute.place]
        yield review_list.fact_item(id, data.given[id], dispute)


def _in_turns(*lists: Iterable[Json]) -> Iterator[Json]:
    """Yield the entries of several lists in turns, one for each item."""
    listed: set[int] = set()
    for entry in filter(None, chain.from_iterable(zip_longest(*lists))):
        if entry["task"] not in listed:
            listed.add(entry["task"])
            yield entry
