"""`/predict`, in a process of its own: it never queues behind a round, nor holds up the routes."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.labelstudio.client import client_for
from nextspan.labelstudio.config import Config
from nextspan.labelstudio.page import Page
from nextspan.labelstudio.passthrough import prefilled, shown_before, to_pass_on
from nextspan.labelstudio.results import (
    is_our_prediction,
    is_our_region,
    listed,
    predicted_in,
    version_of,
)
from nextspan.runtime import SPAWN, become_child
from nextspan.service.project import models
from nextspan.service.project.folder import Store
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings
from nextspan.text.slices import in_slices
from nextspan.text.spans import spellings

log = logging.getLogger(__name__)

_CHUNK_CHARACTERS = 20_000  # requests take turns, a chunk at a time
_FILE_CHARACTERS = 2000  # a guess, for a text that is known only by its address


Value = tuple[Sequence[str], Any]  # a task's fields as it has them, and its stored predictions


class Predictor:
    def __init__(self, settings: Settings, seconds: float = 60):
        self.settings, self.seconds = settings, seconds
        self._requests: dict[object, tuple[int, int, int]] = {}
        self._lock = threading.Lock()
        self._executor: ProcessPoolExecutor | None = None

    def predict(self, project: int, config: Config, values: Sequence[Value]) -> list[Any]:
        """Each text's regions; `None` where there is no tagger or the time ran out."""
        deadline, request = time.monotonic() + self.seconds, object()
        results: list[Any] = []
        more = _FILE_CHARACTERS if config.is_url else 1
        for chunk in in_slices(values, _CHUNK_CHARACTERS, lambda v: sum(map(len, v[0])) + more):
            self._requests[request] = project, len(results), len(values)
            future = self._submit(project, config, chunk)
            try:
                results += future.result(max(deadline - time.monotonic(), 0))
            except Exception as error:
                future.cancel()
                cause = error if isinstance(error, NextspanError) else type(error).__name__
                left = len(values) - len(results)
                log.warning("Project %d: %d tasks got no prediction (%s)", project, left, cause)
                break
        self._requests.pop(request, None)
        return results + [None] * (len(values) - len(results))

    def progress(self, project: int) -> Json | None:
        own = [each[1:] for each in list(self._requests.values()) if each[0] == project]
        return {"tasks": sum(a for a, _ in own), "of": sum(b for _, b in own)} if own else None

    def _submit(self, *arguments: Any) -> Any:
        with self._lock:
            try:
                if self._executor:
                    return self._executor.submit(_tag, self.settings, *arguments)
            except BrokenProcessPool:
                log.error("The process behind /predict ended, and is restarted")
            self._executor = ProcessPoolExecutor(1, SPAWN, become_child)
            return self._executor.submit(_tag, self.settings, *arguments)


def passed_on(task: Json, config: Config, link: Link, progress: Progress) -> list[Json] | None:
    """The best teacher's regions, so that annotators see no less for our being connected."""
    values = config.values_in(task.get("data"))
    page = Page(config, [""] * len(values) if config.is_url else values)
    predicted = predicted_in(task.get("predictions"), page)
    unjudged = (
        name for name, spans in predicted.items() if spans and name not in progress.teachers
    )
    order = [
        *(name for name, weight in progress.teachers.items() if weight and name in predicted),
        *sorted(unjudged, key=lambda name: name != link.connection.shown_before),
    ]
    best, meant = next(filter(link.settings.learns_from, order), ""), spellings(config.labels)
    spans = [span._replace(label=meant(span.label) or "") for span in predicted.get(best, ())]
    found = prefilled(page, spans, _shown_too(task.get("predictions"), page, link))
    for region in filter(is_our_region, found) if config.is_url else ():
        del region["value"]["text"]
    return found or None


def _shown_too(predictions: Any, page: Page, link: Link) -> list[Json]:
    theirs = [each for each in listed(predictions) if not is_our_prediction(each)]
    first = shown_before([p for p in theirs if p.get("result")], link.connection.shown_before)
    return to_pass_on(first, page) if first and link.settings.learns_from(version_of(first)) else []


def _tag(settings: Settings, id: int, config: Config, values: list[Value]) -> list[Any]:
    """A text that cannot be read gets no prediction: an empty one would say that it has no span."""
    project, limit = Store(settings.data_dir).project(id), settings.max_task_characters
    if not (tagger := models.best(project, Progress.of(project))):
        return [None] * len(values)
    read = [
        client_for(settings).contents(id, config, v, limit) if config.is_url else v
        for v, _ in values
    ]
    pages = {
        n: Page(config, own) for n, own in enumerate(read) if own and sum(map(len, own)) <= limit
    }
    link = Link.of(project)
    texts = {
        n: (page, predicted_in(values[n][1], page), _shown_too(values[n][1], page, link))
        for n, page in pages.items()
    }
    results = models.predict(project, settings, tagger, [*texts.values()])
    return [*map(dict(zip(texts, results, strict=True)).get, range(len(values)))]
