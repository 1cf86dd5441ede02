"""The lines of `labelled.jsonl`, which `export` and `merge` both write."""

from collections.abc import Mapping, Sequence

from nextspan.core import Example, FactType, Json, Span
from nextspan.core.labels import Examples
from nextspan.evaluation import team
from nextspan.evaluation.completion import settled_spans
from nextspan.formats.facts import with_facts
from nextspan.formats.writing import as_record, left_open, spans_as_json
from nextspan.supervision import aggregation
from nextspan.supervision.aggregation import AggregatedLabels
from nextspan.supervision.second_readings import SecondReading


def record_of(
    example: Example,
    aggregate: AggregatedLabels | None,
    names: Mapping[str, str],
    types: Sequence[FactType],
    filled: Sequence[Span] = (),
    second: SecondReading | None = None,
) -> Json:
    """A task's line of `labelled.jsonl`, but for its `id` and `random`.

    `filled` is what the tagger adds where the task's labels leave something open.
    """
    merged = aggregation.exported(example, aggregate)
    if second:
        merged = second.applied_to(merged)
    people = settled_spans(merged)
    record = as_record(merged.with_spans(people), names, types) | left_open(merged)
    if filled:
        completed = as_record(merged.with_spans([*people, *filled]), names)
        record |= {"tokens": completed["tokens"], "tags": completed["tags"]}
        record["filled"] = [span.as_json() for span in filled]
    if len(example.answers) > 1 or second:
        record["annotations"] = [
            {"annotator": answer.source}
            | with_facts(spans_as_json(answer.labels.spans), answer.labels.facts, types)
            for answer in example.answers
        ]
    if second:
        reader = {"annotator": second.example.answers[0].source}
        record["second_reading"] = reader | {"spans": spans_as_json(second.example.spans)}
    if "annotations" not in record and aggregate and {*aggregate.labels.spans} != {*example.spans}:
        record["corrected"] = spans_as_json(aggregate.labels.spans)
    return record


def summary(examples: Examples, aggregated: Mapping[int, AggregatedLabels]) -> str:
    several = sum(len(example.answers) > 1 for example in examples.values())
    corrected = sum(
        len(examples[task].answers) == 1 and {*aggregate.labels.spans} != {*examples[task].spans}
        for task, aggregate in aggregated.items()
    )
    merged = (
        f"{several:,} were labelled by several people, who disagreed on "
        f"{sum(map(team.disagree, examples.values())):,}; each one's spans are in `annotations`."
    )
    doubted = f"{corrected:,} that one person labelled have our suggestion in `corrected`."
    first = merged if several else "None was labelled by several people."
    return f"{first} {doubted}" if corrected else first
