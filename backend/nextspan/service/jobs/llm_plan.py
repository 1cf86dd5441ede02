"""How a round spends the LLM's budget: it lists texts, and the `llm` job sends them."""

from collections.abc import Iterable

from nextspan.active import llm_selection
from nextspan.active.learning import Round
from nextspan.core import Item, Json
from nextspan.service.store import Context, EncodedData, RoundState, Sample, Task
from nextspan.settings import ProjectSettings
from nextspan.supervision.llm.answers import Request, key_of

_SCORING_SHARE = 0.08  # of the budget: for labelled tasks, which only score the LLM
_UNENCODED_SHARE = 0.2  # the most of a pool that is asked while the encoder has more to read


def plan(context: Context, encoded: EncodedData, result: Round) -> bool:
    """Bring the state's `to_ask` up to date. Returns whether it lists anything."""
    state, answers, budget = context.state, context.llm_answers, context.record.settings.llm_budget
    earlier, state.to_ask = state.to_ask, []
    state.held_in_queue = [id for id in state.held_in_queue if id in state.queue]
    if why_not_asked(context):
        return False
    wanted = [each for each in earlier if request_of(context, each)]
    if 2 * len(wanted) <= len(earlier):  # not all, so that one text that fails holds up no other
        tasks = encoded.data.tasks
        scoring = round(_SCORING_SHARE * budget) - sum(a.is_late for a in answers.by_text.values())
        drawn = Sample.of(context.project).unaided(encoded.data)
        wanted = _listed(context, (tasks[id] for id in drawn), is_late=True)[: max(scoring, 0)]
        room = budget - scoring - answers.spent
        chosen = _teaching(context, encoded, result) or _hold_next(state, room)
        wanted += _listed(context, (tasks[id] for id in chosen))
    state.to_ask = wanted[: budget - answers.spent]
    return bool(state.to_ask)


def budget_of(chosen: ProjectSettings, context: Context) -> int:
    """The most texts that a project with these settings may send, under the server's of today."""
    version = context.settings.llm_version
    if not version or not chosen.learns_from(version) or not chosen.allows.writes:
        return 0
    return min(chosen.llm_budget, context.settings.llm_budget)


def why_not_asked(context: Context) -> str | None:
    """Why the LLM is asked no more, as the status has it; `None` while it may be."""
    answers, version = context.llm_answers, context.settings.llm_version
    budget = budget_of(context.record.settings, context)
    if not version or not budget or context.record.paused:
        return "off"
    compared = context.project.db.read("review").get("llm") or {}
    causes = {
        "passed": compared.get("version") == version and compared["is_passed"],
        "budget": answers.spent >= budget,
        "unusable": answers.is_futile(version),
    }
    return next((name for name, holds in causes.items() if holds), None)


def request_of(context: Context, listed: Json) -> Request | None:
    """The request for an item of `to_ask`, unless it is answered or its text has changed."""
    task = context.table.tasks.get(listed["task"])
    request = Request(task.text if task else "", listed["start"], listed["end"], listed["is_late"])
    is_open = key_of(request.text) == listed["key"] and not context.llm_answers.is_settled(
        listed["key"]
    )
    return request if is_open else None


def _teaching(context: Context, encoded: EncodedData, result: Round) -> list[int]:
    dataset, spent, (done, total) = (
        encoded.dataset,
        context.llm_answers.spent,
        context.state.encoded,
    )
    if done < total and spent > _UNENCODED_SHARE * len(dataset.pool):
        return []
    tasks = encoded.data.tasks
    places = llm_selection.next_batch(
        dataset,
        context.method(),
        result.tagger,
        lambda place: bool(_listed(context, [tasks[encoded.ids[place]]])),
        version=str(context.settings.llm_version),
        spent=spent,
        budget=context.record.settings.llm_budget,
        seed=context.project.id,
    )
    return [encoded.ids[place] for place in places]


def _hold_next(state: RoundState, room: int) -> list[int]:
    """The tasks that people are about to see, as far as the budget has room for them.

    They keep their places, which they would lose once the tagger has the LLM's answers.
    """
    if room <= 0:
        return []
    ranked = [id for id in state.queue if id not in state.drawn]
    state.held_in_queue = ranked[: min(len(ranked) // 2 + 1, len(state.held_in_queue) + room)]
    return state.held_in_queue


def _listed(context: Context, tasks: Iterable[Task], *, is_late: bool = False) -> list[Json]:
    """What is left to send of some tasks or passages. It holds no text, since it is stored."""
    documents, found = context.table.tasks, list[Json]()
    for id, *within in (task.source or Item(task.id, 0, len(task.text)) for task in tasks):
        for each in context.llm_answers.requests_for(documents[id].text, *within):
            place = {"task": id, "start": each.start, "end": each.end}
            found.append(place | {"key": key_of(each.text), "is_late": is_late})
    return found
