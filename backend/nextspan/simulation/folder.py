"""A simulation's folder, which only the same simulation may resume."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from nextspan.core import Example, Json, NextspanError, files

ABOUT = "runs/simulation.json"


def described(*parts: Sequence[Example]) -> object:
    """What identifies a pool and a test set, for a digest."""
    return [[(e.document.key, e.document.pos, e.spans) for e in part] for part in parts]


def stored_digests(out: Path) -> Json:
    return files.read_json(out / ABOUT) if (out / ABOUT).exists() else {}


def claim(out: Path, inputs: Mapping[str, object]) -> None:
    """Record a simulation's inputs in its folder, or refuse a folder that has other ones."""
    stored = stored_digests(out)
    digests = {name: files.digest(value) for name, value in inputs.items()}
    changed = [name for name, digest in digests.items() if stored.get(name, digest) != digest]
    if changed:
        raise NextspanError(
            f"{out} holds a simulation with another {changed[0]}. "
            "Choose a new --out folder, or delete that one."
        )
    if not stored:
        files.write_json(out / ABOUT, digests)
