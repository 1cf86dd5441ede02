"""What `/api/projects/ID` says."""

import contextlib
import os
import time
from collections import Counter
from dataclasses import asdict
from datetime import UTC, datetime
from typing import NamedTuple

from nextspan.core import Json
from nextspan.errors import NextspanError, explain
from nextspan.service.context import Context
from nextspan.service.round.llm_plan import why_not_asked
from nextspan.service.store import (
    Project,
    ProjectRecord,
    Review,
    RoundState,
    main_project,
    outcomes,
    schedule,
)
from nextspan.service.store.database import DamagedDatabaseError
from nextspan.service.store.records import LongText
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
    project = main_project(project)
    has_event = _has_event_to_pass_on(project)
    # Read twice, and before the records, so that work is not missed as it passes between jobs.
    first_look = schedule.markers_of(project)
    markers = schedule.markers_of(project)
    is_working = any(m.parts("encode") or m.is_pending("round") for m in (first_look, markers))
    try:
        stored = _read(project, settings)
    except (NextspanError, OSError) as error:
        trouble = explain(error, settings.data_dir) if isinstance(error, OSError) else str(error)
        stored = _Stored(ProjectRecord(), RoundState(), Review(), {}, None)
        if isinstance(error, DamagedDatabaseError):
            with contextlib.suppress(OSError):
                schedule.ask(project)
    record, state, review, faults, llm = stored
    if not os.access(project.folder, os.W_OK):
        trouble = f"Cannot write to {project.folder}. Check its permissions, and its disk."
    failing = {kind: fault.message for kind, fault in faults.items() if fault.failures}
    failure = trouble or failing.pop("round", None) or failing.pop("encode", None)
    stage = None if record.paused else _stage(project, markers)
    states = {
        "failed": failure,
        "working": is_working or has_event or stage,
        "paused": record.paused,
    }

    warnings = [*record.notices.values(), *filter(None, [state.collapse]), *state.notices.values()]
    warnings += (
        text.format(state.adjusted[k]) for k, text in _LEFT_OUT.items() if k in state.adjusted
    )
    warnings += filter(None, failing.values())
    if is_working and time.time() < markers.importing_until:
        warnings.append(_IMPORTING)
    if llm:
        warnings += llm.pop("warnings")
    encoding = record.settings.spec.encoding
    of_round = {"round": review.inputs.round} if review.inputs else {}
    corpus = review.corpus
    return {
        "state": next((name for name, holds in states.items() if holds), "idle"),
        "error": failure or record.paused or record.notices.get("refused"),
        "stage": stage,
        "strategy": state.strategy or settings.strategy,
        "languages": record.languages.split(",") if record.languages else [],
        "tagger": "tuned" if state.is_tuned else record.settings.tagger,
        "tuning": markers.is_running("tune"),
        "encoder": encoding.encoder if record.languages and encoding else None,
        "round": state.round,
        "labelled": state.labelled,
        "queue": state.queue,
        "tasks": state.tasks,
        "learned": state.learned,
        "passages": _passages(record, state),
        "audit": _audit(record, state),
        "encoded": dict(zip(("tokens", "of"), state.encoded, strict=True)),
        "refreshing": markers.is_pending("refresh"),
        "reviewing": markers.is_pending("review"),
        "score": review.score and review.score | of_round,
        "corpus": asdict(corpus) | of_round if corpus and corpus.f1 is not None else None,
        "labels_without_examples": state.labels_without_examples,
        "layers": list(map(asdict, review.layers)),
        "llm": llm and llm | {"asking": markers.is_pending("llm")},
        "stop": bool(review.trend and review.trend["stop"]),
        "adjusted": state.adjusted,
        "warnings": warnings,
        "last_fault": _last_fault(faults),
    }


class _Stored(NamedTuple):
    record: ProjectRecord
    state: RoundState
    review: Review
    faults: dict[str, outcomes.Outcome]
    llm: Json | None


def _read(project: Project, settings: Settings) -> _Stored:
    context = Context(project, settings)
    state = context.state
    done, total = state.encoded
    state.encoded = min(done + LongText.of(project).tokens, total), total
    review = Review.latest(project, context.record, state)
    return _Stored(context.record, state, review, outcomes.of(project), _llm(context))


def _has_event_to_pass_on(project: Project) -> bool:
    """Whether a project of our own has asked for a round, which it will pass on to this one."""
    with contextlib.suppress(NextspanError, OSError):
        own_projects = map(project.store.project, ProjectRecord.of(project).own_projects)
        return any(schedule.markers_of(other).is_pending("round") for other in own_projects)
    return False


def _passages(record: ProjectRecord, state: RoundState) -> Json | None:
    link = record.passages
    return {"project": link.project, "served": link.is_served, **state.passages} if link else None


def _audit(record: ProjectRecord, state: RoundState) -> Json | None:
    if not record.audit:
        return None
    return {"project": record.audit.project, "items": state.audit.items, "read": state.audit.read}


def _last_fault(faults: dict[str, outcomes.Outcome]) -> Json | None:
    with_message = (fault for fault in faults.values() if fault.message)
    last = max(with_message, key=lambda fault: fault.time, default=None)
    if not last:
        return None
    when = datetime.fromtimestamp(last.time, UTC).isoformat(timespec="seconds")
    return {"message": last.message, "time": when}


def _stage(project: Project, markers: schedule.Markers) -> Json | None:
    """What holds up the next round, and for how many seconds it has."""
    waited = schedule.seconds_unanswered(project.store)
    if waited > _SLOW_ANSWER:
        return {"name": "waiting for Label Studio", "seconds": round(waited)}
    if stage := markers.stage():
        return {"name": stage[0], "seconds": round(time.time() - stage[1])}
    return None


def _llm(context: Context) -> Json | None:
    if not context.settings.llm_url:
        return None
    answers = context.llm_answers
    stopped = why_not_asked(context)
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
