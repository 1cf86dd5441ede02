"""`nextspan export`: a project's tagger and its labelled data, as plain files."""

import json
from collections.abc import Iterable
from pathlib import Path

from nextspan import exported, files
from nextspan.errors import NextspanError
from nextspan.labelstudio.client import LabelStudio
from nextspan.service.project.folder import Project, State, Store
from nextspan.service.project.material import material_of
from nextspan.service.project.mirror import mirror_of
from nextspan.service.project.sample import Sample
from nextspan.settings import Settings
from nextspan.text.writing import as_conll, as_record

_MANIFEST = "export.json"


def export(settings: Settings, project_id: int, out: Path) -> str:
    """Returns what was written, in words."""
    project = Store(settings.data_dir).project(project_id)
    state = project.state()
    if not (tagger := project.tagger(state)):
        raise NextspanError(
            f"{settings.data_dir} has no tagger for project {project_id}. Label a task first, and "
            "run this with the NEXTSPAN_DATA_DIR of `nextspan serve`."
        )
    ours = (exported.TAGGER, "labelled.jsonl", "train.conll", "test.conll")
    if not (out / _MANIFEST).exists() and (taken := [n for n in ours if (out / n).exists()]):
        raise NextspanError(
            f"{out / taken[0]} exists, and is not from an export. Choose another --out."
        )
    if settings.label_studio_url:
        _catch_up(project, state, settings)
    labelled = dict(sorted(material_of(project, state, settings).labelled.items()))
    drawn = set(Sample.of(project).drawn) & labelled.keys()
    about = {"project": project_id, "round": state.round, "learned": state.learned}
    files.write_json(out / _MANIFEST, about)
    exported.save(tagger, out)
    records = (
        {"id": id, "random": id in drawn, **as_record(each)} for id, each in labelled.items()
    )
    _write(
        out / "labelled.jsonl", (json.dumps(each, ensure_ascii=False) + "\n" for each in records)
    )
    for name, random in (("train.conll", False), ("test.conll", True)):
        _write(out / name, (as_conll(e) for id, e in labelled.items() if (id in drawn) == random))
    return (
        f"{out} has the tagger of round {state.round}, and {len(labelled)} labelled tasks, "
        f"{len(drawn)} of them drawn at random."
    )


def _catch_up(project: Project, state: State, settings: Settings) -> None:
    """Labels made since the last round belong in the data too."""
    client = LabelStudio(settings.label_studio_url, settings.label_studio_api_key)
    try:
        record = client.project(project.id)
        if record["created_at"] != state.created:
            raise NextspanError(f"Project {project.id} is not the one that nextspan served.")
        with project.locked("round", wait=-1):
            mirror = mirror_of(project.folder)
            while not mirror.sync(client, record, state.config, settings.max_task_characters):
                pass
    except NextspanError as error:
        raise NextspanError(
            f"{error} To export what the last round read, unset LABEL_STUDIO_URL."
        ) from None


def _write(path: Path, pieces: Iterable[str]) -> None:
    with files.publishing(path) as scratch:
        scratch.write_text("".join(pieces), "utf-8", "replace", newline="\n")
