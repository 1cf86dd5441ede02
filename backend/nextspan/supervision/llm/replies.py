"""Reading an LLM's reply: its entities, and where they stand in the text."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from nextspan.core import Range, Span, overlap, spellings
from nextspan.core.occurrences import cuts_a_word, occurrences

_THINKING = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)
_LIST = re.compile(r'"entities"\s*:\s*\[|\A\s*(?:```\w*\s*)?\[')
_BETWEEN = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False)


class Reading(NamedTuple):
    spans: list[Span] | None  # none if it is unreadable. Where it was cut off, one has no label
    dropped: int = 0  # entities that are not in the text, or whose label is none


def read_reply(reply: str, text: str, labels: Sequence[str]) -> Reading:
    """Find a reply's entities in the text. Models name one once, so all its uses are marked."""
    items, is_whole = _items(_THINKING.sub("", reply))
    if not items and not is_whole:
        return Reading(None)
    meant = spellings(labels)
    listed = defaultdict[str, list[str]](list)
    dropped = 0
    for item in items:
        match item:
            case {"text": str(name), "label": str(given)} if label := meant(given.strip()):
                listed[name.strip()].append(label)
            case _:
                dropped += 1
    spans = list[Span]()
    reached = 0
    for name in sorted(listed, key=len, reverse=True):
        mentions = listed[name]
        places = _places(text, name)
        free = [place for place in places if not any(overlap(place, span) for span in spans)]
        places = free or places[:1]  # it is nested in a longer one
        spans += (
            Span(*place, mentions[min(n, len(mentions) - 1)]) for n, place in enumerate(places)
        )
        if not places:
            dropped += len(mentions)
        reached = max([reached, *(end for _, end in places[:1])])
    if not is_whole and reached < len(text):
        spans.append(Span(reached, len(text), ""))
    return Reading(sorted({*spans}), dropped)


def _items(reply: str) -> tuple[list[Any], bool]:
    """The items of the reply's last list of entities, and whether that list has its end."""
    items: list[Any] = []
    openings = [*_LIST.finditer(reply)]
    if not openings:
        return items, False
    place = openings[-1].end()
    with contextlib.suppress(ValueError, RecursionError):
        while gap := _BETWEEN.match(reply, place):
            if reply.startswith("]", gap.end()):
                return items, True
            item, place = _DECODER.raw_decode(reply, gap.end())
            items.append(item)
    return items, False


def _places(text: str, name: str) -> list[Range]:
    """A name's uses as whole words: in its own letter case if any, and else inside a word."""
    exact = occurrences(text, name)
    loose = occurrences(text, name, any_case=True)
    whole = (
        [place for place in places if not cuts_a_word(text, place)] for places in (exact, loose)
    )
    return next(filter(None, whole), exact)
