"""Inferring a labelling config from an exported file's regions, since the file has none."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from nextspan.core import Json
from nextspan.errors import NextspanError, one_of
from nextspan.formats.fields import flattened, text_field
from nextspan.labelstudio.config.parsing import KINDS, Config, Control, Field
from nextspan.labelstudio.results.annotations import attributes_in, is_span, listed
from nextspan.labelstudio.results.task_text import agree, paths_in, reader_of
from nextspan.labelstudio.results.texts.plain import Plain

_TRIED = 50  # tasks with markup, whose regions tell which field they are on


def regions_of(annotations: Iterable[Json]) -> list[Json]:
    results = (listed(annotation.get("result")) for annotation in annotations)
    both = ((result, attributes_in(result)) for result in results)
    return [r for result, others in both for r in result if is_span(r) and r not in others]


def config_of(tasks: Sequence[Json], field: str | None, labels_tag: str | None) -> Config:
    """Infer a config from the annotations, or from the predictions if nobody has marked a span."""
    regions = [r for task in tasks for r in regions_of(task["annotations"])]
    regions = regions or [r for task in tasks for r in _regions_in(task)]
    by_tag: dict[str, list[Json]] = {}
    for region in regions:
        by_tag.setdefault(str(region.get("from_name")), []).append(region)
    if labels_tag and by_tag:
        name = one_of(labels_tag, by_tag, what="labels_tag")
        by_tag = {name: by_tag[name]}
    targets = {_target(region): _kind(region) for of_tag in by_tag.values() for region in of_tag}
    if field and len(targets) > 1:
        if field not in targets:
            names = ", ".join(targets)
            raise NextspanError(f"it has spans on several texts ({names}). Leave out --field")
        targets = {field: targets[field]}
    kinds = targets or {"": "text"}
    fields = [_field(tasks, field, name, kinds[name], several=len(kinds) > 1) for name in kinds]
    order = [name for task in tasks[:1] for name, _ in flattened(task["data"])]
    fields.sort(key=lambda field: [*order, field.key].index(field.key))
    controls = [
        _control(name, shown)
        for name, of_tag in sorted(by_tag.items())
        if (shown := [region for region in of_tag if _target(region) in targets])
    ]
    texts = tuple({_target(region) for region in regions})
    return Config(tuple(controls or [Control("", "labels", ("",), ())]), tuple(fields), texts)


def field_of(tasks: Sequence[Json], field: str | None, target: str | None = None) -> str:
    """The plain-text field that the regions quote, or else the one that they name."""
    agreed = Counter[str]()
    named = Counter[str]()
    for task in tasks:
        texts = {name: text for name, text in flattened(task["data"]) if isinstance(text, str)}
        for region in (r for r in _regions_in(task) if target in (None, _target(r))):
            named.update(name for name in texts if name == _target(region))
            agreed.update(n for n, text in texts.items() if _quotes(region, text))
    if not field and (agreed or named):
        return max(agreed or named, key=lambda name: (agreed[name], named[name], name == "text"))
    chosen = text_field((task["data"] for task in tasks), field)
    if agreed and 2 * agreed[chosen] < max(agreed.values()):
        better = agreed.most_common(1)[0][0]
        raise NextspanError(f"the spans quote {better!r}, not {chosen!r}. Leave out --field")
    return chosen


def _field(tasks: Sequence[Json], key: str | None, name: str, kind: str, several: bool) -> Field:
    if kind == "text":
        return Field(name, field_of(tasks, key, name if several or key == name else None))
    merit = Counter[Field]()
    marked = ((task, [r for r in _regions_in(task) if _target(r) == name]) for task in tasks)
    for task, regions in islice((pair for pair in marked if pair[1]), _TRIED):
        for field in (f for f in _candidates(task["data"], name, kind) if key in (None, f.key)):
            reader = reader_of(field, field.value_in(task["data"]))
            for value in (region["value"] for region in regions):
                ranges = reader.ranges_of(value)
                quoted = str(value.get("text"))
                merit[field] += any(agree(quoted, reader.text[a:b], kind) for a, b in ranges) * 4
                merit[field] += any(a < b for a, b in ranges) * 2 + (field.key == name)
    if not merit:
        holds = "HTML" if kind == "hypertext" else "a list of turns"
        lacking = f"{key!r} is not" if key else "no field is"
        raise NextspanError(f"its spans are on {holds}, and {lacking} that")
    return max(merit, key=merit.__getitem__)


def _candidates(data: Json, name: str, kind: str) -> Iterator[Field]:
    for key, value in flattened(data):
        if kind == "hypertext" and isinstance(value, str):
            yield from (Field(name, key, kind, inline=inline) for inline in (False, True))
        elif kind == "paragraphs" and (turns := listed(value)):
            for text_key in sorted(turns[0], key=lambda key: key != "text"):
                for by_time in (False, True):
                    yield Field(name, key, kind, text_key=text_key, by_time=by_time)


def _control(name: str, regions: Sequence[Json]) -> Control:
    paths = {tuple(map(str, p)) for region in regions for p in paths_in(region.get("value")) or ()}
    targets = tuple(dict.fromkeys(map(_target, regions)))
    return Control(name, regions[0]["type"], targets, tuple(sorted(paths)))


def _regions_in(task: Json) -> list[Json]:
    return regions_of(task["annotations"] + listed(task.get("predictions")))


def _target(region: Json) -> str:
    return str(region.get("to_name") or "")


def _kind(region: Json) -> str:
    kinds = KINDS[region["type"]]
    value = region.get("value")
    return kinds[-1] if isinstance(value, dict) and "startOffset" in value else kinds[0]


def _quotes(region: Json, text: str) -> bool:
    value: Any = region.get("value")
    ranges = Plain(text).ranges_of(value) if isinstance(value, dict) else []
    return any(text[start:end] == value.get("text") for start, end in ranges)
