"""How a round spends the LLM's budget: it lists texts, and the `llm` job sends them."""

from collections.abc import Iterable, Sequence

from nextspan.active import llm_selection
from nextspan.active.learning import Round
from nextspan.service.context import Context
from nextspan.service.data import EncodedData, draws
from nextspan.service.store import Review, Sample, Task
from nextspan.service.store.records import ListedText, LLMPlan
from nextspan.settings import ProjectSettings
from nextspan.supervision.llm.answers import Request, key_of

_SCORING_SHARE = 0.08  # of the budget: for labelled items, which only score the LLM
_UNENCODED_SHARE = 0.2  # the most of a pool that is asked while the encoder has more to read


def renew(context: Context, encoded: EncodedData, result: Round, queue: Sequence[int]) -> bool:
    """Bring the list of texts up to date. Returns whether it has any."""
    earlier = LLMPlan.of(context.project)
    plan = LLMPlan(held_in_queue=[id for id in earlier.held_in_queue if id in queue])
    if not why_not_asked(context):
        plan.to_ask = [listed for listed in earlier.to_ask if request_of(context, listed)]
        # It does not wait for all, so that one text that fails holds up no other.
        if 2 * len(plan.to_ask) <= len(earlier.to_ask):
            _list_anew(plan, context, encoded, result, queue)
        del plan.to_ask[context.record.settings.llm_budget - context.llm_answers.spent :]
    if plan != earlier:
        plan.save(context.project)
    return bool(plan.to_ask)


def budget_of(chosen: ProjectSettings, context: Context) -> int:
    """The most texts that a project with these settings may send, under the server's of today."""
    version = context.settings.llm_version
    if not version or not chosen.learns_from(version) or not chosen.allows.writes:
        return 0
    return min(chosen.llm_budget, context.settings.llm_budget)


def why_not_asked(context: Context) -> str | None:
    """Why the LLM is asked no more, as the status has it; `None` while it may be."""
    version = context.settings.llm_version
    budget = budget_of(context.record.settings, context)
    if not version or not budget or context.record.paused:
        return "off"
    compared = Review.of(context.project).llm or {}
    if compared.get("version") == version and compared["is_passed"]:
        return "passed"
    if context.llm_answers.spent >= budget:
        return "budget"
    return "unusable" if context.llm_answers.is_futile(version) else None


def request_of(context: Context, listed: ListedText) -> Request | None:
    """The request for a listed text, unless it is answered or has changed."""
    task = context.table.tasks.get(listed.task)
    request = Request(task.text if task else "", listed.start, listed.end, listed.is_late)
    if key_of(request.text) != listed.key or context.llm_answers.is_settled(listed.key):
        return None
    return request


def _list_anew(
    plan: LLMPlan, context: Context, encoded: EncodedData, result: Round, queue: Sequence[int]
) -> None:
    answers = context.llm_answers
    budget = context.record.settings.llm_budget
    tasks = encoded.data.tasks
    spent_on_scoring = sum(answer.is_late for answer in answers.by_text.values())
    left_for_scoring = round(_SCORING_SHARE * budget) - spent_on_scoring
    drawn = (tasks[id] for id in draws.unaided(Sample.of(context.project), encoded.data))
    plan.to_ask = _listed(context, drawn, is_late=True)[: max(left_for_scoring, 0)]

    chosen = _teaching(context, encoded, result)
    room = budget - left_for_scoring - answers.spent
    if not chosen and room > 0:
        # People are about to see these. They would lose their places once the LLM has answered.
        ranked = [id for id in queue if tasks[id].id not in context.state.drawn]
        count = min(len(ranked) // 2 + 1, len(plan.held_in_queue) + room)
        chosen = plan.held_in_queue = ranked[:count]
    plan.to_ask += _listed(context, (tasks[id] for id in chosen))


def _teaching(context: Context, encoded: EncodedData, result: Round) -> list[int]:
    """The items whose answers would teach the tagger most."""
    spent = context.llm_answers.spent
    done, total = context.state.encoded
    if done < total and spent > _UNENCODED_SHARE * len(encoded.dataset.pool):
        return []
    places = llm_selection.next_batch(
        encoded.dataset,
        context.method(),
        result.tagger,
        lambda place: bool(_listed(context, [encoded.data.tasks[encoded.ids[place]]])),
        version=str(context.settings.llm_version),
        spent=spent,
        budget=context.record.settings.llm_budget,
        seed=context.project.id,
    )
    return [encoded.ids[place] for place in places]


def _listed(context: Context, tasks: Iterable[Task], *, is_late: bool = False) -> list[ListedText]:
    """What is left to send of some items."""
    listed = []
    for task in tasks:
        document = context.document_of(task)
        for request in context.llm_answers.requests_for(document.text, *task.item.offsets):
            key = key_of(request.text)
            listed.append(ListedText(document.id, request.start, request.end, key, is_late))
    return listed
