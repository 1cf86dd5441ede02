"""Parsing a project's labelling config: its texts, and the tags that draw spans on them."""

import dataclasses
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from nextspan.core import CONCEPTS, FactType, Layer
from nextspan.core.layers import MOST_LABELS, labels_of
from nextspan.errors import NextspanError, one_of
from nextspan.labelstudio.config.fact_controls import (
    FactControl,
    OfferedLabel,
    fact_controls_in,
    history_tag,
    types_of,
)
from nextspan.labelstudio.config.tags import Path, attribute, is_on, label_of, labels_in

_NEEDED = (
    'nextspan needs a <Labels toName="text"> tag that lists its <Label> tags, and a '
    '<Text name="text" value="$text"> tag, as in the Named Entity Recognition template. '
    "docs/labels.md lists the other tags that it reads."
)
_VARIABLE = re.compile(r"\$([^\s${}]+)")
_ADDRESS = re.compile(r"(?:\w[\w+-]*://|(?:/[^\s/]+)*?/(?:storage-)?data/|upload/)\S+")
# By the type of a tag's results, the kinds of text on which the editor lets people draw with it.
KINDS = {
    "labels": ("text", "hypertext"),
    "hypertextlabels": ("hypertext",),
    "paragraphlabels": ("paragraphs",),
    "taxonomy": ("text", "hypertext"),
}
Key = tuple[str, str]  # a tag's name, and one of its labels


class LabelOption(NamedTuple):
    """A label as annotators see it."""

    tag: str
    label: str
    caption: str  # its `value`, which an alias may stand for in results

    @property
    def key(self) -> Key:
        return self.tag, self.label


class Field(NamedTuple):
    """A tag that shows a text."""

    name: str
    key: str  # where a task's data holds the text
    kind: str = "text"
    is_url: bool = False
    text_key: str = "text"  # of a turn
    by_time: bool = False  # whether the editor sorts the turns
    inline: bool = False  # whether HTML is shown without a frame

    def value_in(self, data: Any) -> str:
        """A task's text, its HTML, its turns as JSON, or the address of one; or empty."""
        whole = isinstance(data, dict) and self.key in data
        for step in [self.key] if whole else re.findall(r"[^.\[\]]+", self.key):
            if isinstance(data, list):
                data = {str(place): item for place, item in enumerate(data)}
            data = data.get(step) if isinstance(data, dict) else None
        if self.kind == "paragraphs" and not self.is_url:
            return json.dumps(data, ensure_ascii=False) if isinstance(data, list) else ""
        return str(data) if type(data) in (str, int, float) else ""


class Control(NamedTuple):
    """A tag with which people draw spans."""

    name: str
    kind: str
    targets: tuple[str, ...]
    paths: tuple[Path, ...]


class EarlierNames(NamedTuple):
    """How to read work from before a label's name was given to another label."""

    until: str  # by Label Studio's clock
    version: int  # the config in which the name came back
    config: "Config"


