"""The pages at `/` and `/projects/ID`. They only read what jobs have left in the data folder."""

import contextlib
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import jinja2
from flask import Response, request

from nextspan.core import Json, NextspanError
from nextspan.evaluation.advice import USUAL_AUDIT
from nextspan.evaluation.error_estimate import FEWEST_CHECKED
from nextspan.evaluation.intervals import FEWEST_OF_A_LABEL, FEWEST_SPANS, FEWEST_TASKS
from nextspan.evaluation.mistakes import FEWEST_TO_DISPUTE
from nextspan.evaluation.recall import fewest_spans_for
from nextspan.evaluation.recall_evidence import FEWEST_DOCUMENTS
from nextspan.service.figures.corpus import FEWEST_COMPLETE
from nextspan.service.round import notices
from nextspan.service.round.order_watch import is_order_ignored
from nextspan.service.store import (
    Project,
    ProjectRecord,
    Review,
    RoundState,
    Rulings,
    Store,
    main_project,
    outcomes,
    schedule,
)
from nextspan.service.store.records import Download, QueuePreview, Sources
from nextspan.service.store.review import fingerprint
from nextspan.service.web.curve import curve
from nextspan.service.web.next_step import DRAWS, Situation, in_words, next_step
from nextspan.settings import Settings
from nextspan_strategies import STRATEGIES

_PAGES = jinja2.Environment(loader=jinja2.PackageLoader("nextspan"), autoescape=True)
VIEWS = {
    "overview": "Overview",
    "labels": "Labels",
    "people": "People",
    "models": "Other models",
    "review": "Review",
    "setup": "Set-up",
    "downloads": "Downloads",
}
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
    "checked": FEWEST_CHECKED,
    "complete": FEWEST_COMPLETE,
    "documents": FEWEST_DOCUMENTS,
    "to_dispute": FEWEST_TO_DISPUTE,
}


def index_page(store: Store, status: Callable[[Project], Json]) -> Response:
    records = ((project, _record(project)) for project in store.projects())
    rows = [
        (p.id, record.title, status(p))
        for p, record in records
        if not record.has_ended and main_project(p).id == p.id
    ]
    return _page("index.html", projects=rows, address=request.url_root.rstrip("/"))


def project_page(
    project: Project, status: Json, settings: Settings, view: str, last_change: str | None = None
) -> Response:
    record = _record(project)
    state = RoundState()
    now = Situation(status, Review(), None, 0)
    stored: dict[str, Any] = {"download": Download(), "sources": Sources()}
    with contextlib.suppress(NextspanError, OSError):  # the status names the fault
        state = RoundState.of(project)
        review = Review.latest(project, record, state)
        rulings = Rulings.of(project)
        targets = rulings.targets(record)
        listed = review.items or []
        entries = list(rulings.open_entries(listed))
        all_differences = review.differences or []
        differences = rulings.open_differences(all_differences)
        differing = review.differing - len(all_differences) + len(differences)
        to_review = (review.listed or len(listed)) - len(listed) + len(entries)
        seen = review.audit_read, review.settled
        orders = record.connection.orders
        now = Situation(
            status=status,
            review=review,
            target=targets.f1,
            target_recall=targets.recall,
            to_review=to_review + differing,
            to_read=0 if record.notices.get("audit") else state.audit.waiting,
            to_settle=differing + sum("is_from_an_audit" in entry for entry in entries),
            is_behind_an_audit=seen != (state.audit.read, rulings.settled_differences),
            is_collapsed=state.collapsed,
            could_use_passages=state.has_long_tasks and not record.passages and orders,
            can_draw=orders and len(state.drawn) < DRAWS / 2,
            is_order_ignored=orders and is_order_ignored(state),
        )
        # A ruling or a dismissal ends when its item's labels change.
        reopened = {entry["task"] for entry in entries}
        ended = reopened.union(review.lapsed)
        stored = {
            "items": entries[:_ITEMS],
            "listed": to_review,
            "differences": differences[:_ITEMS],
            "differing": differing,
            "ruled": [(id, len(of_item)) for id, of_item in reversed(rulings.differences.items())],
            "dismissed": [id for id in reversed(rulings.dismissed) if id not in reopened],
            "settled": [pair for pair in reversed(rulings.settled.items()) if pair[0] not in ended],
            "read_whole": sorted(rulings.read_whole),
            "upcoming": QueuePreview.of(project).tasks,
            "sources": Sources.of(project),
            **_download(project, record),
        }
    studio = settings.label_studio_public_url or settings.label_studio_url
    served = status["passages"]["project"] if now.serves_passages else project.id
    counts = status["adjusted"].items()
    config = record.config if record.xml else None
    return _page(
        f"dashboard/{view}.html",
        view=view,
        views=VIEWS,
        title=record.title or f"Project {project.id}",
        id=project.id,
        status=status,
        review=now.review,
        now=now,
        step=next_step(now),
        state=state,
        record=record,
        config=config,
        curve=curve,
        adjusted=[(count, _ADJUSTED[kind]) for kind, count in counts if kind in _ADJUSTED],
        studio_url=studio,
        tasks_url=f"{studio}/projects/{served}/data",
        documents_url=f"{studio}/projects/{project.id}/data",
        audit_url=status["audit"] and f"{studio}/projects/{status['audit']['project']}/data",
        usual_audit=USUAL_AUDIT,
        in_words=in_words,
        fewest=_FEWEST,
        fewest_spans_for=fewest_spans_for,
        last_change=last_change,
        without_rename_command=notices.without_rename_command,
        strategy=STRATEGIES.get(status["strategy"]),
        passages_save=notices.PASSAGES_SAVE,
        **stored,
    )


def missing_page(message: str, path: str) -> Response:
    page = _page("missing.html", message=message, home="../" * (path.count("/") - 1) or "./")
    page.status_code = 404
    return page


def _download(project: Project, record: ProjectRecord) -> Json:
    """What the page says of the download."""
    download = Download.of(project)
    made = None
    if download.time and project.download.exists():
        made = datetime.fromtimestamp(download.time, UTC).strftime("%Y-%m-%d %H:%M UTC")
    outcome = outcomes.of(project).get("corpus", outcomes.Outcome())
    return {
        "download": download,
        "download_made": made,
        "download_fault": outcome.message if outcome.failures else None,
        "download_is_busy": schedule.markers_of(project).is_pending("corpus"),
        "download_is_outdated": download.fingerprint != fingerprint(project, record),
    }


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
