"""A project's fine-tuned models: the one that serves, and the next. All can be made again."""

from dataclasses import asdict, dataclass

from nextspan.active.learning import Dataset
from nextspan.active.tuning import TuningFolder
from nextspan.core import files
from nextspan.service.store.folder import Project, names_in
from nextspan.service.store.project_record import ProjectRecord

_STATE = "state.json"


@dataclass
class TuningState:
    """What the job `tune` has done. It lies beside the models, and is erased with them."""

    made_for: str = ""  # a hash of the labels' names and the encoder
    serving: str | None = None  # the name of the model that has taken over
    newest: str | None = None  # that of the one in training, or else of the last that was tried
    is_training: bool = False
    changes: int = 0  # how often the kept predictions have changed
    round: int = 0  # the last one after which nothing was left to do

    @classmethod
    def of(cls, project: Project) -> "TuningState":
        return cls(**files.read_disposable(project.fine_tuned / _STATE))

    @classmethod
    def current(cls, project: Project, record: ProjectRecord) -> "TuningState":
        """The state for today's config and settings. A model that was made for others is unused."""
        spec = record.settings.spec
        encoder = spec.encoding and spec.encoding.encoder
        names = record.labels_version, record.xml and record.config.labels
        made_for = files.digest(record.fine_tunes, names, encoder, spec.segmenter)
        state = cls.of(project)
        return state if state.made_for == made_for else cls(made_for)

    @property
    def revision(self) -> tuple[str | None, int]:
        """A value that changes with the predictions that a round would get."""
        return self.serving, self.changes

    def beside(self, project: Project, dataset: Dataset) -> Dataset:
        """The dataset with the model that serves, if one does."""
        if not self.serving:
            return dataset
        return folder(project, self.serving).beside(dataset, project.store.cache)

    def save(self, project: Project) -> None:
        files.write_json(project.fine_tuned / _STATE, asdict(self))

    def remove_unused(self, project: Project) -> None:
        for name in set(names_in(project.fine_tuned)) - {_STATE, self.serving, self.newest}:
            files.remove(project.fine_tuned / name)


def folder(project: Project, name: str) -> TuningFolder:
    return TuningFolder(project.fine_tuned / name)
