"""The stored index of our predictions. A round and a refresh take turns at it."""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from nextspan.labelstudio.api.prediction_index import PredictionIndex, StoredPrediction
from nextspan.service.store.folder import Project
from nextspan.service.store.records import Record


@dataclass
class _Header(Record):
    """The fields of a `PredictionIndex` besides its rows."""

    key = "predictions"
    total: int = -1
    titles: list[str] = field(default_factory=list)
    shared: bool = False
    stamp: str = ""  # new at each change, so that a process knows when its copy is old


@contextlib.contextmanager
def open_index(project: Project) -> Iterator[PredictionIndex]:
    """Lend the index, and save its changes. Label Studio tells of any that a crash loses."""
    with project.locked("predictions", wait=-1):
        copies = project.remembered("predictions", dict[str, PredictionIndex])
        header = _Header.of(project)
        index = copies.get(header.stamp) or _load(project, header)
        copies.clear()
        try:
            yield index
        finally:
            new_header = _Header(index.total, index.titles, index.shared, header.stamp)
            if index.changed or new_header != header:
                header = replace(new_header, stamp=uuid.uuid4().hex)
                _save(project, index, header)
            copies[header.stamp] = index


def _load(project: Project, header: _Header) -> PredictionIndex:
    rows = {id: StoredPrediction(**row) for id, row in project.db.rows("predictions").items()}
    return PredictionIndex(rows, header.total, header.titles, header.shared)


def _save(project: Project, index: PredictionIndex, header: _Header) -> None:
    rows = {id: index.rows[id]._asdict() if id in index.rows else None for id in index.changed}
    with project.db.transaction(write=True):
        project.db.update("predictions", rows)
        header.save(project)
    index.changed.clear()
