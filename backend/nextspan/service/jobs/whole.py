"""The whole corpus: people's labels where there are any, and the tagger's on the rest.

`export --all` writes it, and so does a slow job, for the dashboard's download.
"""

import json
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from nextspan import files
from nextspan.files import Json
from nextspan.labelstudio.client import client_for
from nextspan.labelstudio.config import Config
from nextspan.labelstudio.page import Page
from nextspan.labelstudio.passthrough import prefilled
from nextspan.labelstudio.results import decisive, least_score, without_lost_words
from nextspan.model.batch import Batch
from nextspan.model.cache import Cache
from nextspan.model.vectors import Vectors
from nextspan.review.completion import decided
from nextspan.review.team import disagree
from nextspan.service.jobs.snapshot import Snapshot
from nextspan.service.project import agenda, reviews
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Journal, Task
from nextspan.service.project.material import cache_of
from nextspan.service.project.state import Link
from nextspan.settings import Settings
from nextspan.text.document import Document
from nextspan.text.reading.texts import merged
from nextspan.text.slices import in_slices
from nextspan.text.spans import Example, Span
from nextspan.text.writing import left_open

Tag = Callable[[Batch], list[list[Span]]]
FILES = ("corpus.jsonl", "label-studio.json", "label-studio.xml")
_CHARACTERS = 30_000  # tagged at a time


def write(
    snapshot: Snapshot, out: Path, advance: Callable[[int], object], tag: Tag | None = None
) -> Counter[str]:
    """Returns the tasks by `people`, the `model` or `both`, and those `left_out`."""
    project, settings, link = snapshot.project, snapshot.settings, snapshot.link
    labelled, tagger, counts = snapshot.material.exported, snapshot.tagger, Counter[str]()
    config, cache = link.config, cache_of(project, settings, tagger.recipe.encoding)
    keys = {field.key for field in config.fields}
    with ExitStack() as stack:
        lines, tasks, xml = (
            stack.enter_context(
                (out / name).open("w", encoding="utf-8", errors="backslashreplace", newline="\n")
            )
            for name in FILES
        )
        xml.write(link.xml)
        tasks.write("[")
        for some in in_slices(
            _with_data(project, link, settings), _CHARACTERS, lambda t: len(t[0].text) + 1
        ):
            # A text that was edited just now no longer fits its labels.
            done = {
                t.id: e for t, _ in some if (e := labelled.get(t.id)) and e.document.text == t.text
            }
            guessed = _tagged(
                [task for task, _ in some if task.id not in done], tag or tagger.tag, cache
            )
            for task, data in some:
                example, page = done.get(task.id), task.page(config)
                ours = snapshot.filled.get(task.id, []) if example else guessed[task.id]
                line = _line(task, example, ours)
                others = {k: v for k, v in data.items() if k not in keys or v != task.text}
                lines.write(files.json_line(line | merged(others, line)) + "\n")
                result = None
                if example and (ours or disagree(example)):
                    result = page.regions([*decided(example), *ours])
                elif line["by"] == "model":
                    result = prefilled(
                        page, ours, task.shown_too(link.settings), nests=tagger.nests
                    )
                imported = _to_import(task, data, page, result)
                tasks.write(("," if counts else "") + "\n" + files.json_line(imported))
                counts[line["by"] or "left_out"] += 1
            advance(len(some))
        tasks.write("\n]\n")
    return counts


