"""`nextspan export`: a project's tagger and its labelled data, as plain files."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from nextspan import exported, files
from nextspan.errors import NextspanError
from nextspan.evidence import consensus
from nextspan.labelstudio.client import client_for
from nextspan.merging import record_of, summary
from nextspan.service.jobs import refine
from nextspan.service.jobs.sync import Sync
from nextspan.service.project import models
from nextspan.service.project.answers import Answers
from nextspan.service.project.folder import Project, Store
from nextspan.service.project.material import material_of
from nextspan.service.project.rows import open_ledger
from nextspan.service.project.sample import Sample
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings
from nextspan.text.writing import as_conll

_MANIFEST = "export.json"
_LEFT_OUT = {
    "copied": "{} tasks whose annotations were copied from predictions, with nobody looking",
    "unreadable_annotation": "{} tasks whose annotations have no span that can be read",
    "superseded": "{} annotations that a later one has replaced",
    "misplaced": "{} spans whose offsets disagree with their own text",
    "elsewhere": "{} spans of other tags or texts ({names})",
}


def export(settings: Settings, project_id: int, out: Path) -> str:
    """Returns what was written, in words."""
    project = Store(settings.data_dir).project(project_id)
    link, progress = Link.of(project), Progress.of(project)
    newest = {"round": progress.round, "learned": progress.learned}
    sound = models.newest(project, [progress.sound["model"]] if progress.collapsed else [])
    if not (tagger := sound or models.newest(project, progress.models)):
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
        _catch_up(project, link, settings)
    with project.locked("refine", wait=-1):
        refine.run(project, settings, patient=True)
    material = material_of(project, link, settings)
    given, verdicts = dict(sorted(material.given.items())), material.verdicts
    labelled = {id: consensus.exported(each, verdicts.get(id)) for id, each in given.items()}
    drawn = Sample.of(project).test_split(labelled, link.settings.random_share)
    about = {name: progress.sound[name] for name in newest} if sound else newest
    files.write_json(out / _MANIFEST, {"project": project_id, **about})
    exported.save(tagger, out)
    records = (
        {"id": id, "random": id in drawn, **record_of(each, verdicts.get(id))}
        for id, each in given.items()
    )
    _write(
        out / "labelled.jsonl", (json.dumps(each, ensure_ascii=False) + "\n" for each in records)
    )
    for name, random in (("train.conll", False), ("test.conll", True)):
        _write(out / name, (as_conll(e) for id, e in labelled.items() if (id in drawn) == random))
    written = (
        f"{out} has the tagger of round {about['round']}, and {len(labelled)} labelled tasks, "
        f"{len(drawn)} of them drawn at random."
    )
    merged = [summary(given, verdicts)] if material.is_team else []
    collapse = [progress.notices["collapse"]] if sound else []
    return "\n".join([written, *merged, *collapse, *_left_out(material.answers)])


def _left_out(answers: Answers) -> list[str]:
    names = ", ".join(
        sorted({name for own in answers.heard.values() for each in own for name in each.elsewhere})
    )
    counts = answers.counts + Counter(superseded=answers.superseded)
    parts = [text.format(counts[k], names=names) for k, text in _LEFT_OUT.items() if counts[k]]
    return [f"Left out, and only in Label Studio's own export: {'; '.join(parts)}."] * bool(parts)


def _catch_up(project: Project, link: Link, settings: Settings) -> None:
    """Labels made since the last round belong in the data too."""
    try:
        record = client_for(settings).project(project.id)
        if record["created_at"] != link.created:
            raise NextspanError(f"Project {project.id} is not the one that nextspan served.")
        with project.locked("round", wait=-1), open_ledger(project, link) as ledger:
            sync = Sync(project, link, ledger, settings)
            sync.distrust()
            while not sync.run(record):
                pass
    except NextspanError as error:
        raise NextspanError(
            f"{error} To export what the last round read, unset LABEL_STUDIO_URL."
        ) from None


def _write(path: Path, pieces: Iterable[str]) -> None:
    with files.publishing(path) as scratch:
        scratch.write_text("".join(pieces), "utf-8", "replace", newline="\n")
