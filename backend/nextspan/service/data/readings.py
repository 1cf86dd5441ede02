"""An audit's annotations as second readings of the labelled items."""

from dataclasses import replace

from nextspan.core.labels import Examples
from nextspan.core.passages.joining import join
from nextspan.labelstudio.results.annotations import example_of
from nextspan.service.data.annotations import AnnotationSummary
from nextspan.service.data.documents import Documents
from nextspan.service.data.items import Items
from nextspan.service.store import ProjectRecord
from nextspan.supervision.second_readings import SecondReading


def second_readings(
    items: Items, examples: Examples, documents: Documents, record: ProjectRecord
) -> dict[int, SecondReading]:
    """Each item's second reading. Of several people's, the one that stands for its task counts."""
    if not items.second_readings:
        return {}
    tasks = {task.id: task for of_item in items.second_readings.values() for task in of_item}
    answers = AnnotationSummary.of(tasks, record.config)
    if items.answers.has_free_text or not items.answers.has_concepts:
        answers.drop_concepts()
    unseen = record.history.unseen(
        record.config, [*items.answers.annotations, *answers.annotations]
    )
    readings = {}
    for id, of_item in items.second_readings.items():
        start = items.tasks[id].item.start
        parts = [
            (
                task.item.start - start,
                example_of(answers.counted[task.id][:1], documents.of(task), unseen),
            )
            for task in of_item
        ]
        _, first_part = parts[0]
        example = replace(join(examples[id].document, parts), answers=first_part.answers)
        first, *others = items.answers.counted[id]
        is_preferred = first.is_aided and not others and not first.ground_truth
        readings[id] = SecondReading(example, items.rulings.get(id, {}), is_preferred)
    return readings
