"""The `llm` job: send the LLM the texts that the last round listed."""

import contextlib
from collections.abc import Iterable
from itertools import count

from nextspan.active.llm_selection import llm_of
from nextspan.core import Example, NextspanError
from nextspan.labelstudio.api.backends import listed_backends
from nextspan.labelstudio.config.parsing import Field
from nextspan.labelstudio.results.task_text import reader_of
from nextspan.service.context import Context
from nextspan.service.round.llm_plan import budget_of, request_of, why_not_asked
from nextspan.service.store import ProjectRecord, llm_answers, outcomes, schedule
from nextspan.service.store.records import LLMPlan
from nextspan.supervision.llm.answers import Answers
from nextspan.supervision.llm.asking import ask
from nextspan.supervision.llm.prompt import Prompt

_AT_A_TIME = 20  # texts, after which other projects have their turn
_INSTRUCTIONS = 6000  # characters


def run(context: Context) -> None:
    project = context.project
    settings = context.settings
    answers = Answers.load(project.llm_answers)
    requests = (request_of(context, listed) for listed in LLMPlan.of(project).to_ask)
    waiting = list(filter(None, requests))
    llm = llm_of(settings)
    if why_not_asked(context) or not waiting or not llm:
        return
    if outcomes.of(project).get("round", outcomes.Outcome()).failures:
        return  # the list may be out of date. The next good round asks for this job again
    room = min(_AT_A_TIME, _budget_now(context) - answers.spent)
    if room <= 0:
        return
    first = outcomes.of(project).get("llm", outcomes.Outcome()).failures % len(waiting)
    some = [*waiting[first:], *waiting[:first]][:room]  # a text that fails does not stay first
    instructions = context.client.project(project.id).get("expert_instruction") or ""
    labelled = context.load_data(with_pool=False).labelled.values()
    prompt = _prompt(context.record, instructions, labelled)
    before = answers.spent
    departures = context.table.departures
    sent = count(before)

    def may_send() -> bool:
        is_current = context.table.departures == departures  # or a text may have been redacted
        return is_current and next(sent) < _budget_now(context)

    try:
        ask(llm, prompt, some, answers, lambda: answers.save(project.llm_answers), may_send)
    except Exception:
        if answers.spent > before:
            schedule.ask(project)
        raise
    finally:
        llm_answers.erase_departed(project)
    schedule.ask(project, "llm" if len(some) < len(waiting) else "round")


def _budget_now(context: Context) -> int:
    """The budget by the project's extra params of this moment, which no round may have read."""
    backends = listed_backends(context.client, context.project.id)
    for backend in backends:
        if backend["id"] == context.record.connection.backend:
            with contextlib.suppress(NextspanError):  # the round reports wrong params
                return budget_of(context.settings.for_project(backend["extra_params"]), context)
    return 0


def _prompt(record: ProjectRecord, instructions: str, labelled: Iterable[Example]) -> Prompt:
    """The prompt of a project, whose instructions Label Studio keeps as HTML."""
    text = reader_of(Field("", "", "hypertext"), instructions).text
    descriptions = record.config.descriptions
    return Prompt(descriptions, text[:_INSTRUCTIONS], labelled, record.history.version)
