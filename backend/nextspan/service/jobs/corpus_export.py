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
from typing import NamedTuple

from nextspan.core import (
    Document,
    Example,
    FactType,
    Json,
    Labels,
    Segmenter,
    files,
    in_chunks,
    passages,
)
from nextspan.core.passages import LabelledPassage
from nextspan.encoders import Cache
from nextspan.evaluation import settled_spans
from nextspan.evaluation.team import disagree
from nextspan.formats.facts import labels_as_json, with_facts
from nextspan.formats.span_tables import Tables
from nextspan.formats.texts import merged
from nextspan.formats.writing import left_open
from nextspan.labelstudio import Config, TaskText
from nextspan.labelstudio.results.annotations import decisive, least_score, without_lost_words
from nextspan.models import Batch, Model
from nextspan.service.jobs.prefill import open_facts, result_of
from nextspan.service.jobs.snapshot import Snapshot
from nextspan.service.store import Context, Task, reviews, schedule

FILES = ("corpus.jsonl", "label-studio.json", "label-studio.xml", "spans.csv", "relations.csv")
_CHARACTERS = 30_000  # tagged at a time


class _Labelled(NamedTuple):
    """A task's final labels: people's, if any, and the tagger's."""

    people: Example | None
    ours: Labels
    passages: Sequence[LabelledPassage] = ()  # of which people's are joined

    @property
    def is_shared(self) -> bool:
        is_partly_read = self.passages and self.people and self.people.labels.unknown
        return bool(self.people and (self.ours.spans or self.ours.facts or is_partly_read))


def write(
    snapshot: Snapshot, out: Path, advance: Callable[[int], object], model: Model | None = None
) -> Counter[str]:
    """Write the whole corpus. Returns the tasks by `people`, `model`, `both` and `left_out`."""
    record, config, counts = snapshot.record, snapshot.record.config, Counter[str]()
    keys, types = {field.key for field in config.fields}, snapshot.data.fact_types
    undecided = snapshot.undecided_labels
    lines_path, tasks_path, xml_path, *table_paths = (out / name for name in FILES)
    files.write_text(xml_path, [record.xml])
    create = partial(open, mode="w", encoding="utf-8", errors="backslashreplace", newline="\n")
    tables = Tables(types, snapshot.tagger.spec.segmenter, *table_paths)
    with create(lines_path) as lines, create(tasks_path) as tasks, tables:
        tasks.write("[")
        for some in in_chunks(_with_data(snapshot), _CHARACTERS, lambda t: len(t[0].text) + 1):
            final = _labelled(snapshot, [task for task, _ in some], model or snapshot.tagger)
            for (task, fields), each in zip(some, final, strict=True):
                line, page = _line(task, each, types), task.page(config)
                if snapshot.passages:
                    whole = [(0, len(task.text))] * bool(each.people)
                    line["read_ranges"] = passages.ranges_read(task.text, each.passages) or whole
                if undecided and line["by"] == "model":
                    line["unknown_labels"] = undecided
                others = {k: v for k, v in fields.items() if k not in keys or v != task.text}
                lines.write(files.json_line(line | merged(others, line)) + "\n")
                tables.add(line, {k: v for k, v in fields.items() if k not in keys})

                result = None
                if (people := each.people) and (
                    each.is_shared or each.passages or disagree(people)
                ):
                    facts = [*people.labels.facts, *each.ours.facts]
                    result = page.regions(
                        Labels([*settled_spans(people), *each.ours.spans], facts=facts)
                    )
                elif line["by"] == "model":
                    result = result_of(
                        snapshot.tagger, page, each.ours, task.shown_too(record.settings)
                    )
                counted = {each.id: each for each in snapshot.data.answers.counted.get(task.id, ())}
                ruled = [counted.get(each.id, each) for each in task.annotations]  # by the lead
                imported = _to_import(task._replace(annotations=ruled), fields, page, result)
                tasks.write(("," if counts else "") + "\n" + files.json_line(imported))
                counts[line["by"] or "left_out"] += 1
            advance(len(some))
        tasks.write("\n]\n")
    return counts


def run(context: Context) -> None:
    """Prepare the dashboard's download. The last one stays until this one is whole."""
    snapshot, table = Snapshot(project := context.project, context.settings), context.table
    fingerprint = reviews.fingerprint(project, snapshot.record)
    undecided = snapshot.undecided_labels
    warning = lacking(undecided) if undecided else None
    made = {"time": time.time(), "fingerprint": fingerprint, "warning": warning}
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
            if warning:
                archive.writestr("INCOMPLETE.txt", f"{warning}\n")
        with project.locked("round", wait=-1):
            if context.table.departures != departures:
                return schedule.ask(project, "corpus")  # it may hold a task that has been deleted
            files.flush(folder / "zip")
            (folder / "zip").replace(project.download)
            project.db.write("download", made | counts)
    finally:
        files.remove(folder)


def lacking(undecided: Sequence[str]) -> str:
    """The warning on a corpus that was written before the lead said what became of some labels."""
    return (
        f"This corpus is incomplete: the tagger gave no span of {', '.join(undecided)}, nor of "
        "what took its place. Say what became of that label, and then write the corpus again."
    )


def _labelled(snapshot: Snapshot, tasks: Sequence[Task], model: Model) -> Iterator[_Labelled]:
    data, tagger = snapshot.data, snapshot.tagger
    tasks = [task._replace(predicted=snapshot.predicted(task)) for task in tasks]
    cache, segmenter = snapshot.cache(tagger.spec), tagger.spec.segmenter
    # A text that was edited just now no longer fits its labels.
    done = {t.id: e for t in tasks if (e := data.exported.get(t.id)) and e.document.text == t.text}
    guessed = _tagged([task for task in tasks if task.id not in done], model, cache, segmenter)
    for task in tasks:
        own = data.labelled_passages.get(task.id, ())
        own = [(start, e) for start, e in own if task.text.startswith(e.document.text, start)]
        if people := done.get(task.id):
            ours, read = (
                snapshot.filled.get(task.id, []),
                [(0, people.with_spans(settled_spans(people)))],
            )
        elif read := own:
            people = passages.join(data.documents[task.text], read)
            ours = [*passages.left_to_the_tagger(guessed[task.id].spans, read)]
        else:
            yield _Labelled(None, guessed[task.id])
            continue
        facts = []
        if tagger.facts.parts and (ours or own or people.labels.unseen_values):
            batch = Batch.cached([people.document], cache).with_predictions([task.predicted])
            facts = open_facts(tagger, batch, [*settled_spans(people), *ours], read)
        yield _Labelled(people, Labels(ours, facts=facts), own)


def _line(task: Task, labelled: _Labelled, types: Sequence[FactType]) -> Json:
    """A line of `corpus.jsonl`. Where people and the tagger share a task, each span says whose."""
    line, (people, ours, _) = {"id": task.id, "text": task.text}, labelled
    if not people:
        return line | labels_as_json(ours, types) | {"by": None if task.left_out else "model"}
    spans = [span.as_json() for span in settled_spans(people)]
    if labelled.is_shared:
        both = [s | {"by": "people"} for s in spans] + [
            s.as_json() | {"by": "model"} for s in ours.spans
        ]
        spans = sorted(both, key=lambda span: (span["start"], -span["end"]))
    line |= with_facts(spans, [*people.labels.facts, *ours.facts], types)
    return line | {"by": "both" if labelled.is_shared else "people"} | left_open(people)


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
