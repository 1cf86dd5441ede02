"""How a project's labels have changed: which were on offer when, and which were renamed.

Annotations keep the names that they were made with, and we never edit one. The history is how old
spans are read under today's config, and how we know that an old task says nothing of a new label.
"""

import json
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

from nextspan.core import RELATIONS, FactType, Json, files
from nextspan.core.labels import Unseen
from nextspan.labelstudio.config.fact_controls import type_in_history
from nextspan.labelstudio.config.parsing import Config, EarlierNames, Key, LabelOption, parse_config
from nextspan.labelstudio.config.plain_renames import plain_renames
from nextspan.labelstudio.results.annotations import Annotation

_CHANCE = 0.001
# If so many annotations all lack a type of fact, people may not have been asked for it.
_NEVER_GIVEN = 10
_UNDATED = "~"  # sorts after every time


class Version(NamedTuple):
    """The labels of one config."""

    since: str  # annotations saved later than this, by Label Studio's clock, were made under it
    labels: list[Key]


class Rename(NamedTuple):
    old: Key
    new: list[Key]  # several for a split, and none if the label's spans are no entities now
    followed: float = 0  # when we took it for a plain rename; 0 if the lead said so


class EndedRename(NamedTuple):
    """A rename whose old name was later given to another label. It holds for earlier work only."""

    old: Key
    new: list[Key]
    until: str  # the time of the last annotation in which the name has its old meaning
    version: int  # the config in which the name came back


