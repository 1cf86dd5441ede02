"""The settings and labelling config of a project of our own, derived from the user's project."""

import re
from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from defusedxml import ElementTree

from nextspan.core import RELATIONS, Json
from nextspan.labelstudio.config.fact_controls import (
    FactControl,
    conditions_of,
    depends_on_a_choice,
)
from nextspan.labelstudio.config.parsing import Config, Field
from nextspan.labelstudio.config.tags import TEXT_STYLE, attribute

# The keys of a passage's data, besides its text.
TITLE = "source_title"
BEFORE = "context_before"
AFTER = "context_after"
DOCUMENT = "source_task"
START = "source_start"
ITEM = "source_item"
LABELLED = "source_labelled_at"
# These two are in an audit.
CHANCE = "chance_of_being_drawn"
FIRST_READER = "first_reader"  # a note that asks for someone else

_INHERITED = (
    "expert_instruction",
    "show_instruction",
    "color",
    "maximum_annotations",
    "overlap_cohort_percentage",
    "show_overlap_first",
    "skip_queue",
    "show_skip_button",
    "enable_empty_annotation",
)
_OF_VISIBILITY = ("visiblewhen", "whentagname", "whenchoicevalue")
_LONGEST_TITLE = 50  # Label Studio's limit
_GREY = "opacity: 0.5"
_HIDDEN = "display: none"
# A config cannot test a task's data, but a style can tell that some text comes before.
_ONLY_IN_THE_OPENING = (
    ".ns-before:has(.lsf-richtext__line:not(:empty)) ~ .ns-opening { display: none; }"
)
_FRAMED = "border-inline-start: 4px solid #4c6ef5; padding: 4px 12px; margin: 8px 0"


class Kind(NamedTuple):
    """A kind of project that we make for a user's project."""

    name: str
    ending: str  # of its title
    description: str  # with the other project's id and creation time, by which it is found again
    fixed_settings: Json = {}
    is_blind: bool = False  # whether its tasks must show no span

    def new_project(self, documents: Json, xml: str) -> Json:
        """The request that creates it."""
        return self.settings(documents) | {
            "title": documents["title"][: _LONGEST_TITLE - len(self.ending)] + self.ending,
            "description": self.description.format(documents["id"], documents["created_at"]),
            "label_config": xml,
        }

    def settings(self, documents: Json) -> Json:
        """Its settings, of which most are those of the user's project."""
        inherited = {name: documents[name] for name in _INHERITED if name in documents}
        return inherited | self.fixed_settings

    def documents_of(self, project: Json) -> tuple[int, str] | None:
        """The id and creation time of the user's project, if this is its project of our kind."""
        pattern = re.escape(self.description).replace(r"\{\}", r"(\S+?)")
        match = re.search(pattern, project.get("description") or "")
        return (int(match[1]), match[2]) if match and match[1].isdecimal() else None

    def notice(self, name: str) -> str:
        """The name under which a warning about it is stored."""
        return f"{self.name}_{name}" if self.is_blind else name


PASSAGES = Kind(
    "passage", " (passages)", "Passages of project {} (created {}), chosen by nextspan."
)
AUDIT = Kind(
    "audit",
    " (audit)",
    "Audit of project {} (created {}), drawn by nextspan.",
    fixed_settings={
        "show_collab_predictions": False,
        "maximum_annotations": 1,
        "overlap_cohort_percentage": 100,
        "show_overlap_first": False,
        "skip_queue": "REQUEUE_FOR_OTHERS",
        "show_skip_button": True,
        "enable_empty_annotation": True,
    },
    is_blind=True,
)


def passage_config(
    xml: str, config: Config, shown: Field | None = None, kind: Kind = PASSAGES
) -> str:
    """A config with the same labels, on one plain text between its context.

    `shown` is the text's tag in a passage project that exists, whose tasks it must go on showing.
    """
    source = ElementTree.fromstring(xml.strip())
    named = {tag.get("name"): tag for tag in source.iter()}
    field = shown or config.fields[0]
    root = Element("View")
    taken_keys = TITLE, BEFORE, AFTER, DOCUMENT, START, ITEM, CHANCE, FIRST_READER
    is_usable = "[" not in field.key and field.key not in taken_keys
    text = {"name": field.name, "value": f"${field.key if is_usable else 'text'}"}
    text["valueType"] = "text"  # in secure mode, Label Studio would take it for an address
    text |= {k: v for k, v in named[config.fields[0].name].items() if k.lower() == "granularity"}

    SubElement(root, "Style").text = TEXT_STYLE
    SubElement(root, "Header", value=f"${TITLE}", size="5")
    if kind.is_blind:
        SubElement(
            SubElement(root, "View", style=_GREY), "Header", value=f"${FIRST_READER}", size="6"
        )
    offered = list[object]()
    for control in config.controls:
        # Tags on several texts may share their labels.
        if config.paths[control.name] not in offered:
            offered.append(config.paths[control.name])
            root.extend(t for t in source.iter("Filter") if t.get("toName") == control.name)
            root.append(_on_plain_text(named[control.name], field.name))
    choices = [control for control in config.fact_controls if control.is_choice]
    before = {"style": _GREY} | ({"className": "ns-before"} if choices else {})
    SubElement(SubElement(root, "View", before), "Text", _context(BEFORE))
    for style, attributes in ((_FRAMED, text), (_GREY, _context(AFTER))):
        SubElement(SubElement(root, "View", style=style), "Text", attributes)
    if choices:
        root.append(_asked_in_the_opening([named[control.name] for control in choices], field.name))
    of_spans = [control for control in config.fact_controls if not control.is_choice]
    kept = {control.name for control in of_spans}
    for fact_control in of_spans:
        root.append(_asked_of_spans(source, fact_control, field.name, kept))
    return _written(root)


