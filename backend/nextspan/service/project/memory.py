"""What a process keeps of a project between jobs, however many projects there are."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from nextspan.service.project.folder import Project

Kept = TypeVar("Kept")

_KEPT: dict[Path, dict[object, Any]] = {}


def remembered(project: Project, make: Callable[[], Kept]) -> Kept:
    """The one that `make` made for this project."""
    if project.folder not in _KEPT:
        for gone in [folder for folder in _KEPT if not folder.exists()]:
            del _KEPT[gone]
    own = _KEPT.setdefault(project.folder, {})
    if make not in own:
        own[make] = make()
    return own[make]


def release(project: Project) -> None:
    _KEPT.pop(project.folder, None)
