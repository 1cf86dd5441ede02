"""Hebrew and Arabic in a PDF, which keeps only where each letter stands."""

from collections.abc import Sequence

import regex

_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_LEFT_TO_RIGHT = regex.compile(r"\p{Bidi_Class=L}")
_DIGIT = regex.compile(r"\d")
# In a line whose glyphs are each written as their direction: R, L, a digit 0, a space, or a sign.
_RUNS_LEFT_TO_RIGHT = regex.compile(r"L(?:[^R]*[L0])?|0(?:\.?[0L])*")
_RUNS_RIGHT_TO_LEFT = regex.compile(r"R(?:[^L]*R)?")
_LAM_AND_ALEF = regex.compile("([اأإآ])(ل)")
_BRACKET = regex.compile(r"(?<!\S)([)\]])(?=\S)|(?<=\S)([(\[])(?!\w)")
_OTHER_BRACKET = {"(": ")", ")": "(", "[": "]", "]": "["}


def is_in(text: str) -> bool:
    return not text.isascii() and bool(_RIGHT_TO_LEFT.search(text))


def is_most_of(text: str) -> bool:
    return is_in(text) and len(_RIGHT_TO_LEFT.findall(text)) > len(_LEFT_TO_RIGHT.findall(text))


def in_logical_order(glyphs: Sequence[str], is_on_a_right_to_left_page: bool) -> str:
    """A line as it is read, from its glyphs from left to right. A glyph may begin with a space."""
    units = [
        _LAM_AND_ALEF.sub(r"\2\1", unit)
        for glyph in glyphs
        for unit in ((" ", glyph[1:]) if glyph.startswith(" ") else (glyph,))
    ]
    if is_on_a_right_to_left_page or is_most_of("".join(units)):
        units = _with_runs_reversed(units, _RUNS_LEFT_TO_RIGHT)[::-1]
    else:
        units = _with_runs_reversed(units, _RUNS_RIGHT_TO_LEFT, keeps_numbers=True)
    # Some programs store a bracket as it looks, and some as it is read. Its neighbours tell.
    return _BRACKET.sub(lambda match: _OTHER_BRACKET[match[0]], "".join(units))


def _with_runs_reversed(
    units: Sequence[str], runs: regex.Pattern[str], *, keeps_numbers: bool = False
) -> list[str]:
    result = list(units)
    for run in runs.finditer("".join(map(_direction, units))):
        inner = result[slice(*run.span())]
        if keeps_numbers:
            inner = _with_runs_reversed(inner, _RUNS_LEFT_TO_RIGHT)
        result[slice(*run.span())] = reversed(inner)
    return result


def _direction(unit: str) -> str:
    if _DIGIT.search(unit):
        return "0"
    if _RIGHT_TO_LEFT.search(unit):
        return "R"
    if _LEFT_TO_RIGHT.search(unit):
        return "L"
    return " " if unit == " " else "."
