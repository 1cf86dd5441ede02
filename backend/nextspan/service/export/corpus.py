"""The whole corpus as files: people's labels where there are any, and the tagger's on the rest."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from nextspan.core import RELATIONS, FactType, Json, files, in_chunks
from nextspan.core.facts import title_of
from nextspan.core.passages.joining import ranges_read
from nextspan.evaluation.completion import settled_spans, together
from nextspan.evaluation.team import disagree
from nextspan.formats import span_tables
from nextspan.formats.document_table import Looked
from nextspan.formats.facts import labels_as_json, mark_for_recall, with_facts
from nextspan.formats.pages import PAGES, TEXT_LENGTH, add_pages, pages_in
from nextspan.formats.span_tables import Tables
from nextspan.formats.texts import merged
from nextspan.formats.writing import left_open
from nextspan.inference import marked
from nextspan.labelstudio import Annotation, Config, TaskText
from nextspan.labelstudio.passages.task_data import passage_data
from nextspan.labelstudio.results.annotations import decisive, least_score, without_lost_words
from nextspan.models import Tagger
from nextspan.service.context import Context
from nextspan.service.export import data_sheet, who_looked
from nextspan.service.export.final_labels import FinalLabels, final_labels
from nextspan.service.export.snapshot import Snapshot
from nextspan.service.round.prefill import Request, guessed_result
from nextspan.service.store import Mirror, Task

_OF_LINES = ("corpus.jsonl", "label-studio.json", "label-studio.xml")
FILES = (*_OF_LINES, span_tables.SPANS, span_tables.RELATIONS, span_tables.DOCUMENTS)
# By the name of a project of ours, the files of its labelled tasks and of its config.
_OF_COPIES = {
    name: (f"label-studio-{name}.json", f"label-studio-{name}.xml")
    for name in ("passages", "audit")
}
ALL_FILES = (*FILES, data_sheet.NAME, marked.FOLDER, *chain.from_iterable(_OF_COPIES.values()))
_CHARACTERS = 30_000  # tagged at a time

_create = partial(open, mode="w", encoding="utf-8", errors="backslashreplace", newline="\n")


def file_names(context: Context) -> tuple[str, ...]:
    of_copies = (_OF_COPIES[name] for name in context.record.links)
    return (*FILES, data_sheet.NAME, *chain.from_iterable(of_copies))


def write(
    snapshot: Snapshot, out: Path, advance: Callable[[int], object], tagger: Tagger
) -> Counter[str]:
    """Write the whole corpus. Returns the tasks by `people`, `model`, `both` and `left_out`."""
    lines_path, tasks_path, xml_path = (out / name for name in _OF_LINES)
    files.write_text(xml_path, [snapshot.record.xml])
    config = snapshot.record.config
    text_keys = {field.key for field in config.fields}
    counts: Counter[str] = Counter()
    tables = Tables(config.labels, snapshot.data.fact_types, snapshot.tagger.spec.segmenter, out)
    target = snapshot.targets.recall
    threshold = snapshot.corpus_thresholds().for_target(target) if target else math.inf
    (out / marked.FOLDER).mkdir()
    with (
        _create(lines_path) as lines,
        _create(tasks_path) as imports,
        _create(out / marked.WORDS) as words,
        tables,
    ):
        imports.write("[")
        for chunk in in_chunks(_with_data(snapshot), _CHARACTERS, lambda t: len(t[0].text) + 1):
            final = final_labels(snapshot, [task for task, _ in chunk], tagger)
            for (task, fields), labels in zip(chunk, final, strict=True):
                labels = labels.at_threshold(task.text, threshold)
                line = _line(snapshot, task, labels)
                words.write(marked.line_of_words(task.id, labels.uncertain))
                for_labels = who_looked.for_labels(snapshot, task, labels.people)
                _note_unknown_labels(line, snapshot, for_labels)
                own_fields = _without_pages(fields, task)
                others = {
                    k: v for k, v in own_fields.items() if k not in text_keys or v != task.text
                }
                lines.write(files.json_line(line | merged(others, line)) + "\n")
                columns = {k: v for k, v in own_fields.items() if k not in text_keys}
                for_choices = who_looked.for_choices(snapshot, task, labels.people)
                tables.add(line, columns, for_labels, for_choices)
                imports.write(",\n" if counts else "\n")
                imports.write(files.json_line(_to_import(snapshot, task, fields, labels)))
                counts[line["by"] or "left_out"] += 1
            advance(len(chunk))
        imports.write("\n]\n")
    for name, mirror in zip(snapshot.record.links, snapshot.serving.mirrors[1:], strict=True):
        _write_copies(snapshot, mirror, *(out / file for file in _OF_COPIES[name]))
    return counts


def lacking(undecided: Sequence[str]) -> str:
    """The warning on a corpus that was written before the lead said what became of some labels."""
    return (
        f"This corpus is incomplete: the tagger gave no span of {', '.join(undecided)}, nor of "
        "what took its place. Say what became of that label, and then write the corpus again."
    )


def without_examples(labels: Sequence[str]) -> str:
    """The warning on an export that was written before each label had an example."""
    return (
        f"Nobody knows whether the unread texts have {', '.join(labels)}, since people have marked "
        "no example. The tagger cannot find them, and no figure counts them."
    )


def _line(snapshot: Snapshot, task: Task, labels: FinalLabels) -> Json:
    """A line of `corpus.jsonl`."""
    types = snapshot.data.fact_types
    line: Json = {"id": task.id, "text": task.text}
    if labels.people:
        line |= _with_peoples_labels(labels, types)
    else:
        line |= labels_as_json(labels.added, types) | {"by": None if task.left_out else "model"}
    mark_for_recall(line, labels.for_recall)
    if task.pages:
        line[PAGES] = list(task.pages)
        add_pages(line["spans"], task.pages)
    if snapshot.record.own_projects:
        readings = labels.people.labels.readings_of(task.text) if labels.people else ()
        line["read_ranges"] = ranges_read(task.text, readings)
    return line


def _note_unknown_labels(line: Json, snapshot: Snapshot, looked: Looked) -> None:
    """Name the labels that neither people nor the tagger can have looked for."""
    missing = snapshot.data.labels_without_examples if line["by"] else ()
    unknown = {label for label in missing if label not in looked.by_people}
    if line["by"] == "model":
        unknown.update(snapshot.undecided_labels)
    if unknown:
        line["unknown_labels"] = sorted(unknown.union(line.get("unknown_labels", ())))


def _without_pages(fields: Json, task: Task) -> Json:
    """A task's fields but for the offsets of pages. A line has those only while they hold."""
    if not task.pages and not fields.keys() >= {PAGES, TEXT_LENGTH}:
        return fields
    return {name: value for name, value in fields.items() if name not in (PAGES, TEXT_LENGTH)}


