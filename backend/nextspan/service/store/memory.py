"""What a process keeps of a project between jobs, however many projects there are."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from nextspan.service.store.folder import Project

Kept = TypeVar("Kept")

_KEPT: dict[Path, dict[str, Any]] = {}


def remembered(project: Project, name: str, make: Callable[[], Kept]) -> Kept:
    """The project's object of this name, which `make` makes the first time."""
    if project.folder not in _KEPT:
        for gone in [folder for folder in _KEPT if not folder.exists()]:
            del _KEPT[gone]
    own = _KEPT.setdefault(project.folder, {})
    if name not in own:
        own[name] = make()
    return own[name]


def release(project: Project) -> None:
    _KEPT.pop(project.folder, None)
