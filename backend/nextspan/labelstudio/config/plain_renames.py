"""Telling from two configs which labels were evidently only renamed.

A label that takes another's place or colour may be unrelated to it, so only names count as
evidence. Of every other label that has gone, the lead is asked.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from nextspan.labelstudio.config.parsing import LabelOption

_LONGEST_ABBREVIATION = 4  # letters, unless all are capitals
_SEVERAL_WORDS = re.compile(r"[\W_]|[a-z][A-Z]")


def plain_renames(
    before: Sequence[LabelOption], now: Sequence[LabelOption]
) -> Iterator[tuple[LabelOption, LabelOption]]:
    """Yield each label that has gone with the new one that is evidently the same."""
    old_keys = {option.key for option in before}
    new_keys = {option.key for option in now}
    gone = [option for option in before if option.key not in new_keys]
    added = [option for option in now if option.key not in old_keys]
    for is_same in _RULES:
        for old in [*gone]:
            heirs = [option for option in added if is_same(old, option)]
            if len(heirs) > 1 and len({heir.tag for heir in heirs}) < len(heirs):
                continue  # it may have been split
            # If several tags have the same labels, they are paired in their order.
            if heirs:
                yield old, heirs[0]
                gone.remove(old)
                added.remove(heirs[0])


def _is_spelt_out(old: LabelOption, heir: LabelOption) -> bool:
    """Whether one label is the other's abbreviation or singular, as PER is of Person."""
    short, long = sorted((old.label, heir.label), key=len)
    if len(short) < 2 or _SEVERAL_WORDS.search(long):
        return False
    is_abbreviation = short.isupper() or len(short) <= _LONGEST_ABBREVIATION
    is_singular = long.casefold() == f"{short.casefold()}s"
    return is_singular or (is_abbreviation and long.casefold().startswith(short.casefold()))


def _letters(label: str) -> str:
    return "".join(filter(str.isalnum, label.casefold()))


_RULES: tuple[Callable[[LabelOption, LabelOption], bool], ...] = (
    lambda old, heir: old.label == heir.label,  # its tag was renamed
    lambda old, heir: old.caption == heir.caption,  # its alias, or its parent in a taxonomy
    lambda old, heir: _letters(old.label) == _letters(heir.label) != "",
    _is_spelt_out,
)
