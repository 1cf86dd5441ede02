"""Cutting a document into passages."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, pairwise

import numpy as np
import regex

from nextspan.core.arrays import Array
from nextspan.core.document import PART_MARK, Document
from nextspan.core.facts import Fact, Range
from nextspan.core.labels import Example, Span
from nextspan.core.sentences import full_sentences

FEWEST_TOKENS = 10  # shorter sentences share a passage
OPENING_TOKENS = 60  # with which a document begins, and by which people tell its kind
_LONGEST_SENTENCE = 150  # tokens; a longer one, as in a text without punctuation, is divided
_LONG_TASK = 100  # tokens, from which passages are worth offering
_PRINTED = regex.compile(r"[^\s\p{Cc}\p{Cf}]")

_ASSUMED_REACH = 1  # sentences between related spans, until people's relations show more
_FEWEST_RELATIONS = 20  # drawn in texts of several sentences, to trust that none reaches further
_LONGEST_REACH = 7


def cut(
    document: Document,
    spans: Iterable[Span] = (),
    fixed: Sequence[Range] = (),
    *,
    sentences: int = 1,
    has_choices: bool = False,
) -> list[Range]:
    """Divide a document into passages of so many `sentences` or more, in order.

    No new edge lies inside one of the `spans`. The `fixed` passages stay as they are, and the
    others cover the remaining tokens. If the project `has_choices`, the first passage is long
    enough to answer them.
    """
    starts = document.starts
    ends = document.ends
    fixed_by_tokens = {
        (int(starts.searchsorted(start)), int(ends.searchsorted(end, "right"))): (start, end)
        for start, end in fixed
    }
    part_starts = (
        token
        for token in _part_starts(document)
        if not any(first < token < stop for first, stop in fixed_by_tokens)
    )
    forced = sorted({0, len(document), *chain.from_iterable(fixed_by_tokens), *part_starts})
    allowed = _edges(document, spans)
    passages: list[Range] = []
    for first, stop in pairwise(forced):
        if (first, stop) in fixed_by_tokens:
            passages.append(fixed_by_tokens[first, stop])
            continue
        inner = allowed[(allowed > first) & (allowed <= stop - FEWEST_TOKENS)].tolist()
        edges = [first]
        passed = 0
        for edge in inner:
            passed += 1
            fewest = OPENING_TOKENS if has_choices and not edges[-1] else FEWEST_TOKENS
            if passed >= sentences and edge - edges[-1] >= fewest:
                edges.append(edge)
                passed = 0
        for begin, end in pairwise([*edges, stop]):
            passages.append((int(starts[begin]), int(ends[end - 1])))
    return passages


def relation_reach(examples: Iterable[Example]) -> int:
    """The most sentence ends that lie between two spans which people relate.

    A text of one sentence cannot show that, so until longer ones do, neighbours may be related.
    """
    distances = [
        sentences_between(example.document, fact)
        for example in examples
        if len(example.document.sentences) > 2
        for fact in example.labels.facts
        if fact.target
    ]
    if len(distances) < _FEWEST_RELATIONS:
        distances.append(_ASSUMED_REACH)
    return max(distances)


def sentences_for_relations(reach: int) -> int:
    """The length of a passage that holds most relations, and would show people longer ones."""
    return 2 * (min(max(reach, _ASSUMED_REACH), _LONGEST_REACH) + 1)


def sentences_between(document: Document, relation: Fact) -> int:
    """The number of sentence ends between a relation's two spans."""
    sentence_starts = document.starts[document.sentences[:-1]]
    numbers = sentence_starts.searchsorted([start for start, _ in relation.ends], "right")
    return int(numbers.max() - numbers.min())


def with_neighbours(
    passages: Sequence[Range], number: int, spans: Sequence[Span], taken: Collection[int]
) -> range:
    """A passage's number, with those of the neighbours into which a span runs on.

    Those are labelled as one passage, unless they are `taken` already. So are neighbours that one
    label fills, since only people can say whether they hold one span or two.
    """

    def filled_by(number: int) -> set[str]:
        start, end = passages[number]
        return {s.label for s in spans if 2 * (min(s.end, end) - max(s.start, start)) > end - start}

    def can_join(neighbour: int, left: int) -> bool:
        if not 0 <= neighbour < len(passages) or neighbour in taken:
            return False
        runs_on = any(s.start < passages[left][1] and passages[left + 1][0] < s.end for s in spans)
        return runs_on or bool(filled_by(left) & filled_by(left + 1))

    first = last = number
    while can_join(first - 1, first - 1):
        first -= 1
    while can_join(last + 1, last):
        last += 1
    return range(first, last + 1)


def is_opening(text: str, start: int) -> bool:
    """Whether a passage that starts there is its document's first, where choices are asked."""
    return not _PRINTED.search(text, 0, start)


def are_long(documents: Sequence[Document]) -> bool:
    """Whether most of the text is in tasks that are long enough for passages to save reading."""
    return 2 * sum(len(d) for d in documents if len(d) >= _LONG_TASK) > sum(map(len, documents))


def _part_starts(document: Document) -> list[int]:
    """The first token of each of a task's several texts."""
    offsets = np.cumsum([len(part) + 1 for part in document.text.split(PART_MARK)[:-1]])
    return document.starts.searchsorted(offsets).tolist()


def _edges(document: Document, spans: Iterable[Span]) -> Array:
    """The tokens at which a passage may begin."""
    sure = full_sentences(document)[1:-1].tolist()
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


def _pause(document: Document, token: int) -> int:
    """A token shortly before this one that follows a sign and a space, or at least a space."""
    near = range(token, token - _LONGEST_SENTENCE // 5, -1)
    spaced = [
        candidate for candidate in near if document.ends[candidate - 1] < document.starts[candidate]
    ]
    after_a_sign = (
        candidate for candidate in spaced if not document.words[candidate - 1][0].isalnum()
    )
    return next(after_a_sign, spaced[0] if spaced else token)
