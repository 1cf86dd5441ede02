"""Whether the latest review and download still speak of the project as it is."""

from nextspan import files
from nextspan.files import Json
from nextspan.service.project.folder import Project
from nextspan.service.project.state import Link, Progress

_FIGURES = ("score", "corpus", "trend", "labels", "teachers")
_QUOTING = ("items", "disagreements", "annotators")  # the parts that hold words of tasks
_DRIFT = 0.2  # the share by which the tasks, or those labelled, may grow before a new review


def basis(link: Link, progress: Progress) -> Json:
    """The settings, round and task counts that a review was computed for, stored with it."""
    method = link.chosen | {"target_f1": None}
    return {
        "setup": files.digest(link.scheme, link.config.fields, method, progress.collapsed),
        "round": progress.round,
        "tasks": progress.tasks,
        "labelled": progress.labelled,
    }


def latest(project: Project, link: Link, progress: Progress) -> Json:
    """The stored review, without its figures if the tagger or the corpus has changed too much."""
    review = files.read_disposable(project.review)
    if not (then := review.get("basis")):
        is_current = not link.scheme  # formats 1 to 3 did not say
    else:
        now = basis(link, progress)
        sizes = ((then[name], now[name]) for name in ("tasks", "labelled"))
        is_alike = all(before <= size <= (1 + _DRIFT) * before for before, size in sizes)
        is_current = is_alike and then["setup"] == now["setup"]
    return review if is_current else _without(review, _FIGURES)


def download_basis(project: Project, link: Link) -> str:
    """A cheap fingerprint of the tasks, annotations and config, to tell a download is outdated."""
    return files.digest(link.xml, link.scheme, files.stamp(project.journal))


def drop_quotes(project: Project) -> None:
    """Remove the stored review's quotes from tasks, since one may have been deleted or redacted."""
    if review := files.read_disposable(project.review):
        files.write_json(project.review, _without(review, _QUOTING))


def _without(review: Json, names: tuple[str, ...]) -> Json:
    return {name: part for name, part in review.items() if name not in names}
