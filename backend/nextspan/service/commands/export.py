"""`nextspan export`: a project's tagger and its labelled data, as plain files."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tqdm import tqdm

from nextspan.core import Json, NextspanError, files
from nextspan.core.labels import Examples
from nextspan.formats.output_folder import Output
from nextspan.formats.writing import beyond_tags, within_words
from nextspan.inference import marked
from nextspan.inference.thresholds import Thresholds, in_words, shortfall
from nextspan.labelstudio import LabelStudioError
from nextspan.models import Tagger
from nextspan.models.export import TAGGER, save_tagger
from nextspan.models.fine_tuned import FineTuned
from nextspan.runtime import pace
from nextspan.service.context import Context
from nextspan.service.data.project_data import ProjectData
from nextspan.service.export import corpus as corpus_export
from nextspan.service.export import data_sheet
from nextspan.service.export.labelled import LabelledItems
from nextspan.service.export.labelled_lines import summary
from nextspan.service.export.snapshot import Snapshot
from nextspan.service.round import notices
from nextspan.service.store import ProjectRecord, RoundState, Task, recovery, studios
from nextspan.settings import Settings

log = logging.getLogger(__name__)

_FIGURES = (
    "f1",
    "low",
    "high",
    "by_overlap",
    "peoples_part",
    "taggers_part",
    "is_audited",
    "recall",
)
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
    "visited": "what people left unchanged in {} documents that they submitted beside the passages",
    "lost_passage": "{} labelled passages or readings whose words are no longer in any document",
    "superseded_passage": "{} labelled passages of documents that were also labelled whole",
}


def export(
    settings: Settings,
    project_id: int,
    out: Path,
    *,
    everything: bool = False,
    model: Path | None = None,
) -> str:
    """Write a project's export. Returns what was written, in words."""
    project = studios.project_for(settings, project_id)
    recovery.repair(project)
    if not ProjectRecord.of(project).xml or not RoundState.of(project).models:
        raise NextspanError(
            f"{settings.data_dir} has no tagger for project {project_id}. Label a task first, and "
            "run this with the NEXTSPAN_DATA_DIR of `nextspan serve`."
        )
    if model and not everything:
        raise NextspanError("--model labels the tasks that people did not, so it needs --all.")
    corpus_files: tuple[str, ...] = ()
    if everything:
        corpus_files = (*corpus_export.file_names(Context(project, settings)), marked.FOLDER)
    _OUTPUT.check(out, corpus_files)
    earlier = _OUTPUT.earlier(out)
    # `spacy convert` gives the same names, and its files are left as they are.
    docbins = [name for name in _DOCBINS if name in earlier or not (out / name).exists()]
    optional = [*(docbins if find_spec("spacy") else ()), *corpus_files]
    try:
        snapshot = Snapshot(project, settings)
    except LabelStudioError as error:
        raise NextspanError(
            f"{error} To export what the last round read, unset LABEL_STUDIO_URL."
        ) from None

    data = snapshot.data
    labelled = LabelledItems(snapshot)
    manifest = {"project": project_id, **_origin_of_tagger(snapshot), "files": optional}
    manifest["labels_without_examples"] = data.labels_without_examples
    with _OUTPUT.replacing(out) as new:
        corpus = _whole(snapshot, new, model) if everything else None
        files.write_json(new / _OUTPUT.manifest, manifest | {"corpus": corpus})
        save_tagger(snapshot.tagger, new, snapshot.record.how_to_read)
        # The estimate is added below. Should that be cut short, `redact` still knows the rest.
        Thresholds(None, snapshot.targets.recall, snapshot.undecided_labels).write(new / TAGGER)
        labelled.write(new, docbins=optional)
        if corpus:
            data_sheet.write(snapshot, new, corpus, None)
    if corpus:
        log.info("%s has the corpus. Its F1 is being worked out.", out)
        figures = snapshot.figures()
        data_sheet.write(snapshot, out, corpus, figures)
        snapshot.corpus_thresholds().write(out / marked.FOLDER)
        if figures.f1 is not None:
            corpus |= {name: value for name, value in asdict(figures).items() if name in _FIGURES}
            files.write_json(out / _OUTPUT.manifest, manifest | {"corpus": _rounded(corpus)})
    snapshot.tagger_thresholds().write(out / TAGGER)
    snapshot.outlook().write(out / TAGGER)

    tagger = f"the tagger of round {manifest['round']}"
    if snapshot.needs_retraining:
        tagger = "a tagger for the new config"
    units = {"passage": "passages or documents", "task": "tasks"}[snapshot.record.item_name]
    lines = [
        f"{out} has {tagger}, and {len(labelled.completed)} labelled {units}, "
        f"{len(labelled.test_split)} of them in the test split."
    ]
    if data.labels_without_examples:
        lines.append(corpus_export.without_examples(data.labels_without_examples))
    if corpus:
        lines += _about_whole(corpus, offline=not settings.label_studio_url)
    if corpus and snapshot.targets.recall:
        lines += _about_recall(snapshot, snapshot.targets.recall)
    if corpus and data.fact_types:
        layers = ", ".join(type.title for type in data.fact_types)
        lines.append(f"The tables have {layers} too. An F1 here is of spans.")
    removable = (*_DOCBINS, *corpus_export.ALL_FILES)
    if removed := [name for name in removable if name in earlier and name not in optional]:
        lines.append(f"Removed, as parts of the earlier export: {', '.join(removed)}.")
    lines += _about_tags(labelled.completed, snapshot, labelled.names)
    if data.is_team:
        lines.append(summary(data.given, data.aggregated))
    if snapshot.state.collapse and not snapshot.needs_retraining:
        lines.append(snapshot.state.collapse)
    lines += filter(None, [notices.question(project_id, data.answers), _left_out(data)])
    return "\n".join(lines)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: inner if name == "threshold" else _rounded(inner) for name, inner in value.items()
        }
    return round(value, 2) if isinstance(value, float) else value


