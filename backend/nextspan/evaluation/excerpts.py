"""Pieces of tasks for a page, as runs of text that each carry a mark or none."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from nextspan.core import Span
from nextspan.core.facts import Range
from nextspan.core.labels import overlap

_CONTEXT = 140  # characters on either side of what matters


class Run(NamedTuple):
    text: str
    label: str = ""
    is_contested: bool = False  # whether the answers differ here


Runs = list[Run]


def excerpt(
    text: str, marks: Sequence[Span], around: Sequence[int], contested: Collection[Span] = ()
) -> Runs:
    """The text around some places, with its marks. A gap is shown as an ellipsis."""
    runs: Runs = []
    ordered = sorted(marks, key=lambda mark: (mark.start, -mark.end, mark.label))
    place = 0
    for start, end in _windows(around, len(text)):
        if start > place:
            runs.append(Run(" … " if place else "…"))
            place = start
        for mark in (mark for mark in ordered if start <= mark.start < end):
            words = text[mark.start : mark.end]
            is_contested = Span(*mark.key) in contested
            if mark.start >= place:
                runs += _unmarked(text, place, mark.start, contested)
                runs.append(Run(words, mark.label, is_contested))
                place = mark.end
            else:  # it overlaps the last one, and is named with it
                last = runs.pop()
                labels = f"{last.label}; {words}: {mark.label}"
                runs.append(Run(last.text, labels, last.is_contested or is_contested))
        runs += _unmarked(text, place, end, contested)
        place = max(place, end)
    return [*runs, Run("…")] if place < len(text) else runs


def _windows(around: Sequence[int], length: int) -> list[Range]:
    windows: list[Range] = []
    for place in sorted(around):
        start = max(min(place - _CONTEXT, length - 2 * _CONTEXT), 0)
        end = min(start + 2 * _CONTEXT, length)
        if windows and start <= windows[-1][1]:
            start, _ = windows.pop()
        windows.append((start, end))
    return windows


def _unmarked(text: str, start: int, end: int, contested: Collection[Span]) -> Iterator[Run]:
    """Yield the runs of a range with no mark, cut where another answer has one."""
    if start >= end:
        return
    others = [span for span in contested if overlap(span, (start, end))]
    cuts = {edge for span in others for edge in span.offsets if start < edge < end}
    for piece in pairwise(sorted({start, *cuts, end})):
        yield Run(text[slice(*piece)], "", any(overlap(span, piece) for span in others))
