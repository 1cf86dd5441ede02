"""How a project's labels have changed: which were on offer when, and which were renamed.

Annotations keep the names that they were made with, and we never edit one. The history is how old
spans are read under today's config, and how we know that an old task says nothing of a new label.
"""

import json
import time
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from nextspan.core import RELATIONS, FactType, Json
from nextspan.core.labels import ANY_VALUE
from nextspan.labelstudio.config import Config, Key, LabelOption, parse_config
from nextspan.labelstudio.fact_controls import type_in_history
from nextspan.labelstudio.results import Annotation, Unseen

_CHANCE = 0.001
_UNDATED = "~"  # sorts after every time


class Version(NamedTuple):
    """The labels of one config."""

    since: str  # annotations saved later than this, by Label Studio's clock, were made under it
    labels: list[Key]


class Rename(NamedTuple):
    old: Key
    new: list[Key]  # several for a split, and none if the label's spans are no entities now
    followed: float = 0  # when we took it for a plain rename; 0 if the lead said so


@dataclass
class History:
    versions: list[Version] = field(default_factory=list)
    renames: list[Rename] = field(default_factory=list)

    @classmethod
    def read(cls, stored: Json) -> "History":
        return cls(
            [Version(since, [*map(_key, labels)]) for since, labels in stored["versions"]],
            [Rename(_key(old), [*map(_key, new)], when) for old, new, when in stored["renames"]],
        )

    @property
    def has_changes(self) -> bool:
        return len(self.versions) > 1 or bool(self.renames)

    @property
    def tags(self) -> list[str]:
        """Every tag that has drawn spans."""
        return sorted(
            {tag for each in self.versions for tag, _ in each.labels if not type_in_history(tag)}
        )

    def note(self, before: Sequence[LabelOption], now: Sequence[LabelOption]) -> None:
        """Record a new config and its plain renames. Call `date` once the annotations are read."""
        labels = [each.key for each in now]
        if self.versions and {*self.versions[-1].labels} == {*labels}:
            return
        self.versions.append(Version(_UNDATED if self.versions else "", labels))
        self.renames = [each for each in self.renames if each.old not in labels]  # it is back
        for kind in sorted({*map(_kind, now)}):
            sides = ([each for each in side if _kind(each) == kind] for side in (before, now))
            for old, new in _plain_renames(*sides):
                self.renames.append(Rename(old.key, [new.key], time.time()))

    def date(self, latest: Callable[[], str]) -> bool:
        """Give the newest configs their time, and say whether any lacked one."""
        undated = [place for place, each in enumerate(self.versions) if each.since == _UNDATED]
        for place in undated:
            self.versions[place] = self.versions[place]._replace(since=latest())
        return bool(undated)

    def rule(self, old: Collection[Key], new: Sequence[Key]) -> None:
        """Record what the lead says has become of a label."""
        kept = [each for each in self.renames if each.old not in old]
        self.renames = kept + [Rename(key, [*new]) for key in sorted(old)]

    def config(self, xml: str, labels_tag: str | None) -> Config:
        """Today's config, which also reads the names of earlier ones."""
        if not self.has_changes:
            return parse_config(xml, labels_tag)
        renames = json.dumps([each[:2] for each in self.renames])
        return _with_renames(xml, labels_tag, renames, tuple(self.tags))

    def unseen(
        self, config: Config, annotations: Sequence[Annotation]
    ) -> Callable[[Annotation], Unseen]:
        """For an annotation, today's labels and values that were not on offer when it was made.

        A change is noticed a little late, so each was also on offer from its first use.
        """
        began = _first_uses(config, annotations)
        if len(self.versions) < 2 and not began:
            return lambda _: ()
        starts = [each.since for each in self.versions[1:]]
        lacking = [_lacking(config, labels) for _, labels in self.versions] or [set()]
        first_use: dict[tuple[int, object], str] = {}
        for each in annotations if any(lacking) else ():
            version = bisect_left(starts, each.updated)
            for key in {(version, used) for used in _used_in(each)}:
                first_use[key] = min(first_use.get(key, each.updated), each.updated)
        return lambda each: (
            {
                label
                for version in [bisect_left(starts, each.updated)]
                for label in lacking[version]
                if each.updated < first_use.get((version, label), _UNDATED)
            }
            | {(type, ANY_VALUE) for type, since in began.items() if each.updated < since}
        )


def _lacking(config: Config, offered: Sequence[Key]) -> set[str | tuple[str, str]]:
    """Today's labels, values and whole types of fact that an earlier config did not offer."""
    labels = {*config.labels} - {name for key in offered for name in config.successors(*key) or ()}
    had = {heir for key in offered for heir in config.renamed.get(key, [key])}
    now = [(str(type_in_history(each.tag)), each) for each in config.fact_options]
    types = {type for type, _ in now} - {type_in_history(tag) for tag, _ in had}
    values = {(type, each.label) for type, each in now if each.key not in had and type not in types}
    return {*labels, *values, *((type, ANY_VALUE) for type in types)}


