"""A project's LLM answers as a process keeps them in memory."""

import contextlib

from nextspan.core import NextspanError, files
from nextspan.service.store.folder import Project
from nextspan.service.store.tasks import TaskTable
from nextspan.supervision.llm.answers import Answers


def current(project: Project) -> Answers:
    """The answers, not to be changed. A damaged file gives none: the `llm` job reports it."""
    kept = project.remembered("llm", dict[object, Answers])
    answers = kept.get(now := files.stamp(project.llm_answers))
    if answers is None:
        answers = Answers()
        with contextlib.suppress(NextspanError):
            answers = Answers.load(project.llm_answers)
        kept.clear()
        kept[now] = answers
    return answers


def erase_departed(project: Project) -> None:
    """Forget the answers on texts that have left Label Studio. The caller holds the lock `llm`."""
    with contextlib.suppress(NextspanError):  # the `llm` job reports a damaged file
        answers = Answers.load(project.llm_answers)
        if answers.by_text or answers.refused:
            texts = (task.text for task in TaskTable.of(project).tasks.values())
            if answers.keep_only(texts):
                answers.save(project.llm_answers)
