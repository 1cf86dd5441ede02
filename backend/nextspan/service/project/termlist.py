"""The term list that `nextspan terms` stored. It takes the place of the setting `terms`."""

from collections.abc import Mapping, Sequence

from nextspan import files
from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.service.project.folder import Project
from nextspan.service.project.memory import remembered
from nextspan.service.project.state import Link
from nextspan.settings import ProjectSettings


class _Copy:
    stamp: int | None = None
    content: Json = {}


def save(project: Project, terms: Mapping[str, Sequence[str]], file: str) -> None:
    if terms:
        files.write_json(project.terms, {"file": file, "terms": terms})
    else:
        files.remove(project.terms)


def stored(project: Project) -> Json:
    """The `terms` by label, and the name of their `file`; or nothing."""
    copy, stamp = remembered(project, _Copy), files.stamp(project.terms)
    if stamp != copy.stamp:
        try:
            copy.content, copy.stamp = files.read_json(project.terms) if stamp else {}, stamp
        except ValueError:
            raise NextspanError(
                f"{project.terms} is damaged. Give the list again: nextspan terms --project "
                f"{project.id} FILE"
            ) from None
    return copy.content


def method_of(project: Project, link: Link) -> ProjectSettings:
    """The project's settings with its terms, each under its label's name of today."""
    terms, config = dict[str, Sequence[str]](), link.config
    for name, own in (stored(project).get("terms") or link.settings.terms).items():
        label = config.current_name(name)
        terms[label] = [*terms[label], *own] if label in terms else own
    return link.settings.model_copy(update={"terms": terms})
