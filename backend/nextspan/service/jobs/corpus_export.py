"""The whole corpus: people's labels where there are any, and the tagger's on the rest.

`export --all` writes it, and so does a background job, for the dashboard's download.
"""

import json
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from nextspan.core import (
    Document,
    Example,
    Json,
    Labels,
    Segmenter,
    Span,
    files,
    in_chunks,
    passages,
)
from nextspan.encoders import Cache
from nextspan.evaluation import settled_spans
from nextspan.evaluation.team import disagree
from nextspan.formats.texts import merged
from nextspan.formats.writing import left_open
from nextspan.labelstudio import Config, TaskText
from nextspan.labelstudio.passthrough import prefilled
from nextspan.labelstudio.results import decisive, least_score, without_lost_words
from nextspan.models import Batch, Model
from nextspan.service.jobs.snapshot import Snapshot
from nextspan.service.store import Context, ProjectData, Task, reviews, schedule

FILES = ("corpus.jsonl", "label-studio.json", "label-studio.xml")
_CHARACTERS = 30_000  # tagged at a time


def write(
    snapshot: Snapshot, out: Path, advance: Callable[[int], object], model: Model | None = None
) -> Counter[str]:
    """Write the whole corpus. Returns the tasks by `people`, `model`, `both` and `left_out`."""
    labelled, tagger, counts = snapshot.data.exported, snapshot.tagger, Counter[str]()
    record, config, cache = snapshot.record, snapshot.record.config, snapshot.cache(tagger.spec)
    keys = {field.key for field in config.fields}
    lines_path, tasks_path, xml_path = (out / name for name in FILES)
    files.write_text(xml_path, [record.xml])
    create = partial(open, mode="w", encoding="utf-8", errors="backslashreplace", newline="\n")
    with create(lines_path) as lines, create(tasks_path) as tasks:
        tasks.write("[")
        for some in in_chunks(_with_data(snapshot), _CHARACTERS, lambda t: len(t[0].text) + 1):
            # A text that was edited just now no longer fits its labels.
            done = {
                t.id: e for t, _ in some if (e := labelled.get(t.id)) and e.document.text == t.text
            }
            rest = [task for task, _ in some if task.id not in done]
            guessed = _tagged(rest, model or tagger, cache, tagger.spec.segmenter)
            for task, fields in some:
                example, page = done.get(task.id), task.page(config)
                ours = Labels(snapshot.filled.get(task.id, [])) if example else guessed[task.id]
                if read := _labelled_passages(snapshot.data, task):
                    example = passages.join(snapshot.data.documents[task.text], read)
                    ours = Labels([*passages.left_to_the_tagger(ours.spans, read)])
                line = _line(
                    task,
                    example,
                    ours.spans,
                    is_shared=bool(read and example and example.labels.unknown),
                )
                if snapshot.passages:
                    whole = [(0, len(task.text))] * bool(example)
                    line["read_ranges"] = passages.ranges_read(task.text, read) or whole
                others = {k: v for k, v in fields.items() if k not in keys or v != task.text}
                lines.write(files.json_line(line | merged(others, line)) + "\n")
                result = None
                if example and (read or ours.spans or disagree(example)):
                    result = page.regions(Labels([*settled_spans(example), *ours.spans]))
                elif line["by"] == "model":
                    theirs = task.shown_too(record.settings)
                    result = prefilled(page, ours, theirs, nests=tagger.nests)
                imported = _to_import(task, fields, page, result)
                tasks.write(("," if counts else "") + "\n" + files.json_line(imported))
                counts[line["by"] or "left_out"] += 1
            advance(len(some))
        tasks.write("\n]\n")
    return counts


