"""A task as one plain text, with conversions between its spans and Label Studio's regions."""

import copy
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from nextspan.core import Json, Labels, Range, Span
from nextspan.core.document import NEW_PART, PART_MARK
from nextspan.labelstudio.config.parsing import KINDS, Config, Control, Field
from nextspan.labelstudio.config.tags import Path, label_of
from nextspan.labelstudio.results.fact_results import renamed_facts, results_of
from nextspan.labelstudio.results.texts.dialogue import Dialogue
from nextspan.labelstudio.results.texts.hypertext import Hypertext
from nextspan.labelstudio.results.texts.plain import Plain

# A region keeps its id in an annotation, so the id can tell how many spans were on show.
OUR_ID = re.compile(r"ns-\d+-\d+(?:-t\d+)?(?:-r\d+)?(?:-of(\d+))?")
_PLACE_IN_ID = re.compile(r"ns-(\d+)-(\d+)")
PLACE = ("start", "end", "startOffset", "endOffset", "globalOffsets")  # keys of a region's value
_NOWHERE_IN_HTML: Json = {"start": "", "end": "", "startOffset": 0, "endOffset": 0, "text": ""}
_NOWHERE_IN_HTML["globalOffsets"] = {"start": 0, "end": 0}
_LAYOUT = re.compile(r"\s|\\[nrt]")  # the editor writes a line break as a backslash and n


class RegionSpan(NamedTuple):
    """The range and labels that one of Label Studio's regions marks in a task's plain text."""

    start: int
    end: int
    labels: Sequence[str] = ()  # by today's names: none if its label was dropped, several if split
    misquoted: str | None = None  # its own text, if its offsets cover another
    is_settled: bool = True  # false if it has no label, or one that is gone or was split

    @property
    def offsets(self) -> Range:
        return self.start, self.end

    @property
    def spans(self) -> list[Span]:
        return [Span(self.start, self.end, label) for label in self.labels]


def reader_of(field: Field, content: str) -> Plain | Hypertext | Dialogue:
    if field.kind == "text":
        return Plain(content)
    return (Hypertext if field.kind == "hypertext" else Dialogue)(content, field)


def agree(quoted: str, covered: str, kind: str) -> bool:
    """Whether a region's quote matches the text it covers, but for layout, styles and times."""
    if kind == "paragraphs" and len(lines := covered.strip().split("\n")) > 1:
        whole, first, last = (_LAYOUT.sub("", text) for text in (quoted, lines[0], lines[-1]))
        return whole.startswith(first) and whole.endswith(last)
    one, other = (_LAYOUT.sub("", text) for text in (quoted, covered))
    return one == other or (kind == "hypertext" and one.casefold() == other.casefold())


def _is_widened(quoted: str, text: str, start: int, end: int) -> bool:
    """Whether an old editor widened a region to whole words, and still quoted what was dragged."""
    before, _, after = (covered := text[start:end]).partition(quoted)
    is_cut = text[max(start - 1, 0) : start].isalnum() or text[end : end + 1].isalnum()
    return quoted in covered and not is_cut and not any(map(str.isspace, before + after))


def paths_in(value: Any) -> list[Any] | None:
    """A region's labels. The editor once wrote `htmllabels`."""
    for key in (*KINDS, "htmllabels") if isinstance(value, dict) else ():
        labels = value.get(key)
        if isinstance(labels, list):
            return [path if isinstance(path, list) else [path] for path in labels]
    return None


