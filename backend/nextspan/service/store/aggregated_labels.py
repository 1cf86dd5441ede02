"""A team's aggregated labels as they are stored, each with the key of the answers behind it."""

from collections.abc import Mapping

from nextspan.core import Labels
from nextspan.core.labels import Examples
from nextspan.service.store.folder import Project
from nextspan.supervision.aggregation import AggregatedLabels


def save(project: Project, examples: Examples, aggregated: Mapping[int, AggregatedLabels]) -> bool:
    """Store the aggregated labels. Returns whether any has changed."""
    rows = {}
    for id, aggregate in aggregated.items():
        example = examples[id]
        rows[id] = {
            "key": example.answers_key,
            "errors": aggregate.errors,
            "doubt": aggregate.doubt,
        }
        if aggregate.labels.spans != list(example.spans):
            rows[id] |= aggregate.labels.as_json()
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


def revision(project: Project) -> int:
    """A number that grows whenever aggregated labels are written."""
    return project.db.revision("aggregated")
