"""A task as one plain text, and the way between its spans and Label Studio's regions."""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from nextspan.files import Json
from nextspan.labelstudio.config import KINDS, Config, Control, Field, label_of
from nextspan.labelstudio.texts.dialogue import Dialogue
from nextspan.labelstudio.texts.hypertext import Hypertext
from nextspan.labelstudio.texts.plain import Plain
from nextspan.text.document import NEW_PART, PART_MARK
from nextspan.text.spans import Span

# A region keeps its id in an annotation, so the id can tell how many spans were on show.
OUR_ID = re.compile(r"ns-\d+-\d+(?:-t\d+)?(?:-of(\d+))?")
_LAYOUT = re.compile(r"\s|\\[nrt]")  # the editor writes a line break as a backslash and n


class Reading(NamedTuple):
    """Of one region."""

    spans: list[Span]  # none if it cannot be read
    quoted: str | None = None  # its own text, if its offsets cover another


def reader_of(field: Field, content: str) -> Plain | Hypertext | Dialogue:
    if field.kind == "text":
        return Plain(content)
    return (Hypertext if field.kind == "hypertext" else Dialogue)(content, field)


def agree(quoted: str, covered: str, kind: str) -> bool:
    """Styles may show a page in capitals, and between two turns the editor quotes their times."""
    if kind == "paragraphs" and len(lines := covered.strip().split("\n")) > 1:
        whole, first, last = (_LAYOUT.sub("", each) for each in (quoted, lines[0], lines[-1]))
        return whole.startswith(first) and whole.endswith(last)
    one, other = (_LAYOUT.sub("", each) for each in (quoted, covered))
    return one == other or (kind == "hypertext" and one.casefold() == other.casefold())


def paths_in(value: Any) -> list[Any] | None:
    """A region's labels. The editor once wrote `htmllabels`."""
    for key in (*KINDS, "htmllabels") if isinstance(value, dict) else ():
        if isinstance(given := value.get(key), list):
            return [each if isinstance(each, list) else [each] for each in given]
    return None


class Page:
    def __init__(self, config: Config, contents: Sequence[str]):
        """`contents` are by field."""
        self.config = config
        self._readers = [*map(reader_of, config.fields, contents)]
        texts = [each.text for each in self._readers]
        if len(texts) > 1:
            texts = [text.replace(PART_MARK, "\n") for text in texts]
        self.text = NEW_PART.join(texts)
        self._starts = [0, *accumulate(len(text) + len(NEW_PART) for text in texts)]

    def home(self, region: Json) -> str | None:
        """The name of the tag or text to which a region belongs, unless that is learned."""
        if not (control := self._control(region)):
            return str(region.get("from_name"))
        target = region.get("to_name")
        return target if target not in control.targets and target in self.config.names else None

    def read(self, region: Json) -> Reading:
        """A region that has no other `home`."""
        control, value = self._control(region), region.get("value")
        if not control or not isinstance(value, dict) or (paths := paths_in(value)) is None:
            return Reading([])
        target = region.get("to_name")
        target = target if target in control.targets else control.targets[0]
        part = [field.name for field in self.config.fields].index(str(target))
        reader, kind = self._readers[part], self.config.fields[part].kind
        if not (ranges := reader.ranges_of(value)):
            return Reading([])
        quoted = value.get("text") if reader.text else None
        quoted = quoted.strip() if isinstance(quoted, str) and _LAYOUT.sub("", quoted) else None
        right = [(a, b) for a, b in ranges if not quoted or agree(quoted, reader.text[a:b], kind)]
        start, end = [*right, *ranges][0]
        if len(self._readers) > 1 and not 0 <= start <= end <= len(reader.text):
            start = end = 0  # or it would lie in another field
        ours, base = self.config.paths[control.name], self._starts[part]
        labels = [label_of(path) for path in paths] or [""]
        labels = [own if (own := f"{control.name}:{name}") in ours else name for name in labels]
        return Reading(
            [Span(base + start, base + end, n) for n in labels], None if right else quoted
        )

    def regions(self, spans: Iterable[Span]) -> list[Json]:
        """A span is left out unless a tag on its text has its label."""
        found = [region for span in spans if (region := self._region(span))]
        return [region | {"id": f"{region['id']}-of{len(found)}"} for region in found]

    def _region(self, span: Span) -> Json | None:
        part = sum(span.start >= start for start in self._starts[1:-1])
        field, reader, base = self.config.fields[part], self._readers[part], self._starts[part]
        start, end = span.start - base, span.end - base
        if not self.config.is_plain and not 0 <= start < (end := min(end, len(reader.text))):
            return None
        for number, control in enumerate(self.config.controls):
            path = self.config.paths[control.name].get(span.label)
            if path and field.name in control.targets:
                given = [[*path]] if control.kind == "taxonomy" else [*path]
                return {
                    "id": f"ns-{span.start}-{span.end}" + f"-t{number}" * bool(number),
                    "from_name": control.name,
                    "to_name": field.name,
                    "type": control.kind,
                    "score": span.score,
                    "value": reader.value_of(start, end) | {control.kind: given},
                }
        return None

    def _control(self, region: Json) -> Control | None:
        return next((c for c in self.config.controls if c.name == region.get("from_name")), None)