def run(project: Project, settings: Settings) -> None:
    """Prepare the dashboard's download. The last one stays until this one is whole."""
    snapshot, journal = Snapshot.of(project, settings), Journal.of(project)
    made = {"time": time.time(), "basis": reviews.download_basis(project, snapshot.link)}
    note = files.read_disposable(project.download_note) | {"done": 0, "of": len(journal.tasks)}
    generation, folder = journal.header["generation"], project.unfinished_download

    def advance(tasks: int) -> None:
        note["done"] += tasks
        files.write_json(project.download_note, note)

    files.remove(folder)
    folder.mkdir()
    try:
        advance(0)
        counts = write(snapshot, folder, advance)
        with zipfile.ZipFile(folder / "zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name in FILES:
                archive.write(folder / name, name)
        with project.locked("round", wait=-1):
            if Journal.of(project).header["generation"] != generation:
                return agenda.ask(project, "corpus")  # it may hold a task that has been deleted
            (folder / "zip").replace(project.download)
            files.write_json(project.download_note, made | counts)
    finally:
        files.remove(folder)


def _line(task: Task, example: Example | None, ours: Sequence[Span]) -> Json:
    """A line of `corpus.jsonl`. Where people and the tagger share a task, each span says whose."""
    line = {"id": task.id, "text": task.text}
    if not example:
        return line | {
            "spans": [s._asdict() for s in ours],
            "by": None if task.left_out else "model",
        }
    spans = [span._asdict() for span in decided(example)]
    if ours:
        both = [s | {"by": "people"} for s in spans] + [s._asdict() | {"by": "model"} for s in ours]
        spans = sorted(both, key=lambda span: (span["start"], -span["end"]))
    return line | {"spans": spans, "by": "both" if ours else "people"} | left_open(example)


def _to_import(task: Task, data: Json, page: Page, result: list[Json] | None) -> Json:
    """An item of `label-studio.json`: each annotation whole, and our `result` as a prediction.

    Label Studio refuses a `completed_by` that it does not know, so the person is only noted.
    """
    first, annotations = decisive(task.annotations), []
    for each in sorted(task.annotations, key=lambda each: each is not first):
        results = [without_lost_words(region, page) for region in each.results(page)]
        if not each.copied and (results or not each.skip):
            about = {"id": each.id, "annotator": each.annotator, "lead_time": each.seconds}
            truth = each.ground_truth and not each.provisional
            annotations.append(
                {"result": results, "ground_truth": truth, "was_cancelled": each.skip} | about
            )
    predictions = [
        {"model_version": "nextspan-export", "score": least_score(each), "result": each}
        for each in [result]
        if each is not None
    ]
    return {"data": data, "annotations": annotations, "predictions": predictions}


def _with_data(project: Project, link: Link, settings: Settings) -> Iterator[tuple[Task, Json]]:
    """The journal keeps no field but the text, so the others come from Label Studio."""
    tasks, config = Journal.of(project).tasks, link.config
    if not settings.label_studio_url:
        yield from ((task, _data_of(task, config)) for _, task in sorted(tasks.items()))
        return
    for page in client_for(settings).task_pages(project.id, "id,data"):
        for record in (each for each in page if each["id"] in tasks):
            task, values = tasks[record["id"]], config.values_in(record["data"])
            if not (config.is_url or task.left_out) and values != (task.contents or (task.text,)):
                text = Page(config, values).text  # it was edited just now
                task = task._replace(text=text, predicted={}, contents=values, passed_on="")
            yield task, record["data"]


def _data_of(task: Task, config: Config) -> Json:
    addresses = (task.address or "").split("\n", len(config.fields) - 1)
    values = addresses if all(field.is_url for field in config.fields) else task.contents
    return {
        field.key: json.loads(value or "[]")
        if field.kind == "paragraphs" and not field.is_url
        else value
        for field, value in zip(config.fields, values or [task.text], strict=False)
    }


def _tagged(tasks: list[Task], tag: Tag, cache: Cache | None) -> dict[int, list[Span]]:
    """What the cache lacks is not added to it, since a corpus may be far larger."""
    documents = [Document.from_text(task.text) for task in tasks]
    found: dict[int, list[Span]] = {}
    for cached in (True, False):
        own = [n for n, each in enumerate(documents) if (cache is None or each in cache) == cached]
        chosen, vectors = [documents[n] for n in own], None
        if cache and own:
            vectors = (
                cache.vectors(chosen)
                if cached
                else Vectors.of(cache.encoding.load().encode(chosen))
            )
        batch = Batch.of(chosen, vectors).hearing(tasks[n].predicted for n in own)
        found |= {tasks[n].id: spans for n, spans in zip(own, tag(batch), strict=True)}
    return found
