"""What the lead has decided on the dashboard: the target, and the items of the review list."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nextspan.core import Json, files
from nextspan.labelstudio.results.annotations import Annotation
from nextspan.service.store.folder import Project
from nextspan.service.store.records import ProjectRecord

# For each annotation's id, the time at which it was saved and a hash of its labels.
AnnotationStates = Mapping[str, Sequence[str]]


class Ruling(NamedTuple):
    """The annotation that the lead chose as right, among those that the task had then."""

    annotation: int
    annotator: str
    among: AnnotationStates | None = None  # none if that is not known

    def holds_for(self, now: AnnotationStates) -> bool:
        """Whether the chosen annotation is there, and nobody has added or corrected one since."""

        def is_unchanged(id: str) -> bool:
            saved, content = (now if self.among is None else self.among).get(id, (None, None))
            return now[id][0] == saved or now[id][1] == content

        return str(self.annotation) in now and all(map(is_unchanged, now))


def states_of(annotations: Iterable[Annotation]) -> AnnotationStates:
    return {
        str(annotation.id): (
            annotation.updated,
            files.digest(
                sorted(annotation.labels.spans), sorted(map(str, annotation.labels.facts))
            ),
        )
        for annotation in annotations
    }


def target(project: Project, record: ProjectRecord) -> float | None:
    """The target F1: the dashboard's, unless the settings have been given another since."""
    setting, ruling = record.settings.target_f1, project.db.read("rulings").get("target")
    return ruling["f1"] if ruling and ruling["setting"] == setting else setting


def set_target(project: Project, f1: float | None) -> None:
    ruling = {"f1": f1, "setting": ProjectRecord.of(project).settings.target_f1}
    with project.db.transaction(write=True):
        project.db.write("rulings", project.db.read("rulings") | {"target": ruling})


def settled(project: Project) -> dict[int, Ruling]:
    """The lead's rulings by task, also those that have lapsed."""
    stored = project.db.read("rulings").get("settled", {})
    return {int(task): Ruling(*ruling) for task, ruling in stored.items()}


def settle(project: Project, task: int, choice: Ruling | None) -> None:
    """Choose a task's right annotation. `None` undoes that."""
    with project.db.transaction(write=True):
        kept = {str(id): own for id, own in settled(project).items() if id != task}
        now = kept | ({str(task): choice} if choice else {})
        project.db.write("rulings", project.db.read("rulings") | {"settled": now})


def dismiss(project: Project, task: int, key: str | None) -> None:
    """Hide a task's item of the review list, for as long as it has that key. `None` undoes that."""
    with project.db.transaction(write=True):
        kept = {id: own for id, own in project.db.read("dismissed").items() if id != str(task)}
        project.db.write("dismissed", kept | ({str(task): key} if key else {}))


def open_items(project: Project, items: Iterable[Json]) -> Iterator[Json]:
    """The review list's items that are not dismissed or settled. A new answer makes a new item."""
    dismissed, chosen = project.db.read("dismissed"), settled(project)
    for item in items:
        ruling = chosen.get(item["task"])
        is_settled = ruling and ("among" not in item or ruling.holds_for(item["among"]))
        if not is_settled and dismissed.get(str(item["task"])) != item["key"]:
            yield item
