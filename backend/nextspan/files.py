"""Stored files: published whole or not at all, and each with a format version."""

import json
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import Any

from nextspan.errors import NextspanError

FORMAT = 3
Json = dict[str, Any]


class NewerFormatError(NextspanError):
    """A file that a later release wrote, and that this one must leave alone."""


@contextmanager
def publishing(path: Path) -> Iterator[Path]:
    """Lend a scratch name for a file or folder, and rename it to `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        remove(scratch)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with publishing(path) as scratch:
        scratch.write_text(json.dumps({"format": FORMAT, **content}), "utf-8")


def read_json(path: Path) -> Json:
    return read_versioned(path)[1]


def read_versioned(path: Path) -> tuple[int, Json]:
    """Raises `ValueError` if the file is damaged."""
    return parse_versioned(path.read_bytes(), path)


def parse_versioned(text: bytes, path: Path) -> tuple[int, Json]:
    content = json.loads(text)
    if not isinstance(content, dict) or not isinstance(version := content.pop("format", None), int):
        raise ValueError("no format version")
    if version > FORMAT:
        raise NewerFormatError(
            f"{path} has format {version}, and this nextspan reads up to {FORMAT}. "
            "Upgrade nextspan."
        )
    return version, content


def read_disposable(path: Path) -> Json:
    """A file that will be written again: empty if it is missing or damaged."""
    try:
        return read_json(path)
    except (FileNotFoundError, ValueError):
        return {}


def stamp(path: Path) -> int | None:
    """Changes whenever the file does."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime_ns + status.st_size


def digest(*parts: object) -> str:
    """A name for JSON-like content that is the same in every process."""
    content = json.dumps(parts, sort_keys=True, default=str)
    return blake2b(content.encode(), digest_size=12).hexdigest()
