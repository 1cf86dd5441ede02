"""Whether a hyphen at a line's end belongs to the word, or only divides it."""

import re
from collections.abc import Sequence

_WORD = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
_PREFIXES = {"non", "self", "well", "anti", "cross", "third", "then", "first", "long", "short"}
# A document with a smaller share of such lines was set without dividing words.
_DIVIDES_WORDS = 0.02


class Spelling:
    """How a document spells its words where no line's end is in the way."""

    def __init__(self, lines: Sequence[str]):
        self._words: set[str] = set()
        divided = 0
        is_divided = False
        for line in lines:
            words = _WORD.findall(line.lower())[is_divided:]
            is_divided = line.endswith(("-", "\u00ad")) and line[-2:-1].isalpha()
            divided += is_divided
            self._words.update(words[: len(words) - is_divided])
        self._divides_words = divided >= _DIVIDES_WORDS * len(lines)

    def hyphen_between(self, line: str, below: str) -> str:
        """What stands for the hyphen that ends a line: itself, or nothing."""
        first = _WORD.findall(line.lower())[-1]
        second = next(iter(_WORD.findall(below.lower())), "")
        if second in ("and", "or"):  # as in "pre- and post-war"
            return "- "
        if not below[0].islower() and not (line[-2].isupper() and first + second in self._words):
            return "-"
        if first + second in self._words:
            return ""
        if f"{first}-{second}" in self._words or first in _PREFIXES or not first[-1].isalpha():
            return "-"
        are_two_words = first in self._words and second in self._words
        return "" if self._divides_words and not are_two_words else "-"
