"""A project's two records. Only the holder of the round's lock saves them.

The link cannot be worked out again, and is rarely written. The progress is written by every
round, and if it is lost, the next round makes it again.
"""

import logging
import time
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from nextspan import files
from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.labelstudio.config import Config, parse_config
from nextspan.labelstudio.connection import Connection
from nextspan.labelstudio.history import History, Version
from nextspan.service.project.folder import Project
from nextspan.settings import ProjectSettings

log = logging.getLogger(__name__)


@dataclass
class _Record:
    notices: dict[str, str] = field(default_factory=dict)

    def notice(self, name: str, message: str | bool | None) -> None:
        """Keep a warning in the status for as long as there is a message, and log it once."""
        if not isinstance(message, str):
            self.notices.pop(name, None)
        elif self.notices.get(name) != message:
            self.notices[name] = message
            log.warning("%s", message)

    @classmethod
    def _from(cls, stored: Json, **changes: Any) -> Self:
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored} | changes)


@dataclass
class Link(_Record):
    """Which project this is, our place in it, and what it asks of us."""

    created: str = ""  # Label Studio's time for the project, which tells a reused id
    title: str = ""
    connection: Connection = field(default_factory=Connection)
    version: str = ""  # what `/setup` answers
    xml: str = ""
    chosen: Json = field(default_factory=dict)  # the project's settings
    history: History = field(default_factory=History)
    paused: str | None = None
    deleted: bool = False
    first_seen: float = field(default_factory=time.time)
    first_format: int = files.FORMAT

    @property
    def settings(self) -> ProjectSettings:
        return ProjectSettings(**self.chosen)

    @property
    def config(self) -> Config:
        return self.history.config(self.xml, self.chosen.get("labels_tag"))

    @property
    def scheme(self) -> str:
        """A fingerprint of the label history; empty until a label is added, removed or renamed."""
        return files.digest(asdict(self.history)) if self.history.has_changes else ""

    def take_config(self, xml: str, chosen: Json) -> None:
        """Raises if the config cannot be served with these settings, and then nothing changes."""
        now = parse_config(xml, chosen.get("labels_tag")).offers
        self.history.note(self.config.offers if self.xml else (), now)
        self.xml, self.chosen = xml, chosen

    @property
    def has_ended(self) -> bool:
        """Whether the project is gone, or holds nothing of ours."""
        connection = self.connection
        return self.deleted or connection.undone or bool(self.created and not connection.titles)

    @classmethod
    def of(cls, project: Project) -> "Link":
        path = project.link if project.link.exists() else project.progress
        try:
            version, stored = files.read_versioned(path)
            if path == project.progress and version > 1:
                return cls()
            connection = Connection(**stored["connection"])
            history = History.read(stored["history"]) if version > 3 else _history_of(stored)
        except FileNotFoundError:
            return cls()
        except (ValueError, KeyError, TypeError):
            raise NextspanError(
                f"{path} is damaged. Restore it from a backup, or delete it. Your labels are safe "
                "in Label Studio, but `disconnect` will then not know the earlier settings."
            ) from None
        if version == 1:  # both records were in one file
            left = connection.backend is None and not connection.earlier
            connection.undone = left and bool(connection.titles)
            stored |= {"first_format": 1, "notices": {}}
        return cls._from(stored, connection=connection, history=history)

    def save(self, project: Project) -> None:
        files.write_json(project.link, asdict(self))


def _history_of(stored: Json) -> History:
    """Formats 1 to 3 kept only the time at which each of the config's labels was added."""
    if not stored.get("xml"):
        return History()
    config = parse_config(stored["xml"], stored["chosen"].get("labels_tag"))
    since = stored.get("label_since", {})
    added = {each[:2]: since.get(config.name_of(*each[:2]), "") for each in config.offers}
    times = sorted({"", *added.values()})
    return History([Version(time, [k for k in added if added[k] <= time]) for time in times])


@dataclass
class Progress(_Record):
    """What the last round left."""

    round: int = 0
    seconds: float = 0
    reading: float | None = None  # while a backlog is read, the seconds that it gets next
    signature: str = ""  # of everything that the published round depended on
    strategy: str = ""
    queue: list[int] = field(default_factory=list)
    drawn: list[int] = field(default_factory=list)  # those of the queue that came at random
    tasks: int = 0
    labelled: int = 0
    adjusted: dict[str, int] = field(default_factory=dict)
    asked: dict[str, str] = field(default_factory=dict)  # by slow job, what it was last to read

    encoded: tuple[int, int] = (0, 0)  # tokens done, and in all
    encoding: str = ""  # changes with the encoder, and when the project doubles

    models: list[str] = field(default_factory=list)  # the newest last
    scheme: str = ""  # `Link.scheme` when the newest tagger was trained
    learned: int = 0  # tasks that the newest was trained on
    tokens_seen: int = 0  # by the newest, those of the pool too
    teachers: dict[str, float] = field(default_factory=dict)  # its weights, the best one first
    sound: Json = field(default_factory=dict)  # the `model` to fall back on, and its making

    @property
    def collapsed(self) -> bool:
        return "collapse" in self.notices

    @classmethod
    def of(cls, project: Project) -> "Progress":
        try:
            version, stored = files.read_versioned(project.progress)
        except (FileNotFoundError, ValueError):
            return cls()
        if version == 1:
            stored |= {"notices": {}, "tokens_seen": stored["encoded"][0], "encoding": ""}
        return cls._from(stored)

    def save(self, project: Project) -> None:
        files.write_json(project.progress, asdict(self))
