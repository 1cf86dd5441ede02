"""`<HyperText>`: the words that a reader sees, and where the editor has them.

docs/contributing.md says how the editor counts. Nothing that a page refers to is fetched.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from nextspan.core import Json, are_offsets
from nextspan.core.utf16 import characters_in, units_in
from nextspan.labelstudio.config.parsing import Field
from nextspan.labelstudio.results.texts.sanitiser import sanitised

_BLOCKS = re.compile(
    "address|article|aside|blockquote|caption|center|dd|details|dialog|div|dl|dt|fieldset"
    "|figcaption|figure|footer|form|h[1-6]|header|hgroup|hr|legend|li|main|menu|nav|ol|p|pre"
    "|section|summary|table|td|th|tr|ul"
)
_APART = re.compile("img|button|input|select|textarea|svg")  # they part words, as a space does
_UNSEEN = re.compile("style|title|noembed|noframes|iframe|select|datalist|textarea|desc|rp|rt")
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_KEEPING_SPACE = re.compile(r"white-space\s*:\s*pre", re.IGNORECASE)
_RUN = re.compile(r"([^ \t\n\r\f]+)|[ \t\n\r\f]+")
# Where two gaps meet, the one that is later in this list is kept.
_GAPS = ("", " ", "\n", "\n\n")


class _Node(NamedTuple):
    start: int  # in the editor's count
    step: str  # the last of its XPath
    content: str
    parent: int  # its number; the body's is -1


class _Context(NamedTuple):
    seen: bool
    keeps_space: bool


class Hypertext:
    def __init__(self, content: str, field: Field):
        self._nodes: list[_Node] = []  # of text
        # Elements too. Whole XPaths would take quadratic memory on a page that closes no tag.
        self._all: list[_Node] = []
        self._by_step: dict[tuple[int, str], int] = {}  # by its parent's number and its step
        self._counted = 0
        self._gap = ""
        self._pieces: list[str] = []
        self._origins: list[float] = []  # by character of `text`; a gap lies between two counts
        # A frame's page is never in quirks mode. Inline, there is no head to take the first tags.
        opening = "<!doctype html>" + "<body>" * field.inline
        if body := LexborHTMLParser((opening + sanitised(content)).encode("utf-8", "replace")).body:
            self._read(body)
        self.text = "".join(self._pieces)

    def ranges_of(self, value: Json) -> list[tuple[int, int]]:
        """A region's ranges: by its XPaths, as the editor prefers, and by `globalOffsets`."""
        whole = value.get("globalOffsets")
        edges = ("start", "end")
        ways = (
            [self._count_at(value.get(edge), value.get(f"{edge}Offset")) for edge in edges],
            [whole.get(edge) if isinstance(whole, dict) else None for edge in edges],
        )
        return [self._range(*way) for way in ways if are_offsets(*way)]

    def value_of(self, start: int, end: int) -> Json:
        first = math.ceil(self._origins[start])
        stop = math.floor(self._origins[end - 1]) + 1
        value: Json = {"text": self.text[start:end], "globalOffsets": {"start": first, "end": stop}}
        for edge, count, inside in (("start", first, first), ("end", stop, stop - 1)):
            node = self._nodes[bisect_right(self._nodes, inside, key=lambda node: node.start) - 1]
            before = node.content[: count - node.start]
            value |= {edge: self._path(node), f"{edge}Offset": units_in(before)}
        return value

    def _range(self, first: Any, stop: Any) -> tuple[int, int]:
        start = bisect_left(self._origins, first)
        return start, max(bisect_right(self._origins, stop - 1), start)

    def _count_at(self, path: Any, units: Any) -> int | None:
        if not isinstance(path, str) or not are_offsets(units) or not path.startswith("/"):
            return None
        number = -1
        for step in path.split("/")[1:]:
            number = self._by_step.get((number, step), -1)
            if number < 0:
                return None
        start, _, content, _ = self._all[number]
        return start + (characters_in(content, int(units)) if content else int(units))

    def _path(self, node: _Node) -> str:
        steps = [node.step]
        while node.parent >= 0:
            steps.append((node := self._all[node.parent]).step)
        return "/" + "/".join(reversed(steps))

    def _numbered(self, node: _Node) -> int:
        self._by_step[node.parent, node.step] = len(self._all)
        self._all.append(node)
        return len(self._all) - 1

    def _read(self, body: LexborNode) -> None:
        """Walk the page without recursion, since a careless one nests thousands of tags."""
        stack = [(_children(body), _Context(seen=True, keeps_space=False), "", -1)]
        while stack:
            children, context, _, parent = stack[-1]
            node, step = next(children, (None, ""))
            if node is None:
                self._part(stack.pop()[2])
            elif node.is_text_node:
                self._add(_Node(self._counted, step, node.text_content or "", parent), context)
            else:
                number = self._numbered(_Node(self._counted, step, "", parent))
                tag = (node.tag or "").lower()
                style = node.attributes.get("style") or ""
                hidden = "hidden" in node.attributes or _HIDING.search(style)
                keeps = context.keeps_space or tag == "pre" or bool(_KEEPING_SPACE.search(style))
                gap = " " if _APART.fullmatch(tag) else ""
                if _BLOCKS.fullmatch(tag):
                    gap = "\n\n"
                if tag == "br":
                    self._counted += 1
                    self._part("\n\n" if self._gap == "\n" else "\n")
                self._part(gap)
                inner = _Context(context.seen and not (hidden or _UNSEEN.fullmatch(tag)), keeps)
                stack.append((_children(node), inner, gap, number))

    def _add(self, node: _Node, context: _Context) -> None:
        self._nodes.append(node)
        self._numbered(node)
        self._counted += len(node.content)
        for run in _RUN.finditer(node.content) if context.seen else ():
            if not run[1]:
                line_breaks = min(run[0].count("\n"), 2) if context.keeps_space else 0
                self._part("\n" * line_breaks or " ")
                continue
            first = node.start + run.start()
            gap = self._gap if self._pieces else ""
            self._pieces += gap, run[1]
            self._origins += [first - 0.5] * len(gap)
            self._origins += range(first, first + len(run[1]))
            self._gap = ""

    def _part(self, gap: str) -> None:
        self._gap = max(self._gap, gap, key=_GAPS.index)


def _children(parent: LexborNode) -> Iterator[tuple[LexborNode, str]]:
    """A node's children, each with its step in an XPath."""
    counts = Counter[str]()
    node = parent.first_child
    while node is not None:
        name = "text()" if node.is_text_node else (node.tag or "").lower()
        counts[name] += 1
        if node.is_text_node or node.is_element_node:
            yield node, f"{name}[{counts[name]}]"
        node = node.next
