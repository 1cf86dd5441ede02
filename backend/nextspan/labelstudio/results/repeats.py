"""Marking the repeats of a span that a person has just drawn, with Auto-Annotation on.

A call brings only the regions of one label, and comes after a deletion too. None comes after an
undo or Reset. Label Studio adds our answer to the annotation at once, in place of any region with
the same id. So we remember what the screen holds from call to call.

A region that is there is never sent again. The editor would take its new label, but go on showing
the old one's colour.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from nextspan.core import Json, Labels, Span
from nextspan.core.occurrences import repeats
from nextspan.labelstudio.results.annotations import (
    REPEAT_ID,
    is_our_prediction,
    learned_regions,
    listed,
)
from nextspan.labelstudio.results.task_text import RegionSpan, TaskText

_MOST = 300  # regions in an answer; the editor stalls on thousands

Judge = Callable[[Sequence[Span]], Sequence[Span]]  # it keeps the likely ones of a span's repeats


class Screen:
    """The regions of a task that is open, as far as we know them."""

    def __init__(self, task: Json, page: TaskText):
        drafts = listed(task.get("drafts"))
        predictions = filter(is_our_prediction, listed(task.get("predictions")))
        before_drafts = _regions_in([*listed(task.get("annotations")), *predictions], page)
        self._regions = _regions_in(drafts, page) if drafts else before_drafts
        # A draft may be saved as soon as a region is drawn, and so before its call arrives.
        newest = next(reversed(self._regions), "")
        if newest not in before_drafts and not newest.startswith(REPEAT_ID):
            self._regions.pop(newest, None)
        self._seen = set(self._regions)
        self._deleted: set[Span] = set()
        self._lock = threading.Lock()

    def answer(self, result: Any, page: TaskText, judge: Judge = list) -> list[Json]:
        """The regions to add, given all of one label that are on screen now."""
        with self._lock:
            now = dict(_read(result, page))
            drawn = {id: region for id, region in now.items() if self._is_drawn(id, region)}
            self._drop_missing(now, is_deletion=not drawn)
            self._forget_undone(drawn, now, page.text)
            self._note(now)
            added: dict[Span, str] = {}
            for region in drawn.values():
                added |= self._new_repeats(region, page.text, judge, _MOST - len(added))
            self._note({id: RegionSpan(*span.offsets, [span.label]) for span, id in added.items()})
        return page.regions_without_scores(Labels([*added]), added)

    def _is_drawn(self, id: str, region: RegionSpan) -> bool:
        """Whether a region is new, or has other edges or another label than it had."""
        if id.startswith(REPEAT_ID):
            return False
        return id not in self._seen or self._regions.get(id, region).spans != region.spans

    def _drop_missing(self, now: Mapping[str, RegionSpan], *, is_deletion: bool) -> None:
        """Forget this label's regions that are no longer there. Only a deletion is for good."""
        labels = {label for region in now.values() for label in region.labels}
        for id in self._regions.keys() - now.keys():
            if labels.intersection(self._regions[id].labels):
                region = self._regions.pop(id)
                if is_deletion:
                    self._deleted.update(region.spans)

    def _forget_undone(
        self, drawn: Mapping[str, RegionSpan], now: Mapping[str, RegionSpan], text: str
    ) -> None:
        """Forget a name's regions if it is drawn anew where none of them shows, as after Reset."""
        for id, region in drawn.items():
            places = {region.offsets, *repeats(text, region.offsets)}
            if id in self._seen or any(now[other].offsets in places for other in now.keys() - {id}):
                continue
            self._deleted = {span for span in self._deleted if span.offsets not in places}
            if any(known.offsets == region.offsets for known in self._regions.values()):
                kept = (item for item in self._regions.items() if item[1].offsets not in places)
                self._regions = dict(kept)

    def _new_repeats(
        self, drawn: RegionSpan, text: str, judge: Judge, most: int
    ) -> dict[Span, str]:
        if not drawn.labels or drawn.misquoted:
            return {}
        taken = np.zeros(len(text), bool)
        for region in self._regions.values():
            taken[region.start : region.end] = True
        free: list[Span] = []
        for start, end in repeats(text, drawn.offsets):
            span = Span(start, end, drawn.labels[0])
            if len(free) < most and span not in self._deleted and not taken[start:end].any():
                taken[start:end] = True
                free.append(span)
        likely = judge(free) if free else ()
        return {span: f"{REPEAT_ID}{span.start}-{span.end}" for span in likely}

    def _note(self, regions: Mapping[str, RegionSpan]) -> None:
        self._regions |= regions
        self._seen.update(regions)


def _regions_in(records: Sequence[Json], page: TaskText) -> dict[str, RegionSpan]:
    return dict(region for record in records for region in _read(record.get("result"), page))


def _read(result: Any, page: TaskText) -> Iterator[tuple[str, RegionSpan]]:
    for region in learned_regions(listed(result), page):
        if reading := page.read(region):
            yield str(region.get("id")).partition("#")[0], reading
