"""A project's two main records. Only the holder of the round's lock saves them."""

import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import ClassVar

from nextspan.core import Json, NextspanError
from nextspan.labelstudio import Config, parse_config
from nextspan.labelstudio.api.connection import Connection
from nextspan.labelstudio.history import History
from nextspan.models import Tagger
from nextspan.service.store.folder import Project
from nextspan.settings import ProjectSettings

log = logging.getLogger(__name__)


@dataclass
class _Record:
    name: ClassVar[str]  # in the database
    notices: dict[str, str] = field(default_factory=dict)

    def notice(self, name: str, message: str | bool | None) -> None:
        """Keep a warning in the status for as long as there is a message, and log it once."""
        if not isinstance(message, str):
            self.notices.pop(name, None)
        elif self.notices.get(name) != message:
            self.notices[name] = message
            log.warning("%s", message)

    def save(self, project: Project) -> None:
        project.db.write(self.name, asdict(self))


@dataclass
class ProjectRecord(_Record):
    """A project's identity, config, settings and connection. It cannot be fetched again."""

    name = "project"
    created: str = ""  # Label Studio's time for the project, which tells a reused id
    title: str = ""
    connection: Connection = field(default_factory=Connection)
    version: str = ""  # what `/setup` answers
    xml: str = ""
    chosen: Json = field(default_factory=dict)  # the project's settings
    history: History = field(default_factory=History)
    languages: str | None = None  # for which the tagger is trained, as `Method.languages`
    next_languages: str | None = None  # to which it changes once their encoder is ready
    is_strengthened: bool = False  # whether its tagger has given way to the stronger one
    segmenters: list[str] = field(default_factory=list)  # every language that split its sentences
    passage_project: int | None = None  # in which people label passages of its tasks
    documents_project: int | None = None  # of a passage project: the one that does all the learning
    sent_xml: str = ""  # of a passage project: the `xml` that Label Studio was last given
    paused: str | None = None
    deleted: bool = False
    first_seen: float = field(default_factory=time.time)

    @property
    def settings(self) -> ProjectSettings:
        settings = ProjectSettings.model_validate(self.chosen | {"languages": self.languages})
        return (self.is_strengthened and settings.stronger) or settings

    @property
    def config(self) -> Config:
        return self.history.config(self.xml, self.chosen.get("labels_tag"))

    @property
    def labels_version(self) -> str:
        """A fingerprint of the label history; empty until a label is added, removed or renamed."""
        return self.history.fingerprint

    @property
    def how_to_read(self) -> Json:
        """What an exported tagger needs in order to read tasks as this project does."""
        return {"config": self.xml, "labels_tag": self.settings.labels_tag}

    def take_config(self, xml: str, chosen: Json, last_read: Callable[[], str]) -> None:
        """Adopt a config and settings. If they cannot be served, it raises and changes nothing."""
        now = parse_config(xml, chosen.get("labels_tag"))
        before = (*self.config.options, *self.config.fact_options) if self.xml else ()
        self.history.note(before, (*now.options, *now.fact_options), last_read)
        self.xml, self.chosen = xml, chosen

    def can_use(self, tagger: Tagger) -> bool:
        """Whether a tagger reads the tokens and vectors that the settings give now."""
        return tagger.spec.key() == self.settings.spec.key()

    @property
    def has_ended(self) -> bool:
        """Whether the project is gone, or holds nothing of ours."""
        connection = self.connection
        return self.deleted or connection.undone or bool(self.created and not connection.titles)

    @classmethod
    def of(cls, project: Project, wait: float = 120) -> "ProjectRecord":
        if stored := project.db.read(cls.name, wait):
            stored["connection"] = Connection(**stored["connection"])
            stored["history"] = History.read(stored["history"])
        return cls(**stored)


@dataclass
class RoundState(_Record):
    """The outcome of a project's last round: its queue, its counts and its taggers."""

    name = "round"
    round: int = 0
    seconds: float = 0
    reading: float | None = None  # while a backlog is read, the seconds that it gets next
    signature: str = ""  # of everything that the published round depended on
    strategy: str = ""
    queue: list[int] = field(default_factory=list)
    open: list[int] = field(default_factory=list)  # tasks that a team has likely been served
    drawn: list[int] = field(default_factory=list)  # those of both lists that came at random
    recently_queued: list[int] = field(default_factory=list)  # the latest first
    followed: list[bool] = field(default_factory=list)  # whether each late submit was in our order
    newest_annotation: int = 0  # its id
    tasks: int = 0
    labelled: int = 0
    adjusted: dict[str, int] = field(default_factory=dict)
    asked: dict[str, str] = field(default_factory=dict)  # by job, a hash of its last inputs

    encoded: tuple[int, int] = (0, 0)  # tokens done, and in all
    encoding: str = ""  # changes with the encoder, and when the project doubles
    identified: str = ""  # a fingerprint of the tasks when their languages were last identified
    retry_encoder: float = 0  # the time at which to retry an encoder that failed to load

    models: list[str] = field(default_factory=list)  # the newest last
    labels_version: str = ""  # `ProjectRecord.labels_version` when the newest tagger was trained
    learned: int = 0  # tasks that the newest was trained on
    tokens_seen: int = 0  # by the newest, those of the pool too
    teachers: dict[str, float] = field(default_factory=dict)  # its weights, the best one first
    sound: Json = field(default_factory=dict)  # the `model` to fall back on, and its making
    has_long_tasks: bool = False
    passages: Json = field(default_factory=dict)  # how many are labelled, as the status has it
    # By document, a hash of its passages' labels.
    prefilled: dict[str, str] = field(default_factory=dict)
    to_ask: list[Json] = field(default_factory=list)  # the texts that wait for the LLM
    # Tasks that lead the queue until they are labelled, since the LLM was asked for their sake.
    held_in_queue: list[int] = field(default_factory=list)

    @property
    def collapsed(self) -> bool:
        return "collapse" in self.notices

    @classmethod
    def of(cls, project: Project) -> "RoundState":
        return cls(**project.db.read(cls.name))


def main_project(project: Project) -> Project:
    """The project that holds the tagger and the figures: for a passage project, its documents'."""
    with contextlib.suppress(NextspanError, OSError):  # whoever uses the project reports it
        if id := ProjectRecord.of(project).documents_project:
            documents = project.store.project(id)
            return (
                documents if ProjectRecord.of(documents).passage_project == project.id else project
            )
    return project
