"""Replacing a text's spans by stand-ins such as `[PERSON 2]`, one for each entity."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import regex

from nextspan.core import Span
from nextspan.core.occurrences import cuts_a_word, occurrences

_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_WORD_BEFORE = regex.compile(r"(?r)\b(\p{L}+)\.?\s+")  # matched backwards
_ORDINARY_WORD = regex.compile(
    r"(?<!\S)\p{Ll}+(?=\p{P}*(?!\S))"
)  # in lower case, and in no address
_INSIDE_AN_ADDRESS = regex.compile(r"[@/_=]|\w\.\w")
_SHORTEST_GUESS = 3  # characters of a surname, or of an uncertain word, that is sought elsewhere

# Whom each title may address. Two titles that share nobody tell two people apart.
_MAN = frozenset({"man"})
_WIFE = frozenset({"married woman"})
_MISS = frozenset({"unmarried woman"})
_ANYONE = _MAN | _WIFE | _MISS
_TITLES = {
    **dict.fromkeys(("mr", "sir", "herr", "herrn", "monsieur", "sr", "señor"), _MAN),
    **dict.fromkeys(("ms", "frau", "mme", "madame", "sra", "señora", "dra"), _WIFE | _MISS),
    **dict.fromkeys(("dr", "prof"), _ANYONE),
    "mrs": _WIFE,
    "miss": _MISS,
}


class Redacted(NamedTuple):
    text: str
    originals: dict[str, list[str]]  # by stand-in
    repeated_words: int  # that were hidden only because they repeat a span


class _Name(NamedTuple):
    words: tuple[str, ...]  # in lower case, without titles
    addresses: frozenset[str]  # as in `_TITLES`
    label: str
    is_proper: bool  # whether it is a proper name, which has shorter forms


@dataclass(eq=False)
class _Entity:
    name: _Name  # its longest
    starts: list[int] = field(default_factory=list)  # of its mentions


def redact(text: str, spans: Sequence[Span], uncertain: Sequence[Span] = ()) -> Redacted:
    """Hide the spans, the `uncertain` ones too, and wherever else the text repeats them."""
    repeats = _repeats(text, spans, uncertain)
    mentions = _merged(text, [*spans, *repeats], uncertain)
    entities = _entities(text, mentions)
    numbers = Counter[str]()
    stand_ins: dict[_Entity, str] = {}
    originals = defaultdict[str, dict[str, None]](dict)
    pieces: list[str] = []
    position = 0
    for mention in mentions:
        entity = entities[mention]
        if entity not in stand_ins:
            numbers[entity.name.label] += 1
            stand_ins[entity] = f"[{entity.name.label} {numbers[entity.name.label]}]"
        originals[stand_ins[entity]][text[mention.start : mention.end]] = None
        pieces += text[position : mention.start], stand_ins[entity]
        position = mention.end
    return Redacted(
        text="".join(pieces) + text[position:],
        originals={stand_in: list(texts) for stand_in, texts in originals.items()},
        repeated_words=sum(count_words(text[span.start : span.end]) for span in repeats),
    )


def count_words(text: str) -> int:
    return len(_WORD.findall(text))


def _repeats(text: str, spans: Sequence[Span], uncertain: Sequence[Span]) -> list[Span]:
    """The places at which a hidden name would stay readable, and give its stand-in away."""
    is_hidden = bytearray(len(text))
    for span in (*spans, *uncertain):
        is_hidden[span.start : span.end] = b"\1" * (span.end - span.start)
    repeats = []
    names = dict(_names_to_seek(text, spans, uncertain))
    for name in sorted(names, key=len, reverse=True):
        for start, end in occurrences(text, name, any_case=True):
            if not all(is_hidden[start:end]) and _is_a_use(text, start, end, name):
                is_hidden[start:end] = b"\1" * (end - start)
                repeats.append(Span(start, end, names[name]))
    return repeats


def _names_to_seek(
    text: str, spans: Sequence[Span], uncertain: Sequence[Span]
) -> Iterator[tuple[str, str]]:
    """Yield names with their labels. The surer come later."""
    ordinary_words = set(_ORDINARY_WORD.findall(text))

    def is_distinctive(name: str) -> bool:
        is_ordinary = name.islower() or name.lower() in ordinary_words
        return len(name) >= _SHORTEST_GUESS and not is_ordinary

    for span in uncertain:
        if is_distinctive(name := text[span.start : span.end]):
            yield name, span.label
    for span in spans:
        words = _WORD.findall(text, span.start, span.end)
        if len(words) > 1 and words[-1][0].isupper() and is_distinctive(words[-1]):
            yield words[-1], span.label
    for span in spans:
        if sum(map(str.isalnum, name := text[span.start : span.end].strip())) > 1:
            yield name, span.label


def _is_a_use(text: str, start: int, end: int, name: str) -> bool:
    """Whether a match is the name. The word "may" is not May, except in an address."""
    if cuts_a_word(text, (start, end)):
        return False
    if not name[0].isupper() or not text[start].islower() or count_words(name) > 1:
        return True
    return bool(_INSIDE_AN_ADDRESS.search(text, max(start - 2, 0), end + 2))


def _merged(text: str, sure: Iterable[Span], uncertain: Sequence[Span]) -> list[Span]:
    """Join spans that overlap, and a span with an uncertain part of a name beside it."""
    guesses = set(uncertain)
    mentions: list[Span] = []
    last = None
    for span in sorted([*sure, *uncertain], key=lambda span: (span.start, -span.end)):
        gap = text[mentions[-1].end : span.start] if mentions else None
        guess = span if span in guesses else last if last in guesses else None
        is_one_name = guess and (gap == "" or (gap == " " and not text[guess.start].islower()))
        if mentions and (span.start < mentions[-1].end or is_one_name):
            surest = max(mentions[-1], span, key=lambda part: (part not in guesses, _length(part)))
            end = max(mentions[-1].end, span.end)
            mentions[-1] = surest._replace(start=mentions[-1].start, end=end)
        else:
            mentions.append(span)
        last = span
    return mentions


def _length(span: Span) -> int:
    return span.end - span.start


def _entities(text: str, mentions: Sequence[Span]) -> dict[Span, _Entity]:
    """Group the mentions. The fullest names come first, and shorter ones join those they fit."""
    names = {mention: _name_of(text, mention) for mention in mentions}
    titles = defaultdict[str, set[frozenset[str]]](set)  # by last word
    for name in names.values():
        titles[name.words[-1]].add(name.addresses)

    def fullest_first(mention: Span) -> tuple[int, int, int]:
        name = names[mention]
        return -len(name.words), -sum(map(len, name.words)), len(name.addresses)

    entities = {}
    by_word = defaultdict[str, list[_Entity]](list)  # each under its first word and its last
    for mention in sorted(mentions, key=fullest_first):
        name = names[mention]
        # Beside Mr Smith and Mrs Smith, nothing tells which of them Alex Smith is.
        is_contested = any(not name.addresses & other for other in titles[name.words[-1]])
        fitting = [
            entity
            for entity in by_word[name.words[-1]]
            if _fits(name, entity.name) and not (is_contested and entity.name.addresses == _ANYONE)
        ]
        if fitting:
            entity = max(fitting, key=lambda entity: _closeness(entity, name, mention.start))
        else:
            entity = _Entity(name)
            for word in {name.words[0], name.words[-1]}:
                by_word[word].append(entity)
        entity.starts.append(mention.start)
        entities[mention] = entity
    return entities


def _name_of(text: str, mention: Span) -> _Name:
    written = text[mention.start : mention.end]
    words = _WORD.findall(written.casefold()) or [written]
    before = _WORD_BEFORE.match(text, max(mention.start - 20, 0), mention.start)
    addresses = _TITLES.get(before[1].casefold(), _ANYONE) if before else _ANYONE
    while len(words) > 1 and words[0] in _TITLES:
        addresses = addresses & _TITLES[words.pop(0)] or _ANYONE
    is_proper = not written.islower() and not any(map(str.isdigit, written))
    return _Name(tuple(words), addresses, mention.label, is_proper)


def _fits(short: _Name, full: _Name) -> bool:
    """Whether a name may be another, or a shorter form of it: Smith, J. Smith or John."""
    if not short.addresses & full.addresses:
        return False
    if short.words == full.words:
        return True
    if short.label != full.label or not full.is_proper:
        return False
    if short.words == full.words[:1]:
        return short.addresses == _ANYONE
    remaining = iter(full.words[:-1])
    return short.words[-1] == full.words[-1] and all(
        any(word in (other, other[0]) for other in remaining) for word in short.words[:-1]
    )


def _closeness(entity: _Entity, name: _Name, start: int) -> tuple[bool, int]:
    """Of several entities that fit, one with the same title wins, and else the last one named."""
    has_the_title = name.addresses != _ANYONE and entity.name.addresses != _ANYONE
    return has_the_title, max((other for other in entity.starts if other < start), default=-1)
