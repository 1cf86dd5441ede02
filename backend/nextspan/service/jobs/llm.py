"""The `llm` job: send the LLM the texts that the last round listed."""

from collections.abc import Iterable

from nextspan.active.llm_selection import llm_of
from nextspan.core import Example
from nextspan.labelstudio.config import Config, Field
from nextspan.labelstudio.task_text import reader_of
from nextspan.service.jobs.llm_plan import request_of, why_not_asked
from nextspan.service.store import Context, outcomes, schedule
from nextspan.supervision.llm.answers import Answers
from nextspan.supervision.llm.asking import ask
from nextspan.supervision.llm.prompt import Prompt

_AT_A_TIME = 20  # texts, after which other projects have their turn
_INSTRUCTIONS = 6000  # characters


def run(context: Context) -> None:
    project, settings = context.project, context.settings
    answers = Answers.load(project.llm_answers)
    waiting = [*filter(None, (request_of(context, each) for each in context.state.to_ask))]
    if why_not_asked(context) or not waiting or not (llm := llm_of(settings)):
        return
    first = outcomes.of(project).get("llm", outcomes.Outcome()).failures % len(waiting)
    room = min(_AT_A_TIME, context.record.settings.llm_budget - answers.spent)
    some = [*waiting[first:], *waiting[:first]][:room]  # a text that fails does not stay first
    instructions = context.client.project(project.id).get("expert_instruction") or ""
    labelled = context.load_data(with_pool=False).labelled.values()
    prompt = _prompt(context.record.config, instructions, labelled)
    before = answers.spent
    try:
        ask(llm, prompt, some, answers, lambda: answers.save(project.llm_answers))
    except Exception:
        if answers.spent > before:
            schedule.ask(project)
        raise
    schedule.ask(project, "llm" if len(some) < len(waiting) else "round")


def _prompt(config: Config, instructions: str, labelled: Iterable[Example]) -> Prompt:
    """The prompt of a project, whose instructions Label Studio keeps as HTML."""
    text = reader_of(Field("", "", "hypertext"), instructions).text
    return Prompt(config.descriptions, text[:_INSTRUCTIONS], labelled)
