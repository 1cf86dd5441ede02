"""The stored ledger of our predictions. A round and a refresh take turns at it."""

import contextlib
from collections.abc import Iterator
from dataclasses import fields

from nextspan import files
from nextspan.labelstudio.ledger import Ledger, Row
from nextspan.service.project.folder import Project
from nextspan.service.project.memory import remembered
from nextspan.service.project.state import Link


class _Copy:
    """The file, as this process last read or wrote it."""

    stamp: int | None = None
    ledger = Ledger()


@contextlib.contextmanager
def open_ledger(project: Project, link: Link) -> Iterator[Ledger]:
    """If a process dies before saving, the next round sees its writes in Label Studio."""
    with project.locked("ledger", wait=-1):
        copy = remembered(project, _Copy)
        if copy.stamp is None or copy.stamp != files.stamp(project.ledger):
            copy.ledger = _load(project, link)
        copy.stamp, ledger = None, copy.ledger
        try:
            yield ledger
        finally:
            if ledger.changed:
                content = {each.name: getattr(ledger, each.name) for each in fields(ledger)}
                content["rows"] = {id: row._asdict() for id, row in ledger.rows.items()}
                files.write_json(project.ledger, content)
            copy.stamp, ledger.changed = files.stamp(project.ledger), False


def _load(project: Project, link: Link) -> Ledger:
    stored = files.read_disposable(project.ledger)
    if "titles" not in stored:  # lost, or in format 1: Label Studio is asked
        return Ledger(unsigned=link.first_format == 1)
    rows = {int(id): Row(**row) for id, row in stored.pop("rows").items()}
    return Ledger(rows, **stored)
