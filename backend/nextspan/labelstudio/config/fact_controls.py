"""The tags of a config for attributes, concepts, relations, and choices for the whole document."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from xml.etree.ElementTree import Element

from nextspan.core import CONCEPTS, RELATIONS, FactType
from nextspan.labelstudio.config.tags import Path, attribute, is_on, label_of, labels_in

_OF_A_CONCEPT = re.compile(
    r"concept|mesh|umls|snomed|wiki|rxnorm|meddra|ontolog|normali[sz]"
    r"|(?<![a-z])(cui|qid|kb|icd)(?![a-z])"
    # A patient_id or a zip_code is no concept.
    r"|^((entity|ent|term)[\W_]*)?(ids?|identifier|link(ing)?|code|uri)$"
)
_OF_A_REMARK = re.compile(
    r"comment|note|remark|reason|why|explan|descri|transcri|translat|feedback"
)
_MOST_VALUES = 100  # of an attribute. A larger taxonomy is one of concepts
_HISTORY = "@"


class OfferedLabel(NamedTuple):
    """A label of spans, with what a tag's conditions may call it."""

    name: str
    tag: str
    spellings: tuple[str, ...]
    targets: tuple[str, ...]


@dataclass(frozen=True)
class FactControl:
    type: str  # of the facts that it gives
    name: str
    kind: str  # the type of its results
    target: str  # the name of its text
    captions: dict[Path, str]  # of its choices
    labels: tuple[str, ...]  # of the spans for which it shows, unless it does for all
    multiple: bool
    is_always_shown: bool = False  # in the list of regions, and not only for the selected one
    is_choice: bool = False  # whether it is asked of the whole document

    @property
    def is_free_text(self) -> bool:
        """Whether it is a text field whose name does not say that it holds concepts' ids."""
        return self.kind == "textarea" and not _suggests_concepts(self.name)

    @cached_property
    def paths(self) -> dict[str, Path]:
        """Each choice by our value for it: a concept's own id, or else its whole path."""
        return {
            path[-1] if self.type == CONCEPTS else label_of(path): path for path in self.captions
        }

    @property
    def history_values(self) -> dict[str, str]:
        """The values that may be renamed or added, with their captions."""
        listed = {label_of(path): caption for path, caption in self.captions.items()}
        return listed if listed and self.type != CONCEPTS else {"": ""}


def fact_controls_in(root: Element, offered: Sequence[OfferedLabel]) -> Iterator[FactControl]:
    """Yield the controls that we learn. Of several fields for a concept, the names choose."""
    controls = [
        control
        for tag, above in _with_ancestors(root, ())
        if (control := _control(tag, above, offered))
    ]
    named = any(
        control.type == CONCEPTS and _suggests_concepts(control.name) for control in controls
    )
    taken = set[object]()
    for control in controls:
        is_rival = control.type == CONCEPTS and named and not _suggests_concepts(control.name)
        if not is_rival and (place := (control.type, control.target, control.labels)) not in taken:
            taken.add(place)
            yield control


def type_of(name: str, kind: str) -> str | None:
    """The type of fact that a per-region control gives, as far as its name and kind tell."""
    if kind == "textarea":
        return (
            None if _OF_A_REMARK.search(name.lower()) and not _suggests_concepts(name) else CONCEPTS
        )
    if kind == "taxonomy" and _suggests_concepts(name):
        return CONCEPTS
    return name if kind in ("choices", "taxonomy") else None


def types_of(controls: Iterable[FactControl]) -> list[FactType]:
    grouped: dict[str, list[FactControl]] = {}
    for control in controls:
        grouped.setdefault(control.type, []).append(control)
    return [
        FactType(
            name,
            _union([*control.paths] for control in controls)
            or (("",) if name == RELATIONS else ()),
            _union(control.labels for control in controls),
            controls[0].multiple,
            is_choice=controls[0].is_choice,
        )
        for name, controls in grouped.items()
    ]


def history_tag(type: str) -> str:
    """What the history calls the tag of a type's values, to tell it from those that draw spans."""
    return _HISTORY + type