class TaskText:
    def __init__(self, config: Config, contents: Sequence[str]):
        self.config = config
        self._readers = [*map(reader_of, config.fields, contents)]
        texts = [reader.text for reader in self._readers]
        if len(texts) > 1:
            texts = [text.replace(PART_MARK, "\n") for text in texts]
        self.text = NEW_PART.join(texts)
        self._starts = [0, *accumulate(len(text) + len(NEW_PART) for text in texts)]

    def as_of(self, time: object) -> "TaskText":
        """This page, reading labels' names as they were meant in work saved at that time."""
        if not isinstance(time, str) or (config := self.config.as_of(time)) is self.config:
            return self
        page = copy.copy(self)
        page.config = config
        return page

    def home(self, region: Json) -> str | None:
        """The name of the tag or text to which a region belongs, unless that is learned."""
        tag = str(region.get("from_name"))
        target = region.get("to_name")
        targets = self._targets(tag)
        if not targets:
            return tag
        return target if target not in targets and target in self.config.names else None

    def read(self, region: Json) -> RegionSpan | None:
        """Read a region that has no other `home`; `None` if its offsets cannot be read."""
        region_span = self.locate(region)
        if not region_span:
            return None
        tag = str(region.get("from_name"))
        labels = []
        is_settled = True
        for label in (region_labels := [*map(label_of, paths_in(region["value"]) or ())]):
            names = self.config.successors(tag, label)
            is_settled &= names is not None and len(names) < 2
            stray = f"{tag}:{label}" if label in self.config.labels else label
            labels += [stray] if names is None else names
        return region_span._replace(labels=labels, is_settled=is_settled and bool(region_labels))

    def locate(self, region: Json) -> RegionSpan | None:
        """The place of any result on one of our texts, such as a span's attribute."""
        part = self._part(region)
        value = region.get("value")
        if part is None or not isinstance(value, dict):
            return None
        reader = self._readers[part]
        base = self._starts[part]
        ranges = reader.ranges_of(value)
        if not ranges:
            return None
        quoted = value.get("text") if reader.text else None
        quoted = quoted.strip() if isinstance(quoted, str) and _LAYOUT.sub("", quoted) else None
        right = [
            offsets for offsets in ranges if not quoted or self._confirms(quoted, part, *offsets)
        ]
        start, end = [*right, *ranges][0]
        if len(self._readers) > 1 and not 0 <= start <= end <= len(reader.text):
            # The span would otherwise lie in another field.
            start = end = 0
        return RegionSpan(base + start, base + end, misquoted=None if right else quoted)

    def may_slip(self, region: Json) -> bool:
        """Whether a span is in a turn with odd white space, where the editor may move it."""
        part = self._part(region)
        if part is None or not isinstance(reader := self._readers[part], Dialogue):
            return False
        return region.get("type") == "paragraphlabels" and reader.is_in_an_odd_turn(region)

    def put_back(self, region: Json) -> Json:
        """A pre-filled region of a dialogue on the offsets in its id, if the editor moved it."""
        place = _PLACE_IN_ID.match(str(region.get("id")))
        part = self._part(region)
        if not place or part is None or not isinstance(reader := self._readers[part], Dialogue):
            return region
        region_span = self.locate(region)
        start = int(place[1])
        end = int(place[2])
        base = self._starts[part]
        if not region_span or region_span.offsets == (start, end) or start < base:
            return region
        was_garbled = region["value"].get("text") == reader.garbled(start - base, end - base)
        return self.moved(region, start, end) if was_garbled else region

    def has_words(self, quoted: str) -> bool:
        return _LAYOUT.sub("", quoted).casefold() in self._unspaced

    def moved(self, region: Json, start: int, end: int) -> Json:
        """The region on another range of the text, which may be empty."""
        part = self._part(region) or 0
        value = region["value"]
        reader = self._readers[part]
        base = self._starts[part]
        start, end = (min(max(offset - base, 0), len(reader.text)) for offset in (start, end))
        can_be_said = start < end or not isinstance(reader, Hypertext)
        place = reader.value_of(start, end) if can_be_said else _NOWHERE_IN_HTML
        keys = (*PLACE, "text") if isinstance(value.get("text"), str) else PLACE
        return region | {"value": value | {key: place[key] for key in keys if key in place}}

    def renamed(self, region: Json) -> Json:
        """The region under today's names of its label, tag and text."""
        region = renamed_facts(region, self.config)
        config = self.config
        tag = str(region.get("from_name"))
        value = region.get("value")
        labels = [label_of(path) for path in paths_in(value) or ()]
        heirs = [config.renamed.get((tag, label), [(tag, label)]) for label in labels]
        if any((tag, label) in config.renamed for label in labels) and {*map(len, heirs)} == {1}:
            names = [(new[0], config.name_of(*new)) for (new,) in heirs]
            control = next((c for c in config.controls if c.name == names[0][0]), None)
            if control and all(tag == control.name and name for tag, name in names):
                paths = [config.paths[control.name][str(name)] for _, name in names]
                place = {key: part for key, part in region["value"].items() if key not in KINDS}
                tagged = {"from_name": control.name, "type": control.kind}
                region = region | tagged | {"value": place | _labels_value(control, paths)}
        if "to_name" in region and region["to_name"] not in config.names and config.names:
            part = self._part(region)
            return region if part is None else region | {"to_name": config.fields[part].name}
        return region

    def regions(self, labels: Labels, ids: Mapping[Span, str] = {}) -> list[Json]:
        """Write labels as results. A span is left out unless a tag on its text has its label.

        `ids` are for spans that other results refer to.
        """
        by_span = {span: region for span in labels.spans if (region := self._region(span))}
        uses = Counter[str]()
        for span, region in by_span.items():
            # Long spans of two labels may have the same range, and each needs a region of its own.
            repeat = f"-r{uses[region['id']]}" if region["id"] in uses else ""
            uses[region["id"]] += 1
            region["id"] = ids.get(span, f"{region['id']}{repeat}-of{len(by_span)}")
        return [*by_span.values(), *results_of(labels.facts, by_span, self.config)]

    def regions_without_scores(self, labels: Labels, ids: Mapping[Span, str] = {}) -> list[Json]:
        """Write labels as the results of an annotation, which unlike a prediction has no scores."""
        regions = self.regions(labels, ids)
        return [
            {key: value for key, value in region.items() if key != "score"} for region in regions
        ]

    def _region(self, span: Span) -> Json | None:
        part = sum(span.start >= start for start in self._starts[1:-1])
        field = self.config.fields[part]
        reader = self._readers[part]
        base = self._starts[part]
        start = span.start - base
        end = span.end - base
        if not self.config.is_plain and not 0 <= start < (end := min(end, len(reader.text))):
            return None
        for number, control in enumerate(self.config.controls):
            path = self.config.paths[control.name].get(span.label)
            if path and field.name in control.targets:
                of_tag = f"-t{number}" if number else ""
                return {
                    "id": f"ns-{span.start}-{span.end}{of_tag}",
                    "from_name": control.name,
                    "to_name": field.name,
                    "type": control.kind,
                    "score": span.score,
                    "value": reader.value_of(start, end) | _labels_value(control, [path]),
                }
        return None

    def _targets(self, tag: str) -> Sequence[str]:
        """The texts on which a tag's spans are learned."""
        if tag in self.config.former_tags:
            return [field.name for field in self.config.fields]
        return next(
            (control.targets for control in self.config.controls if control.name == tag), ()
        )

    def _part(self, region: Json) -> int | None:
        """The number of the text that a result is on, whose tag may have been renamed since."""
        names = [field.name for field in self.config.fields]
        target = region.get("to_name")
        targets = self._targets(str(region.get("from_name"))) or names
        if target in targets:
            return names.index(str(target))
        if target in self.config.names:
            return None
        parts = [*map(names.index, targets)]
        value = region.get("value")
        quoted = value.get("text") if isinstance(value, dict) and len(parts) > 1 else None
        fitting = (
            part
            for part in (parts if isinstance(quoted, str) else ())
            for offsets in self._readers[part].ranges_of(region["value"])
            if self._confirms(str(quoted), part, *offsets)
        )
        return next(fitting, parts[0])

    def _confirms(self, quoted: str, part: int, start: int, end: int) -> bool:
        """Whether a region's own text shows that its offsets are right."""
        reader = self._readers[part]
        kind = self.config.fields[part].kind
        if isinstance(reader, Dialogue) and reader.has_slipped(start, end, quoted):
            return False
        if agree(quoted, reader.text[start:end], kind):
            return True
        if isinstance(reader, Dialogue):
            return reader.may_misquote(quoted, start, end)
        return _is_widened(quoted, reader.text, start, end)

    @cached_property
    def _unspaced(self) -> str:
        return _LAYOUT.sub("", self.text).casefold()


def _labels_value(control: Control, paths: Sequence[Path]) -> Json:
    return {control.kind: [[*path] if control.kind == "taxonomy" else path[0] for path in paths]}
