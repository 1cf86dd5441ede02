"""`/predict`, in a process of its own: it never queues behind a round, nor holds up the routes."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any

from nextspan.core import Json, Labels, NextspanError, Span, in_chunks, spellings
from nextspan.core.document import remembered_document
from nextspan.labelstudio import Config, TaskText
from nextspan.labelstudio.results.annotations import (
    is_our_prediction,
    is_our_region,
    listed,
    predicted_in,
    version_of,
)
from nextspan.labelstudio.results.passthrough import prefilled, shown_before, to_pass_on
from nextspan.models import Batch
from nextspan.models.repeats import likely_repeats
from nextspan.runtime import SPAWN, become_child
from nextspan.service.context import Context
from nextspan.service.round.prefill import Prefill, Request
from nextspan.service.store import ProjectRecord, RoundState, Task, main_project
from nextspan.service.store.studios import store_for
from nextspan.settings import Settings

log = logging.getLogger(__name__)

_CHUNK_CHARACTERS = 20_000  # requests take turns, a chunk at a time
_LONG_TEXT = 5000  # characters
_TURN_SECONDS = 1  # for which the encoder reads a long text before it serves other requests
_FILE_CHARACTERS = 2000  # a guess, for a text that is known only by its address


Value = tuple[Sequence[str], Any, int | None]  # a task's fields, its stored predictions and its id


class Predictor:
    def __init__(self, settings: Settings, seconds: float = 60):
        self.settings = settings
        self.seconds = seconds
        self._requests: dict[object, tuple[int, int, int]] = {}
        self._lock = threading.Lock()
        self._executor: ProcessPoolExecutor | None = None

    def predict(self, project: int, config: Config, values: Sequence[Value]) -> list[Any]:
        """Each text's regions; `None` where there is no tagger or the time ran out."""
        deadline = time.monotonic() + self.seconds
        request = object()
        results: list[Any] = []
        more = _FILE_CHARACTERS if config.is_url else 1
        for chunk in in_chunks(values, _CHUNK_CHARACTERS, lambda v: sum(map(len, v[0])) + more):
            self._requests[request] = project, len(results), len(values)
            future = self._submit(_tag, project, config, chunk)
            try:
                while (answer := future.result(max(deadline - time.monotonic(), 0))) is None:
                    # A long text takes many turns.
                    future = self._submit(_tag, project, config, chunk)
                results += answer
            except Exception as error:
                future.cancel()
                cause = error if isinstance(error, NextspanError) else type(error).__name__
                left = len(values) - len(results)
                log.warning("Project %d: %d tasks got no prediction (%s)", project, left, cause)
                break
        self._requests.pop(request, None)
        return results + [None] * (len(values) - len(results))

    def likely_repeats(self, project: int, text: str, repeats: Sequence[Span]) -> list[Span]:
        """The repeats that the tagger thinks likely; none if it cannot be asked in time."""
        future = self._submit(_likely_repeats, project, text, repeats)
        try:
            return [*future.result(self.seconds)]
        except Exception as error:
            future.cancel()
            cause = error if isinstance(error, NextspanError) else type(error).__name__
            log.warning("Project %d: a span's repeats were not marked (%s)", project, cause)
            return []

    def progress(self, project: int) -> Json | None:
        requests = [
            request[1:] for request in list(self._requests.values()) if request[0] == project
        ]
        return (
            {"tasks": sum(a for a, _ in requests), "of": sum(b for _, b in requests)}
            if requests
            else None
        )

    def _submit(self, work: Callable[..., Any], *arguments: Any) -> Any:
        with self._lock:
            try:
                if self._executor:
                    return self._executor.submit(work, self.settings, *arguments)
            except BrokenProcessPool:
                log.error("The process behind /predict ended, and is restarted")
            self._executor = ProcessPoolExecutor(1, SPAWN, become_child)
            return self._executor.submit(work, self.settings, *arguments)


def passed_on(
    task: Json, config: Config, record: ProjectRecord, state: RoundState
) -> list[Json] | None:
    """The best teacher's regions, so that annotators see no less for our being connected."""
    values = config.values_in(task.get("data"))
    page = TaskText(config, [""] * len(values) if config.is_url else values)
    predicted = predicted_in(task.get("predictions"), page)
    unjudged = (
        name for name, labels in predicted.items() if labels.spans and name not in state.teachers
    )
    order = [
        *(name for name, weight in state.teachers.items() if weight and name in predicted),
        *sorted(unjudged, key=lambda name: name != record.connection.shown_before),
    ]
    best = next(filter(record.settings.learns_from, order), "")
    meant = spellings(config.labels)
    theirs = predicted.get(best, Labels()).spans
    spans = [span._replace(label=meant(span.label) or "") for span in theirs]
    result = prefilled(page, Labels(spans), _shown_too(task.get("predictions"), page, record))
    for region in filter(is_our_region, result) if config.is_url else ():
        del region["value"]["text"]
    return result or None


def _shown_too(predictions: Any, page: TaskText, record: ProjectRecord) -> list[Json]:
    theirs = [prediction for prediction in listed(predictions) if not is_our_prediction(prediction)]
    first = shown_before([p for p in theirs if p.get("result")], record.connection.shown_before)
    is_shown = first and record.settings.learns_from(version_of(first))
    return to_pass_on(first, page) if first and is_shown else []


def _tag(settings: Settings, id: int, config: Config, values: list[Value]) -> list[Any] | None:
    """Predict in the child process, or return `None` if the encoder needs another turn.

    An unreadable text gets `None`, as `[]` would say no span.
    """
    context = Context(main_project(store_for(settings).project(id)), settings)
    limit = settings.max_task_characters
    tagger = context.best_tagger()
    if not tagger:
        return [None] * len(values)
    fetch = (
        partial(context.client.contents, id, config) if config.is_url else lambda inline, _: inline
    )
    read = dict(enumerate(fetch(of_task, limit) for of_task, *_ in values))
    pages = {n: TaskText(config, v) for n, v in read.items() if v and sum(map(len, v)) <= limit}
    long = (page.text for page in pages.values() if len(page.text) > _LONG_TEXT)
    documents = [remembered_document(text, tagger.spec.segmenter) for text in long]
    record = context.record
    deadline = time.monotonic() + _TURN_SECONDS
    cache = context.cache(tagger.spec) if documents else None
    if cache and not cache.fill_until(documents, lambda: time.monotonic() > deadline, 1):
        return None
    mirror = next(mirror for mirror in context.serving.mirrors if mirror.project.id == id)
    # A task's result depends on others only if a project of our own holds labels.
    stored = mirror.table.tasks if len(context.serving.mirrors) > 1 else {}
    requests = {}
    for number, page in pages.items():
        _, predictions, task_id = values[number]
        task = stored.get(task_id or 0)
        if not task or task.text != page.text:
            task = Task(0, page.text, [], predicted=predicted_in(predictions, page))
        requests[number] = Request(task, page, _shown_too(predictions, page, record))
    results = Prefill(context, tagger).results(mirror, list(requests.values()))
    by_number = dict(zip(requests, results, strict=True))
    return [by_number.get(number) for number in range(len(values))]


def _likely_repeats(settings: Settings, id: int, text: str, repeats: list[Span]) -> list[Span]:
    context = Context(main_project(store_for(settings).project(id)), settings)
    tagger = context.best_tagger()
    if not tagger:
        return repeats
    document = remembered_document(text, tagger.spec.segmenter)
    return likely_repeats(tagger, Batch.cached([document], context.cache(tagger.spec)), repeats)
