"""`nextspan export`: a project's tagger and its labelled data, as plain files."""

import contextlib
import logging
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path

from tqdm import tqdm

from nextspan.core import Json, NextspanError, files, labels_in
from nextspan.core.labels import Examples
from nextspan.evaluation import settled_spans
from nextspan.formats.output_folder import Output
from nextspan.formats.writing import as_conll, beyond_tags, names_in_tags, within_words
from nextspan.labelstudio import LabelStudioError
from nextspan.models.export import TAGGER, save_tagger
from nextspan.runtime import pace
from nextspan.service.commands.labelled_lines import record_of, summary
from nextspan.service.jobs import corpus_export, notices
from nextspan.service.jobs.snapshot import Snapshot
from nextspan.service.store import (
    ProjectData,
    ProjectRecord,
    RoundState,
    Sample,
    Store,
    Task,
    recovery,
    studios,
)
from nextspan.settings import Settings

log = logging.getLogger(__name__)

_FIGURES = ("f1", "low", "high")
_ALWAYS = (TAGGER, "labelled.jsonl", "train.conll", "test.conll")
_OUTPUT = Output("an export", "export.json", ("project", "round"), _ALWAYS)
_DOCBINS = ("train.spacy", "test.spacy")
_LEFT_OUT = {
    "copied": "{} tasks whose annotations were copied from predictions, with nobody looking",
    "unreadable_annotation": "{} tasks whose annotations have no span that can be read",
    "textless": "{} labelled tasks that are too long or cannot be read",
    "replaced_text": "{} tasks that were given another text after they were labelled",
    "superseded": "{} annotations that a later one has replaced",
    "misplaced": "{} spans whose offsets disagree with their own text",
    "unlabelled": "{} regions without a label",
    "elsewhere": "{} spans of other tags or texts ({names})",
    "lost_passage": "{} labelled passages whose words are no longer in any document",
    "superseded_passage": "{} labelled passages of documents that were also labelled whole",
}


@contextlib.contextmanager
def writable(settings: Settings, project_id: int) -> Iterator[Settings]:
    """The settings, or for a read-only data folder, those of a temporary copy of the project."""
    source = studios.project_for(settings, project_id)
    if os.access(source.folder, os.W_OK) or not source.exists():
        yield settings
        return
    with tempfile.TemporaryDirectory() as root:
        # Its database may need a journal rolled back or an upgrade, so only the copy is opened.
        record = files.read_disposable(source.db.backup / "project.json")
        ids = project_id, record.get("passage_project"), record.get("documents_project")
        for own in map(source.store.project, filter(None, ids)):
            for path in filter(Path.is_file, own.folder.rglob("*")):
                target = Store(Path(root)).project(own.id).folder / path.relative_to(own.folder)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)
        yield settings.model_copy(update={"data_dir": Path(root)})


def export(
    settings: Settings,
    project_id: int,
    out: Path,
    *,
    everything: bool = False,
    model: Path | None = None,
) -> str:
    """Write a project's export. Returns what was written, in words."""
    recovery.repair(project := studios.project_for(settings, project_id))
    if not ProjectRecord.of(project).xml or not RoundState.of(project).models:
        raise NextspanError(
            f"{settings.data_dir} has no tagger for project {project_id}. Label a task first, and "
            "run this with the NEXTSPAN_DATA_DIR of `nextspan serve`."
        )
    if model and not everything:
        raise NextspanError("--model labels the tasks that people did not, so it needs --all.")
    _OUTPUT.check(out, corpus_export.FILES * everything)
    earlier = _OUTPUT.earlier(out)
    # `spacy convert` gives the same names, and its files are left as they are.
    docbins = [name for name in _DOCBINS if name in earlier or not (out / name).exists()]
    optional = [*docbins * bool(find_spec("spacy")), *corpus_export.FILES * everything]
    try:
        snapshot = Snapshot(project, settings)
    except LabelStudioError as error:
        raise NextspanError(
            f"{error} To export what the last round read, unset LABEL_STUDIO_URL."
        ) from None
    record, state, data = snapshot.record, snapshot.state, snapshot.data
    is_sound_one = state.collapsed and not snapshot.needs_retraining
    learned = len(data.labelled) if snapshot.needs_retraining else state.learned
    about = {"project": project_id, "round": state.round, "learned": learned}
    about |= {name: state.sound[name] for name in ("round", "learned") if is_sound_one}
    drawn = Sample.of(project).test_split(data, record.settings.random_share)
    completed = {
        id: each.with_spans([*settled_spans(each), *snapshot.filled.get(id, ())])
        for id, each in data.exported.items()
    }
    names = names_in_tags({*record.config.labels, *labels_in(data.given.values())})
    with _OUTPUT.replacing(out) as new:
        corpus = _whole(snapshot, new, model) if everything else None
        manifest = {**about, "files": optional, "corpus": corpus}
        files.write_json(new / _OUTPUT.manifest, manifest)
        save_tagger(snapshot.tagger, new, record.how_to_read)
        records = (
            {"id": id, "random": id in drawn}
            | _source_of(data.tasks[id])
            | record_of(
                each, data.aggregated.get(id), names, data.fact_types, snapshot.filled.get(id, ())
            )
            for id, each in sorted(data.given.items())
        )
        files.write_text(new / "labelled.jsonl", (files.json_line(each) + "\n" for each in records))
        for name, random in (("train", False), ("test", True)):
            part = [each for id, each in completed.items() if (id in drawn) == random]
            files.write_text(new / f"{name}.conll", (as_conll(each, names) for each in part))
            if f"{name}.spacy" in optional:
                from nextspan.models.spacy_component import write_docbin

                write_docbin(new / f"{name}.spacy", part)
    if corpus:
        log.info("%s has the corpus. Its F1 is being worked out.", out)
        figures = {name: value for name, value in snapshot.figures().items() if name in _FIGURES}
        rounded = {name: round(value, 2) for name, value in figures.items()}
        files.write_json(out / _OUTPUT.manifest, manifest | {"corpus": corpus | rounded})
        corpus |= figures
    units = "passages or documents" if data.passages else "tasks"
    tagger = f"the tagger of round {about['round']}"
    said = [
        f"{out} has {'a tagger for the new config' if snapshot.needs_retraining else tagger}, and "
        f"{len(completed)} labelled {units}, {len(drawn)} of them drawn at random."
    ]
    if corpus:
        said += _about_whole(corpus, offline=not settings.label_studio_url)
    if corpus and data.fact_types:
        layers = ", ".join(each.title for each in data.fact_types)
        said.append(
            f"spans.csv and relations.csv have it as tables, with {layers}. An F1 here is of spans."
        )
    gone = {*earlier} - {*optional}
    if outdated := [name for name in (*_DOCBINS, *corpus_export.FILES) if name in gone]:
        said.append(f"Removed, as parts of the earlier export: {', '.join(outdated)}.")
    said += _about_tags(completed, snapshot, names)
    said += [summary(data.given, data.aggregated)] if data.is_team else []
    said += [state.notices["collapse"]] if is_sound_one else []
    said += filter(None, [notices.question(project_id, data.answers)])
    return "\n".join([*said, *_left_out(data)])


