"""`nextspan export`: a project's tagger and its labelled data, as plain files."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from tqdm import tqdm

from nextspan import exported, files
from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.labelstudio.client import client_for
from nextspan.merging import record_of, summary
from nextspan.model.tagger import Tagger
from nextspan.runtime import pace
from nextspan.service.jobs import refine, reviewing, whole
from nextspan.service.jobs.sync import Sync
from nextspan.service.project import models
from nextspan.service.project.answers import Answers
from nextspan.service.project.folder import Project, Store
from nextspan.service.project.journal import Journal
from nextspan.service.project.material import Material, material_of
from nextspan.service.project.rows import open_ledger
from nextspan.service.project.sample import Sample
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings
from nextspan.text.writing import as_conll, beyond_tags

_MANIFEST = "export.json"
_ALWAYS = (exported.TAGGER, "labelled.jsonl", "train.conll", "test.conll")
_DOCBINS = ("train.spacy", "test.spacy")
_LEFT_OUT = {
    "copied": "{} tasks whose annotations were copied from predictions, with nobody looking",
    "unreadable_annotation": "{} tasks whose annotations have no span that can be read",
    "superseded": "{} annotations that a later one has replaced",
    "misplaced": "{} spans whose offsets disagree with their own text",
    "elsewhere": "{} spans of other tags or texts ({names})",
}


def export(
    settings: Settings,
    project_id: int,
    out: Path,
    *,
    everything: bool = False,
    model: Path | None = None,
) -> str:
    """Returns what was written, in words."""
    project = Store(settings.data_dir).project(project_id)
    link, progress = Link.of(project), Progress.of(project)
    if not (tagger := models.best(project, progress)):
        raise NextspanError(
            f"{settings.data_dir} has no tagger for project {project_id}. Label a task first, and "
            "run this with the NEXTSPAN_DATA_DIR of `nextspan serve`."
        )
    if model and not everything:
        raise NextspanError("--model labels the tasks that people did not, so it needs --all.")
    earlier = _claim(out, whole.FILES * everything)
    # `spacy convert` gives the same names, and its files are left as they are.
    docbins = [name for name in _DOCBINS if name in earlier or not (out / name).exists()]
    optional = [*docbins * bool(find_spec("spacy")), *whole.FILES * everything]
    if settings.label_studio_url:
        _catch_up(project, link, settings)
    with project.locked("refine", wait=-1):
        refine.run(project, settings, patient=True)
    material = material_of(project, link, settings)
    given, verdicts = dict(sorted(material.given.items())), material.verdicts
    labelled = material.exported
    drawn = Sample.of(project).test_split(labelled, link.settings.random_share)
    about = {"project": project_id, "round": progress.round, "learned": progress.learned}
    about |= {name: progress.sound[name] for name in ("round", "learned") if progress.collapsed}
    # The long part comes first, so that stopping it leaves an earlier export as it was.
    corpus = _whole(project, settings, tagger, material, out, model) if everything else None
    outdated = [name for name in earlier if name not in optional]
    for name in outdated:
        files.remove(out / name)
    files.write_json(out / _MANIFEST, {**about, "files": optional, "corpus": corpus})
    exported.save(tagger, out, {"config": link.xml, "labels_tag": link.settings.labels_tag})
    records = (
        {"id": id, "random": id in drawn, **record_of(each, verdicts.get(id))}
        for id, each in given.items()
    )
    _write(
        out / "labelled.jsonl", (json.dumps(each, ensure_ascii=False) + "\n" for each in records)
    )
    for name, random in (("train", False), ("test", True)):
        part = [each for id, each in labelled.items() if (id in drawn) == random]
        _write(out / f"{name}.conll", map(as_conll, part))
        if f"{name}.spacy" in optional:
            from nextspan.production.component import write_docbin

            write_docbin(out / f"{name}.spacy", part)
    said = [
        f"{out} has the tagger of round {about['round']}, and {len(labelled)} labelled tasks, "
        f"{len(drawn)} of them drawn at random."
    ]
    if corpus:
        said += _about_whole(corpus, offline=not settings.label_studio_url)
    if outdated:
        said.append(f"Removed, as parts of the earlier export: {', '.join(outdated)}.")
    if flattened := sum(map(beyond_tags, labelled.values())):
        said.append(
            f"{flattened:,} spans overlap another, so the .conll files and `tags` leave them out. "
            "`spans` in labelled.jsonl has them all."
        )
    merged = [summary(given, verdicts)] if material.is_team else []
    collapse = [progress.notices["collapse"]] if progress.collapsed else []
    return "\n".join([*said, *merged, *collapse, *_left_out(material.answers)])


def _claim(out: Path, wanted: Sequence[str]) -> list[str]:
    """Refuses to write over what is not ours. Returns an earlier export's optional files."""
    listed = files.read_disposable(out / _MANIFEST).get("files", [])
    earlier = [name for name in (*_DOCBINS, *whole.FILES) if name in listed]
    always = () if (out / _MANIFEST).exists() else _ALWAYS
    for name in (*always, *wanted):
        if name not in earlier and (out / name).exists():
            raise NextspanError(
                f"{out / name} exists, and is not from an export. Choose another --out."
            )
    return earlier


def _whole(
    project: Project,
    settings: Settings,
    tagger: Tagger,
    material: Material,
    out: Path,
    model: Path | None,
) -> Json:
    tag = None
    if model:
        from nextspan.production.partner import Partners

        tag = Partners(tagger, model).tag
    found = reviewing.of_the_corpus(project, settings, material, tagger)
    with tqdm(
        desc="Labelling", total=len(Journal.of(project).tasks), unit=" tasks", **pace()
    ) as bar:
        counts = whole.write(project, settings, tagger, material.exported, out, bar.update, tag)
    figures = {name: found.get(name) and round(found[name], 2) for name in ("f1", "low", "high")}
    return (
        {name: counts[name] for name in ("people", "model", "left_out")}
        | figures
        | {"with_model": bool(model)}
    )


def _about_whole(corpus: Json, *, offline: bool) -> Iterator[str]:
    people, model = corpus["people"], corpus["model"]
    yield f"corpus.jsonl has {people:,} tasks labelled by people, and {model:,} by the tagger."
    if corpus["f1"] is None:
        yield "Too few tasks are labelled to say how good it is."
    elif corpus["model"]:
        yield (
            "Taking people's labels as the truth, its F1 is about {f1:.1f} (90% interval "
            "{low:.1f} to {high:.1f})."
        ).format(**corpus) + " That is without what --model adds." * corpus["with_model"]
    if corpus["left_out"]:
        yield f"{corpus['left_out']:,} more are too long or cannot be read, and have no spans."
    if offline:
        yield "The tasks' other fields are missing, because LABEL_STUDIO_URL is not set."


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
