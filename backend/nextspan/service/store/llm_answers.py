"""A project's LLM answers as a process keeps them in memory."""

import contextlib

from nextspan.core import NextspanError
from nextspan.service.store.folder import Project
from nextspan.supervision.llm.answers import Answers


def stamp(project: Project) -> tuple[int, int] | None:
    """A value that changes with each answer."""
    with contextlib.suppress(FileNotFoundError):
        found = project.llm_answers.stat()
        return found.st_mtime_ns, found.st_size
    return None


def current(project: Project) -> Answers:
    """The answers, not to be changed. A damaged file gives none: the `llm` job reports it."""
    kept = project.remembered("llm", dict[object, Answers])
    if (answers := kept.get(now := stamp(project))) is None:
        answers = Answers()
        with contextlib.suppress(NextspanError):
            answers = Answers.load(project.llm_answers)
        kept.clear()
        kept[now] = answers
    return answers
