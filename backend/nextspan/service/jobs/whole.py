"""The whole corpus: people's labels where there are any, and the tagger's on the rest.

`export --all` writes it, and so does a slow job, for the dashboard's download.
"""

import json
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nextspan import files
from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.labelstudio.client import client_for
from nextspan.labelstudio.config import Config
from nextspan.labelstudio.page import Page
from nextspan.labelstudio.results import as_task
from nextspan.model.batch import Batch
from nextspan.model.cache import Cache
from nextspan.model.tagger import Tagger
from nextspan.model.vectors import Vectors
from nextspan.service.project import models
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Journal, Task
from nextspan.service.project.material import cache_of, material_of
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings
from nextspan.text.document import Document
from nextspan.text.reading.texts import merged
from nextspan.text.slices import in_slices
from nextspan.text.spans import Example, Span

Tag = Callable[[Batch], list[list[Span]]]
FILES = ("corpus.jsonl", "label-studio.json", "label-studio.xml")
_CHARACTERS = 30_000  # tagged at a time


def write(
    project: Project,
    settings: Settings,
    tagger: Tagger,
    labelled: Mapping[int, Example],
    out: Path,
    advance: Callable[[int], object],
    tag: Tag | None = None,
) -> Counter[str]:
    """Returns the tasks by `people`, by the `model`, and `left_out`. `advance` is told of each."""
    link, counts = Link.of(project), Counter[str]()
    config, cache = link.config, cache_of(project, settings, tagger.recipe.encoding)
    keys = {field.key for field in config.fields}
    with ExitStack() as stack:
        scratch = [stack.enter_context(files.publishing(out / name)) for name in FILES]
        lines, tasks, xml = (
            stack.enter_context(
                path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n")
            )
            for path in scratch
        )
        xml.write(link.xml)
        tasks.write("[")
        for some in in_slices(
            _with_data(project, link, settings), _CHARACTERS, lambda t: len(t[0].text) + 1
        ):
            # Labels that were made on an earlier text do not fit the task as it is.
            done = {
                t.id: e.spans
                for t, _ in some
                if (e := labelled.get(t.id)) and e.document.text == t.text
            }
            guessed = _tagged(
                [task for task, _ in some if task.id not in done], tag or tagger.tag, cache
            )
            for task, data in some:
                by = None if task.left_out else "people" if task.id in done else "model"
                spans = done.get(task.id, guessed.get(task.id, []))
                own = {
                    "id": task.id,
                    "text": task.text,
                    "spans": [s._asdict() for s in spans],
                    "by": by,
                }
                others = {k: v for k, v in data.items() if k not in keys or v != task.text}
                lines.write(_json(own | merged(others, own)) + "\n")
                imported = as_task(data, task.page(config).regions(spans), by)
                tasks.write(("," if counts else "") + "\n" + _json(imported))
                counts[by or "left_out"] += 1
            advance(len(some))
        tasks.write("\n]\n")
    return counts


def run(project: Project, settings: Settings) -> None:
    link, progress = Link.of(project), Progress.of(project)
    if not (tagger := models.best(project, progress)):
        raise NextspanError("There is no tagger yet to label the corpus with. Label a task first.")
    labelled = material_of(project, link, settings).exported
    note: Json = {"done": 0, "of": len(Journal.of(project).tasks), "time": time.time()}

    def advance(tasks: int) -> None:
        note["done"] += tasks
        files.write_json(project.download_note, note)

    files.remove(project.download)
    advance(0)
    with TemporaryDirectory() as folder:
        counts = write(project, settings, tagger, labelled, Path(folder), advance)
        with (
            files.publishing(project.download) as scratch,
            zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            for name in FILES:
                archive.write(Path(folder) / name, name)
    files.write_json(project.download_note, note | counts)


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
                task = task._replace(text=text, predicted={}, contents=values)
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


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