@dataclasses.dataclass(frozen=True)
class Config:
    controls: tuple[Control, ...]
    fields: tuple[Field, ...]  # in the order in which their texts are joined
    names: tuple[str, ...] = ()  # of all its tags
    faults: tuple[str, ...] = ()  # why other tags of spans are not learned
    options: tuple[LabelOption, ...] = ()  # of all tags that draw spans, learned or not
    fact_controls: tuple[FactControl, ...] = ()
    hints: Mapping[Key, str] = dataclasses.field(default_factory=dict)
    # From the project's history: what has become of labels that are gone, and the tags that are.
    renamed: Mapping[Key, Sequence[Key]] = dataclasses.field(default_factory=dict)
    former_tags: tuple[str, ...] = ()
    earlier: tuple[EarlierNames, ...] = ()  # the oldest first
    # In an earlier config: the reused names, of which we do not know what their old label became.
    undecided: tuple[Key, ...] = ()

    def as_of(self, time: str) -> "Config":
        """This config, reading names as they were meant in work that was saved at that time."""
        return next((names.config for names in self.earlier if time <= names.until), self)

    def as_of_version(self, version: int) -> "Config":
        """This config, reading names as an earlier config of the history meant them."""
        return next((names.config for names in self.earlier if version < names.version), self)

    @property
    def is_plain(self) -> bool:
        """Whether a task's one field is its text."""
        return [field.kind for field in self.fields] == ["text"]

    @property
    def is_url(self) -> bool:
        return any(field.is_url for field in self.fields)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(labels_of(self.layers))

    @property
    def layers(self) -> list[Layer]:
        return self._arranged[0]

    @property
    def paths(self) -> dict[str, dict[str, Path]]:
        """Each label's path, keyed by its tag and then by our name for it."""
        return self._arranged[1]

    @property
    def descriptions(self) -> dict[str, str]:
        """What annotators are told of each label: its caption if it has an alias, and its hint."""
        by_label = dict.fromkeys(self.labels, "")
        for option in self.options:
            if name := self.name_of(*option.key):
                caption = "" if option.label.endswith(option.caption) else option.caption
                by_label[name] = ": ".join(filter(None, (caption, self.hints.get(option.key))))
        return by_label

    @cached_property
    def fact_types(self) -> list[FactType]:
        return types_of(self.fact_controls)

    @cached_property
    def concepts(self) -> dict[str, str]:
        """The concepts that a taxonomy lists, each id with its caption."""
        controls = (control for control in self.fact_controls if control.type == CONCEPTS)
        return {
            id: control.captions[path] for control in controls for id, path in control.paths.items()
        }

    @cached_property
    def fact_options(self) -> tuple[LabelOption, ...]:
        """Attributes' values and relations' labels, for the history to follow as it does labels."""
        return tuple(
            LabelOption(history_tag(control.type), value, caption)
            for control in self.fact_controls
            for value, caption in control.history_values.items()
        )

    def values_in(self, data: Any) -> tuple[str, ...]:
        return tuple(field.value_in(data) for field in self.fields)

    def name_of(self, tag: str, label: str) -> str | None:
        """Our name for a tag's label, if the config has it and it is learned."""
        known = self.paths.get(tag, {})
        return next((name for name in (f"{tag}:{label}", label) if name in known), None)

    def successors(self, tag: str, label: str) -> list[str] | None:
        """Our names for a label today: none if it was dropped, and several if it was split.

        `None` if the config lacks it, and nobody has said what became of it.
        """
        keys = self.renamed.get((tag, label))
        if keys is not None:
            return [name for key in keys if (name := self.name_of(*key))]
        name = self.name_of(tag, label)
        return [name] if name and (tag, label) not in self.undecided else None

    def current_name(self, name: str) -> str:
        """Today's name for a label from a term list or an earlier round."""
        for tag, label in self.renamed:
            if name in self.labels and self.name_of(tag, label) != name:
                continue  # today's label of that name is another tag's
            now = self.successors(tag, label) or []
            if name in (label, f"{tag}:{label}") and len(now) == 1:
                return now[0]
        return name

    @cached_property
    def _arranged(self) -> tuple[list[Layer], dict[str, dict[str, Path]]]:
        """The layers and the `paths`. Tags with the same labels on different texts share a layer.

        Otherwise a label that an earlier tag has too is named with its tag.
        """
        groups: list[tuple[Control, list[str], dict[str, Path]]] = []
        paths: dict[str, dict[str, Path]] = {}
        for control in self.controls:
            for first, targets, named in groups:
                if {*first.paths} == {*control.paths} and not {*targets} & {*control.targets}:
                    targets += control.targets
                    paths[control.name] = named
                    break
            else:
                taken = {label for named in paths.values() for label in named}
                paths[control.name] = {
                    f"{control.name}:{name}" if name in taken else name: path
                    for path in control.paths
                    for name in [label_of(path)]
                }
                groups.append((control, [*control.targets], paths[control.name]))
        return [self._layer(named, targets) for _, targets, named in groups], paths

    def _layer(self, labels: Iterable[str], targets: Sequence[str]) -> Layer:
        parts = tuple(n for n, field in enumerate(self.fields) if field.name in targets)
        crosses = any(self.fields[n].kind != "text" for n in parts)
        return Layer(tuple(labels), parts * (len(parts) < len(self.fields)), crosses)


def is_address(text: str) -> bool:
    """Whether a task's whole text is the address of a file. Label Studio may be under a path."""
    return bool(_ADDRESS.fullmatch(text.strip()))


