"""Erasing every trace of a text that was deleted or edited in Label Studio."""

import contextlib
from collections.abc import Iterable

from nextspan.core import DEFAULT_SEGMENTER, Document, Segmenter, files
from nextspan.encoders import cache
from nextspan.service.jobs import encode
from nextspan.service.store import Project, ProjectRecord, Sample, TaskTable, llm_answers, reviews
from nextspan.service.store.database import DamagedDatabaseError
from nextspan.service.store.tasks import in_other_projects
from nextspan.settings import Settings


def departed(project: Project, record: ProjectRecord, settings: Settings) -> None:
    """Erase what is stored of the deleted and edited texts that the table `departed` lists."""
    if not (rows := (db := project.db).rows("departed")):
        return
    remaining = {task.text for task in TaskTable.of(project).tasks.values()}
    gone = {row["text"] for row in rows.values()} - remaining
    _erase_vectors(gone - in_other_projects(gone, project), record, settings)
    with project.locked("llm", wait=1) as held:
        if held:  # or else the job that holds it does this when it ends
            llm_answers.erase_departed(project)
    # A damaged file cannot be erased in part.
    for path in (project.download, *project.damaged_files()):
        files.remove(path)
    if not project.is_busy("corpus"):
        files.remove(project.unfinished_download)
    files.remove_abandoned(project.folder)
    with db.transaction(write=True):
        (sample := Sample.of(project)).forget({row["deleted"] for row in rows.values()})
        sample.save(project)
        encode.discard(project)
        reviews.drop_quotes(project)
        db.write("queue_preview", {})
        db.replace("departed", {"until the vacuum has ended": {"text": "", "deleted": 0}})
    db.vacuum()
    db.replace("departed", {})


def everything(project: Project, settings: Settings) -> None:
    for each in (*project.earlier_projects(), project):
        with contextlib.suppress(DamagedDatabaseError):
            texts = {task.text for task in TaskTable.of(each).tasks.values()}
            texts.update(row["text"] for row in each.db.rows("departed").values())
            texts -= in_other_projects(texts, project)
            _erase_vectors(texts, ProjectRecord.of(each), settings, drop_empty=True)
        files.remove(each.folder)


def _erase_vectors(
    texts: Iterable[str], record: ProjectRecord, settings: Settings, drop_empty: bool = False
) -> None:
    # A text is cached under its sentences, which each language's segmenter may split otherwise.
    segmenters = {DEFAULT_SEGMENTER, *map(Segmenter, record.segmenters)}
    documents = (Document.from_text(text, each) for text in texts for each in segmenters)
    cache.erase(settings.cache_dir, documents, drop_empty=drop_empty)
