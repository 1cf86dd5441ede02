"""Cutting a document into passages, and joining their labels again."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from nextspan.core.arrays import Array
from nextspan.core.document import PART_MARK, Document
from nextspan.core.facts import Fact, Range, moved
from nextspan.core.labels import Example, Labels, Span, overlap

FEWEST_TOKENS = 10  # shorter sentences share a passage
_LONGEST_SENTENCE = 150  # tokens; a longer one, as in a text without punctuation, is divided
_LONG_TASK = 100  # tokens, from which passages are worth offering

LabelledPassage = tuple[int, Example]  # with the offset at which it starts in its document


def cut(document: Document, spans: Iterable[Span] = (), fixed: Sequence[Range] = ()) -> list[Range]:
    """Divide a document into passages, in order. No new edge lies inside one of the `spans`.

    The `fixed` passages stay as they are, and the others cover the remaining tokens.
    """
    starts, ends = document.starts, document.ends
    kept = {
        (int(starts.searchsorted(a)), int(ends.searchsorted(b, "right"))): (a, b) for a, b in fixed
    }
    parts = (n for n in _part_starts(document) if not any(first < n < stop for first, stop in kept))
    forced = sorted({0, len(document), *chain.from_iterable(kept), *parts})
    allowed, found = _edges(document, spans), list[Range]()
    for first, stop in pairwise(forced):
        if (first, stop) in kept:
            found.append(kept[first, stop])
            continue
        edges = [first]
        for edge in allowed[(allowed > first) & (allowed <= stop - FEWEST_TOKENS)].tolist():
            if edge - edges[-1] >= FEWEST_TOKENS:
                edges.append(edge)
        found += ((int(starts[a]), int(ends[b - 1])) for a, b in pairwise([*edges, stop]))
    return found


def with_neighbours(
    passages: Sequence[Range], number: int, spans: Sequence[Span], taken: Collection[int]
) -> range:
    """A passage's number, with those of the neighbours into which a span runs on.

    Those are labelled as one passage, unless they are `taken` already.
    """

    def can_join(neighbour: int, left: int) -> bool:
        if not 0 <= neighbour < len(passages) or neighbour in taken:
            return False
        return any(s.start < passages[left][1] and passages[left + 1][0] < s.end for s in spans)

    first = last = number
    while can_join(first - 1, first - 1):
        first -= 1
    while can_join(last + 1, last):
        last += 1
    return range(first, last + 1)


def labels_within(labels: Labels, start: int, end: int) -> Labels:
    """A document's labels on a passage's offsets. Of a span that an edge cuts, a part is left."""

    def inside(each: Sequence[int]) -> Range:
        return max(each[0], start) - start, min(each[1], end) - start

    spans = [Span(*inside(s.offsets), *s[2:]) for s in labels.spans if overlap(s, (start, end))]
    unknown = tuple(inside(each) for each in labels.unknown if overlap(each, (start, end)))
    facts = moved(labels.facts, lambda each: inside(each) if overlap(each, (start, end)) else None)
    return replace(labels, spans=spans, unknown=unknown, facts=facts)


def example_within(example: Example, start: int, end: int) -> Example:
    """A passage of a labelled document."""
    return Example(
        example.document.passage(start, end),
        labels_within(example.labels, start, end),
        [each._replace(labels=labels_within(each.labels, start, end)) for each in example.answers],
        {name: labels_within(own, start, end) for name, own in example.predicted.items()},
        example.layers,
    )


def join(document: Document, passages: Sequence[LabelledPassage]) -> Example:
    """A document with its passages' labels. What nobody has read is unknown."""
    spans, unknown, unseen = list[Span](), list[Range](), set[str]()
    facts, unseen_values = list[Fact](), set[tuple[str, str]]()
    for start, each in sorted(passages, key=lambda passage: passage[0]):
        spans += (_shifted(span, start) for span in each.spans)
        unknown += ((start + first, start + end) for first, end in each.labels.unknown)
        unseen.update(each.labels.unseen_labels)
        facts += shifted(each.labels.facts, start)
        unseen_values.update(each.labels.unseen_values)
    edges = [0, *chain.from_iterable(ranges_read(document.text, passages)), len(document.text)]
    unread = [
        gap for gap in zip(edges[::2], edges[1::2], strict=True) if document.within(*gap).any()
    ]
    return Example(
        document, Labels(spans, unseen, tuple(sorted([*unknown, *unread])), facts, unseen_values)
    )