def _used_in(annotation: Annotation) -> Iterator[object]:
    yield from (span.label for span in annotation.labels.spans)
    yield from ((f.type, value) for f in annotation.labels.facts for value in (f.value, ANY_VALUE))


def _first_uses(config: Config, annotations: Sequence[Annotation]) -> dict[str, str]:
    """When people began to give each type of fact, if too much came before for that to be chance.

    The type may have been added before we were connected, or annotations imported without it.
    """
    found, types = {}, {each.name for each in config.fact_types}
    types.update([RELATIONS] * any(f.target for each in annotations for f in each.labels.facts))
    for type in types:
        marked = sorted(
            (e.updated, any(f.type == type for f in e.labels.facts))
            for e in annotations
            if e.labels.spans
        )
        first = next((n for n, (_, has) in enumerate(marked) if has), len(marked))
        rate = (sum(has for _, has in marked) + 0.5) / (len(marked) - first + 1)
        if (1 - rate) ** first < _CHANCE:
            found[type] = marked[first][0] if first < len(marked) else _UNDATED
    return found


def _kind(option: LabelOption) -> str:
    """Whether an option is of spans, attributes, concepts or relations. No rename changes that."""
    name = type_in_history(option.tag)
    return FactType(name).kind if name else "spans"


@lru_cache(maxsize=256)
def _with_renames(xml: str, labels_tag: str | None, renames: str, tags: tuple[str, ...]) -> Config:
    config = parse_config(xml, labels_tag)
    steps = {_key(old): [*map(_key, new)] for old, new in json.loads(renames)}
    current = {each.key for each in (*config.options, *config.fact_options)}

    def ends(key: Key) -> list[Key | None]:
        # A rename points at labels that were in the config then, so no chain is a circle.
        if key in current or key not in steps:
            return [key if key in current else None]
        return [end for step in steps[key] for end in ends(step)]

    renamed = {old: [*dict.fromkeys(filter(None, new))] for old in steps if all(new := ends(old))}
    # With `labels_tag`, a tag that is gone concerns us only if it became the one that is learned.
    heirs = {old[0] for old, new in renamed.items() if any(config.name_of(*key) for key in new)}
    former = {*(() if labels_tag else tags), *heirs} - {*config.names}
    return replace(config, renamed=renamed, former_tags=tuple(sorted(former)))


def _plain_renames(
    before: Sequence[LabelOption], now: Sequence[LabelOption]
) -> Iterator[tuple[LabelOption, LabelOption]]:
    """Pairs of a label that has gone and the one that is evidently the same.

    One label in place of two may be a merge, and two in place of one a split, so those are left.
    """
    gone, new = (
        [each for each in one if each.key not in keys]
        for one, keys in ((before, {e.key for e in now}), (now, {e.key for e in before}))
    )
    places = [
        {each: place for place, each in enumerate(options) if each in changed}
        for options, changed in ((before, {*gone}), (now, {*new}))
    ]

    def takes_its_place(old: LabelOption, heir: LabelOption) -> bool:
        return len(gone) == len(new) and places[0][old] == places[1][heir]

    def is_spelt_out(old: LabelOption, heir: LabelOption) -> bool:
        short, long = sorted((_letters(old.label), _letters(heir.label)), key=len)
        return takes_its_place(old, heir) and bool(short) and long.startswith(short)

    def is_the_one_change(old: LabelOption, heir: LabelOption) -> bool:
        if len(gone) != 1 or len(new) != 1 or old.colour != heir.colour:
            return False
        return bool(old.colour) or takes_its_place(old, heir)

    rules: tuple[Callable[[LabelOption, LabelOption], bool], ...] = (
        lambda old, heir: old.label == heir.label,  # its tag was renamed
        lambda old, heir: old.caption == heir.caption,  # its alias, or its parent in a taxonomy
        lambda old, heir: _letters(old.label) == _letters(heir.label) != "",
        is_spelt_out,
        is_the_one_change,
    )
    for is_same in rules:
        for old in [*gone]:
            heirs = [each for each in new if is_same(old, each)]
            # Two tags with the same labels may be renamed at once.
            heirs = [each for each in heirs if len(heirs) == 1 or takes_its_place(old, each)]
            if heirs:
                yield old, heirs[0]
                gone.remove(old)
                new.remove(heirs[0])


def _letters(label: str) -> str:
    return "".join(filter(str.isalnum, label.casefold()))


def _key(stored: Sequence[str]) -> Key:
    return stored[0], stored[1]