def run(context: Context) -> None:
    """Prepare the dashboard's download. The last one stays until this one is whole."""
    snapshot, table = Snapshot(project := context.project, context.settings), context.table
    fingerprint = reviews.fingerprint(project, snapshot.record)
    made = {"time": time.time(), "fingerprint": fingerprint}
    note = project.db.read("download") | {"done": 0, "of": len(table.tasks)}
    departures, folder = table.departures, project.unfinished_download

    def advance(tasks: int) -> None:
        note["done"] += tasks
        project.db.write("download", note)

    files.remove(folder)
    folder.mkdir()
    try:
        advance(0)
        counts = write(snapshot, folder, advance)
        with zipfile.ZipFile(folder / "zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name in FILES:
                archive.write(folder / name, name)
        with project.locked("round", wait=-1):
            if context.table.departures != departures:
                return schedule.ask(project, "corpus")  # it may hold a task that has been deleted
            files.flush(folder / "zip")
            (folder / "zip").replace(project.download)
            project.db.write("download", made | counts)
    finally:
        files.remove(folder)


def _labelled_passages(data: ProjectData, task: Task) -> list[passages.LabelledPassage]:
    """A document's labelled passages, but for those that an edit has moved just now."""
    own = data.labelled_passages.get(task.id, ())
    return [(start, each) for start, each in own if task.text.startswith(each.document.text, start)]


def _line(task: Task, example: Example | None, ours: Sequence[Span], *, is_shared: bool) -> Json:
    """A line of `corpus.jsonl`. Where people and the tagger share a task, each span says whose."""
    line = {"id": task.id, "text": task.text}
    if not example:
        return line | {
            "spans": [s.as_json() for s in ours],
            "by": None if task.left_out else "model",
        }
    spans = [span.as_json() for span in settled_spans(example)]
    if is_shared := is_shared or bool(ours):
        both = [s | {"by": "people"} for s in spans] + [s.as_json() | {"by": "model"} for s in ours]
        spans = sorted(both, key=lambda span: (span["start"], -span["end"]))
    return line | {"spans": spans, "by": "both" if is_shared else "people"} | left_open(example)


def _to_import(task: Task, fields: Json, page: TaskText, result: list[Json] | None) -> Json:
    """An item of `label-studio.json`: each annotation whole, and our `result` as a prediction.

    Label Studio refuses a `completed_by` that it does not know, so the person is only noted.
    """
    first, annotations = decisive(task.annotations), []
    for each in sorted(task.annotations, key=lambda each: each is not first):
        results = [without_lost_words(region, page) for region in each.results(page)]
        if not each.copied and (results or not each.skip):
            about = {"id": each.id, "annotator": each.annotator, "lead_time": each.seconds}
            truth = each.ground_truth and not each.provisional
            flags = {"ground_truth": truth, "was_cancelled": each.skip}
            annotations.append({"result": results} | flags | about)
    own = {"model_version": "nextspan-export", "score": least_score(result or ()), "result": result}
    predictions = [] if result is None else [own]
    return {"data": fields, "annotations": annotations, "predictions": predictions}


def _with_data(context: Context) -> Iterator[tuple[Task, Json]]:
    """Yield each task with its data fields. We keep only the text, so they come from the API."""
    tasks, config = context.table.tasks, context.record.config
    if not context.settings.label_studio_url:
        yield from ((task, _data_of(task, config)) for _, task in sorted(tasks.items()))
        return
    for page in context.client.task_pages(context.project.id, "id,data"):
        for listed in (each for each in page if each["id"] in tasks):
            task, values = tasks[listed["id"]], config.values_in(listed["data"])
            if not (config.is_url or task.left_out) and values != (task.contents or (task.text,)):
                text = TaskText(config, values).text  # it was edited just now
                task = task._replace(text=text, predicted={}, contents=values, passed_on="")
            yield task, listed["data"]


def _data_of(task: Task, config: Config) -> Json:
    addresses = (task.address or "").split("\n", len(config.fields) - 1)
    values = addresses if all(field.is_url for field in config.fields) else task.contents
    return {
        field.key: json.loads(value or "[]")
        if field.kind == "paragraphs" and not field.is_url
        else value
        for field, value in zip(config.fields, values or [task.text], strict=False)
    }


def _tagged(
    tasks: list[Task], model: Model, cache: Cache | None, segmenter: Segmenter
) -> dict[int, Labels]:
    """Label tasks. What the cache lacks is not added to it, since a corpus may be far larger."""
    documents = [Document.from_text(task.text, segmenter) for task in tasks]
    found: dict[int, Labels] = {}
    for cached in (True, False):
        own = [n for n, each in enumerate(documents) if (cache is None or each in cache) == cached]
        chosen, vectors = [documents[n] for n in own], None
        if cache and own:
            vectors = cache.vectors(chosen) if cached else cache.encoding.vectors(chosen)
        batch = Batch.of(chosen, vectors).with_predictions(tasks[n].predicted for n in own)
        found |= dict(zip((tasks[n].id for n in own), model.annotate(batch), strict=True))
    return found