@dataclass
class History:
    versions: list[Version] = field(default_factory=list)
    renames: list[Rename] = field(default_factory=list)
    ended: list[EndedRename] = field(default_factory=list)
    began: str = _UNDATED  # we know the config of every annotation that was made after this time

    @classmethod
    def read(cls, stored: Json) -> "History":
        return cls(
            [Version(since, [*map(_key, labels)]) for since, labels in stored["versions"]],
            [Rename(_key(old), [*map(_key, new)], when) for old, new, when in stored["renames"]],
            [
                EndedRename(_key(old), [*map(_key, new)], until, version)
                for old, new, until, version in stored.get("ended", ())
            ],
            stored.get("began", _UNDATED),
        )

    @property
    def has_changes(self) -> bool:
        return len(self.versions) > 1 or bool(self.renames)

    @property
    def fingerprint(self) -> str:
        """A hash of all changes to the labels; empty while there is none."""
        changes = {"versions": self.versions, "renames": self.renames}
        return files.digest(changes, *self.ended) if self.has_changes else ""

    @property
    def version(self) -> int:
        """The number of today's config."""
        return max(len(self.versions) - 1, 0)

    @property
    def tags(self) -> list[str]:
        """Every tag that has drawn spans."""
        return sorted(
            {
                tag
                for version in self.versions
                for tag, _ in version.labels
                if not type_in_history(tag)
            }
        )

    def note(
        self,
        before: Sequence[LabelOption],
        now: Sequence[LabelOption],
        last_read: Callable[[], str],
    ) -> None:
        """Record a new config and its plain renames. Call `date` once the annotations are read.

        `last_read` gives the time of the newest annotation that was read under the last config.
        """
        labels = [option.key for option in now]
        if self.versions and {*self.versions[-1].labels} == {*labels}:
            return
        self.versions.append(Version(_UNDATED if self.versions else "", labels))
        for key in labels:
            if rename := next((rename for rename in self.renames if rename.old == key), None):
                self._end(rename, last_read())
        for kind in sorted({*map(_kind, now)}):
            sides = ([option for option in side if _kind(option) == kind] for side in (before, now))
            for old, new in plain_renames(*sides):
                self.renames.append(Rename(old.key, [new.key], time.time()))

    def _end(self, rename: Rename, until: str) -> None:
        """Limit a rename to earlier work. A label that was dropped and is back is itself again."""
        self.renames.remove(rename)
        if not rename.new:
            return
        for heirs in [other.new for other in self.renames] + [other.new for other in self.ended]:
            if rename.old in heirs:
                heirs.remove(rename.old)
                heirs.extend(rename.new)
        self.ended.append(EndedRename(rename.old, [*rename.new], until, self.version))

    def date(self, latest: Callable[[], str]) -> bool:
        """Give the newest configs their time, and say whether any lacked one."""
        undated = [
            place for place, version in enumerate(self.versions) if version.since == _UNDATED
        ]
        for place in undated:
            self.versions[place] = self.versions[place]._replace(since=latest())
        if self.began == _UNDATED:
            self.began = latest()
            return True
        return bool(undated)

    def rule(self, old: Collection[Key], new: Sequence[Key]) -> None:
        """Record what the lead says has become of a label, which `old` names under each tag."""
        # A label that only moved to a renamed tag stays linked, and shares its successor's fate.
        linked = {
            rename.old
            for rename in self.renames
            if rename.followed and rename.old in old and rename.new[0] in old
        }
        old = set(old) - linked
        kept = [rename for rename in self.renames if rename.old not in old]
        self.renames = kept + [Rename(key, [*new]) for key in sorted(old)]

    def rule_earlier_use(self, old: Collection[Key], new: Sequence[Key]) -> None:
        """Record what has become of a label whose name another label has now."""
        last_use = {rename.old: place for place, rename in enumerate(self.ended)}
        for key in old:
            self.ended[last_use[key]].new[:] = new

    def config(self, xml: str, labels_tag: str | None) -> Config:
        """Today's config, which also reads the names of earlier ones."""
        if not self.has_changes:
            return parse_config(xml, labels_tag)
        renames = json.dumps([[rename[:2] for rename in self.renames], self.ended])
        return _with_renames(xml, labels_tag, renames, tuple(self.tags))

    def removed_labels(self, config: Config) -> set[str]:
        """The names under which spans are held whose label has left the config, fate unknown."""
        keys = {key for version in self.versions for key in version.labels}
        names = {name for tag, label in keys for name in (label, f"{tag}:{label}")}
        return names - {*config.labels}

    def later_labels(self, config: Config, version: int) -> set[str]:
        """Today's labels of spans that an earlier config did not offer."""
        if version >= self.version:
            return set()
        return set(_lacking(config.as_of_version(version), self.versions[version].labels).labels)

    def unseen(
        self, config: Config, annotations: Sequence[Annotation]
    ) -> Callable[[Annotation], Unseen]:
        """For an annotation, today's labels and values that were not on offer when it was made.

        A change is noticed a little late, so each was also on offer from its first use.
        """
        first_asked = self._first_asked(config, annotations)
        if len(self.versions) < 2 and not first_asked:
            return lambda _: Unseen()
        starts = [version.since for version in self.versions[1:]]
        lacking = [
            _lacking(config.as_of_version(number), version.labels)
            for number, version in enumerate(self.versions)
        ] or [Unseen()]
        first_use: dict[tuple[int, str, object], str] = {}  # by version, field of `Unseen` and name
        for annotation in annotations if any(map(any, lacking)) else ():
            saved = annotation.updated
            for field_name, name in _used_in(annotation):
                key = bisect_left(starts, saved), field_name, name
                first_use[key] = min(first_use.get(key, saved), saved)

        def unseen_by(annotation: Annotation) -> Unseen:
            saved = annotation.updated
            version = bisect_left(starts, saved)

            def unused(field_name: str) -> set[Any]:
                return {
                    name
                    for name in getattr(lacking[version], field_name)
                    if saved < first_use.get((version, field_name, name), _UNDATED)
                }

            never_asked = {
                type
                for type, since in first_asked.items()
                if saved < since and self._may_predate(annotation, type, config)
            }
            return Unseen(unused("labels"), unused("types") | never_asked, unused("values"))

        return unseen_by

    def _may_predate(self, annotation: Annotation, type: str, config: Config) -> bool:
        """Whether the history leaves open if an annotation's maker was asked for a type of fact."""
        is_in_config = any(known.name == type for known in config.fact_types)
        return annotation.imported or annotation.updated <= self.began or not is_in_config

    def _first_asked(self, config: Config, annotations: Sequence[Annotation]) -> dict[str, str]:
        """When people began to give each type of fact, if too much came before to be chance.

        The type may have been added before we were connected, or left out of an import. People
        may also begin to draw relations that the config does not ask for.
        """
        types = {type.name for type in config.fact_types}
        if any(fact.target for annotation in annotations for fact in annotation.labels.facts):
            types.add(RELATIONS)
        with_spans = [annotation for annotation in annotations if annotation.labels.spans]
        in_order = sorted(with_spans, key=lambda annotation: annotation.updated) if types else []
        first_asked = {}
        for type in types:
            uses = [
                place
                for place, annotation in enumerate(in_order)
                if any(fact.type == type for fact in annotation.labels.facts)
            ]
            if not uses:
                if len(in_order) >= _NEVER_GIVEN:
                    first_asked[type] = _UNDATED
                continue
            earlier = sum(
                self._may_predate(annotation, type, config) for annotation in in_order[: uses[0]]
            )
            later = len(in_order) - uses[0]
            # The chance that uses which are spread at random all miss the earlier annotations.
            chance = math.prod((later - n) / (earlier + later - n) for n in range(len(uses)))
            if chance < _CHANCE:
                first_asked[type] = in_order[uses[0]].updated
        return first_asked


