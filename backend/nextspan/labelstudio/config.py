"""What a project's labelling config asks for."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from nextspan.errors import NextspanError, one_of

_NEEDED = (
    'nextspan needs a <Labels toName="text"> tag that lists its <Label> tags, and a '
    '<Text name="text" value="$text"> tag, as in the Named Entity Recognition template.'
)
_VARIABLE = re.compile(r"\$([^\s${}]+)")


@dataclass(frozen=True)
class Config:
    from_name: str
    to_name: str
    key: str  # where a task's data holds the text
    is_url: bool
    labels: tuple[str, ...]  # as results spell them: by alias, where there is one
    others: tuple[str, ...] = ()  # `<Labels>` tags that could have been chosen
    names: tuple[str, ...] = ()  # of all its tags

    @property
    def other_texts(self) -> list[str]:
        return [name for name in self.names if name != self.to_name]

    def value_in(self, data: Any) -> str:
        """A task's text, or the address of it; empty if it has none."""
        whole = isinstance(data, dict) and self.key in data
        for step in [self.key] if whole else re.findall(r"[^.\[\]]+", self.key):
            if isinstance(data, list):
                data = {str(place): item for place, item in enumerate(data)}
            data = data.get(step) if isinstance(data, dict) else None
        return str(data) if type(data) in (str, int, float) else ""


@lru_cache(maxsize=256)
def parse_config(xml: str, labels_tag: str | None = None) -> Config:
    """The `<Labels>` tag of that name, or else the first that we can serve."""
    try:
        root = ElementTree.fromstring(xml.strip() or "<View/>")
    except (ParseError, DefusedXmlException, UnicodeError) as error:
        raise NextspanError(f"The labelling config is not valid XML ({error}).") from None
    named = {tag.attrib["name"]: tag for tag in root.iter() if "name" in tag.attrib}
    controls = {name: tag for name, tag in named.items() if tag.tag.lower().endswith("labels")}
    faults = {name: _fault(tag, named.get(_target(tag))) for name, tag in controls.items()}
    usable = [name for name, fault in faults.items() if not fault]
    if not controls:
        raise NextspanError(f"The labelling config has no <Labels> tag. {_NEEDED}")
    name = one_of(labels_tag, controls, what="labels_tag") if labels_tag else [*usable, *faults][0]
    if faults[name]:
        raise NextspanError(f"In the labelling config, {faults[name]}. {_NEEDED}")
    text = named[_target(controls[name])]
    return Config(
        from_name=name,
        to_name=text.attrib["name"],
        key=text.attrib["value"].strip()[1:],
        is_url=_attribute(text, "valuetype").lower() == "url",
        labels=_labels(controls[name]),
        others=() if labels_tag else tuple(usable[1:]),
        names=tuple(named),
    )


def _fault(control: Element, text: Element | None) -> str | None:
    if text is None:
        return f"the toName of <{control.tag}> names no tag"
    if text.tag.lower() != "text" or control.tag.lower() != "labels":
        return f"<{control.tag}> on <{text.tag}> is not supported"
    if not _VARIABLE.fullmatch(text.get("value", "").strip()):
        return "the value of <Text> is not a single field of the task's data"
    if (encoding := _attribute(text, "encoding")).lower() not in ("", "none"):
        return f'<Text encoding="{encoding}"> is not supported; import the decoded texts'
    return None if _labels(control) else "<Labels> lists no <Label>"


def _labels(control: Element) -> tuple[str, ...]:
    tags = (tag for tag in control.iter() if tag.tag.lower() == "label")
    return tuple(dict.fromkeys(filter(None, (t.get("alias") or t.get("value") for t in tags))))


def _target(control: Element) -> str:
    return _attribute(control, "toname").partition(",")[0].strip()


def _attribute(tag: Element, lower_name: str) -> str:
    return next((value for name, value in tag.items() if name.lower() == lower_name), "")
