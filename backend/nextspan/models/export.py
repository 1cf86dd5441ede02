"""The tagger inside an export's folder, with a copy of its encoder if that is a local one."""

import shutil
from dataclasses import replace
from pathlib import Path

from nextspan.core import Json, NextspanError, files
from nextspan.models.tagger import Tagger

TAGGER = "tagger"
_ENCODER = "encoder"
_PROJECT = "project.json"


def read_tagger(folder: Path) -> Tagger:
    """Load the tagger of an export, or from that export's folder `tagger` alone."""
    path = own_folder(folder)
    if not path.is_dir():
        raise NextspanError(f"{folder} holds no exported tagger. Write one with `nextspan export`.")
    tagger = Tagger.load(path)
    encoder = path.absolute() / _ENCODER
    return _with_encoder(tagger, str(encoder)) if encoder.is_dir() else tagger


def save_tagger(tagger: Tagger, folder: Path, project: Json | None = None) -> None:
    """Write a tagger into an export. A local encoder is copied in, for use on another machine.

    `project` says how its tasks are read, for `nextspan tag`.
    """
    encoding = tagger.spec.encoding
    tagger = tagger.alone
    with files.publishing(folder / TAGGER) as scratch:
        if encoding and Path(encoding.encoder).is_dir():
            _with_encoder(tagger, _ENCODER).save(scratch, whole=True)
            shutil.copytree(encoding.encoder, scratch / _ENCODER)
        else:
            replace(tagger, spec=tagger.spec.pinned()).save(scratch, whole=True)
        files.write_json(scratch / _PROJECT, project or {})
        files.remove(folder / TAGGER)


def project_of(folder: Path) -> Json:
    return files.read_disposable(own_folder(folder) / _PROJECT)


def own_folder(folder: Path) -> Path:
    """The tagger's folder, given that or its export's."""
    return folder if (folder / "tagger.json").exists() else folder / TAGGER


def _with_encoder(tagger: Tagger, encoder: str) -> Tagger:
    encoding = tagger.spec.encoding and replace(tagger.spec.encoding, encoder=encoder)
    return replace(tagger, spec=replace(tagger.spec, encoding=encoding))
