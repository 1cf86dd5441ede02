"""A command's output folder: replaced whole or not at all, and never over the user's own files."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from nextspan.core import NextspanError, files

_SCRATCH = ".nextspan.partial"


class Output(NamedTuple):
    """What one command writes. Its manifest shows that a folder holds an earlier output."""

    what: str  # for messages, as in "an export"
    manifest: str
    keys: Collection[str]  # that its manifest has in every format
    always: Collection[str] = ()  # its files, besides those that the manifest lists as `files`

    def earlier(self, out: Path) -> list[str]:
        """The names in the folder that an earlier run wrote."""
        self._finish(out)
        return self._listed(out)

    def _listed(self, out: Path) -> list[str]:
        stored = files.read_disposable(out / self.manifest) if out.is_dir() else {}
        if not stored.keys() >= {*self.keys}:
            return []
        listed = (Path(str(name)).name for name in stored.get("files", []))
        return [*(name for name in listed if name not in ("", "..")), *self.always, self.manifest]

    def check(self, out: Path, names: Collection[str]) -> None:
        """Refuse to write over anything that an earlier run did not write."""
        for name in sorted({*names, *self.always, self.manifest} - {*self.earlier(out)}):
            if (out / name).exists():
                raise NextspanError(
                    f"{out / name} exists, and is not from {self.what}. Choose another --out."
                )

    @contextlib.contextmanager
    def replacing(self, out: Path) -> Iterator[Path]:
        """Lend an empty folder. Once the block has filled it, its files replace the earlier."""
        scratch = out / _SCRATCH
        scratch.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(scratch / "lock").acquire(timeout=0)
        except Timeout:
            raise NextspanError(f"Another command is writing to {out}. Wait for it.") from None
        with lock:
            files.remove(new := scratch / "new")
            files.remove_abandoned(out)
            try:
                new.mkdir()
                yield new
                self.check(out, [path.name for path in new.iterdir()])
                files.flush(*new.rglob("*"), new)
                new.rename(scratch / self.manifest)
            finally:
                self._finish(out)
                files.remove(scratch)

    def _finish(self, out: Path) -> None:
        """Move a complete output into place. If this is cut short, the next run does the rest.

        The old manifest goes first and the new one comes last, so a mixed folder has none.
        """
        ready = out / _SCRATCH / self.manifest
        old = out / _SCRATCH / "old"
        if not (ready / self.manifest).exists():
            return
        old.mkdir(exist_ok=True)
        if (out / self.manifest).exists():
            (out / self.manifest).rename(old / self.manifest)
        new = sorted((path.name for path in ready.iterdir()), key=self.manifest.__eq__)
        if not (old / _SCRATCH).exists():
            for name in (
                listed_name for listed_name in self._listed(old) if (out / listed_name).exists()
            ):
                (out / name).rename(old / name)
            (old / _SCRATCH).touch()  # from here on, what is in the folder is new
        for name in new:
            (ready / name).rename(out / name)
        files.remove(old)
