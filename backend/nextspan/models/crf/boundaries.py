"""Placing a span's start and end inside its first and last token.

The CRF tags whole tokens. Three small classifiers then leave out a prefix, leave out a suffix, and
look for a second span in what was left out, as for "mg" in "10mg". All of it is learned from the
labels, so no rule knows a language.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import regex

from nextspan.core import Array, Span
from nextspan.core.alignment import TokenSpan, neighbours, on_tokens
from nextspan.models.batch import Batch
from nextspan.models.crf import maxent
from nextspan.models.crf.decoding import Decoding
from nextspan.models.crf.features import shape_of

_GRAPHEME = regex.compile(r"\X")
_LONGEST = 24  # characters that a span may leave out of a token, at either end
_WIDEST_GAP = 2  # characters between two spans in one token


class Cut(NamedTuple):
    """The question how many characters a span leaves out at one end of a token."""

    word: str
    label: int
    at_end: bool
    is_alone: bool  # whether the span has no other token

    @property
    def options(self) -> list[int]:
        starts = [match.start() for match in _GRAPHEME.finditer(self.word)][1:]
        sizes = [len(self.word) - start for start in starts[::-1]] if self.at_end else starts
        return [0, *(size for size in sizes if size <= _LONGEST)]

    @property
    def features(self) -> Array:
        return _cut_features(self)


class Beside(NamedTuple):
    """The question whether another span lies in what a span has left out of a token."""

    affix: str  # read away from the span, so a prefix is reversed
    label: int
    at_end: bool
    candidates: tuple[int, ...]  # labels

    @property
    def options(self) -> list[tuple[int, int, int]]:
        """Each one's label, and its distances from the span. The first has no span."""
        size = min(len(self.affix), _LONGEST)
        gaps = range(min(size, _WIDEST_GAP + 1))
        places = [(near, far) for near in gaps for far in range(near + 1, size + 1)]
        return [(-1, 0, 0), *((label, *place) for label in self.candidates for place in places)]

    @property
    def features(self) -> Array:
        return _beside_features(self)


class Affixes(NamedTuple):
    """What people have left out of words more than once. A term is found with these attached.

    They are kept as hashes, like word features, so that a tagger holds none of a project's text.
    """

    prefixes: tuple[int, ...] = ()
    suffixes: tuple[int, ...] = ()

    def without_prefix(self, word: str) -> list[str]:
        sizes = range(1, len(word) if self.prefixes else 0)
        return [word[n:] for n in sizes if maxent.hash_of(word[:n]) in self.prefixes]

    def without_suffix(self, word: str) -> list[str]:
        sizes = range(1, len(word) if self.suffixes else 0)
        return [word[:n] for n in sizes if maxent.hash_of(word[n:]) in self.suffixes]


class Boundaries(NamedTuple):
    """The classifiers that place one tag's spans inside their first and last tokens."""

    starts: maxent.Classifier
    ends: maxent.Classifier
    beside: maxent.Classifier
    candidates: tuple[int, ...]  # the labels that were seen beside another span
    affixes: Affixes

    def place(self, batch: Batch, decoding: Decoding) -> Decoding:
        """Move decoded spans' ends into their tokens. A span is no surer than its ends."""
        first, stop, labels = decoding.found.T
        alone = stop - first == 1
        scores = decoding.scores
        cuts = np.zeros((len(first), 2), np.int64)
        more: list[tuple[float, ...]] = []  # second spans, as rows of `found`, `cuts` and score
        for at_end, tokens, classifier in (
            (False, first, self.starts),
            (True, stop - 1, self.ends),
        ):
            words = batch.words_at(tokens)
            rests = (word[n:] for word, n in zip(words, (cuts[:, 0] * alone).tolist(), strict=True))
            asked = [*map(Cut, rests, labels.tolist(), [at_end] * len(words), alone.tolist())]
            chosen, chance = classifier.choose(asked, batch.vectors and batch.vectors.take(tokens))
            scores = scores * chance
            cut = np.flatnonzero(chosen)
            cuts[cut, int(at_end)] = sizes = [asked[n].options[chosen[n]] for n in cut]
            around = [
                _beside(asked[n], k, self.candidates) for n, k in zip(cut, sizes, strict=True)
            ]
            answers = zip(cut, sizes, around, *self.beside.choose(around, None), strict=True)
            for n, size, question, option, sure in answers:
                if option:
                    label, near, far = question.options[option]
                    bounds = (len(words[n]) - size + near, size - far)[:: 1 if at_end else -1]
                    more.append((tokens[n], tokens[n] + 1, label, *bounds, scores[n] * sure))
        rows = np.vstack([np.column_stack([decoding.found, cuts, scores]), *more])
        rows = rows[np.lexsort((rows[:, 3], rows[:, 0]))]
        whole = rows[:, :5].astype(np.int64)
        return decoding._replace(found=whole[:, :3], cuts=whole[:, 3:], scores=rows[:, 5])