def _with_peoples_labels(labels: FinalLabels, types: Sequence[FactType]) -> Json:
    """A line's labels. Where people and the tagger share a task, each span says whose it is."""
    people = labels.people
    assert people
    spans = [span.as_json() for span in settled_spans(people)]
    if labels.is_shared:
        spans = [span | {"by": "people"} for span in spans]
        spans += (span.as_json() | {"by": "model"} for span in labels.added.spans)
        spans.sort(key=lambda span: (span["start"], -span["end"]))
    line = with_facts(spans, [*people.labels.facts, *labels.added.facts], types)
    line |= {"by": "both" if labels.is_shared else "people"} | left_open(people)
    if labels.has_unasked_pairs:
        line["unknown_layers"] = sorted({*line.get("unknown_layers", ()), title_of(RELATIONS)})
    return line


def _to_import(snapshot: Snapshot, task: Task, fields: Json, labels: FinalLabels) -> Json:
    """An item of `label-studio.json`: each annotation whole, and our labels as a prediction."""
    request = Request.of(task, snapshot)
    people = labels.people
    result = None
    is_audited = task.id in snapshot.data.second_readings
    if people and (labels.is_shared or labels.is_joined or is_audited or disagree(people)):
        result = request.page.regions(together(people, labels.added))
    elif not people and not task.left_out:
        result = guessed_result(snapshot.tagger, request, labels.added)
    predictions = []
    if result is not None:
        score = least_score(result)
        predictions.append({"model_version": "nextspan-export", "score": score, "result": result})
    annotations = _annotations(snapshot, task, request.page)
    return {"data": fields, "annotations": annotations, "predictions": predictions}


def _write_copies(snapshot: Snapshot, mirror: Mirror, tasks_path: Path, xml_path: Path) -> None:
    """Write a project's labelled copies as tasks with their annotations, and their config."""
    config = mirror.record.config
    tasks = []
    for _, task in sorted(mirror.table.tasks.items()):
        document = snapshot.data.documents.tasks.get(task.item.document)
        annotations = _annotations(snapshot, task, task.page(config))
        if document and annotations:
            data = passage_data(document.text, document.title, task.item, config.fields[0])
            tasks.append(files.json_line({"data": data, "annotations": annotations}))
    files.write_text(tasks_path, ["[\n", ",\n".join(tasks), "\n]\n"])
    files.write_text(xml_path, [mirror.record.xml])


def _annotations(snapshot: Snapshot, task: Task, page: TaskText) -> list[Json]:
    """A task's annotations for an import, with the lead's ruling as the ground truth.

    Label Studio refuses a `completed_by` that it does not know, so the person is only noted.
    """
    counted = {a.id: a for a in snapshot.data.answers.counted.get(task.item.id, ())}
    ruled: list[Annotation] = [counted.get(a.id, a) for a in task.annotations if not a.copied]
    first = decisive(ruled)
    annotations = []
    for annotation in sorted(ruled, key=lambda annotation: annotation is not first):
        results = [without_lost_words(region, page) for region in annotation.results(page)]
        if results or not annotation.skip:
            annotations.append(
                {
                    "result": results,
                    "ground_truth": annotation.ground_truth and not annotation.provisional,
                    "was_cancelled": annotation.skip,
                    "id": annotation.id,
                    "annotator": annotation.annotator,
                    "lead_time": annotation.seconds,
                }
            )
    return annotations


def _with_data(context: Context) -> Iterator[tuple[Task, Json]]:
    """Yield each task with its data fields. We keep only the text, so they come from the API."""
    tasks = context.table.tasks
    config = context.record.config
    if not context.settings.label_studio_url:
        yield from ((task, _data_of(task, config)) for _, task in sorted(tasks.items()))
        return
    listed = context.client.task_pages(context.project.id, "id,data")
    for remote in (remote for page in listed for remote in page if remote["id"] in tasks):
        task = tasks[remote["id"]]
        values = config.values_in(remote["data"])
        if not (config.is_url or task.left_out) and values != (task.contents or (task.text,)):
            text = TaskText(config, values).text  # it was edited just now
            task = task._replace(text=text, predicted={}, contents=values, passed_on="")
        pages = pages_in(remote["data"], task.text) if config.is_plain else ()
        yield task._replace(pages=pages), remote["data"]


def _data_of(task: Task, config: Config) -> Json:
    addresses = (task.address or "").split("\n", len(config.fields) - 1)
    values = addresses if all(field.is_url for field in config.fields) else task.contents
    data: Json = {}
    for field, value in zip(config.fields, values or [task.text], strict=False):
        is_json = field.kind == "paragraphs" and not field.is_url
        data[field.key] = json.loads(value or "[]") if is_json else value
    return data