def ranges_read(text: str, passages: Iterable[LabelledPassage]) -> list[Range]:
    """The passages' ranges in order, with those joined that only white space parts."""
    found: list[Range] = []
    for start, end in sorted((start, start + len(e.document.text)) for start, e in passages):
        goes_on = found and not text[found[-1][1] : start].strip()
        found.append((found.pop()[0] if goes_on else start, end))
    return found


def left_to_the_tagger(
    tagged: Iterable[Span], passages: Sequence[LabelledPassage]
) -> Iterator[Span]:
    """Yield a tagger's spans of a document that lie where people have not decided."""
    for span in tagged:
        own = ((_shifted(span, -start), each) for start, each in passages)
        if all(
            _is_open(*pair) for pair in own if overlap(pair[0], (0, len(pair[1].document.text)))
        ):
            yield span


def facts_left_to_the_tagger(
    facts: Iterable[Fact], passages: Sequence[LabelledPassage]
) -> Iterator[Fact]:
    """Yield the facts that nobody was asked about: no passage has their spans and their type."""
    decided = [
        ({_shifted(s, start).offsets for s in each.spans}, each.labels) for start, each in passages
    ]
    for fact in facts:
        own = (labels for spans, labels in decided if spans.issuperset(fact.ends))
        if all(e.predates(fact.type) or (fact.type, fact.value) in e.unseen_values for e in own):
            yield fact


def shifted(facts: Iterable[Fact], by: int) -> list[Fact]:
    return moved(facts, lambda each: (each[0] + by, each[1] + by))


def are_long(documents: Sequence[Document]) -> bool:
    """Whether most of the text is in tasks that are long enough for passages to save reading."""
    return 2 * sum(len(d) for d in documents if len(d) >= _LONG_TASK) > sum(map(len, documents))


def _is_open(span: Span, example: Example) -> bool:
    labels = example.labels
    is_unknown = span.label in labels.unseen_labels or any(overlap(span, r) for r in labels.unknown)
    return is_unknown and not any(overlap(span, each) for each in labels.spans)


def _shifted(span: Span, by: int) -> Span:
    return span._replace(start=span.start + by, end=span.end + by)


def _part_starts(document: Document) -> list[int]:
    """The first token of each of a task's several texts."""
    offsets = np.cumsum([len(part) + 1 for part in document.text.split(PART_MARK)[:-1]])
    return document.starts.searchsorted(offsets).tolist()


def _edges(document: Document, spans: Iterable[Span]) -> Array:
    """The tokens at which a passage may begin."""
    sure = [token for token in document.sentences[1:-1].tolist() if _ends_before(document, token)]
    edges = np.zeros(len(document) + 1, bool)
    edges[sure] = True
    for first, stop in pairwise([0, *sure, len(document)]):
        if stop - first > _LONGEST_SENTENCE:
            for begin in range(first, stop - _LONGEST_SENTENCE // 2, _LONGEST_SENTENCE // 2):
                edges[_pause(document, begin + _LONGEST_SENTENCE // 2)] = True
    for span in spans:
        first = document.ends.searchsorted(span.start, "right")
        edges[first + 1 : document.starts.searchsorted(span.end)] = False
    return np.flatnonzero(edges)


def _ends_before(document: Document, token: int) -> bool:
    """Whether a sentence surely ends there. After "St." or before "coli", a name may go on."""
    words = document.words
    if (
        words[token - 1] != "."
        or "\n" in document.text[document.ends[token - 1] : document.starts[token]]
    ):
        return True
    before = words[max(token - 2, 0)]
    return not (words[token].islower() or (len(before) <= 3 and before.istitle()))


def _pause(document: Document, token: int) -> int:
    """A token shortly before this one that follows a sign and a space, or at least a space."""
    near = range(token, token - _LONGEST_SENTENCE // 5, -1)
    spaced = [each for each in near if document.ends[each - 1] < document.starts[each]]
    after_a_sign = (each for each in spaced if not document.words[each - 1][0].isalnum())
    return next(after_a_sign, spaced[0] if spaced else token)
