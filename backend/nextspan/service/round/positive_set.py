"""The positive set as it is stored: a background job makes it, and a round uses the latest."""

import numpy as np

from nextspan.core import Array
from nextspan.models import Batch
from nextspan.service.store import Project
from nextspan.service.store.records import PositiveSet

_UNSEEN = "ff"  # -1, as a byte


def save(project: Project, tasks: Batch, flags: Array) -> None:
    by_document = zip(tasks.documents, tasks.split(flags.astype(np.uint8)), strict=True)
    PositiveSet(
        {document.key: of_document.tobytes().hex() for document, of_document in by_document}
    ).save(project)


def latest(project: Project, tasks: Batch) -> Array | None:
    """A flag for each token; -1 in tasks that the job has not seen."""
    stored = PositiveSet.of(project).flags
    if not stored:
        return None
    flags = "".join(stored.get(text.key, _UNSEEN * len(text)) for text in tasks.documents)
    return np.frombuffer(bytes.fromhex(flags), np.int8)
