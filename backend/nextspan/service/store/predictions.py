"""The stored index of our predictions. A round and a refresh take turns at it."""

import contextlib
import uuid
from collections.abc import Iterator

from nextspan.labelstudio.api.prediction_index import PredictionIndex, StoredPrediction
from nextspan.service.store.folder import Project


@contextlib.contextmanager
def open_index(project: Project) -> Iterator[PredictionIndex]:
    """Lend the index, and save its changes. Label Studio tells of any that a crash loses."""
    with project.locked("predictions", wait=-1):
        db, copies = project.db, project.remembered("predictions", dict[str, PredictionIndex])
        stored = db.read("predictions")
        index = copies.get(stamp := stored.pop("stamp", ""))
        if not index:
            rows = {id: StoredPrediction(**row) for id, row in db.rows("predictions").items()}
            index = PredictionIndex(rows, **stored)
        copies.clear()
        try:
            yield index
        finally:
            about = {"total": index.total, "titles": index.titles, "shared": index.shared}
            if index.changed or about != stored:
                changes = {id: (r := index.rows.get(id)) and r._asdict() for id in index.changed}
                with db.transaction(write=True):
                    db.update("predictions", changes)
                    db.write("predictions", about | {"stamp": (stamp := uuid.uuid4().hex)})
            index.changed.clear()
            copies[stamp] = index
