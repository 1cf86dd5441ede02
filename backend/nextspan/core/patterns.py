"""Patterns in a term list: a user's regular expressions, and three that are ready-made."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import regex

from nextspan.core.facts import Range
from nextspan.errors import NextspanError, suggestion

_LONGEST = 2000  # characters of a pattern
_MOST_REPEATS = 100_000  # counted ones, which take memory as the pattern is compiled
# A search may take a second, and one more for so many characters.
_CHARACTERS_A_SECOND = 100_000
_PROBE = 100  # repeats in a text that tries a pattern
# A number without a country code counts if it would be valid in one of these countries.
_COUNTRIES = ("US", "GB", "DE", "FR", "ES", "IN", "BR", "JP")
_FEWEST_DIGITS = 9  # of such a number. A shorter one is more often a date or an amount
# The library that finds web addresses would miss an e-mail address with an accent before its @.
_EMAIL = regex.compile(r"\b\w[\w.%+'-]{0,63}@[\w-]+(?:\.[\w-]+)+")


class TooSlowError(NextspanError):
    """Raised with a pattern whose search did not end."""

    def __str__(self) -> str:
        return (
            f"The pattern {self.args[0]} takes too long on some texts. Write it without a repeat "
            "inside a repeat, such as (a+)+, and without alternatives that match the same text."
        )


@dataclass(frozen=True)
class Pattern:
    """A regular expression in place of a term, or the name of a ready-made pattern."""

    regex: str

    def __post_init__(self) -> None:
        _check(self.regex)


Term = str | Pattern


def matches(pattern: str, text: str) -> list[Range]:
    """Where a pattern matches. Raises `TooSlowError` rather than searching without end."""
    if pattern in _READY_MADE:
        return _READY_MADE[pattern](text)
    seconds = 1 + len(text) / _CHARACTERS_A_SECOND
    try:
        found = regex.finditer(pattern, text, regex.MULTILINE, timeout=seconds)
        return [match.span() for match in found if match[0].strip()]
    except (TimeoutError, MemoryError):
        raise TooSlowError(pattern) from None


@lru_cache(maxsize=1000)
def _check(pattern: str) -> None:
    """Refuse a pattern that is no regular expression, or that is slow on a repetitive text."""
    if pattern in _READY_MADE:
        return
    if regex.fullmatch(r"\{[A-Za-z][\w -]*\}", pattern):
        raise NextspanError(
            f"{pattern} is not one of the ready-made patterns, which are {', '.join(_READY_MADE)}."
            + suggestion(pattern, _READY_MADE)
        )
    if len(pattern) > _LONGEST or _repeats(pattern) > _MOST_REPEATS:
        raise NextspanError(f"The pattern {pattern[:60]} is too large. Split it, or repeat less.")
    try:
        regex.compile(pattern)
    except (regex.error, RecursionError, ValueError) as error:
        raise NextspanError(f"The pattern {pattern} is no regular expression: {error}.") from None
    for unit in sorted({"a", "A", "1", " ", "a ", *pattern}):
        matches(pattern, f"{unit * _PROBE}\0")


def _repeats(pattern: str) -> int:
    """At most how often the counts in a pattern, as in (a{9}){9}, repeat one of its parts."""
    of_groups = regex.findall(r"\)\{(\d+)", pattern)
    of_characters = regex.findall(r"(?<!\))\{(\d+)", pattern)
    counts = [*map(int, of_groups), max(map(int, of_characters), default=1)]
    return math.prod(max(count, 1) for count in counts)


def _email_addresses(text: str) -> list[Range]:
    return [match.span() for match in _EMAIL.finditer(text)]


def _web_addresses(text: str) -> list[Range]:
    links = _link_finder().match(text) or ()
    return [(link.index, link.last_index) for link in links if link.schema != "mailto:"]


@cache
def _link_finder() -> Any:
    from linkify_it import LinkifyIt
    from linkify_it.tlds import TLDS

    return LinkifyIt(options={"fuzzy_link": True, "fuzzy_email": True}).tlds(TLDS)


def _telephone_numbers(text: str) -> list[Range]:
    from phonenumbers import PhoneNumberMatcher

    numbers = {
        (match.start, match.end)
        for country in _COUNTRIES
        for match in PhoneNumberMatcher(text, country)
        if "+" in match.raw_string or sum(map(str.isdigit, match.raw_string)) >= _FEWEST_DIGITS
    }
    return sorted(numbers)


_READY_MADE: dict[str, Callable[[str], list[Range]]] = {
    "{email}": _email_addresses,
    "{phone}": _telephone_numbers,
    "{url}": _web_addresses,
}
