"""Who has looked for what in a document, which tells "none found" from "not known"."""

from nextspan.core import Example
from nextspan.evaluation.completion import was_asked_the_choice
from nextspan.formats.document_table import Looked
from nextspan.service.export.snapshot import Snapshot
from nextspan.service.store import Task


def for_labels(snapshot: Snapshot, task: Task, people: Example | None) -> Looked:
    if task.left_out:
        return Looked((), ())
    labels = snapshot.record.config.labels
    by_people = []
    if people and not people.labels.unknown:
        by_people = [label for label in labels if label not in people.labels.unseen_labels]
    missing = snapshot.data.labels_without_examples
    return Looked(by_people, [label for label in labels if label not in missing])


def for_choices(snapshot: Snapshot, task: Task, people: Example | None) -> Looked:
    if task.left_out:
        return Looked((), ())
    choices = [type.name for type in snapshot.data.fact_types if type.is_choice]
    return Looked(
        by_people=[name for name in choices if people and was_asked_the_choice(people, name)],
        by_the_model=[
            part.type.name for part in snapshot.tagger.facts.parts if part.type.is_choice
        ],
    )
