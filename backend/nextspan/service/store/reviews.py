"""Whether the latest review and download still speak of the project as it is."""

from nextspan.core import Json, files
from nextspan.service.store import rulings
from nextspan.service.store.folder import Project
from nextspan.service.store.records import ProjectRecord, RoundState

_FIGURES = ("score", "corpus", "trend", "labels", "layers", "teachers")
_QUOTING = ("items", "listed", "disagreements", "annotators")  # the parts that hold words of tasks
_DRIFT = 0.2  # the share by which the tasks, or those labelled, may grow before a new review


def inputs_of(record: ProjectRecord, state: RoundState) -> Json:
    """The settings, round and task counts that a review was computed for, stored with it."""
    method = record.chosen | {"target_f1": None, "tagger": record.settings.tagger}
    return {
        "setup": files.digest(record.labels_version, record.config.fields, method, state.collapsed),
        "round": state.round,
        "tasks": state.tasks,
        "labelled": state.labelled,
    }


def latest(project: Project, record: ProjectRecord, state: RoundState) -> Json:
    """The stored review, without its figures if the tagger or the corpus has changed too much."""
    if not (then := (review := project.db.read("review")).get("inputs")):
        return review
    now = inputs_of(record, state)
    sizes = ((then[name], now[name]) for name in ("tasks", "labelled"))
    is_alike = all(before <= size <= (1 + _DRIFT) * before for before, size in sizes)
    is_current = is_alike and then["setup"] == now["setup"]
    return review if is_current else _without(review, _FIGURES)


def fingerprint(project: Project, record: ProjectRecord) -> str:
    """A cheap fingerprint of the tasks, annotations and config, to tell a download is outdated."""
    ids = filter(None, (project.id, record.passage_project))
    tables = (project.store.project(id).db.read("tasks") for id in ids)
    return files.digest(
        record.xml, record.labels_version, *tables, *rulings.settled(project).items()
    )


def subject_of(project: Project, record: ProjectRecord, state: RoundState) -> str:
    """A fingerprint of the labels and the tagger, to tell whether figures are exactly theirs."""
    return files.digest(fingerprint(project, record), state.models[-1:], state.collapsed)


def drop_quotes(project: Project) -> None:
    """Remove the stored review's quotes from tasks, since one may have been deleted or redacted."""
    with project.db.transaction(write=True):
        project.db.write("review", _without(project.db.read("review"), _QUOTING))


def _without(review: Json, names: tuple[str, ...]) -> Json:
    return {name: part for name, part in review.items() if name not in names}
