"""The job that aggregates a team's answers. A round uses its latest result."""

from nextspan.models import Batch
from nextspan.service.store import Project, ProjectRecord, aggregated_labels, schedule
from nextspan.service.store.project_data import cache_of, project_data
from nextspan.settings import Settings
from nextspan.supervision import aggregation


def run(project: Project, settings: Settings, *, patient: bool = False) -> None:
    """Aggregate the answers. If `patient`, first encode the labelled tasks that still wait."""
    record = ProjectRecord.of(project)
    data, spec = project_data(project, record, settings), record.settings.spec
    if not data.is_team or (patient and data.given.keys() == data.weighed):
        return
    cache = cache_of(project, settings, spec.encoding)
    given = {
        id: each
        for id, each in sorted(data.given.items())
        if patient or cache is None or each.document in cache
    }
    if not data.weighed <= given.keys():  # the cache was lost, and the stored ones know more
        return
    documents = [each.document for each in given.values()]
    batch = Batch.of(documents, cache.vectors(documents) if cache else None)
    found = aggregation.aggregate_answers([*given.values()], record.config.layers, batch, spec)
    if aggregated_labels.save(project, given, dict(zip(given, found, strict=True))):
        schedule.ask(project)
