"""Which of a record's fields holds its text."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from nextspan.core import Json
from nextspan.errors import NextspanError, suggestion

_LETTER = re.compile(r"[^\W\d_]")
_PROSE = re.compile(r"[^\W\d_]\S*\s+\S*[^\W\d_]|[^\W\d_a-zA-Z]{4}")


def flattened(record: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A record's fields with their values. Nested ones are named as `doc.body`."""
    for name, value in record.items():
        if isinstance(value, dict) and prefix.count(".") < 8:
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def value_of(record: Json, name: str) -> Any:
    """A field's value. Letter case and stray spaces matter only if they tell two fields apart."""
    if name in record:
        return record[name]
    wanted = name.strip().lower()
    return next((v for key, v in flattened(record) if key.strip().lower() == wanted), None)


def text_field(records: Iterable[Json], field: str | None) -> str:
    """The text's field: the one asked for, or `text`, or else the only one with running text."""
    wanted = (field or "text").strip().lower()
    names = dict[str, int]()
    for record in records:
        for name, value in flattened(record):
            if name.strip().lower() == wanted:
                return (
                    field if field in record else "text" if not field and "text" in record else name
                )
            if names.setdefault(name, 0) < 2 and isinstance(value, str):
                names[name] = max(
                    names[name], bool(_LETTER.search(value)) + bool(_PROSE.search(value))
                )
    if field:
        raise NextspanError(
            f"it has no field {field!r}.{suggestion(field, names)} For --field, choose from: "
            + ", ".join([*names][:30])
        )
    likely = [name for name, rank in names.items() if rank == max(1, *names.values())]
    if len(likely) > 1:
        raise NextspanError(
            f"several fields hold text: {', '.join(likely[:30])}. Choose one with --field"
        )
    if not likely:
        raise NextspanError(f"none of its fields holds text: {', '.join([*names][:30])}")
    return likely[0]
