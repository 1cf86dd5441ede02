"""The routes of `nextspan serve --tagger`, which tags texts for other programs."""

import threading
import time
from functools import partial

from flask import Flask, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    generate_latest,
)
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge

from nextspan.core import Json
from nextspan.inference.loaded import LoadedTagger
from nextspan.inference.thresholds import as_target
from nextspan.service.web.guards import body, guard, refusal
from nextspan.settings import Settings

MOST_WAITING = 32  # requests. The server has more threads, so `/health` always finds one
MOST_TEXTS = 10_000  # in a request


def create_app(settings: Settings, loaded: LoadedTagger) -> Flask:
    app = Flask(__name__, static_folder=None)
    guard(app, settings)
    places = threading.BoundedSemaphore(MOST_WAITING)
    one_at_a_time = threading.Lock()  # each uses all cores, and memory stays bounded
    metrics = _Metrics()

    @app.get("/health")
    def health() -> Json:
        return {"status": "UP", "tagger": loaded.version}

    @app.get("/metrics")
    def exposition() -> Response:
        return Response(generate_latest(metrics.registry), content_type=CONTENT_TYPE_LATEST)

    @app.post("/tag")
    def tag() -> Json | Response:
        if not places.acquire(blocking=False):
            response = refusal(503, f"{MOST_WAITING} requests are waiting. Try again in a moment.")
            response.headers["Retry-After"] = "1"
            return response
        try:
            payload = body()
            texts = _texts_in(payload, settings)
            target = None if payload.get("recall") is None else as_target(payload["recall"])
            with metrics.waiting.track_inprogress(), one_at_a_time:
                started = time.perf_counter()
                results = loaded.lines(texts, loaded.threshold(target))
                metrics.seconds.inc(time.perf_counter() - started)
        finally:
            places.release()
        metrics.texts.inc(len(texts))
        return {"results": results, "tagger": loaded.version}

    @app.after_request
    def count(response: Response) -> Response:
        metrics.responses.labels(response.status_code).inc()
        return response

    return app


class _Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        counter = partial(Counter, registry=self.registry)
        self.responses = counter("nextspan_responses", "Responses", ["code"])
        self.texts = counter("nextspan_texts", "Texts tagged")
        self.seconds = counter("nextspan_tagging_seconds", "Time spent in tagging")
        self.waiting = Gauge(
            "nextspan_queue_depth", "Requests waiting or running", registry=self.registry
        )


def _texts_in(payload: Json, settings: Settings) -> list[str]:
    texts = payload.get("texts")
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise BadRequest('"texts" should be a list of strings.')
    if len(texts) > MOST_TEXTS:
        raise RequestEntityTooLarge(f"A request may have {MOST_TEXTS:,} texts. Send fewer at once.")
    if sum(map(len, texts)) > settings.max_task_characters:
        limit = f"{settings.max_task_characters:,} characters (NEXTSPAN_MAX_TASK_CHARACTERS)"
        raise RequestEntityTooLarge(f"Together, the texts are longer than {limit}.")
    return texts
