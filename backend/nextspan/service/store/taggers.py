"""A project's stored taggers: the last three, and the last sound one."""

import contextlib
import uuid
from collections.abc import Iterable
from dataclasses import asdict

from nextspan.core import Json, files
from nextspan.models.tagger import DamagedModelError, Tagger
from nextspan.service.store.folder import Project, names_in
from nextspan.service.store.round_state import RoundState

_KEPT = 3
_SOUND = "sound.json"


def add(project: Project, state: RoundState, tagger: Tagger) -> list[str]:
    """Save the next round's tagger, and return the next list of models."""
    wanted = {*state.models, state.sound and state.sound.model}
    for name in {*names_in(project.models)} - wanted:
        files.remove(project.models / name)
    name = f"{state.round + 1:06}-{uuid.uuid4().hex[:6]}"
    tagger.save(project.models / name)
    return [*state.models, name][-_KEPT:]


def load(project: Project, name: str) -> Tagger:
    return Tagger.load(project.models / name, project.store.cache)


def newest(project: Project, names: Iterable[str]) -> Tagger | None:
    """Load the last of these taggers that is not damaged."""
    for name in reversed([*names]):
        with contextlib.suppress(DamagedModelError):
            return load(project, name)
    return None


def mark_sound(project: Project, state: RoundState) -> None:
    """Note in its own folder which tagger is the last sound one, in case the state is lost."""
    if state.sound:
        mark = {"sound": asdict(state.sound), "labels_version": state.labels_version}
        files.write_json(project.models / state.sound.model / _SOUND, mark)


def state_from_folders(project: Project) -> Json:
    """The part of a lost `RoundState` that the stored taggers can tell."""
    names = sorted(name for name in names_in(project.models) if name[:6].isdecimal())
    marks = (files.read_disposable(project.models / name / _SOUND) for name in reversed(names))
    newest_mark = next(filter(None, marks), {})
    return newest_mark | {"models": names[-_KEPT:], "round": int(names[-1][:6]) if names else 0}


def stamp(project: Project, state: RoundState) -> list[int | None]:
    """A value that changes with the newest tagger's files, at far less cost than loading them."""
    folders = (project.models / name for name in state.models[-1:])
    return [files.stamp(folder / name) for folder in folders for name in sorted(names_in(folder))]
