"""Stored files: published whole or not at all, and each with a format version."""

import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

from nextspan.errors import NextspanError

FORMAT = 6
Json = dict[str, Any]
_SCRATCH = re.compile(r"\.[0-9a-f]{32}\.partial")
_ABANDONED_SECONDS = 600
# JSON may hold these raw, but `str.splitlines` and some editors end a line at them.
_LINE_ENDS = {ord(sign): f"\\u{ord(sign):04x}" for sign in "\x85\u2028\u2029"}


class NewerFormatError(NextspanError):
    """Raised for a file that a later release wrote, which this one must leave alone."""


@contextmanager
def publishing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Lend a scratch name for a file or folder, and rename it to `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        flush(*[*scratch.rglob("*"), scratch] * durable)
        scratch.replace(path)
        flush(*[path.parent] * durable)
    finally:
        remove(scratch)


def flush(*paths: Path) -> None:
    """Write files or folders to the disk, so that a power cut cannot leave a new name empty."""
    for path in paths if os.name == "posix" else ():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove_abandoned(folder: Path) -> None:
    """Remove what `publishing` left in a folder when its process was killed."""
    for path in folder.glob(".*.partial"):
        with suppress(FileNotFoundError):
            is_old = path.stat().st_mtime < time.time() - _ABANDONED_SECONDS
            if is_old and _SCRATCH.fullmatch(path.name):
                remove(path)


def make_private(folder: Path) -> None:
    """Create a folder of ours that no other local user can read, or close one that they can."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.stat().st_mode & 0o007:
        with suppress(PermissionError):  # it is another user's, who has shared it
            folder.chmod(0o700)


def json_line(value: Any) -> str:
    """One line of JSON for people and other programs, in which any text stays readable."""
    line = json.dumps(value, ensure_ascii=False).translate(_LINE_ENDS)
    return line.encode("utf-8", "backslashreplace").decode()  # half of an emoji stays escaped


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, pieces: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(pieces)


def write_json(path: Path, content: Mapping[str, Any], *, durable: bool = True) -> None:
    with publishing(path, durable=durable) as scratch:
        scratch.write_text(json.dumps({"format": FORMAT, **content}), "utf-8")


def read_json(path: Path) -> Json:
    """A file's content, without its format version. Raises `ValueError` if it is damaged."""
    content = json.loads(path.read_bytes())
    if not isinstance(content, dict) or not isinstance(version := content.pop("format", None), int):
        raise ValueError("no format version")
    check_format(version, path)
    return content


def check_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise NewerFormatError(
            f"{path} has format {version}, and this nextspan reads up to {FORMAT}. "
            "Upgrade nextspan."
        )


def read_disposable(path: Path) -> Json:
    """Read a JSON file that can be made again: empty if it is missing or damaged."""
    try:
        return read_json(path)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}


def stamp(path: Path) -> int | None:
    """A number that changes whenever the file does; `None` if it is missing."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime_ns + status.st_size


def digest(*parts: object) -> str:
    """A hash of JSON-like content that is the same in every process."""
    content = json.dumps(parts, sort_keys=True, default=str)
    return blake2b(content.encode(), digest_size=12).hexdigest()
