"""The data folder's layout, which no other module knows, and its locks.

Every process meets the others here, so Redis never holds the only copy of anything.
"""

import contextlib
import os
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout

from nextspan import files


class Project:
    """Where each part of a project lies."""

    def __init__(self, store: "Store", id: int):
        self.store, self.id = store, id
        self.folder = folder = store.root / "projects" / str(id)
        self.link = folder / "connection.json"
        self.progress = folder / "state.json"
        self.journal, self.cursor = folder / "tasks.jsonl", folder / "cursor.json"
        self.ledger = folder / "ledger.json"
        self.sample, self.asked_draws = folder / "sample.json", folder / "asked.json"
        self.download, self.download_note = folder / "corpus.zip", folder / "corpus.json"
        self.unfinished_download = folder / "corpus.partial"
        self.foresight = folder / "foresight.json"
        self.review = folder / "review.json"
        self.verdicts, self.dismissed = folder / "verdicts.json", folder / "dismissed.json"
        self.terms = folder / "terms.json"
        self.imports = folder / "imports.json"
        self.upcoming = folder / "next.json"
        self.positive_set = folder / "positive.npz"
        self.counts = folder / "counts.json"
        self.models = folder / "models"
        self.markers = folder / "markers"
        self._backlog, self._locks = folder / "backlog", folder / "locks"

    def exists(self) -> bool:
        return self.folder.is_dir()

    def fault(self, kind: str) -> Path:
        return self.folder / f"fault-{kind}.json"

    def slice(self, name: str) -> Path:
        return self._backlog / f"{name}.json"

    def slices(self) -> list[str]:
        """The names of the slices of text that wait for the encoder."""
        return sorted(name[:-5] for name in names_in(self._backlog) if name.endswith(".json"))

    def locked(self, name: str, wait: float = 0) -> contextlib.AbstractContextManager[bool]:
        return _locked(self._locks / name, wait)

    def is_busy(self, name: str) -> bool:
        return _is_held(self._locks / name)

    def start_afresh(self) -> None:
        """Set aside what belongs to an earlier project with the same id."""
        aside = self.folder / f"replaced-{int(time.time())}"
        aside.mkdir()
        for path in list(self.folder.iterdir()):
            if not path.name.startswith(("locks", "markers", "replaced-", "fault")):
                path.rename(aside / path.name)

    def journals(self) -> list[Path]:
        """Its own, and those that were set aside."""
        return [self.journal, *self.folder.glob(f"replaced-*/{self.journal.name}")]

    def holds_texts(self) -> bool:
        return self.journal.exists() or any(self.folder.glob("replaced-*"))

    def remove(self) -> None:
        files.remove(self.folder)


@dataclass(frozen=True)
class Store:
    root: Path

    @cached_property
    def bell(self) -> Path:
        return self.root / "bell"

    @cached_property
    def importing(self) -> Path:
        return self.root / "importing"

    def make_private(self) -> None:
        """Keep other local users from the texts. A root that exists may have other uses too."""
        for name in ("projects", "cache"):
            files.make_private(self.root / name)

    def project(self, id: int) -> Project:
        return Project(self, id)

    def ids(self) -> list[int]:
        return sorted(int(name) for name in names_in(self.root / "projects") if name.isdecimal())

    def projects(self) -> list[Project]:
        return [self.project(id) for id in self.ids()]

    @cached_property
    def placeholder(self) -> str:
        """What `/setup` answers until we know our title. It shows which backend is ours."""
        path = self.root / "instance.json"
        self.make_private()
        with FileLock(self.root / "instance.lock"):
            if not path.exists():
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


def names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


@contextlib.contextmanager
def _locked(path: Path, wait: float) -> Iterator[bool]:
    """Whether we got the lock. The system frees it when its holder dies."""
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
