"""The error that users are meant to read."""

import errno
from collections.abc import Callable, Iterable
from difflib import get_close_matches


class NextspanError(Exception):
    """A fault whose message names its cause and remedy, so that no traceback is needed."""


def explain(error: OSError, folder: object) -> str:
    """The message for a failed read or write. `folder` is named if the error names no file."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full. Free some space for {folder} and for temporary files."
    return f"{error.filename or folder}: {error.strerror or error}."


def suggestion(mistyped: str, valid: Iterable[str], shown: Callable[[str], str] = str) -> str:
    """A question that offers the nearest valid name, or nothing if none is near."""
    names = {name.lower(): name for name in valid}
    near = get_close_matches(mistyped.lower(), names, n=1, cutoff=0.7)
    return f" Did you mean {shown(names[near[0]])}?" if near else ""


def one_of(value: str, valid: Iterable[str], *, what: str) -> str:
    """The valid name that `value` spells, in any letter case."""
    names = {name.lower(): name for name in valid}
    name = names.get(value.strip().lower())
    if name is None:
        raise NextspanError(
            f"Unknown {what} {value!r}.{suggestion(value, names.values())} "
            f"Choose from: {', '.join(names.values())}."
        )
    return name
