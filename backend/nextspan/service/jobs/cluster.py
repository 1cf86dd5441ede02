"""The positive set in the live loop: a background job makes it, and a round uses the latest."""

import numpy as np

from nextspan.active import positive_set
from nextspan.active.learning import Dataset
from nextspan.core import Array
from nextspan.service.store import Context, Project, schedule


def run(context: Context) -> None:
    if not (settings := context.record.settings).clusters:
        return
    project, dataset = context.project, context.load_data().encoded(context.cache()).dataset
    tasks, method = dataset.tasks, settings.positive_set
    if not len(tasks.words):
        return
    clustering = positive_set.Clustering(tasks.encoded, method, seed=project.id)
    flags = clustering.estimate(dataset.classes).positive
    own = zip(tasks.documents, tasks.split(flags.astype(np.uint8)), strict=True)
    project.db.write("positive_set", {each.key: part.tobytes().hex() for each, part in own})
    schedule.ask(project)


def latest(project: Project, dataset: Dataset) -> Array | None:
    """The latest positive set, as a flag for each token; -1 in tasks that it has not seen."""
    if not (stored := project.db.read("positive_set")):
        return None
    flags = "".join(stored.get(each.key, "ff" * len(each)) for each in dataset.tasks.documents)
    return np.frombuffer(bytes.fromhex(flags), np.int8)
