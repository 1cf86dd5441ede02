"""Carrying an annotation over to a text that was edited after it was made.

We keep no earlier text, since an edit may be a redaction. The regions move with their words, and
what the edit brought is unknown.
"""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import groupby

from rapidfuzz.distance import Levenshtein

from nextspan.core import DEFAULT_SEGMENTER, Json, Range
from nextspan.labelstudio.results.annotations import Annotation, listed
from nextspan.labelstudio.results.task_text import PLACE, TaskText


class Edit:
    """Maps the offsets of a text to those of its next version, by a diff of their words."""

    def __init__(self, old: str, new: str):
        self._old, self._new = map(DEFAULT_SEGMENTER.token_ranges, (old, new))
        self._size = len(new)
        words = [old[a:b] for a, b in self._old], [new[a:b] for a, b in self._new]
        self.changes: list[Range] = []  # of the new text
        self._now: list[tuple[int, int, bool]] = []  # by old token: new tokens, and if the same
        for is_same, run in groupby(Levenshtein.opcodes(*words), lambda step: step.tag == "equal"):
            steps = [*run]
            first = steps[0].dest_start
            stop = steps[-1].dest_end
            if is_same:
                self._now += ((token, token + 1, True) for token in range(first, stop))
                continue
            self._now += [(first, stop, False)] * (steps[-1].src_end - steps[0].src_start)
            if first < stop:
                self.changes.append((self._new[first][0], self._new[stop - 1][1]))

    def moved(self, start: int, end: int) -> tuple[int, int, bool]:
        """Where a range lies now, and whether it holds the same words."""
        first = bisect_right(self._old, start, key=lambda token: token[1])
        stop = bisect_left(self._old, end, key=lambda token: token[0])
        if first >= stop:
            return 0, 0, False
        tokens = self._now[first:stop]
        head = tokens[0][0]
        tail = tokens[-1][1]
        if head == tail:  # its words were deleted
            place = self._new[head][0] if head < len(self._new) else self._size
            return place, place, False
        left = self._new[head][0]
        right = self._new[tail - 1][1]
        if tail - head != len(tokens) or not all(same for *_, same in tokens):
            return left, right, False
        before = start - self._old[first][0]
        after = self._old[stop - 1][1] - end
        return left + max(before, 0), right - max(after, 0), True

    def rewritten(self, earlier: Sequence[Range]) -> list[Range]:
        """The new text's changes, with those of earlier edits."""
        return [*self.changes, *(self.moved(*offsets)[:2] for offsets in earlier)]


def as_carried(record: Json, known: Annotation) -> Json:
    """Label Studio's annotation, with its regions where earlier edits have moved them."""
    regions = listed(record.get("result"))
    moved = json.loads(known.result)
    if len(regions) != len(moved):
        return record | {"result": moved}
    return record | {"result": [*map(_at_the_place_of, regions, moved)]}


def without_slips(record: Json, known: Annotation, page: TaskText) -> Json:
    """An annotation of a dialogue, with each region that the editor moved back in its place.

    People cannot move a region in a turn. The editor does, if odd white space garbled its text.
    """
    regions = (region for region in json.loads(known.result) if "id" in region)
    earlier = {str(region["id"]): region for region in regions if page.may_slip(region)}

    def put_back(region: Json) -> Json:
        before = earlier.get(str(region.get("id")))
        return _at_the_place_of(region, before) if before and page.may_slip(region) else region

    return record | {"result": [*map(put_back, listed(record.get("result")))]}


def carried_over(
    record: Json, earlier: Sequence[Range], old: TaskText, new: TaskText, edit: Edit
) -> tuple[Json, list[Range]]:
    """An annotation of the old page as one of the new, and the ranges that it leaves open."""
    result = []
    rewritten = edit.rewritten(earlier)
    for region in listed(record.get("result")):
        region_span = old.locate(region)
        if region_span and region_span.misquoted is None:
            start, end, fits = edit.moved(region_span.start, region_span.end)
            region = new.moved(region, start, end)
            if not fits:
                rewritten.append((start, end))
        result.append(region)
    return record | {"result": result}, joined(rewritten)


def joined(ranges: Iterable[Range]) -> list[Range]:
    """Sort ranges, merge those that touch, and drop empty ones."""
    merged: list[Range] = []
    for start, end in sorted(offsets for offsets in ranges if offsets[0] < offsets[1]):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged


def _at_the_place_of(region: Json, moved: Json) -> Json:
    """The region at `moved`'s offsets. Its own labels stay: a bulk action may have changed them."""
    value = region.get("value")
    place = moved.get("value")
    if not isinstance(value, dict) or not isinstance(place, dict):
        return region
    keys = (*PLACE, "text") if isinstance(place.get("text"), str) else PLACE
    return region | {"value": value | {key: place[key] for key in keys if key in place}}
