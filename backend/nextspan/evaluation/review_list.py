"""The review list: tasks that deserve a second look, best first, with who said what."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from nextspan.core import Example, Fact, Json, Labels, Span, trimmed
from nextspan.core.differences import Difference, with_second_side
from nextspan.core.facts import title_of
from nextspan.core.labels import Examples
from nextspan.evaluation.excerpts import Runs, excerpt
from nextspan.evaluation.facts import FactDispute, is_about
from nextspan.evaluation.mistakes import Dispute
from nextspan.evaluation.team import disagree
from nextspan.supervision.aggregation import AggregatedLabels
from nextspan.supervision.second_readings import SecondReading

_PLACES = 30  # at which answers differ, that an item shows
_OPENING = 60  # characters, which carry a choice for the whole document


def of_a_team(examples: Examples, aggregated: Mapping[int, AggregatedLabels]) -> list[int]:
    """The tasks on which people differ, or we do, by the errors that mending them would remove."""
    worth = {}
    for task, aggregate in aggregated.items():
        example = examples[task]
        settled = any(answer.is_truth for answer in example.answers)
        if not settled and (disagree(example) or {*aggregate.labels.spans} != {*example.spans}):
            worth[task] = aggregate.doubt
    return sorted(worth, key=lambda task: -worth[task])


def team_items(
    tasks: Iterable[int], examples: Examples, aggregated: Mapping[int, AggregatedLabels]
) -> Iterator[Json]:
    for task in tasks:
        yield suggestion_item(task, examples[task], aggregated[task].labels.spans)


def dispute_item(task: int, example: Example, dispute: Dispute) -> Json:
    """A list item for a lone annotator's task, with the tagger's suggestion."""
    kept = [span for span in trimmed(example) if span not in dispute.labelled]
    return suggestion_item(task, example, [*kept, *dispute.suggested])


def fact_item(task: int, example: Example, dispute: FactDispute) -> Json:
    """A list item for an attribute, a concept or a relation. Only the spans in question show."""
    text = example.document.text
    about = dispute.about

    def shown(facts: Iterable[Fact]) -> Runs:
        relevant = [fact for fact in facts if is_about(fact, about)]
        if about.is_choice:
            answer = ", ".join(fact.value for fact in relevant) or "none"
            mark = Span(0, min(len(text), _OPENING), f"{about.type}: {answer}")
            return excerpt(text, [mark], [0], {mark})
        marks = []
        for end in about.ends:
            descriptions = [
                f"{f.value} →".strip() if f.target else f"{title_of(f.type)}: {f.value}"
                for f in relevant
                if f.span == end
            ]
            if any(fact.target == end for fact in relevant):
                descriptions.append("←")
            marks.append(Span(*end, "; ".join(descriptions) or f"{title_of(about.type)}: none"))
        return excerpt(text, marks, [start for start, _ in about.ends], {*marks})

    answers = [
        (answer.source, shown(answer.on(example.document).trimmed.facts))
        for answer in example.answers
    ]
    return {
        "task": task,
        "key": example.answers_key,
        "answers": answers,
        "suggested": shown(dispute.suggested),
    }


def difference_item(task: int, first: Example, second: SecondReading, place: Difference) -> Json:
    """A list item for one place at which an audit's second reading differs."""
    start, _ = place.offsets
    contested = {*place.first, *place.second}
    sides = trimmed(first), with_second_side(trimmed(first), [place])
    shown = [excerpt(first.document.text, spans, [start], contested) for spans in sides]
    people = [[answer.source for answer in side.answers] for side in (first, second.example)]
    return {"task": task, "key": place.key, "sides": list(zip(people, shown, strict=True))}


def suggestion_item(task: int, example: Example, suggested: Sequence[Span]) -> Json:
    """A list item with a task's answers beside the spans that we expect."""
    contested = _contested(example, suggested)
    places = sorted({span.start for span in contested})

    def shown(spans: Sequence[Span]) -> Runs:
        marks = trimmed(example.with_spans(spans))
        return excerpt(example.document.text, marks, places[:_PLACES] or [0], contested)

    return {
        "task": task,
        "key": example.answers_key,
        "answers": [(answer.source, shown(answer.labels.spans)) for answer in example.answers],
        "suggested": shown(suggested),
        "beyond": len(places[_PLACES:]),
    }


def _contested(example: Example, ours: Sequence[Span]) -> set[Span]:
    views = [{*trimmed(answer.on(example.document))} for answer in example.answers]
    views.append({*trimmed(Example(example.document, Labels(ours)))})
    return set.union(*views) - set.intersection(*views)