def train(
    batch: Batch, spans: Mapping[int, Iterable[Span]], labels: Sequence[str]
) -> Boundaries | None:
    """Learn from the spans at some places of a batch. `None` if all of them are whole tokens."""
    marked = [*_marked(batch, spans, labels)]
    if not any(size for _, _, size, _ in marked):
        return None
    classifiers = []
    affixes = []
    for at_end in (False, True):
        of_side = [
            e for e in marked if e.cut.at_end == at_end and (not e.size or e.size in e.cut.options)
        ]
        answers = np.array([e.size and e.cut.options.index(e.size) for e in of_side], np.int64)
        vectors = batch.vectors and batch.vectors.take(
            np.array([e.token for e in of_side], np.int64)
        )
        classifiers.append(maxent.train([e.cut for e in of_side], answers, vectors, len(labels)))
        trusted = (e for e in of_side if e.size and classifiers[-1].trusted[e.cut.label])
        uses = Counter(maxent.hash_of(_parted(marked.cut, marked.size)[1]) for marked in trusted)
        affixes.append(tuple(sorted(affix for affix, count in uses.items() if count > 1)))
    candidates = tuple(sorted({mark.beside[0] for mark in marked} - {-1}))
    around = [(_beside(e.cut, e.size, candidates), e.beside) for e in marked if e.size]
    around = [(question, answer) for question, answer in around if answer in question.options]
    answers = np.array([question.options.index(answer) for question, answer in around], np.int64)
    beside = maxent.train([question for question, _ in around], answers, None, len(labels))
    return Boundaries(classifiers[0], classifiers[1], beside, candidates, Affixes(*affixes))


class _Marked(NamedTuple):
    """One end of a labelled span."""

    token: int
    cut: Cut
    size: int  # the characters that it leaves out
    beside: tuple[int, int, int]  # an option of `Beside`


def _marked(
    batch: Batch, spans: Mapping[int, Iterable[Span]], labels: Sequence[str]
) -> Iterable[_Marked]:
    numbers = {label: number for number, label in enumerate(labels)}
    for place, of_place in spans.items():
        document = batch.documents[place]
        base = int(batch.offsets[place])
        token_spans = on_tokens(document, (span for span in of_place if span.label in numbers))
        others = neighbours(token_spans)
        taken = {*others.values()}
        for span in (token_span for token_span in token_spans if token_span not in taken):
            alone = span.stop - span.first == 1
            last = span.stop - 1
            head = span.start - int(document.starts[span.first])
            ends = (
                (span.first, document.words[span.first], head),
                (last, document.words[last][head * alone :], int(document.ends[last]) - span.end),
            )
            for at_end, (token, word, size) in zip((False, True), ends, strict=True):
                other = others.get((span, at_end))
                beside = (numbers[other.label], *_distances(span, other)) if other else (-1, 0, 0)
                yield _Marked(
                    base + token, Cut(word, numbers[span.label], at_end, alone), size, beside
                )


def _distances(span: TokenSpan, other: TokenSpan) -> tuple[int, int]:
    near = max(other.start - span.end, span.start - other.end)
    return near, near + other.end - other.start


def _parted(cut: Cut, size: int) -> tuple[str, str]:
    """What a span keeps of the word, and what it leaves out."""
    place = len(cut.word) - size if cut.at_end else size
    before = cut.word[:place]
    after = cut.word[place:]
    return (before, after) if cut.at_end else (after, before)


def _beside(cut: Cut, size: int, candidates: tuple[int, ...]) -> Beside:
    affix = _parted(cut, size)[1]
    return Beside(affix if cut.at_end else affix[::-1], cut.label, cut.at_end, candidates)


@lru_cache(maxsize=50_000)
def _cut_features(cut: Cut) -> Array:
    def names(size: int) -> list[str]:
        # A prefix is read backwards, so that either end's features are written as a suffix's.
        kept, affix = (part[:: 1 if cut.at_end else -1] for part in _parted(cut, size))
        across = kept[-1] + affix[:1]
        return [
            f"cut={bool(size)} label={cut.label}",
            f"cut={bool(size)} alone={cut.is_alone}",
            f"affix={affix}",
            f"affix={affix} label={cut.label}",
            f"affix1={affix[:1]}",
            f"affix2={affix[:2]}",
            f"kept1={kept[-1:]} label={cut.label}",
            f"kept2={kept[-2:]} label={cut.label}",
            f"kept={kept}",
            f"across={across}",
            f"kinds={[*map(unicodedata.category, across)]}",
            f"size={min(size, 5)}",
            f"length={min(len(kept), 8)} alone={cut.is_alone} label={cut.label}",
        ]

    return maxent.hashed(map(names, cut.options))


@lru_cache(maxsize=10_000)
def _beside_features(question: Beside) -> Array:
    def names(label: int, near: int, far: int) -> list[str]:
        gap = question.affix[:near]
        letters = question.affix[near:far]
        rest = question.affix[far:]
        return [
            f"label={label} beside={question.label} {question.at_end}",
            f"label={label} text={letters}",
            f"label={label} shape={shape_of(letters)}",
            f"found={bool(letters)} rest={rest}",
            f"gap={gap}",
            f"shapes={[*map(shape_of, (gap, letters, rest))]}",
        ]

    return maxent.hashed(names(*option) for option in question.options)