def tags_left_out(xml: str, config: Config) -> list[str]:
    """The tags that people fill in a document, and that a passage lacks."""
    learned = {control.name for control in config.controls} | {
        control.name for control in config.fact_controls
    }
    tags = ElementTree.fromstring(xml.strip()).iter()
    asking = (tag for tag in tags if tag.get("toName") and tag.tag not in ("Filter", "Relations"))
    return [f"<{tag.tag}> {tag.get('name')}" for tag in asking if tag.get("name") not in learned]


def with_earlier_tags(xml: str, earlier: str) -> str:
    """Add the tags that only an earlier config has, hidden.

    Label Studio refuses a config that lacks a tag with which an annotation was made.
    """
    root = ElementTree.fromstring(xml)
    names = {tag.get("name") for tag in root.iter()}
    tags = ElementTree.fromstring(earlier.strip()).iter()
    if gone := [tag for tag in tags if tag.get("toName") in names and tag.get("name") not in names]:
        SubElement(root, "View", style=_HIDDEN).extend(gone)
    return _written(root)


def _on_plain_text(control: Element, text: str) -> Element:
    copy = deepcopy(control)
    copy.tag = "Taxonomy" if control.tag.lower() == "taxonomy" else "Labels"
    kept = {k: v for k, v in control.items() if k.lower() not in ("toname", "value")}
    copy.attrib = kept | {"toName": text}
    return copy


def _asked_in_the_opening(choices: Sequence[Element], text: str) -> Element:
    """Copies of the choices for the whole document, which show only in its first passage."""
    view = Element("View", className="ns-opening")
    SubElement(view, "Style").text = _ONLY_IN_THE_OPENING
    for choice in choices:
        copy = deepcopy(choice)
        # Other passages could not be submitted if an answer were required.
        kept = {k: v for k, v in choice.items() if k.lower() not in ("toname", "required")}
        copy.attrib = kept | {"toName": text}
        SubElement(view, "Header", value=f"For the whole document: {copy.get('name')}", size="6")
        view.append(copy)
    return view


def _asked_of_spans(source: Element, control: FactControl, text: str, kept: set[str]) -> Element:
    """A copy of a control of facts, which shows for the same spans and after the same choices.

    `kept` names the controls that a passage has. A condition on any other could never be met.
    """
    if control.type == RELATIONS:
        tags = (tag for tag in source.iter() if tag.tag.lower() == "relations")
        relations = Element("Relations", next(tags).attrib)
        relations.extend(Element("Relation", value=value) for value in control.paths)
        return relations
    nested = [
        tag for tag in source.iter() if any(e.get("name") == control.name for e in tag.iter())
    ]
    view = Element("View", {"visibleWhen": "region-selected"} | conditions_of(nested))
    inner = view
    for tag in filter(depends_on_a_choice, nested[:-1]):
        if attribute(tag, "whentagname") in kept:
            inner = SubElement(inner, "View", _visibility_of(tag))
    copy = deepcopy(nested[-1])
    left_out = {"toname"}
    if depends_on_a_choice(copy) and attribute(copy, "whentagname") not in kept:
        left_out.update(_OF_VISIBILITY)
    if not control.captions and attribute(copy, "value").startswith("$"):
        left_out.add("required")  # all its options come from the document's data
    copy.attrib = {
        name: value
        for name, value in copy.items()
        # A passage's data lacks the document's other fields.
        if name.lower() not in left_out and not value.startswith("$")
    }
    copy.set("toName", text)
    if not depends_on_a_choice(copy):
        SubElement(inner, "Header", value=control.name, size="6")
    inner.append(copy)
    return view


def _visibility_of(tag: Element) -> dict[str, str]:
    return {name: value for name, value in tag.items() if name.lower() in _OF_VISIBILITY}


def _context(key: str) -> dict[str, str]:
    return {"name": key, "value": f"${key}", "valueType": "text"}


def _written(root: Element) -> str:
    indent(root)
    return tostring(root, encoding="unicode")
