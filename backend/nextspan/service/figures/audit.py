"""What an audit's readings show: the differences to settle, and whose work has errors."""

from collections.abc import Iterator, Mapping

from nextspan.core import Json
from nextspan.evaluation import review_list
from nextspan.evaluation.labelled_items import LabelledItem
from nextspan.service.data import ProjectData
from nextspan.service.figures.corpus import ProjectEstimate
from nextspan.supervision.aggregation import AggregatedLabels


def differences(data: ProjectData) -> Iterator[Json]:
    """Yield each place at which a second reading differs, unless the lead has settled it."""
    for id, second in data.second_readings.items():
        first = data.before_audits[id]
        for place in second.differences(first):
            if place.key not in second.rulings:
                entry = review_list.difference_item(id, first, second, place)
                yield entry | {"reading": data.items.second_readings[id][0].id}


def readings_against_the_tagger(
    data: ProjectData, items: Mapping[int, LabelledItem]
) -> Iterator[Json]:
    """Yield a review list's entry for each reading of the tagger's part that differs from it."""
    for id, item in items.items():
        prediction = item.held_out
        if item.is_from_an_audit and prediction and item.corrections:
            entry = review_list.suggestion_item(id, data.given[id], prediction.spans)
            yield entry | {"is_from_an_audit": True}


def with_its_findings(
    merged: Mapping[int, AggregatedLabels], data: ProjectData, estimate: ProjectEstimate
) -> dict[int, AggregatedLabels]:
    """A team's merged labels as second readings mend them, and with the errors that are left."""
    risks = dict(zip(estimate.items, estimate.corpus.annotators.risks.tolist(), strict=True))
    return {
        id: AggregatedLabels(data.exported[id].labels)
        if id in data.second_readings
        else own._replace(errors=max(own.errors, risks.get(id, 0)))
        for id, own in merged.items()
    }


def summary(data: ProjectData) -> Json:
    """Counts of the readings and their differences, for the data sheet."""
    counts = dict.fromkeys(("first_right", "second_right", "unsettled", "by_the_same_person"), 0)
    for id, second in data.second_readings.items():
        first = data.before_audits[id]
        readers = {answer.source for answer in second.example.answers}
        counts["by_the_same_person"] += any(a.source in readers for a in data.given[id].answers)
        for place in second.differences(first):
            is_second_right = second.rulings.get(place.key)
            names = {None: "unsettled", False: "first_right", True: "second_right"}
            counts[names[is_second_right]] += 1
    return counts | {
        "of_peoples_part": len(data.second_readings),
        "of_taggers_part": len(data.items.from_an_audit),
    }
