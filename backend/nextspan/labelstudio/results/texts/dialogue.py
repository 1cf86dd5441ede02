"""`<Paragraphs>`: a place is a turn's number, as a string, and UTF-16 units within that turn."""

import json
from bisect import bisect_right
from itertools import accumulate
from typing import Any

from nextspan.core import Json, are_offsets
from nextspan.core.occurrences import cuts_a_word
from nextspan.core.utf16 import characters_in, units_in
from nextspan.labelstudio.config.parsing import Field

_BETWEEN = "\n\n"


class Dialogue:
    def __init__(self, content: str, field: Field):
        # `content` is JSON. Speakers' names are no part of the text, since no span covers them.
        try:
            parsed = json.loads(content)
        except ValueError:
            parsed = []
        turns = (
            [t if isinstance(t, dict) else {} for t in parsed] if isinstance(parsed, list) else []
        )
        if field.by_time:
            turns.sort(key=_time)
        texts = (turn.get(field.text_key) for turn in turns)
        self.turns = [str(text) if type(text) in (str, int, float) else "" for text in texts]
        self.text = _BETWEEN.join(self.turns)
        self._starts = [0, *accumulate(len(turn) + len(_BETWEEN) for turn in self.turns)]

    def ranges_of(self, value: Json) -> list[tuple[int, int]]:
        start, end = (self._offset(value.get(e), value.get(f"{e}Offset")) for e in ("start", "end"))
        return [] if start is None or end is None else [(start, end)]

    def value_of(self, start: int, end: int) -> Json:
        value: Json = {}
        for edge, offset in (("start", start), ("end", end)):
            turn = bisect_right(self._starts, offset) - 1
            before = self.turns[turn][: offset - self._starts[turn]]
            value |= {edge: str(turn), f"{edge}Offset": units_in(before)}
        crossed = range(int(value["start"]), int(value["end"]) + 1)
        pieces = (
            self.turns[n][max(start - self._starts[n], 0) : end - self._starts[n]] for n in crossed
        )
        return value | {"text": "".join(pieces)}  # as the editor joins them

    def may_misquote(self, quoted: str, start: int, end: int) -> bool:
        """Whether the editor could have saved this text with these, right, offsets.

        It reads a pre-filled region's text again from turns whose white space it has collapsed.
        """
        first, last = (bisect_right(self._starts, offset) - 1 for offset in (start, end))
        turns = self.turns[first : last + 1]
        if all(turn == " ".join(turn.split()) for turn in turns):
            return False
        return first < last or "".join(quoted.split()) in "".join(turns[0].split())

    def is_in_an_odd_turn(self, region: Json) -> bool:
        """Whether a region begins in a turn whose white space the editor collapses."""
        value = region.get("value")
        number = str(value.get("start")) if isinstance(value, dict) else ""
        turn = (
            self.turns[int(number)] if number.isdecimal() and int(number) < len(self.turns) else ""
        )
        return turn != " ".join(turn.split())

    def garbled(self, start: int, end: int) -> str:
        """The text that the editor gives a range of one turn, whose white space it collapses."""
        turn = bisect_right(self._starts, start) - 1
        if turn >= len(self.turns):
            return ""
        base = self._starts[turn]
        return " ".join(self.turns[turn].split())[start - base : end - base]

    def has_slipped(self, start: int, end: int, quoted: str) -> bool:
        """Whether a range that cuts into words was evidently moved there by the editor.

        When tabs are switched, it moves a region to the place of its `garbled` text.
        """
        turn = bisect_right(self._starts, start) - 1
        if turn >= len(self.turns) or not cuts_a_word(self.text, (start, end)):
            return False
        base = self._starts[turn]
        first = base + len(" ".join(f"{self.text[base:start]}.".split())) - 1
        before = first, first + end - start
        was_there = first != start and self.garbled(*before).strip() == quoted
        return was_there and not cuts_a_word(self.text, before)

    def _offset(self, turn: Any, units: Any) -> int | None:
        if not (str(turn).isdecimal() and int(turn) < len(self.turns) and are_offsets(units)):
            return None
        return self._starts[int(turn)] + characters_in(self.turns[int(turn)], int(units))


def _time(turn: Json) -> tuple[bool, float, float]:
    """A turn's sort key. The editor takes a start of 0 for none, and shows such a turn last."""
    start, end, duration = (
        seconds if isinstance(seconds := turn.get(name), int | float) else 0
        for name in ("start", "end", "duration")
    )
    return not start, start, start and (end or start + duration)
