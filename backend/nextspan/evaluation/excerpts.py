"""Pieces of tasks for a page, as runs of text that each carry a mark or none."""

from collections.abc import Sequence

from nextspan.core import Span

Runs = list[tuple[str, str]]

CONTEXT = 140  # characters on either side of what matters most


def excerpt(text: str, marks: Sequence[Span], around: int) -> Runs:
    start = max(min(around - CONTEXT, len(text) - 2 * CONTEXT), 0)
    end = start + 2 * CONTEXT
    runs, place = [("…" * bool(start), "")], start
    for mark in sorted(marks, key=lambda mark: (mark.start, -mark.end, mark.label)):
        if place <= mark.start < end:
            runs += [(text[place : mark.start], ""), (text[mark.start : mark.end], mark.label)]
            place = mark.end
        elif start <= mark.start < place:  # it overlaps the last one, and is named with it
            words, labels = runs.pop()
            runs.append((words, f"{labels}; {text[mark.start : mark.end]}: {mark.label}"))
    return [*runs, (text[place:end] + "…" * (max(place, end) < len(text)), "")]
