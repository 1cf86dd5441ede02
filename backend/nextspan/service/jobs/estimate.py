"""The positive set in the live loop: a slow job makes it, and a round uses the latest."""

import zipfile

import numpy as np

from nextspan import files
from nextspan.arrays import Array
from nextspan.learning import Lesson
from nextspan.model import positive
from nextspan.service.project import agenda
from nextspan.service.project.folder import Project
from nextspan.service.project.material import cache_of, material_of
from nextspan.service.project.state import Link
from nextspan.settings import Settings


def run(project: Project, settings: Settings) -> None:
    link = Link.of(project)
    if not link.settings.clusters:
        return
    cache = cache_of(project, settings, link.settings.recipe.encoding)
    lesson = material_of(project, link, settings).ready(cache).lesson
    tasks, method = lesson.tasks, link.settings.positive_set
    if not len(tasks.words):
        return
    clustering = positive.Clustering(tasks.encoded, method, seed=project.id)
    flags = clustering.estimate(lesson.classes).positive
    keys = np.array([document.key for document in tasks.documents], "S")
    with files.publishing(project.positive_set) as scratch, scratch.open("wb") as file:
        np.savez(file, format=files.FORMAT, keys=keys, offsets=tasks.offsets, flags=flags)
    agenda.ask(project)


def latest(project: Project, lesson: Lesson) -> Array | None:
    """By token of the lesson; -1 in the tasks that the estimate did not see."""
    try:
        with project.positive_set.open("rb") as file:
            stored = dict(np.load(file))
    except (FileNotFoundError, ValueError, EOFError, zipfile.BadZipFile):
        return None
    starts = dict(
        zip(stored["keys"].astype(str).tolist(), stored["offsets"].tolist(), strict=False)
    )
    flags = np.full(len(lesson.tasks.words), -1, np.int8)
    for document, offset in zip(
        lesson.tasks.documents, lesson.tasks.offsets.tolist(), strict=False
    ):
        if (start := starts.get(document.key)) is not None:
            flags[offset : offset + len(document)] = stored["flags"][start : start + len(document)]
    return flags
