"""How people work: their time for a task, and what they do with pre-filled spans."""

import statistics
from collections import defaultdict
from collections.abc import Iterable

from nextspan.core import Json
from nextspan.labelstudio import Annotation
from nextspan.service.store import Task


def habits(tasks: Iterable[Task]) -> dict[str, Json]:
    """Each person's pace, and the pre-filled spans that they were shown and kept."""
    by_person: dict[str, list[Annotation]] = defaultdict(list)
    for task in tasks:
        for annotation in task.annotations:
            if not annotation.skip and not annotation.copied and not annotation.changes:
                by_person[annotation.annotator].append(annotation)
    figures = {}
    for person, annotations in by_person.items():
        counted = [annotation for annotation in annotations if not annotation.is_shown_unsure]
        times = [annotation.seconds for annotation in annotations if annotation.seconds]
        figures[person] = {
            "kept": sum(min(annotation.kept, annotation.shown or 0) for annotation in counted),
            "shown": sum(annotation.shown or 0 for annotation in counted),
            "seconds": statistics.median(times or [0]),
        }
    return figures
