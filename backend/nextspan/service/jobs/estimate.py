"""The positive set in the live loop: a slow job makes it, and a round uses the latest."""

import zipfile

import numpy as np

from nextspan import files
from nextspan.arrays import Array
from nextspan.learning import Lesson
from nextspan.model import positive
from nextspan.service.project.folder import Project


def estimate(project: Project, lesson: Lesson, method: str) -> None:
    tasks = lesson.tasks
    if not len(tasks.words):
        return
    clustering = positive.Clustering(tasks.encoded, method, seed=project.id)
    flags = clustering.estimate(lesson.classes).positive
    keys = np.array([document.key for document in tasks.documents], "S")
    with files.publishing(project.folder / "positive.npz") as scratch, scratch.open("wb") as file:
        np.savez(file, format=files.FORMAT, keys=keys, offsets=tasks.offsets, flags=flags)


def stamp(project: Project) -> int:
    path = project.folder / "positive.npz"
    return path.stat().st_mtime_ns if path.exists() else 0


def latest(project: Project, lesson: Lesson) -> Array | None:
    """By token of the lesson; -1 in the tasks that the estimate did not see."""
    try:
        with (project.folder / "positive.npz").open("rb") as file:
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
