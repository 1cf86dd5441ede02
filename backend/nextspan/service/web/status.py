"""What `/api/projects/ID` says."""

from datetime import UTC, datetime

from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.service.jobs import encode as backlog
from nextspan.service.jobs import reviewing as reviews
from nextspan.service.project.folder import Project, State
from nextspan.service.workers import running as jobs
from nextspan.settings import Settings

_LEFT_OUT = {
    "too_long": "{} tasks are longer than NEXTSPAN_MAX_TASK_CHARACTERS, and are left out.",
    "unreadable_file": "{} tasks name a file that Label Studio does not serve, and are left out.",
}


def status(project: Project, settings: Settings, trouble: str | None = None) -> Json:
    """`trouble` is a fault that keeps every job from running."""
    # Read in the order in which work passes through them, so that none is missed in between.
    asked = bool(backlog.slices(project)), bool(project.marker("wake"))
    running = bool(project.marker("waking") or project.marker("wake") or backlog.slices(project))
    try:
        state = project.state()
    except NextspanError as damage:
        state, trouble = State(), str(damage)
    faults = {kind: project.fault(kind) for kind in (*jobs.QUICK, *jobs.SLOW, "mended")}
    current = {kind: fault["message"] for kind, fault in faults.items() if fault["failures"]}
    for kind in ("round", *jobs.SLOW):
        if jobs.died(project, kind):
            with project.locked(kind) as free:
                if free and (cause := jobs.died(project, kind)):
                    current[kind] = cause
    failure = trouble or current.pop("round", None) or current.pop("encode", None)
    holds = {"failed": failure, "working": any(asked) or running, "paused": state.paused}
    last = max(faults.values(), key=lambda fault: fault["time"] * bool(fault["message"]))
    left_out = (
        text.format(state.adjusted[k]) for k, text in _LEFT_OUT.items() if k in state.adjusted
    )
    review = reviews.latest(project)
    return {
        "state": next((name for name, true in holds.items() if true), "idle"),
        "error": failure or state.paused or state.notices.get("refused"),
        "strategy": state.strategy or settings.strategy,
        "round": state.round,
        "labelled": state.labelled,
        "queue": state.queue,
        "tasks": state.tasks,
        "learned": state.learned,
        "encoded": dict(zip(("tokens", "of"), state.encoded, strict=True)),
        "score": review.get("score"),
        "stop": bool(review.get("trend") and review["trend"]["stop"]),
        "adjusted": state.adjusted,
        "warnings": [*state.notices.values(), *left_out, *current.values()],
        "last_fault": last["message"]
        and {
            "message": last["message"],
            "time": datetime.fromtimestamp(last["time"], UTC).isoformat(timespec="seconds"),
        },
    }
