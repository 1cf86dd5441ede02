"""Our copy of one of Label Studio's projects, with the client that keeps it up to date."""

from dataclasses import dataclass
from functools import cached_property, partial

from nextspan.core.patterns import Term
from nextspan.labelstudio import LabelStudio, PredictionIndex, client_for
from nextspan.labelstudio.api.ordering import Order
from nextspan.labelstudio.api.predictions import Predictions
from nextspan.service.store import schedule
from nextspan.service.store.folder import Project
from nextspan.service.store.project_record import ProjectRecord
from nextspan.service.store.records import Sources
from nextspan.service.store.tasks import TaskTable
from nextspan.settings import ProjectSettings, Settings


@dataclass
class Mirror:
    """A project with the server's settings. Its record is read once, when first needed."""

    project: Project
    settings: Settings

    @cached_property
    def record(self) -> ProjectRecord:
        return ProjectRecord.of(self.project)

    @property
    def client(self) -> LabelStudio:
        return client_for(self.settings)

    @property
    def table(self) -> TaskTable:
        return TaskTable.of(self.project)

    @property
    def is_ordered(self) -> bool:
        """Whether the order of its tasks is ours to set now."""
        record = self.record
        return record.connection.orders and not record.paused and not record.deleted

    def predictions(self, index: PredictionIndex) -> Predictions:
        """A writer of predictions that raises `PostponedError` while imports are arriving."""
        before_write = partial(schedule.check_no_import, self.project.store)
        return Predictions(self.client, self.project.id, index, before_write)

    def order(self, index: PredictionIndex) -> Order:
        return Order(self.predictions(index), self.record.connection.title)

    def method(self) -> ProjectSettings:
        """The project's settings with its term list, each term under its label's name of today."""
        settings = self.record.settings
        config = self.record.config
        sources = Sources.of(self.project)
        if sources.terms:
            config = config.as_of_version(sources.config)
        terms: dict[str, list[Term]] = {}
        for label, listed in (sources.terms or settings.terms).items():
            terms.setdefault(config.current_name(label), []).extend(listed)
        return settings.model_copy(update={"terms": terms})
