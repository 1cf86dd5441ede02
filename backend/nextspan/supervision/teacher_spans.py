"""Teachers' spans, as examples of where in a word a span ends until people have given some."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

from nextspan.core import Span, spellings
from nextspan.core.alignment import on_tokens
from nextspan.models import Batch

_ENOUGH = 10  # people's spans of a label
_TASKS = 300
_MISCOUNTS = 0.9  # a teacher that cuts into more of its spans' words has its offsets wrong


def with_teachers_spans(
    people: Mapping[int, Sequence[Span]],
    tasks: Batch,
    labels: Sequence[str],
    learns_from: Callable[[str], bool],
) -> dict[int, Sequence[Span]]:
    """People's spans, and in other tasks teachers' spans of labels that people seldom gave."""
    counts = Counter(span.label for spans in people.values() for span in spans)
    wanted = {label for label in labels if counts[label] < _ENOUGH}
    meant = spellings(labels)
    by_place: dict[int, Sequence[Span]] = {}
    others = (
        (place, spans)
        for place, by_version in enumerate(tasks.predicted if wanted else ())
        if place not in people
        and (
            spans := next((by_version[v].spans for v in sorted(by_version) if learns_from(v)), None)
        )
    )
    inside = []
    for place, spans in islice(others, _TASKS):
        named = (span._replace(label=meant(span.label) or "") for span in spans)
        by_place[place] = [s for s in named if s.label in wanted]
        document = tasks.documents[place]
        inside += [
            (span.start, span.end) != (document.starts[span.first], document.ends[span.stop - 1])
            for span in on_tokens(document, by_place[place])
        ]
    return {**people, **by_place} if sum(inside) <= _MISCOUNTS * len(inside) else {**people}
