"""Long spans: whole sentences or runs of them, such as a contract's clauses.

Which labels are long is learned from their spans. Each has its own layer, so they may overlap.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from nextspan.core.alignment import TokenSpan, on_tokens
from nextspan.core.document import Document
from nextspan.core.labels import Example, Layer, Span
from nextspan.core.sentences import after_numbering, full_sentences, has_a_full_stop

# A span is long if it has so many tokens, and fills that share of its sentences.
_SIZES = ((25, 0.4), (12, 0.75))
_SHORTEST_SENTENCE = 5  # tokens, of a span that is exactly a sentence with its full stop


class _Evidence(NamedTuple):
    """What one example's spans tell, each counted by label."""

    long: Counter[str]
    short: Counter[str]
    joined: Counter[str]  # full stops within a long span
    parted: Counter[str]  # full stops between two long spans of one label


_known: WeakKeyDictionary[Document, tuple[Sequence[Span], _Evidence]] = WeakKeyDictionary()


def with_long_labels(layers: Sequence[Layer], examples: Iterable[Example]) -> list[Layer]:
    """The layers without their long labels, and then a layer for each of those."""
    evidence = [_evidence(example) for example in examples if example.spans]
    long = _total(of_example.long for of_example in evidence)
    if not long:
        return list(layers)
    short = _total(of_example.short for of_example in evidence)
    labels = {label for label in long if long[label] >= short[label]}
    joined = _total(of_example.joined for of_example in evidence)
    parted = _total(of_example.parted for of_example in evidence)
    # One label has few such places, so people's habit with all labels counts too.
    habit = (sum(joined[label] for label in labels) + 1) / (
        sum(joined[label] + parted[label] for label in labels) + 2
    )

    def runs_on(label: str) -> bool:
        return (joined[label] + 4 * habit) / (joined[label] + parted[label] + 4) >= 0.5

    others = [
        layer._replace(labels=rest)
        for layer in layers
        if (rest := tuple(label for label in layer.labels if label not in labels))
    ]
    return others + [
        Layer((label,), layer.parts, crosses=True, is_long=True, runs_on=runs_on(label))
        for layer in layers
        for label in layer.labels
        if label in labels
    ]


def long_labels(layers: Iterable[Layer]) -> list[str]:
    return [label for layer in layers if layer.is_long for label in layer.labels]


def matches_by_overlap(one: Sequence[Span], other: Sequence[Span]) -> dict[Span, Span]:
    """Pair spans of one label that share at least half of their union's characters.

    Each span is used once, and the closest pairs come first.
    """
    ordered = sorted(other)
    starts = [span.start for span in ordered]
    pairs = []
    for span in one:
        earliest = 2 * span.start - span.end
        near = ordered[bisect_left(starts, earliest) : bisect_left(starts, span.end)]
        pairs += [
            (_shared(span, rival), span, rival) for rival in near if rival.label == span.label
        ]
    matches: dict[Span, Span] = {}
    taken = set[Span]()
    for shared, span, candidate in sorted(pairs, reverse=True):
        if shared >= 0.5 and span not in matches and candidate not in taken:
            matches[span] = candidate
            taken.add(candidate)
    return matches


def snapped(spans: Sequence[Span], to: Sequence[Span], labels: Collection[str]) -> list[Span]:
    """Some spans, with those of these labels moved to the other side's that they match by overlap.

    An exact comparison of the result is then a comparison by overlap.
    """
    matches = matches_by_overlap([span for span in spans if span.label in labels], to)
    return [Span(*matches[span].key, span.score) if span in matches else span for span in spans]


def as_sentences(example: Example, predicted: Sequence[Span], labels: Collection[str]) -> Example:
    """An example as a classifier of sentences is judged on it: by overlap.

    A span of these labels moves to the predicted one that it matches. One that was missed begins
    with its sentence, since that is where the classifier had its doubt.
    """
    document = example.document
    edges = full_sentences(document)
    spans = []
    for span in snapped(example.trimmed.spans, predicted, labels):
        if span.label in labels and not any(span.key == other.key for other in predicted):
            token = int(document.ends[:-1].searchsorted(span.start, "right"))
            number = edges.searchsorted(token, "right") - 1
            start = int(document.starts[after_numbering(document, *edges[number : number + 2])])
            is_taken = any((start, span.end, span.label) == other.key for other in predicted)
            span = span if is_taken or start >= span.end else span._replace(start=start)
        spans.append(span)
    return example.with_spans(spans)


def _shared(one: Span, other: Span) -> float:
    both = min(one.end, other.end) - max(one.start, other.start)
    return both / (max(one.end, other.end) - min(one.start, other.start))


def _total(counts: Iterable[Counter[str]]) -> Counter[str]:
    total = Counter[str]()
    for of_example in filter(None, counts):
        total.update(of_example)
    return total


def _evidence(example: Example) -> _Evidence:
    known = _known.get(example.document)
    if not known or known[0] != example.spans:
        known = _known[example.document] = example.spans, _weighed(example)
    return known[1]


def _weighed(example: Example) -> _Evidence:
    document = example.document
    evidence = _Evidence(Counter(), Counter(), Counter(), Counter())
    long = []
    for span in on_tokens(document, example.spans):
        if _is_long(document, span):
            long.append(span)
            evidence.long[span.label] += 1
        else:
            evidence.short[span.label] += 1
    for span in long:
        edges = full_sentences(document)
        inner = edges[(edges > span.first) & (edges < span.stop)].tolist()
        evidence.joined[span.label] += any(has_a_full_stop(document, edge) for edge in inner)
        evidence.parted[span.label] += any(_follows(document, span, other) for other in long)
    return evidence


def _is_long(document: Document, span: TokenSpan) -> bool:
    size = span.stop - span.first
    if size < _SHORTEST_SENTENCE:
        return False
    edges = full_sentences(document)
    begin = int(edges[edges.searchsorted(span.first, "right") - 1])
    end = int(edges[edges.searchsorted(span.stop)])
    share = size / (end - min(after_numbering(document, begin, end), span.first))
    is_a_sentence = share == 1 and has_a_full_stop(document, end)
    return is_a_sentence or any(size >= tokens and share >= least for tokens, least in _SIZES)


def _follows(document: Document, first: TokenSpan, second: TokenSpan) -> bool:
    """Whether a span of the same label begins with the sentence after another's last."""
    if first.label != second.label or second.first < first.stop:
        return False
    edges = full_sentences(document)
    return bool(edges.searchsorted(first.stop) == edges.searchsorted(second.first, "right") - 1)
