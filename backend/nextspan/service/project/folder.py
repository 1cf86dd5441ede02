"""The data folder. Every process meets the others here, so Redis never holds the only copy."""

import contextlib
import json
import logging
import os
import time
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from nextspan import files
from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.labelstudio.config import Config, parse_config
from nextspan.labelstudio.connection import Connection
from nextspan.model.tagger import DamagedModelError, Tagger
from nextspan.settings import ProjectSettings

log = logging.getLogger(__name__)

_MODELS_KEPT = 3
_FAULT_BYTES = 4000


@dataclass
class State:
    """What the last round left. Only a job that holds the round's lock saves it."""

    created: str = ""  # Label Studio's time for the project, which tells a reused id
    title: str = ""
    connection: Connection = field(default_factory=Connection)
    version: str = ""  # what `/setup` answers
    xml: str = ""
    chosen: Json = field(default_factory=dict)  # the project's settings
    label_since: dict[str, str] = field(default_factory=dict)  # when each label was added
    paused: str | None = None
    notices: dict[str, str] = field(default_factory=dict)

    round: int = 0
    seconds: float = 0
    signature: str = ""  # of everything that the published round depended on
    strategy: str = ""
    models: list[str] = field(default_factory=list)  # the newest last
    queue: list[int] = field(default_factory=list)
    tasks: int = 0
    labelled: int = 0
    learned: int = 0
    adjusted: dict[str, int] = field(default_factory=dict)
    encoded: tuple[int, int] = (0, 0)  # tokens done, and in all
    encoding: str = ""  # changes with the encoder, and when the project doubles
    asked: dict[str, str] = field(default_factory=dict)  # by slow job, what it was last to read

    @property
    def settings(self) -> ProjectSettings:
        return ProjectSettings(**self.chosen)

    @property
    def config(self) -> Config:
        return parse_config(self.xml, self.chosen.get("labels_tag"))

    def notice(self, name: str, message: str | bool | None) -> None:
        """Keep a warning in the status for as long as there is a message, and log it once."""
        if not isinstance(message, str):
            self.notices.pop(name, None)
        elif self.notices.get(name) != message:
            self.notices[name] = message
            log.warning("%s", message)


class Marker:
    """An empty file whose time is its value. Setting one again needs no free space."""

    def __init__(self, path: Path):
        self.path = path

    @property
    def time(self) -> float | None:
        try:
            return self.path.stat().st_mtime
        except FileNotFoundError:
            return None

    def __bool__(self) -> bool:
        return self.time is not None

    def set(self, delay: float = 0) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch()
        with contextlib.suppress(FileNotFoundError):  # a job has taken it already
            os.utime(self.path, (time.time() + delay,) * 2)

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)


