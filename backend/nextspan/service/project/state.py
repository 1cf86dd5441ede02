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
    label_since: dict[str, str] = field(default_factory=dict)  # when each label was added
    label_tag: str = ""  # the tag whose labels those are
    paused: str | None = None
    deleted: bool = False
    first_seen: float = field(default_factory=time.time)
    first_format: int = files.FORMAT

    @property
    def settings(self) -> ProjectSettings:
        return ProjectSettings(**self.chosen)

    @property
    def config(self) -> Config:
        return parse_config(self.xml, self.chosen.get("labels_tag"))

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
        return cls._from(stored, connection=connection)

    def save(self, project: Project) -> None:
        files.write_json(project.link, asdict(self))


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
