"""Typed records in a project's database, and the small ones that the jobs keep."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any, ClassVar, Self

from pydantic import TypeAdapter

from nextspan.core import Json
from nextspan.core.patterns import Term
from nextspan.labelstudio import Config
from nextspan.service.store.folder import Project

log = logging.getLogger(__name__)

_adapter = cache(TypeAdapter)


@dataclass
class Record:
    """One row of the table `records`. A record that was never saved has its defaults."""

    key: ClassVar[str]

    @classmethod
    def of(cls, project: Project, wait: float = 120) -> Self:
        return cls.from_json(project.db.read(cls.key, wait))

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        return _adapter(cls).validate_python(stored)  # type: ignore[arg-type]

    @classmethod
    @contextlib.contextmanager
    def editing(cls, project: Project) -> Iterator[Self]:
        """Lend the record, and save it in the same transaction."""
        with project.db.transaction(write=True):
            record = cls.of(project)
            yield record
            record.save(project)

    @classmethod
    def last_change(cls, project: Project) -> int:
        """A number that grows whenever the record changes."""
        return project.db.revision("records", cls.key)

    def save(self, project: Project) -> None:
        project.db.write(self.key, asdict(self))


@dataclass
class RecordWithNotices(Record):
    notices: dict[str, str] = field(default_factory=dict)

    def notice(self, name: str, message: str | bool | None) -> None:
        """Keep a warning in the status for as long as there is a message, and log it once."""
        if not isinstance(message, str):
            self.notices.pop(name, None)
        elif self.notices.get(name) != message:
            self.notices[name] = message
            log.warning("%s", message)


@dataclass
class Sources(Record):
    """The term list and the vocabulary that the lead has uploaded, and the phrases to hunt by."""

    key = "terms"
    terms: dict[str, list[Term]] = field(default_factory=dict)  # by label
    file: str | None = None  # the term list's name
    config: int = 0  # the number of the config whose labels the terms have
    concepts: str | None = None  # the name of the vocabulary's folder
    phrases: dict[str, list[str]] = field(default_factory=dict)  # by label
    config_of_phrases: int = 0

    def phrases_under(self, config: Config) -> dict[str, list[str]]:
        """The phrases, by their labels' names of today."""
        then = config.as_of_version(self.config_of_phrases)
        return {then.current_name(label): phrases for label, phrases in self.phrases.items()}


@dataclass
class SyncCursor(Record):
    """How far a project's tasks have been read. Each place is the last task's id."""

    key = "sync"
    source: str = ""  # a hash of how tasks are read. If it changes, all are read again
    config: str = ""  # a hash of how annotations are read. If it changes, the labelled ones are
    read: int = 0  # the place of the first pass over all tasks
    begun: str = ""  # when that pass began, by Label Studio's clock
    since: str = ""  # when we last asked what had changed
    whole: bool = False  # whether all was read then
    tasks: int = 0  # that Label Studio had then, read or not

    recheck: int | None = None  # the place of a pass over the labelled tasks, while one runs
    missing: int = 0  # annotations that Label Studio counts, and the last such pass did not find

    reread: int | None = None  # the place of a pass for other models' predictions, while one runs
    others: int | None = None  # the number of those predictions
    versions: dict[str, list[Any]] = field(default_factory=dict)  # each one's count and last time

    swept: float = 0  # when a page was last read again, for changes that nothing tells of
    sweeps: int = 0
    sweep_places: dict[str, int] = field(default_factory=dict)


@dataclass
class Imports(Record):
    """The uploads of which Label Studio dropped something."""

    key = "imports"
    checked: int | None = None  # the newest task's creation, when uploads were last compared
    lost: dict[str, int] = field(default_factory=dict)  # annotations and predictions, by upload


@dataclass
class Download(Record):
    """The corpus that the dashboard offers, and the progress of the next one."""

    key = "download"
    time: float | None = None
    fingerprint: str = ""  # of the project then
    warning: str | None = None
    is_redacted: bool = False  # whether it has the redacted texts too
    has_documents: bool = False  # whether it has documents.csv, which an earlier version's lacks
    people: int = 0  # tasks, by who labelled them
    both: int = 0
    model: int = 0
    done: int = 0
    total: int = 0


@dataclass
class QueuePreview(Record):
    key = "queue_preview"
    tasks: list[Json] = field(default_factory=list)


@dataclass
class PositiveSet(Record):
    key = "positive_set"
    flags: dict[str, str] = field(default_factory=dict)  # by document's key, a hex byte a token


@dataclass
class StrongerTrial(Record):
    """How the stronger tagger did when it was last compared with the one in use."""

    key = "stronger"
    is_better: bool = False
    retry_at: int = 0  # labelled tasks


@dataclass
class LongText(Record):
    """The progress of the encoder in a text that takes it several turns."""

    key = "long_text"
    tokens: int = 0


@dataclass
class Prefilled(Record):
    """The documents whose prediction holds people's labels, each with a hash of those."""

    key = "prefilled"
    documents: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ListedText:
    """A range of a task that waits for the LLM. It holds no text, since it is stored."""

    task: int
    start: int
    end: int
    key: str  # a hash of the text
    is_late: bool  # whether it is sent after its labels, only to score the LLM


@dataclass
class LLMPlan(Record):
    key = "llm_plan"
    to_ask: list[ListedText] = field(default_factory=list)
    # Items that lead the queue until they are labelled, since the LLM was asked for their sake.
    held_in_queue: list[int] = field(default_factory=list)