def type_in_history(tag: str) -> str | None:
    return tag.removeprefix(_HISTORY) if tag.startswith(_HISTORY) else None


def conditions_of(tags: Iterable[Element]) -> dict[str, str]:
    """The conditions on a span under which the last of these nested tags shows."""
    return {
        name: value
        for tag in tags
        if not depends_on_a_choice(tag)
        for name in ("whenTagName", "whenLabelValue")
        if (value := attribute(tag, name.lower()))
    }


def depends_on_a_choice(tag: Element) -> bool:
    """Whether a tag shows only for some answers of another control."""
    return "choice" in attribute(tag, "visiblewhen")


def _with_ancestors(
    tag: Element, above: tuple[Element, ...]
) -> Iterator[tuple[Element, tuple[Element, ...]]]:
    yield tag, above
    for child in tag if tag.tag.lower() not in ("choices", "taxonomy") else ():
        yield from _with_ancestors(child, (*above, tag))


def _control(
    tag: Element, above: Sequence[Element], offered: Sequence[OfferedLabel]
) -> FactControl | None:
    kind = tag.tag.lower()
    name = tag.get("name", "")
    target = attribute(tag, "toname").strip()
    if is_on(tag, "labeling"):
        return None
    if kind != "relations" and not is_on(tag, "perregion"):
        return _choice_control(tag, above, offered)
    captions = {path: element.get("value", "") for path, element in labels_in(tag).items()}
    if kind == "relations":
        return FactControl(RELATIONS, "", "relation", "", captions, (), multiple=False)
    is_large = kind == "taxonomy" and (len(captions) > _MOST_VALUES or attribute(tag, "apiurl"))
    type = CONCEPTS if is_large else type_of(name, kind)
    if not type or (type != CONCEPTS and not captions):
        return None
    when = conditions_of((*above, tag))
    values = {*map(str.strip, when.get("whenLabelValue", "").split(","))} - {""}
    labels = {
        offered_label.name: None
        for offered_label in offered
        if target in offered_label.targets
        and when.get("whenTagName", offered_label.tag) == offered_label.tag
        and (not values or values.intersection(offered_label.spellings))
    }
    is_for_all = len(labels) == len({label.name for label in offered})
    some = () if is_for_all else tuple(labels)
    if not labels:
        return None
    return FactControl(
        type=type,
        name=name,
        kind=kind,
        target=target,
        captions=captions,
        labels=some,
        multiple=_is_multiple(tag) and type != CONCEPTS,
        is_always_shown=kind == "textarea" and attribute(tag, "displaymode") == "region-list",
    )


def _choice_control(
    tag: Element, above: Sequence[Element], offered: Sequence[OfferedLabel]
) -> FactControl | None:
    """A choice for the whole document, if it lists its values and is always on the screen."""
    kind = tag.tag.lower()
    name = tag.get("name", "")
    target = attribute(tag, "toname").strip()
    if kind not in ("choices", "taxonomy") or not any(target in label.targets for label in offered):
        return None
    captions = {path: element.get("value", "") for path, element in labels_in(tag).items()}
    is_conditional = any(attribute(element, "visiblewhen") for element in (*above, tag))
    is_listed = 0 < len(captions) <= _MOST_VALUES and not attribute(tag, "value")
    if is_conditional or not is_listed or attribute(tag, "apiurl"):
        return None
    return FactControl(
        type=name,
        name=name,
        kind=kind,
        target=target,
        captions=captions,
        labels=(),
        multiple=_is_multiple(tag),
        is_choice=True,
    )


def _is_multiple(tag: Element) -> bool:
    if tag.tag.lower() == "taxonomy":
        return attribute(tag, "maxusages") != "1"
    return attribute(tag, "choice") == "multiple"


def _suggests_concepts(name: str) -> bool:
    return bool(_OF_A_CONCEPT.search(re.sub(r"(?<=[a-z])(?=[A-Z][a-zD])", "_", name).lower()))


def _union(lists: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """All the lists' items, or none if one of them is empty, since that allows any."""
    every = [*lists]
    if not all(every):
        return ()
    return tuple(dict.fromkeys(value for values in every for value in values))