@lru_cache(maxsize=256)
def parse_config(xml: str, labels_tag: str | None = None) -> Config:
    """Parse a config, keeping the tag `labels_tag`, or else every tag that we can serve."""
    try:
        root = ElementTree.fromstring(xml.strip() or "<View/>")
    except (ParseError, DefusedXmlException, UnicodeError) as error:
        raise NextspanError(f"The labelling config is not valid XML ({error}).") from None
    named = {tag.attrib["name"]: tag for tag in root.iter() if "name" in tag.attrib}
    drawn = {name: tag for name, tag in named.items() if _draws_spans(tag)}
    if not drawn:
        raise NextspanError(f"The labelling config has no <Labels> tag. {_NEEDED}")
    controls = list[Control]()
    faults = list[str]()
    for name in [one_of(labels_tag, drawn, what="labels_tag")] if labels_tag else drawn:
        tag = drawn[name]
        targets = map(str.strip, attribute(tag, "toname").split(","))
        by_target = {target: _fault(tag, named.get(target)) for target in targets}
        if usable := tuple(target for target, fault in by_target.items() if not fault):
            controls.append(Control(name, tag.tag.lower(), usable, tuple(labels_in(tag))))
        faults += filter(None, by_target.values())
        if usable and (source := tag.get("value", "").strip()):
            faults.append(f"<{tag.tag}> takes labels from {source}, and only those it lists count")
    if not controls:
        raise NextspanError(f"In the labelling config, {faults[0]}. {_NEEDED}")
    shown = {target for control in controls for target in control.targets}
    fields = tuple(_field(tag) for name, tag in named.items() if name in shown)
    options = tuple(
        LabelOption(name, label_of(path), child.get("value", ""))
        for name, tag in drawn.items()
        for path, child in labels_in(tag).items()
    )
    config = Config(tuple(controls), fields, tuple(named), tuple(faults), options)
    if len(config.labels) > MOST_LABELS:
        raise NextspanError(
            f"The labelling config has {len(config.labels):,} labels, and nextspan learns up to "
            f'{MOST_LABELS}. Remove some, or choose one tag with "labels_tag" in the extra params.'
        )
    offered = [
        OfferedLabel(ours, option.tag, (option.label, option.caption), control.targets)
        for control in controls
        for option in options
        if option.tag == control.name and (ours := config.name_of(*option.key))
    ]
    hints = {
        (name, label_of(path)): attribute(child, "hint")
        for name, tag in drawn.items()
        for path, child in labels_in(tag).items()
    }
    fact_controls = tuple(fact_controls_in(root, offered))
    return dataclasses.replace(config, fact_controls=fact_controls, hints=hints)


def _draws_spans(tag: Element) -> bool:
    kind = tag.tag.lower()
    return kind.endswith("labels") or (kind == "taxonomy" and is_on(tag, "labeling"))


def _fault(control: Element, text: Element | None) -> str | None:
    if text is None:
        return f"the toName of <{control.tag}> names no tag"
    if text.tag.lower() not in KINDS.get(control.tag.lower(), ()):
        return f"<{control.tag}> on <{text.tag}> is not supported"
    if "{{" in text.attrib["name"]:
        return f"<{text.tag}> inside <Repeater> is not supported; show the lines as <Paragraphs>"
    if not _VARIABLE.fullmatch(text.get("value", "").strip()):
        return f"the value of <{text.tag}> is not a single field of the task's data"
    encoding = attribute(text, "encoding")
    if encoding.lower() not in ("", "none"):
        return f'<{text.tag} encoding="{encoding}"> is not supported; import the decoded texts'
    child = "Choice" if control.tag.lower() == "taxonomy" else "Label"
    return None if labels_in(control) else f"<{control.tag}> lists no <{child}>"


def _field(tag: Element) -> Field:
    return Field(
        name=tag.attrib["name"],
        key=tag.attrib["value"].strip()[1:],
        kind=tag.tag.lower(),
        is_url=attribute(tag, "valuetype").lower() == "url",
        text_key=attribute(tag, "textkey") or "text",
        by_time=is_on(tag, "contextscroll"),
        inline=is_on(tag, "inline"),
    )
