"""The data folder's layout, which no other module knows, and its locks.

Every process meets the others here, so Redis never holds the only copy of anything.
"""

import contextlib
import os
import re
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from nextspan.core import files
from nextspan.service.store.database import Database

T = TypeVar("T")
_remembered: dict[Path, dict[str, Any]] = {}


class Project:
    """A project's folder. One with a `suffix` is of an earlier project that had the same id."""

    def __init__(self, store: "Store", id: int, suffix: str = ""):
        self.store = store
        self.id = id
        self.folder = folder = store.folder / f"{id}{suffix}"
        self.db = Database(folder / "project.sqlite")
        self.models = folder / "models"
        self.fine_tuned = folder / "fine-tuned"
        self.download = folder / "corpus.zip"
        self.concepts = folder / "concepts"
        self.llm_answers = folder / "llm.json"
        self.schedule = folder / "schedule"
        self.outcomes = folder / "outcomes"
        self.unfinished_download = folder / "corpus.partial"
        self._locks = folder / "locks"

    def exists(self) -> bool:
        return self.folder.is_dir()

    def remembered(self, name: str, make: Callable[[], T]) -> T:
        """What this process keeps of the project under a name; `make` makes it the first time."""
        if self.folder not in _remembered:
            for gone in [folder for folder in _remembered if not folder.exists()]:
                del _remembered[gone]
        if name not in (of_project := _remembered.setdefault(self.folder, {})):
            of_project[name] = make()
        return of_project[name]

    def release_memory(self) -> None:
        _remembered.pop(self.folder, None)

    def locked(self, name: str, wait: float = 0) -> contextlib.AbstractContextManager[bool]:
        return _locked(self._locks / name, wait)

    def locks_of_parts(self, kind: str) -> list[str]:
        """The names of the locks that the parts of a job have ever had."""
        return sorted(name for name in names_in(self._locks) if name.startswith(f"{kind}-"))

    def is_busy(self, name: str) -> bool:
        return _is_held(self._locks / name)

    def set_aside(self, created: str) -> "Project":
        """Where the project of that creation time waits while another has its id."""
        return Project(self.store, self.id, f"-replaced-{files.digest(created)[:8]}")

    def earlier_projects(self) -> list["Project"]:
        folders = self.store.folder.glob(f"{self.id}-replaced-*")
        return [Project(self.store, self.id, p.name.removeprefix(str(self.id))) for p in folders]

    def damaged_files(self) -> list[Path]:
        return [*self.folder.glob("damaged-*")]

    def holds_texts(self) -> bool:
        return bool(self.db.revision("tasks") or self.earlier_projects() or self.damaged_files())


@dataclass(frozen=True)
class Store:
    """The projects of one Label Studio, in the data folder `root`."""

    root: Path
    name: str = "projects"

    @cached_property
    def folder(self) -> Path:
        return self.root / self.name

    @cached_property
    def cache(self) -> Path:
        return self.root / "cache"

    @cached_property
    def wake_up(self) -> Path:
        return self.root / "wake-up"

    @cached_property
    def importing(self) -> Path:
        return self.folder / "importing"

    @cached_property
    def unanswered(self) -> Path:
        return self.folder / "unanswered"

    def make_private(self) -> None:
        """Keep other local users from the texts. A root that exists may have other uses too."""
        for folder in (self.folder, self.cache):
            files.make_private(folder)

    def project(self, id: int) -> Project:
        return Project(self, id)

    def projects(self) -> list[Project]:
        return [*map(self.project, sorted(map(int, filter(str.isdecimal, names_in(self.folder)))))]

    @cached_property
    def placeholder(self) -> str:
        """What `/setup` answers until we know our title. It shows which backend is ours."""
        path = self.root / "instance.json"
        self.make_private()
        with FileLock(self.root / "instance.lock"):
            if not files.read_disposable(path):
                files.write_json(path, {"placeholder": f"nextspan-{uuid.uuid4().hex[:12]}"})
        return str(files.read_json(path)["placeholder"])

    @contextlib.contextmanager
    def attended(self) -> Iterator[None]:
        """Count as a worker meanwhile. Redis forgets its workers when it restarts."""
        for number in range(2**16):
            with _locked(self.root / "workers" / str(number), 0) as held:
                if held:
                    yield
                    return

    def workers(self) -> int:
        folder = self.root / "workers"
        return sum(_is_held(folder / name) for name in names_in(folder))


def stores_in(root: Path) -> list[Store]:
    names = (name for name in names_in(root) if re.fullmatch(r"projects(-[0-9a-f]{8})?", name))
    return [Store(root, name) for name in sorted(names)]


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


@contextlib.contextmanager
def _locked(path: Path, wait: float) -> Iterator[bool]:
    """Try to hold a file lock, and yield whether we do. The system frees it if we die."""
    lock = FileLock(path)
    with contextlib.suppress(Timeout):
        lock.acquire(wait, poll_interval=0.01)
    try:
        yield lock.is_locked
    finally:
        lock.release()


def _is_held(path: Path) -> bool:
    if not path.exists():
        return False
    with _locked(path, 0) as free:
        return not free
