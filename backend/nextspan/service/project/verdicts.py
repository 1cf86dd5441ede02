"""The stored verdicts on a team's tasks, and the items that the lead has dismissed."""

from collections.abc import Mapping

from nextspan import files
from nextspan.evidence.consensus import Verdict
from nextspan.service.project.folder import Project
from nextspan.text.spans import Example, Span


def save(
    project: Project, examples: Mapping[int, Example], verdicts: Mapping[int, Verdict]
) -> None:
    """The file is left alone if nothing has changed, so that no round follows."""
    tasks = {
        str(id): {"key": examples[id].answers_key, "errors": each.errors, "doubt": each.doubt}
        | ({} if each.spans == [*examples[id].spans] else {"spans": [[*s[:3]] for s in each.spans]})
        for id, each in verdicts.items()
    }
    if tasks != files.read_disposable(project.verdicts).get("tasks"):
        files.write_json(project.verdicts, {"tasks": tasks})


def current(project: Project, examples: Mapping[int, Example]) -> dict[int, Verdict]:
    """Those on answers that have not changed since."""
    stored = files.read_disposable(project.verdicts).get("tasks", {})
    return {
        id: Verdict(
            [Span(*span) for span in each.get("spans", example.spans)],
            each["errors"],
            each["doubt"],
        )
        for id, example in examples.items()
        if (each := stored.get(str(id))) and each["key"] == example.answers_key
    }


def dismissed(project: Project) -> dict[int, str]:
    """By task, the answers on which it was dismissed. A new answer makes a new item."""
    return {int(id): key for id, key in files.read_disposable(project.dismissed).items()}


def dismiss(project: Project, task: int, key: str) -> None:
    with project.locked("dismissed", wait=-1):
        files.write_json(
            project.dismissed, files.read_disposable(project.dismissed) | {str(task): key}
        )
