"""The pages at `/` and `/projects/ID`. They only read what jobs have left in the data folder."""

import contextlib
import math
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import jinja2
from flask import Response

from nextspan.core import Json, NextspanError
from nextspan.evaluation.error_estimate import FEWEST_CHECKED
from nextspan.evaluation.intervals import FEWEST_OF_A_LABEL, FEWEST_SPANS, FEWEST_TASKS
from nextspan.evaluation.mistakes import FEWEST_TO_DISPUTE
from nextspan.evaluation.stopping import FEWEST_LABELLED
from nextspan.service.jobs import notices
from nextspan.service.store import (
    Project,
    ProjectRecord,
    RoundState,
    Store,
    main_project,
    reviews,
    schedule,
)
from nextspan.settings import Settings
from nextspan_strategies import STRATEGIES

_PAGES = jinja2.Environment(loader=jinja2.PackageLoader("nextspan"), autoescape=True)
_LEFT, _RIGHT, _TOP, _BOTTOM = 34, 500, 10, 190  # of the curve, in the picture's units
_ITEMS = 20
_ADJUSTED = {
    "trimmed": "spans trimmed of spaces",
    "empty": "spans with no word, left out",
    "nested": "spans inside five others, left out",
    "overlapping": "spans that cross another or share a word with it, not learned",
    "several_labels": "spans with several labels, of which any counts as right",
    "unknown_label": "spans whose label is not in the config, not learned",
    "several_annotations": "tasks with several annotations, which are merged",
    "edited_text": "tasks edited after labelling, whose spans are carried over to the new text",
    "replaced_text": "tasks given another text after labelling, not learned",
    "misplaced": "spans whose offsets disagree with their own text, not learned",
    "unlabelled": "regions without a label, not learned",
    "elsewhere": "spans of other tags or texts, not learned",
    "copied": "tasks annotated by copying predictions in bulk, not learned",
    "unreadable_annotation": "tasks whose annotations cannot be read, not learned",
}
_FEWEST = {
    "tasks": FEWEST_TASKS,
    "spans": FEWEST_SPANS,
    "of_a_label": FEWEST_OF_A_LABEL,
    "for_a_trend": FEWEST_LABELLED,
    "checked": FEWEST_CHECKED,
    "to_dispute": FEWEST_TO_DISPUTE,
}


def index_page(store: Store, status: Callable[[Project], Json]) -> Response:
    records = ((project, _record(project)) for project in store.projects())
    rows = [
        (p.id, record.title, status(p))
        for p, record in records
        if not record.has_ended and main_project(p).id == p.id
    ]
    return _page("index.html", projects=rows)


def project_page(project: Project, status: Json, settings: Settings) -> Response:
    record, review, upcoming, weights, download = _record(project), {}, {}, {}, {}
    items, dismissed, is_long = [], False, False
    with contextlib.suppress(NextspanError, OSError):  # the status names the fault
        state, upcoming = RoundState.of(project), project.db.read("queue_preview")
        review, weights = reviews.latest(project, record, state), state.teachers
        items = [*reviews.open_items(project, review.get("items", []))]
        is_long = state.has_long_tasks and not record.passage_project and record.connection.orders
        dismissed, download = bool(project.db.read("dismissed")), _download(project, record)
    studio = settings.label_studio_public_url or settings.label_studio_url
    counts = status["adjusted"].items()
    return _page(
        "dashboard.html",
        title=record.title or f"Project {project.id}",
        id=project.id,
        status=status,
        review=review,
        items=items[:_ITEMS],
        dismissed=dismissed,
        curve=_curve(review.get("curve", [])),
        upcoming=upcoming.get("tasks", []),
        adjusted=[(count, _ADJUSTED[kind]) for kind, count in counts if kind in _ADJUSTED],
        tasks_url=f"{studio}/projects/{record.passage_project or project.id}/data",
        documents_url=f"{studio}/projects/{project.id}/data",
        offer=is_long and notices.PASSAGES_SAVE,
        weights=weights,
        download=download,
        orders=record.connection.orders,
        fewest=_FEWEST,
        strategy=STRATEGIES.get(status["strategy"]),
        draws=record.connection.orders and record.settings.random_share > 0,
    )


def missing_page(message: str, path: str) -> Response:
    page = _page("missing.html", message=message, home="../" * (path.count("/") - 1) or "./")
    page.status_code = 404
    return page


def _download(project: Project, record: ProjectRecord) -> Json:
    busy = schedule.markers_of(project).is_pending("corpus")
    note, now = project.db.read("download"), reviews.fingerprint(project, record)
    ready = "time" in note and project.download.exists()
    made = ready and datetime.fromtimestamp(note["time"], UTC).strftime("%Y-%m-%d %H:%M UTC")
    return note | {"busy": busy, "made": made, "outdated": note.get("fingerprint") != now}


def _record(project: Project) -> ProjectRecord:
    with contextlib.suppress(NextspanError, OSError):  # the status names the fault
        return ProjectRecord.of(project)
    return ProjectRecord()


def _page(template: str, **values: Any) -> Response:
    nonce = secrets.token_urlsafe()
    page = _PAGES.get_template(template).render(nonce=nonce, **values)
    policy = (
        f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; "
        "connect-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'self'"
    )
    headers = {"Content-Security-Policy": policy, "Cache-Control": "no-store"}
    return Response(page.encode("utf-8", "replace"), headers=headers, mimetype="text/html")


def _curve(points: list[Json]) -> Json | None:
    """Coordinates for the learning curve. Scores of another kind than today's are left out."""
    points = [point for point in points if point["kind"] == points[-1]["kind"]]
    if not points:
        return None
    floor = min(80, 20 * math.floor(min(point["low"] for point in points) / 20))
    magnitude = 10 ** math.floor(math.log10(points[-1]["labelled"] / 5))
    step = next(magnitude * n for n in (1, 2, 5, 10) if 5 * magnitude * n >= points[-1]["labelled"])
    steps = math.ceil(points[-1]["labelled"] / step)

    def x(labelled: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * labelled / (steps * step), 1)

    def y(f1: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (f1 - floor) / (100 - floor), 1)

    def path(name: str, ordered: list[Json]) -> str:
        return " ".join(f"{x(point['labelled'])},{y(point[name])}" for point in ordered)

    return {
        "line": path("f1", points),
        "band": f"{path('high', points)} {path('low', points[::-1])}",
        "last": (
            x(points[-1]["labelled"]),
            *(y(points[-1][name]) for name in ("f1", "low", "high")),
        ),
        "across": [(x(n * step), n * step) for n in range(steps + 1)],
        "up": [(y(f1), f1) for f1 in range(floor, 101, 10 if floor >= 40 else 20)],
        "box": (_LEFT, _RIGHT, _BOTTOM),
    }
