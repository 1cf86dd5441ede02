"""A project's identity, config and connection. Only the holder of the round's lock saves them."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import PlainValidator

from nextspan.core import Json, NextspanError
from nextspan.labelstudio import Config, parse_config
from nextspan.labelstudio.api.connection import Connection
from nextspan.labelstudio.history import History
from nextspan.models import Tagger
from nextspan.service.store.folder import Project
from nextspan.service.store.records import Record, RecordWithNotices
from nextspan.settings import ProjectSettings


@dataclass
class Period:
    """A time during which passages were served, by Label Studio's clock."""

    since: str
    until: str | None = None

    def has(self, time: str) -> bool:
        return self.since < time and (self.until is None or time <= self.until)


@dataclass
class Link:
    """A project of our own."""

    project: int
    created: str  # Label Studio's time for it, which tells a reused id


@dataclass
class PassageLink(Link):
    """The project in which people label passages of a project's documents."""

    periods: list[Period]

    @property
    def is_served(self) -> bool:
        return self.periods[-1].until is None


@dataclass
class ProjectRecord(RecordWithNotices):
    """What we know of a project that cannot be fetched again."""

    key = "project"
    created: str = ""  # Label Studio's time for the project, which tells a reused id
    title: str = ""
    connection: Connection = field(default_factory=Connection)
    version: str = ""  # what `/setup` answers
    xml: str = ""
    chosen: Json = field(default_factory=dict)  # the project's settings
    history: Annotated[History, PlainValidator(History.read)] = field(default_factory=History)
    languages: str | None = None  # for which the tagger is trained, as `Method.languages`
    next_languages: str | None = None  # to which it changes once their encoder is ready
    is_strengthened: bool = False  # whether its tagger has given way to the stronger one
    # Every language whose rules have split this project's sentences.
    segmenters: list[str] = field(default_factory=list)
    passages: PassageLink | None = None
    audit: Link | None = None
    paused: str | None = None
    deleted: bool = False
    first_seen: float = field(default_factory=time.time)

    @property
    def settings(self) -> ProjectSettings:
        settings = ProjectSettings.model_validate(self.chosen | {"languages": self.languages})
        return (self.is_strengthened and settings.stronger) or settings

    @property
    def fine_tunes(self) -> bool:
        """Whether a model is fine-tuned for it."""
        return ProjectSettings.model_validate(self.chosen).spec.learner.fine_tunes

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

    @property
    def links(self) -> dict[str, Link]:
        """The projects that we have made for this one, by what they are for."""
        links = {"passages": self.passages, "audit": self.audit}
        return {name: link for name, link in links.items() if link}

    @property
    def own_projects(self) -> list[int]:
        return [link.project for link in self.links.values()]

    @property
    def item_name(self) -> str:
        """What people have labelled, in a word."""
        return "passage" if self.passages else "task"

    @property
    def served_elsewhere(self) -> list[Period]:
        """When people were served in a project of our own, and so need not have read a task."""
        return self.passages.periods if self.passages else []

    @property
    def has_ended(self) -> bool:
        """Whether the project is gone, or holds nothing of ours."""
        connection = self.connection
        return self.deleted or connection.undone or bool(self.created and not connection.titles)

    def take_config(self, xml: str, chosen: Json, last_read: Callable[[], str]) -> None:
        """Adopt a config and settings. If they cannot be served, it raises and changes nothing."""
        new = parse_config(xml, chosen.get("labels_tag"))
        old_options = (*self.config.options, *self.config.fact_options) if self.xml else ()
        self.history.note(old_options, (*new.options, *new.fact_options), last_read)
        self.xml = xml
        self.chosen = chosen

    def can_use(self, tagger: Tagger) -> bool:
        """Whether a tagger reads the tokens and vectors that the settings give now."""
        return tagger.spec.key() == self.settings.spec.key()


@dataclass
class Owner(Record):
    """In a project that we made: the user's project, whose rounds do all its work."""

    key = "owner"
    project: int | None = None
    sent: dict[str, str] = field(default_factory=dict)  # a hash of each setting as we last gave it
    followed: str = ""  # a hash of the documents when each task's place in them was last found
    webhook: str | None = None  # our address, if the project has a webhook to it and no model


def main_project(project: Project) -> Project:
    """The project that holds the tagger and the figures: for one that we made, its owner."""
    with contextlib.suppress(NextspanError, OSError):  # whoever uses the project reports it
        if owner_id := Owner.of(project).project:
            owner = project.store.project(owner_id)
            if project.id in ProjectRecord.of(owner).own_projects:
                return owner
    return project