class Project:
    def __init__(self, root: Path, id: int):
        self.id = id
        self.folder = root / "projects" / str(id)

    def marker(self, name: str) -> Marker:
        return Marker(self.folder / "markers" / name)

    def marked(self, prefix: str) -> list[str]:
        """What follows the prefix in the names of the markers that have it."""
        found = (self.folder / "markers").glob(f"{prefix}*")
        return sorted(path.name.removeprefix(prefix) for path in found)

    def wake(self, *, force: bool = False) -> None:
        """Ask for a round; without `force`, one that finds nothing new ends at once."""
        if force:
            self.marker("force").set()
        if not self.marker("wake"):
            self.marker("wake").set()

    def set_stage(self, stage: str | None) -> None:
        """A stage that outlives the round's lock shows that its worker died there."""
        before = self.marked("stage-")
        if stage:
            self.marker(f"stage-{stage}").set()
        for name in set(before) - {stage}:
            self.marker(f"stage-{name}").clear()

    @contextlib.contextmanager
    def locked(self, name: str, wait: float = 0) -> Iterator[bool]:
        """Whether we got the lock. The system frees it when its holder dies."""
        lock = FileLock(self.folder / "locks" / name)
        with contextlib.suppress(Timeout):
            lock.acquire(wait, poll_interval=0.01)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def is_busy(self, name: str) -> bool:
        with self.locked(name) as free:
            return not free

    def state(self) -> State:
        path = self.folder / "state.json"
        try:
            stored = files.read_json(path)
        except FileNotFoundError:
            return State()
        except (ValueError, KeyError):
            raise NextspanError(
                f"{path} is damaged. Restore it, or delete it to start this project afresh; "
                "its labels are safe in Label Studio."
            ) from None
        stored["connection"] = Connection(**stored["connection"])
        return State(**{f.name: stored[f.name] for f in fields(State) if f.name in stored})

    def save(self, state: State) -> None:
        files.write_json(self.folder / "state.json", asdict(state))

    def start_afresh(self) -> None:
        """Set aside what belongs to an earlier project with the same id."""
        aside = self.folder / f"replaced-{int(time.time())}"
        aside.mkdir()
        for path in list(self.folder.iterdir()):
            if not path.name.startswith(("locks", "markers", "replaced-", "fault")):
                path.rename(aside / path.name)

    def model_folder(self, name: str) -> Path:
        return self.folder / "models" / name

    def add_model(self, state: State, tagger: Tagger) -> list[str]:
        """Save a tagger, and return the state's next list of models."""
        for path in (self.folder / "models").glob("*"):
            if path.name not in state.models:
                files.remove(path)
        name = f"{state.round + 1:06}-{uuid.uuid4().hex[:6]}"
        tagger.save(self.model_folder(name))
        return [*state.models, name][-_MODELS_KEPT:]

    def tagger(self, state: State) -> Tagger | None:
        """The newest tagger that is whole."""
        for name in reversed(state.models):
            with contextlib.suppress(DamagedModelError):
                return Tagger.load(self.model_folder(name))
        return None

    def record_round(self, record: Json) -> None:
        with (self.folder / "history.jsonl").open("a", encoding="utf-8") as file:
            # The leading line break ends a line that a crash left unfinished.
            file.write("\n" + json.dumps({"format": files.FORMAT, **record}))

    def history(self) -> list[Json]:
        path, records = self.folder / "history.jsonl", []
        for line in path.read_bytes().splitlines() if path.exists() else []:
            with contextlib.suppress(ValueError):
                records.append(json.loads(line))
        return records

    def fault(self, job: str) -> Json:
        """A job's last fault: `message`, `time`, and its `failures` in a row, 0 once mended."""
        stored = files.read_disposable(self.folder / f"fault-{job}.json")
        return stored or {"message": None, "time": 0, "failures": 0}

    def set_fault(self, job: str, fault: Json) -> None:
        """Written over a file of fixed size, so that a full disk can be reported."""
        path = self.folder / f"fault-{job}.json"
        path.touch()
        with path.open("r+b") as file:
            file.write(json.dumps({"format": files.FORMAT, **fault}).encode().ljust(_FAULT_BYTES))
            file.truncate()

    def note_mended(self, message: str) -> None:
        self.set_fault("mended", {"message": message, "time": time.time(), "failures": 0})


class Store:
    def __init__(self, root: Path):
        self.root = root

    def project(self, id: int) -> Project:
        return Project(self.root, id)

    def projects(self) -> list[Project]:
        names = (path.name for path in (self.root / "projects").glob("*"))
        return [self.project(id) for id in sorted(int(name) for name in names if name.isdecimal())]

    @cached_property
    def placeholder(self) -> str:
        """What `/setup` answers until we know our title. It shows which backend is ours."""
        path = self.root / "instance.json"
        with FileLock(self.root / "instance.lock"):
            if not path.exists():
                files.write_json(path, {"placeholder": f"nextspan-{uuid.uuid4().hex[:12]}"})
        return str(files.read_json(path)["placeholder"])