def _origin_of_tagger(snapshot: Snapshot) -> Json:
    """The exported tagger's round, and the number of items that it has learned."""
    state = snapshot.state
    if snapshot.needs_retraining:
        return {"round": state.round, "learned": len(snapshot.data.labelled)}
    origin = state.sound if state.collapsed and state.sound else state
    return {"round": origin.round, "learned": origin.learned}


def _whole(snapshot: Snapshot, out: Path, model: Path | None) -> Json:
    tagger = _with_model(snapshot.tagger, model) if model else snapshot.tagger
    total = len(snapshot.table.tasks)
    with tqdm(desc="Labelling", total=total, unit=" tasks", **pace()) as bar:
        counts = corpus_export.write(snapshot, out, bar.update, tagger)
    tasks = {name: counts[name] for name in ("people", "both", "model", "left_out")}
    about = {"with_model": bool(model), "undecided_labels": snapshot.undecided_labels}
    return tasks | dict.fromkeys(_FIGURES) | about


def _with_model(tagger: Tagger, folder: Path) -> Tagger:
    """The tagger with a model from `nextspan train`, in place of any of its own."""
    if not (folder / "config.json").exists():
        raise NextspanError(f"{folder} holds no model. Make one with `nextspan train`.")
    tagger = tagger.with_fine_tuned(FineTuned(folder))
    if not all(crf.fine_tuned for crf in tagger.crfs):
        raise NextspanError(
            f"The model in {folder} has other labels than the project. Train it again."
        )
    return tagger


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
        yield "Too few tasks and spans have the config's labels to say how good it is."
    else:
        f1 = min(corpus["f1"], 99.9)  # an estimate is never rounded up to 100
        interval = f"90% interval {corpus['low']:.1f} to {corpus['high']:.1f}"
        message = f"With people's errors and the tagger's, its F1 is about {f1:.1f} ({interval})."
        yield f"{message} That is without what --model adds." if corpus["with_model"] else message
        if score := corpus["by_overlap"]:
            yield (
                f"That asks for exact edges. With {', '.join(score['labels'])} counted by overlap, "
                f"it is about {min(score['f1'], 99.9):.1f} "
                f"({score['low']:.1f} to {score['high']:.1f})."
            )
        if not corpus["is_audited"]:
            yield "No audit vouches for people's labels. `nextspan audit` narrows the interval."
    yield "spans.csv has a row for each span, and documents.csv one for each task."
    yield f"{data_sheet.NAME} says who labelled what, and how the F1 was worked out."
    if corpus["left_out"]:
        yield (
            f"{corpus['left_out']:,} more are too long or cannot be read. They have no spans, and "
            "the F1 leaves them out."
        )
    if offline:
        yield "The tasks' other fields are missing, because LABEL_STUDIO_URL is not set."


def _about_recall(snapshot: Snapshot, target: float) -> Iterator[str]:
    yield "For the target recall, the tagger adds spans marked `for_recall`. No F1 counts those."
    recall = snapshot.figures().recall
    if recall:
        yield f"With them, {in_words(recall)}."
    if not recall or recall.low < target:
        yield shortfall(snapshot.corpus_thresholds().estimate, target)


def _left_out(data: ProjectData) -> str | None:
    answers = data.answers
    names = ", ".join(sorted({name for a in answers.annotations for name in a.elsewhere}))
    counts = answers.counts + Counter(
        superseded=answers.superseded,
        textless=len(answers.textless),
        visited=len(answers.visited),
        lost_passage=_labelled(data.items.lost),
        superseded_passage=_labelled(data.items.superseded),
    )
    parts = [text.format(counts[k], names=names) for k, text in _LEFT_OUT.items() if counts[k]]
    if not parts:
        return None
    return (
        f"Left out of the spans: {'; '.join(parts)}. They are in Label Studio. The label-studio "
        "files of --all have them too, but for copies and for words that no document has."
    )


def _labelled(tasks: Iterable[Task]) -> int:
    return sum(task.has_labels for task in tasks)
