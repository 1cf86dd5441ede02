"""The review list: tasks that deserve a second look, best first, with who said what."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from nextspan.evidence.consensus import Verdict
from nextspan.files import Json
from nextspan.review.excerpts import excerpt
from nextspan.review.mistakes import Dispute
from nextspan.review.team import disagree
from nextspan.text.spans import Example, Span, aligned, trimmed


def of_a_team(examples: Mapping[int, Example], verdicts: Mapping[int, Verdict]) -> list[int]:
    """The tasks on which people differ, or we do, by the errors that mending them would remove."""
    worth = {}
    for task, verdict in verdicts.items():
        example = examples[task]
        settled = any(answer.is_truth for answer in example.answers)
        if not settled and (disagree(example) or {*verdict.spans} != {*example.spans}):
            worth[task] = verdict.doubt
    return sorted(worth, key=lambda task: -worth[task])


def team_items(
    tasks: Iterable[int], examples: Mapping[int, Example], verdicts: Mapping[int, Verdict]
) -> Iterator[Json]:
    for task in tasks:
        example, spans = examples[task], verdicts[task].spans
        around = min(_contested(example, spans), default=Span(0, 0, "")).start
        yield _item(task, example, spans, around)


def dispute_item(task: int, example: Example, dispute: Dispute) -> Json:
    """For a lone annotator, whose labels only a tagger can question."""
    kept = [span for span in aligned(example) if span not in dispute.labelled]
    around = min([*dispute.labelled, *dispute.suggested]).start
    return _item(task, example, [*kept, *dispute.suggested], around)


def _item(task: int, example: Example, suggested: Sequence[Span], around: int) -> Json:
    text = example.document.text
    return {
        "task": task,
        "key": example.answers_key,
        "answers": [
            (answer.source, excerpt(text, answer.spans, around)) for answer in example.answers
        ],
        "suggested": excerpt(text, suggested, around),
    }


def _contested(example: Example, ours: Sequence[Span]) -> set[Span]:
    views = [{*trimmed(answer.on(example.document))} for answer in example.answers]
    views.append({*trimmed(Example(example.document, ours))})
    return set.union(*views) - set.intersection(*views)
