"""What `/api/projects/ID` says."""

import time
from datetime import UTC, datetime

from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.service.project import agenda, outcomes, reviews
from nextspan.service.project.folder import Project
from nextspan.service.project.state import Link, Progress
from nextspan.settings import Settings

_LEFT_OUT = {
    "too_long": "{} tasks are longer than NEXTSPAN_MAX_TASK_CHARACTERS, and are left out.",
    "unreadable_file": "{} tasks name a file that Label Studio does not serve, and are left out. "
    "For cloud storage, turn its pre-signed URLs off. For another host name of Label Studio, set "
    "LABEL_STUDIO_PUBLIC_URL.",
}
_IMPORTING = (
    "Tasks are being imported, so the next round waits: on SQLite, a write of ours could make "
    "Label Studio drop an import's annotations."
)


def status(project: Project, settings: Settings, trouble: str | None = None) -> Json:
    """`trouble` is a fault that keeps every job from running."""
    # Read twice, and before the records, so that work is not missed as it passes between jobs.
    looks = agenda.facts_of(project), agenda.facts_of(project)
    working = any(facts.slices or facts.is_pending("round") for facts in looks)
    try:
        link, progress = Link.of(project), Progress.of(project)
        review = reviews.latest(project, link, progress)
        faults = {
            kind: outcomes.fault_of(project, kind) for kind in (*agenda.KINDS, outcomes.MENDED)
        }
    except NextspanError as damage:
        link, progress, review, faults, trouble = Link(), Progress(), {}, {}, str(damage)
    current = {kind: fault.message for kind, fault in faults.items() if fault.failures}
    failure = trouble or current.pop("round", None) or current.pop("encode", None)
    holds = {"failed": failure, "working": working, "paused": link.paused}
    last = max((f for f in faults.values() if f.message), key=lambda f: f.time, default=None)
    adjusted = progress.adjusted
    left_out = (text.format(adjusted[kind]) for kind, text in _LEFT_OUT.items() if kind in adjusted)
    warnings = [*link.notices.values(), *progress.notices.values(), *left_out, *current.values()]
    if working and time.time() < looks[1].importing_until:
        warnings.append(_IMPORTING)
    about = {"round": review["basis"]["round"]} if "basis" in review else {}
    return {
        "state": next((name for name, true in holds.items() if true), "idle"),
        "error": failure or link.paused or link.notices.get("refused"),
        "strategy": progress.strategy or settings.strategy,
        "round": progress.round,
        "labelled": progress.labelled,
        "queue": progress.queue,
        "tasks": progress.tasks,
        "learned": progress.learned,
        "encoded": dict(zip(("tokens", "of"), progress.encoded, strict=True)),
        "refreshing": looks[1].is_pending("refresh"),
        "reviewing": looks[1].is_pending("review"),
        "score": (score := review.get("score")) and score | about,
        "corpus": corpus | about if "f1" in (corpus := review.get("corpus", {})) else None,
        "stop": bool(review.get("trend") and review["trend"]["stop"]),
        "adjusted": adjusted,
        "warnings": warnings,
        "last_fault": last
        and {
            "message": last.message,
            "time": datetime.fromtimestamp(last.time, UTC).isoformat(timespec="seconds"),
        },
    }
