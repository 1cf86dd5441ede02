"""What the lead has decided on the dashboard: the target, and the items of the review list."""

from collections.abc import Iterable, Iterator

from nextspan.core import Json
from nextspan.service.store.folder import Project
from nextspan.service.store.records import ProjectRecord


def target(project: Project, record: ProjectRecord) -> float | None:
    """The target F1: the dashboard's, unless the settings have been given another since."""
    setting, ruling = record.settings.target_f1, project.db.read("rulings").get("target")
    return ruling["f1"] if ruling and ruling["setting"] == setting else setting


def set_target(project: Project, f1: float | None) -> None:
    ruling = {"f1": f1, "setting": ProjectRecord.of(project).settings.target_f1}
    with project.db.transaction(write=True):
        project.db.write("rulings", project.db.read("rulings") | {"target": ruling})


def settled(project: Project) -> dict[int, tuple[int, str]]:
    """By task, the annotation that the lead has chosen as right, and who made it."""
    stored = project.db.read("rulings").get("settled", {})
    return {int(task): (annotation, who) for task, (annotation, who) in stored.items()}


def settle(project: Project, task: int, choice: tuple[int, str] | None) -> None:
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
        annotation, who = chosen.get(item["task"], (0, ""))
        is_settled = item.get("annotations", {}).get(who) == annotation
        if not is_settled and dismissed.get(str(item["task"])) != item["key"]:
            yield item
