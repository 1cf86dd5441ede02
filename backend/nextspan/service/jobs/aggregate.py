"""The job that aggregates a team's answers. A round uses its latest result."""

from nextspan.models import Batch
from nextspan.service.store import Context, aggregated_labels, schedule
from nextspan.supervision import aggregation


def run(context: Context, *, patient: bool = False) -> None:
    """Aggregate the answers. If `patient`, first encode the labelled tasks that still wait."""
    data, record = context.load_data(), context.record
    if not data.is_team or (patient and data.given.keys() == data.weighed):
        return
    cache = context.cache()
    given = dict(sorted(data.given.items()))
    if cache and not patient:
        given = {id: each for id, each in given.items() if each.document in cache}
    if not data.weighed <= given.keys():  # the cache was lost, and the stored ones know more
        return
    batch, spec = Batch.cached([e.document for e in given.values()], cache), record.settings.spec
    found = aggregation.aggregate_all([*given.values()], record.config.layers, batch, spec)
    if aggregated_labels.save(context.project, given, dict(zip(given, found, strict=True))):
        schedule.ask(context.project)
