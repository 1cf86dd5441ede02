"""Marking the repeats of a span that a person has just drawn, with Auto-Annotation on.

A call brings only the regions of one label, and comes after a deletion too. Label Studio adds our
answer to the annotation at once. So we remember what the screen holds from call to call.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from nextspan.core import Json, Labels, Span
from nextspan.core.occurrences import repeats
from nextspan.labelstudio.results import is_our_prediction, learned_regions, listed
from nextspan.labelstudio.task_text import RegionSpan, TaskText

_ID = "repeat-"  # not as a pre-filled region's, since these are the person's own
_MOST = 300  # regions in an answer; the editor stalls on thousands


class Screen:
    """The regions of a task that is open, as far as we know them."""

    def __init__(self, task: Json, page: TaskText):
        ours = filter(is_our_prediction, listed(task.get("predictions")))
        saved = listed(task.get("drafts")) or [*listed(task.get("annotations")), *ours]
        self._regions = dict(each for own in saved for each in _read(own.get("result"), page))
        self._seen = {(id, *each.spans) for id, each in self._regions.items()}
        self._deleted: set[Span] = set()

    def answer(self, result: Any, page: TaskText) -> list[Json]:
        """The regions to add, given all of one label that are on screen now."""
        now = dict(_read(result, page))
        new = [each for id, each in now.items() if (id, *each.spans) not in self._seen]
        labels = {label for each in now.values() for label in each.labels}
        for id in self._regions.keys() - now.keys():
            if labels.intersection(self._regions[id].labels):
                # With a new region, no deletion brought this call: it was an undo, or someone else.
                self._deleted.update(self._regions.pop(id).spans * (not new))
        self._note(now)
        taken, found = np.zeros(len(page.text), bool), dict[Span, str]()
        for each in self._regions.values():
            taken[each.start : each.end] = True
        for span in (span for span in _repeats(new, page.text) if span not in self._deleted):
            if len(found) < _MOST and not taken[span.start : span.end].any():
                taken[span.start : span.end] = True
                found[span] = f"{_ID}{span.start}-{span.end}"
        self._note({id: RegionSpan(*span.offsets, [span.label]) for span, id in found.items()})
        regions = page.regions(Labels([*found]), found)
        return [{key: each[key] for key in each.keys() - {"score"}} for each in regions]

    def _note(self, regions: Mapping[str, RegionSpan]) -> None:
        self._regions |= regions
        self._seen.update((id, *each.spans) for id, each in regions.items())


def _read(result: Any, page: TaskText) -> Iterator[tuple[str, RegionSpan]]:
    for region in learned_regions(listed(result), page):
        if reading := page.read(region):
            yield str(region.get("id")).partition("#")[0], reading


def _repeats(drawn: Iterable[RegionSpan], text: str) -> Iterator[Span]:
    for each in (each for each in drawn if each.labels and not each.misquoted):
        yield from (Span(*place, each.labels[0]) for place in repeats(text, each.offsets))
