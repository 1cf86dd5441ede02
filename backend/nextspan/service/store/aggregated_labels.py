"""A team's aggregated labels as they are stored, each with the key of the answers behind it."""

from collections.abc import Mapping

from nextspan.core import Labels
from nextspan.core.labels import Examples
from nextspan.service.store.folder import Project
from nextspan.supervision.aggregation import AggregatedLabels


def save(project: Project, examples: Examples, aggregated: Mapping[int, AggregatedLabels]) -> bool:
    """Store the aggregated labels. Returns whether any has changed."""
    rows = {
        id: {"key": examples[id].answers_key, "errors": each.errors, "doubt": each.doubt}
        | ({} if each.labels.spans == [*examples[id].spans] else each.labels.as_json())
        for id, each in aggregated.items()
    }
    return project.db.replace("aggregated", rows)


def current(project: Project, examples: Examples) -> dict[int, AggregatedLabels]:
    """The aggregated labels of the tasks whose answers have not changed since."""
    stored = project.db.rows("aggregated")
    return {
        id: AggregatedLabels(
            Labels.from_json({"spans": example.spans} | row), row["errors"], row["doubt"]
        )
        for id, example in examples.items()
        if (row := stored.get(id)) and row["key"] == example.answers_key
    }
