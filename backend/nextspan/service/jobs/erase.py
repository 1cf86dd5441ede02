"""What has left Label Studio leaves us: every trace of a text that was deleted or edited away."""

from nextspan import files
from nextspan.model import cache
from nextspan.service.jobs import encode
from nextspan.service.project import reviews
from nextspan.service.project.folder import Project
from nextspan.service.project.journal import Journal
from nextspan.service.project.sample import Sample
from nextspan.settings import Settings


def departed(project: Project, journal: Journal, settings: Settings) -> None:
    """Erase what is stored of deleted and edited texts, but for the journal's own old lines.

    The caller rewrites the journal afterwards, since those lines say what is left to erase.
    """
    if not journal.has_departures:
        return
    remaining = {task.text for task in journal.tasks.values()}
    cache.erase(settings.cache_dir, journal.departed_texts - remaining)
    if journal.departed_ids and project.sample.exists():
        (sample := Sample.of(project)).forget(journal.departed_ids)
        sample.save(project)
    encode.discard(project)
    reviews.drop_quotes(project)
    for path in (project.upcoming, project.download):
        files.remove(path)
    if not project.is_busy("corpus"):
        files.remove(project.unfinished_download)
    files.remove_abandoned(project.folder)


def everything(project: Project, settings: Settings) -> None:
    for path in project.journals():
        journal = Journal.at(path)
        texts = journal.departed_texts.union(task.text for task in journal.tasks.values())
        cache.erase(settings.cache_dir, texts, drop_empty=True)
    project.remove()
