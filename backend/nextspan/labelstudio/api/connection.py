"""Our place in a project: which backend we are, and the two settings that we change."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from nextspan.core import Json, NextspanError
from nextspan.labelstudio.api.client import LabelStudio, LabelStudioError
from nextspan.settings import Mode

UNCERTAINTY = "Uncertainty sampling"
REFUSED = (
    "This Label Studio refuses Uncertainty sampling, so tasks come in its own order. "
    "Spans are still pre-filled."
)
NO_PRELABELLING = (
    'No spans show while "Use predictions to prelabel tasks" is off. Turn it on under '
    "Settings > Annotation."
)
_ASK_AGAIN_SECONDS = 3600


@dataclass
class Connection:
    backend: int | None = None
    url: str = ""
    titles: list[str] = field(default_factory=list)  # every name it has had, the current last
    earlier: Json = field(default_factory=dict)  # the settings that we found
    held: Json = field(default_factory=dict)  # what we set them to, and read back
    refused_at: float = 0
    undone: bool = False  # by `nextspan disconnect`

    @property
    def title(self) -> str:
        return self.titles[-1]

    @property
    def orders(self) -> bool:
        return "sampling" in self.held

    @property
    def shown_before(self) -> str | None:
        """The model version that annotators saw before we came."""
        return self.earlier.get("model_version")

    def find(self, rows: list[Json], version: str) -> Json | None:
        """Our row among the project's backends: the one that reports what `/setup` answers."""
        known = [row for row in rows if row["id"] == self.backend]
        row = next(iter(known or (row for row in rows if row["model_version"] == version)), None)
        if not known:
            self.held = {}
            self.refused_at = 0
        self.backend = row["id"] if row else None
        if row:
            self.url = row["url"].rstrip("/")
            self.undone = False
            title = row["title"] or ""
            self.titles = [*(name for name in self.titles if name != title), title]
        return row

    def claim(
        self, client: LabelStudio, project: Json, allows: Mode, save: Callable[[], None]
    ) -> str | None:
        """Set the project up. Returns why we pause, if a person chose otherwise."""
        wanted = {"model_version": self.title} if allows.writes else {}
        if allows.orders and time.time() > self.refused_at + _ASK_AGAIN_SECONDS:
            wanted["sampling"] = UNCERTAINTY
        for name in self.held.keys() - wanted.keys():
            self._give_back(client, project, name)
            del self.held[name], self.earlier[name]
        for name in self.held:
            # Deleting any version's predictions sets the project's version to null.
            if project[name] not in (wanted[name], self.held[name], None):
                return _changed_by_hand(project, name)
        for name, value in wanted.items():
            self.earlier.setdefault(name, project[name])
            if project[name] != value:
                save()
                if not _set(client, project, name, value):
                    if name != "sampling":
                        raise NextspanError(f"Label Studio refuses the model version {value!r}.")
                    self.refused_at = time.time()
                    continue
            self.held[name] = value
        return None

    def give_back(self, client: LabelStudio, project: Json) -> list[str]:
        """Put back the settings that are still ours in `project`, as it was read before our
        backend and predictions went. Returns a sentence on each that is not as it was."""
        for name in self.earlier:
            self._give_back(client, project, name)
        if project["model_version"] not in self.titles:
            keep_version(client, project)
        now = client.project(project["id"])
        notes = []
        if now["sampling"] == UNCERTAINTY == self.earlier.get("sampling"):
            notes.append(
                f"Its task sampling is still {UNCERTAINTY}, because no other is on record. "
                "To change it, see Settings > General."
            )
        for name, value in self.earlier.items():
            if (now[name] or "") != (value or "") and (now[name] or value not in self.titles):
                shown = f"{now[name] or ''!r}, and before nextspan it was {value or ''!r}"
                notes.append(f"Its {name.replace('_', ' ')} is {shown}.")
        self.backend = None
        self.earlier = {}
        self.held = {}
        self.undone = True
        return notes

    def _give_back(self, client: LabelStudio, project: Json, name: str) -> None:
        # Deleting the backend empties the version, and connecting fills an empty one with its name.
        if project[name] in (UNCERTAINTY, *self.titles, "", None) and not _set(
            client, project, name, self.earlier[name] or ""
        ):
            _set(client, project, name, "")


def keep_version(client: LabelStudio, project: Json) -> None:
    """Put back the model version in `project`: deleting another one's rows may have emptied it."""
    if project["model_version"]:
        _set(client, project, "model_version", project["model_version"])


def _changed_by_hand(project: Json, name: str) -> str:
    resume = f"To resume: nextspan connect --project {project['id']}"
    if not project[name] and not project["show_collab_predictions"]:
        return f"Paused, because pre-labelling was turned off. {NO_PRELABELLING} {resume}"
    setting = name.replace("_", " ")
    return f"Paused, because the project's {setting} was changed to {project[name]!r}. {resume}"


def _set(client: LabelStudio, project: Json, name: str, value: str) -> bool:
    """Write a setting, and say whether it reads back."""
    try:
        client.call("PATCH", f"/api/projects/{project['id']}/", {name: value})
    except LabelStudioError as error:
        if error.status not in (400, 402, 403):
            raise
    return bool((client.project(project["id"])[name] or "") == value)