def _source_of(task: Task) -> Json:
    return {"document": task.source.task, "start": task.source.start} if task.source else {}


def _whole(snapshot: Snapshot, out: Path, model: Path | None) -> Json:
    ensemble = None
    if model:
        from nextspan.models.finetuning.ensemble import Ensemble

        ensemble = Ensemble(snapshot.tagger, model)
    total = len(snapshot.table.tasks)
    with tqdm(desc="Labelling", total=total, unit=" tasks", **pace()) as bar:
        counts = corpus_export.write(snapshot, out, bar.update, ensemble)
    tasks = {name: counts[name] for name in ("people", "both", "model", "left_out")}
    about = {"with_model": bool(model), "undecided_labels": snapshot.undecided_labels}
    return tasks | dict.fromkeys(_FIGURES) | about


def _about_tags(completed: Examples, snapshot: Snapshot, names: Mapping[str, str]) -> Iterator[str]:
    """Where the files of tokens and tags differ from what people marked."""
    if filled := sum(map(len, snapshot.filled.values())):
        yield (
            f"Where a task predates a label or leaves a place open, the tagger added {filled:,} "
            "spans. The .conll files and `tags` have them, and labelled.jsonl lists them as "
            "`filled`."
        )
    if flattened := sum(map(beyond_tags, completed.values())):
        yield (
            f"{flattened:,} spans overlap another, so the .conll files and `tags` leave them out. "
            "`spans` in labelled.jsonl has them all."
        )
    if inside := sum(map(within_words, completed.values())):
        yield (
            f"{inside:,} spans begin or end inside a word, so the .conll and .spacy files and "
            "`tokens` split the word there. Another tool's tokenizer may not."
        )
    for label, name in names.items():
        if name != "_".join(label.split()):
            yield f"In tags, {label!r} is spelt {name}, to tell it from another label."


def _about_whole(corpus: Json, *, offline: bool) -> Iterator[str]:
    kinds = {
        "people": "labelled by people",
        "both": "labelled by both people and the tagger, where each span says whose it is",
        "model": "labelled by the tagger",
    }
    parts = [f"{corpus[name]:,} {kind}" for name, kind in kinds.items() if corpus[name]]
    yield f"corpus.jsonl has {sum(map(corpus.__getitem__, kinds)):,} tasks: {'; '.join(parts)}."
    if corpus["undecided_labels"]:
        yield corpus_export.lacking(corpus["undecided_labels"])
    if corpus["f1"] is None:
        yield "Too few tasks are fully labelled, with the config's labels, to say how good it is."
    elif corpus["f1"] < 100 or corpus["model"]:
        f1 = min(corpus["f1"], 99.9)  # an estimate is never rounded up to 100
        interval = f"90% interval {corpus['low']:.1f} to {corpus['high']:.1f}"
        said = f"Taking people's labels as the truth, its F1 is about {f1:.1f} ({interval})."
        yield f"{said} That is without what --model adds." if corpus["with_model"] else said
    if corpus["left_out"]:
        yield (
            f"{corpus['left_out']:,} more are too long or cannot be read. They have no spans, and "
            "the F1 leaves them out."
        )
    if offline:
        yield "The tasks' other fields are missing, because LABEL_STUDIO_URL is not set."


def _left_out(data: ProjectData) -> list[str]:
    answers = data.answers
    names = ", ".join(sorted({name for each in answers.annotations for name in each.elsewhere}))
    counts = answers.counts + Counter(superseded=answers.superseded, textless=len(answers.textless))
    for kind in ("lost", "superseded") if data.passages else ():
        tasks = getattr(data.passages, kind)
        counts[f"{kind}_passage"] = sum(any(not a.skip for a in t.annotations) for t in tasks)
    parts = [text.format(counts[k], names=names) for k, text in _LEFT_OUT.items() if counts[k]]
    where = "They are in Label Studio, and all but the copies in the label-studio.json of --all."
    return [f"Left out of the spans: {'; '.join(parts)}. {where}"] * bool(parts)
