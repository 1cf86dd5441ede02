"""Finding the places where a name stands in a text."""

import regex

from nextspan.core.facts import Range
from nextspan.core.labels import trim

# Where words have no spaces between them, or take particles, a name may touch any letter.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_TWO_LETTERS = regex.compile(rf"{_LETTER}{{2}}", regex.VERSION1)
_TWO_SYLLABLES = regex.compile(r"\p{Hangul}{2}")
# What may follow a name within its word: an honorific or the plural, particles, or the copula.
_KOREAN_PARTICLES = regex.compile(
    "(씨|님|들)?"
    "(이|가|은|는|을|를|의|에|서|게|께|한테|와|과|도|만|으?로|부터|까지|보다|처럼|마다|조차|밖에|뿐"
    "|랑|나|며|라고?|라는|란|다|입니다|이었다|였다|인){0,3}"
    r"(?!\p{Hangul})"
)
# With (?r), a pattern is matched backwards from the end of a range.
_SENTENCE_START = regex.compile(r"(?r)(?:\A|[.!?:\n])[\s\p{Pi}\p{Ps}\"']*")
_CAPITALISED_BEFORE = regex.compile(r"(?r)\b\p{Lu}\p{Ll}+ ")
_CAPITALISED_AFTER = regex.compile(r" \p{Lu}\p{Ll}")


def occurrences(text: str, name: str, *, any_case: bool = False) -> list[Range]:
    """Where a text has a name, with any spaces between its words. Some may be inside a word."""
    words = name.split()
    if not words:
        return []
    pattern = r"\s+".join(map(regex.escape, words))
    return [match.span() for match in regex.finditer(pattern, text, regex.IGNORECASE * any_case)]


def cuts_a_word(text: str, offsets: Range) -> bool:
    """Whether a range begins or ends inside a word. A Korean name may take particles."""
    start, end = offsets
    if start and _TWO_SYLLABLES.match(text, start - 1):
        return True
    if end and _TWO_SYLLABLES.match(text, end - 1) and not _KOREAN_PARTICLES.match(text, end):
        return True
    return any(place and _TWO_LETTERS.match(text, place - 1) for place in offsets)


def repeats(text: str, offsets: Range) -> list[Range]:
    """The other places where a span's words stand as the same name.

    Letter case counts, but for a sentence's first letter. A place is passed over if it is inside a
    word, or part of a longer name, unless the span itself is so.
    """
    words = trim(text, offsets)
    if not words:
        return []
    name = text[slice(*words)]
    repeated = []
    for place in occurrences(text, name, any_case=True):
        phrase = text[slice(*place)]
        is_spelt_alike = phrase.split() == name.split() or (
            phrase[1:].split() == name[1:].split()
            and _SENTENCE_START.match(text, 0, (place if phrase[0].isupper() else words)[0])
        )
        is_whole = cuts_a_word(text, words) or not cuts_a_word(text, place)
        if (
            place != words
            and is_spelt_alike
            and is_whole
            and (_goes_on(text, words) or not _goes_on(text, place))
        ):
            repeated.append(place)
    return repeated


def _goes_on(text: str, offsets: Range) -> bool:
    """Whether a capitalised name has another such word beside it, as York has in New York."""
    start, end = offsets
    before = _CAPITALISED_BEFORE.match(text, max(start - 40, 0), start)
    is_preceded = before and not _SENTENCE_START.match(text, 0, before.start())
    is_name = text[start].isupper() and not text[start:end].isupper()
    return is_name and bool(is_preceded or _CAPITALISED_AFTER.match(text, end))