def _lacking(config: Config, offered: Sequence[Key]) -> Unseen:
    """Today's labels, values and whole types of fact that an earlier config did not offer."""
    labels = {*config.labels} - {name for key in offered for name in config.successors(*key) or ()}
    had = {heir for key in offered for heir in config.renamed.get(key, [key])}
    now = [(str(type_in_history(option.tag)), option) for option in config.fact_options]
    types = {type for type, _ in now} - {type_in_history(tag) for tag, _ in had}
    values = {
        (type, option.label) for type, option in now if option.key not in had and type not in types
    }
    return Unseen(labels, types, values)


def _used_in(annotation: Annotation) -> Iterator[tuple[str, object]]:
    """Yield what an annotation uses, with the field of `Unseen` in which it would be listed."""
    for span in annotation.labels.spans:
        yield "labels", span.label
    for fact in annotation.labels.facts:
        yield "types", fact.type
        yield "values", (fact.type, fact.value)


def _kind(option: LabelOption) -> str:
    """Whether an option is of spans, attributes, concepts or relations. No rename changes that."""
    name = type_in_history(option.tag)
    return FactType(name).kind if name else "spans"


@lru_cache(maxsize=256)
def _with_renames(xml: str, labels_tag: str | None, renames: str, tags: tuple[str, ...]) -> Config:
    config = parse_config(xml, labels_tag)
    in_force, ended = json.loads(renames)
    steps = {_key(old): [*map(_key, new)] for old, new in in_force}
    current = {option.key for option in (*config.options, *config.fact_options)}

    def ends(key: Key) -> list[Key | None]:
        # A rename points at labels that were in the config then, so no chain is a circle.
        if key in current or key not in steps:
            return [key if key in current else None]
        return [end for step in steps[key] for end in ends(step)]

    renamed = {old: [*dict.fromkeys(filter(None, new))] for old in steps if all(new := ends(old))}
    # With `labels_tag`, a tag that is gone concerns us only if it became the one that is learned.
    heirs = {old[0] for old, new in renamed.items() if any(config.name_of(*key) for key in new)}
    former = {*(() if labels_tag else tags), *heirs} - {*config.names}
    today = reading = replace(config, renamed=renamed, former_tags=tuple(sorted(former)))
    earlier: list[EarlierNames] = []
    for old, new, until, version in reversed(ended):
        key = _key(old)
        successors = [end for step in new for end in ends(_key(step))]
        renamed = {name: [*value] for name, value in reading.renamed.items() if name != key}
        undecided = {*reading.undecided} - {key}
        if all(successors):
            renamed[key] = [*dict.fromkeys(filter(None, successors))]
        else:
            undecided.add(key)
        reading = replace(today, renamed=renamed, undecided=tuple(sorted(undecided)))
        earlier.insert(0, EarlierNames(until, version, reading))
    return replace(today, earlier=tuple(earlier))


def _key(stored: Sequence[str]) -> Key:
    return stored[0], stored[1]
