"""What `/api/projects/ID` says."""

import contextlib
import os
import time
from collections import Counter
from datetime import UTC, datetime

from nextspan.core import Json
from nextspan.errors import NextspanError, explain
from nextspan.service.jobs.llm_plan import why_not_asked
from nextspan.service.store import (
    Context,
    Project,
    ProjectRecord,
    RoundState,
    main_project,
    outcomes,
    reviews,
    schedule,
)
from nextspan.service.store.database import DamagedDatabaseError
from nextspan.settings import Settings

_LEFT_OUT = {
    "too_long": "{} tasks are longer than NEXTSPAN_MAX_TASK_CHARACTERS, and are left out.",
    "unreadable_file": "{} tasks name a file that Label Studio does not serve, and are left out. "
    "For cloud storage, turn its pre-signed URLs off. For another host name of Label Studio, set "
    "LABEL_STUDIO_PUBLIC_URL.",
}
_SLOW_ANSWER = 5  # seconds
_IMPORTING = (
    "Tasks are being imported, so the next round waits: on SQLite, a write of ours could make "
    "Label Studio drop an import's annotations."
)


def status(project: Project, settings: Settings, trouble: str | None = None) -> Json:
    """A project's status. `trouble` is a fault that keeps every job from running."""
    project, is_passed_on = main_project(project), False
    with contextlib.suppress(NextspanError, OSError):
        if id := ProjectRecord.of(project).passage_project:
            is_passed_on = schedule.markers_of(project.store.project(id)).is_pending("round")
    # Read twice, and before the records, so that work is not missed as it passes between jobs.
    looks = schedule.markers_of(project), schedule.markers_of(project)
    working = any(markers.parts("encode") or markers.is_pending("round") for markers in looks)
    try:
        record, state = ProjectRecord.of(project), RoundState.of(project)
        review, (done, total) = reviews.latest(project, record, state), state.encoded
        state.encoded = min(done + project.db.read("long_text").get("tokens", 0), total), total
        faults, llm = outcomes.of(project), _llm(Context(project, settings))
    except (NextspanError, OSError) as error:
        trouble = explain(error, settings.data_dir) if isinstance(error, OSError) else str(error)
        record, state, review, faults, llm = ProjectRecord(), RoundState(), {}, {}, None
        with contextlib.suppress(OSError):
            if isinstance(error, DamagedDatabaseError):
                schedule.ask(project)
    if not os.access(project.folder, os.W_OK):
        trouble = f"Cannot write to {project.folder}. Check its permissions, and its disk."
    current = {kind: fault.message for kind, fault in faults.items() if fault.failures}
    failure = trouble or current.pop("round", None) or current.pop("encode", None)
    stage = None if record.paused else _stage(project, looks[1])
    is_busy = working or is_passed_on or stage
    holds = {"failed": failure, "working": is_busy, "paused": record.paused}
    last = max((f for f in faults.values() if f.message), key=lambda f: f.time, default=None)
    adjusted = state.adjusted
    left_out = (text.format(adjusted[kind]) for kind, text in _LEFT_OUT.items() if kind in adjusted)
    warnings = [*record.notices.values(), *state.notices.values(), *left_out, *current.values()]
    if working and time.time() < looks[1].importing_until:
        warnings.append(_IMPORTING)
    warnings += llm.pop("warnings") if llm else []
    encoding = record.settings.spec.encoding
    about = {"round": review["inputs"]["round"]} if "inputs" in review else {}
    return {
        "state": next((name for name, true in holds.items() if true), "idle"),
        "error": failure or record.paused or record.notices.get("refused"),
        "stage": stage,
        "strategy": state.strategy or settings.strategy,
        "languages": record.languages.split(",") if record.languages else [],
        "tagger": record.settings.tagger,
        "encoder": encoding.encoder if record.languages and encoding else None,
        "round": state.round,
        "labelled": state.labelled,
        "queue": state.queue,
        "tasks": state.tasks,
        "learned": state.learned,
        "passages": record.passage_project and {"project": record.passage_project} | state.passages,
        "encoded": dict(zip(("tokens", "of"), state.encoded, strict=True)),
        "refreshing": looks[1].is_pending("refresh"),
        "reviewing": looks[1].is_pending("review"),
        "score": (score := review.get("score")) and score | about,
        "corpus": corpus | about if "f1" in (corpus := review.get("corpus", {})) else None,
        "layers": review.get("layers", []),
        "llm": llm and llm | {"asking": looks[1].is_pending("llm")},
        "stop": bool(review.get("trend") and review["trend"]["stop"]),
        "adjusted": adjusted,
        "warnings": warnings,
        "last_fault": last
        and {
            "message": last.message,
            "time": datetime.fromtimestamp(last.time, UTC).isoformat(timespec="seconds"),
        },
    }


def _stage(project: Project, markers: schedule.Markers) -> Json | None:
    """What holds up the next round, and for how many seconds it has."""
    if (waited := schedule.seconds_unanswered(project.store)) > _SLOW_ANSWER:
        return {"name": "waiting for Label Studio", "seconds": round(waited)}
    if stage := markers.stage():
        return {"name": stage[0], "seconds": round(time.time() - stage[1])}
    return None


def _llm(context: Context) -> Json | None:
    if not context.settings.llm_url:
        return None
    answers, stopped = context.llm_answers, why_not_asked(context)
    warnings = [
        f"The LLM gave no answer on {count:,} texts, which cost nothing. {cause}"
        for cause, count in Counter(answers.refused.values()).items()
    ]
    if stopped == "unusable":
        about_context = " A longer context may help too." if answers.refused else ""
        warnings.append(
            "The LLM is asked no more, because most texts were refused or got no readable reply. "
            "Choose another NEXTSPAN_LLM_MODEL, such as one that thinks less, and restart."
            + about_context
        )
    return {
        "model": context.settings.llm_model,
        "requests": answers.spent,
        "budget": min(context.record.settings.llm_budget, context.settings.llm_budget),
        "tokens": dict(zip(("read", "written"), answers.tokens, strict=True)),
        "unreadable": answers.unreadable,
        "dropped": answers.dropped,
        "stopped": stopped,
        "warnings": warnings,
    }
