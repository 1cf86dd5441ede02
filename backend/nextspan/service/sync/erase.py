"""Erasing every trace of a text that was deleted or edited in Label Studio."""

import contextlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from nextspan.core import DEFAULT_SEGMENTER, Document, Segmenter, files
from nextspan.encoders import cache
from nextspan.service.store import (
    Project,
    ProjectRecord,
    Review,
    Sample,
    TaskTable,
    backlog,
    llm_answers,
    tasks,
)
from nextspan.service.store.database import DamagedDatabaseError
from nextspan.service.store.records import QueuePreview
from nextspan.service.store.tasks import in_other_projects
from nextspan.settings import Settings


def departed(project: Project, record: ProjectRecord, settings: Settings) -> None:
    """Erase what is stored of the deleted and edited texts that the table `departed` lists."""
    departures = tasks.departed(project)
    if not departures:
        return
    remaining = {task.text for task in TaskTable.of(project).tasks.values()}
    gone = {departure.text for departure in departures} - remaining
    _erase_vectors(gone - in_other_projects(gone, project), record, settings)
    if gone:  # a fine-tuned model may have learned one
        files.remove(project.fine_tuned)
    with project.locked("llm", wait=1) as held:
        # If a job holds the lock, that job erases when it ends.
        if held:
            llm_answers.erase_departed(project)
    # A damaged file cannot be erased in part.
    for path in (project.download, *project.damaged_files()):
        files.remove(path)
    if not project.is_busy("corpus"):
        files.remove(project.unfinished_download)
    files.remove_abandoned(project.folder)
    with tasks.erasing_departed(project):
        with Sample.editing(project) as sample:
            sample.forget({departure.deleted for departure in departures if departure.deleted})
        with Review.editing(project) as review:
            review.drop_quotes()
        backlog.discard(project)
        QueuePreview().save(project)


def everything(project: Project, settings: Settings) -> None:
    """Erase a project's folder, those of earlier projects with its id, and their vectors."""
    for stored in (*project.earlier_projects(), project):
        one_folder(stored, settings)


def one_folder(project: Project, settings: Settings) -> None:
    with contextlib.suppress(DamagedDatabaseError):
        texts = {task.text for task in TaskTable.of(project).tasks.values()}
        texts.update(departure.text for departure in tasks.departed(project))
        texts -= in_other_projects(texts, project)
        _erase_vectors(texts, ProjectRecord.of(project), settings, drop_empty=True)
    files.remove(project.folder)


def vectors_of_departed(project: Project, cache_dir: Path, documents: Sequence[Document]) -> None:
    """Erase the vectors that were just written, of texts that have left Label Studio meanwhile."""
    gone = {document.text for document in documents} - {*tasks.texts_in(project)}
    gone -= in_other_projects(gone, project)
    cache.erase(cache_dir, [document for document in documents if document.text in gone])


def _erase_vectors(
    texts: Iterable[str], record: ProjectRecord, settings: Settings, drop_empty: bool = False
) -> None:
    # A text is cached under its sentences, which each language's segmenter may split otherwise.
    segmenters = {DEFAULT_SEGMENTER, *map(Segmenter, record.segmenters)}
    documents = (Document.from_text(text, segmenter) for text in texts for segmenter in segmenters)
    cache.erase(settings.cache_dir, documents, drop_empty=drop_empty)
