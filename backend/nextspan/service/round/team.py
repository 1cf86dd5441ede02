"""Aggregating a team's answers, with a tagger's help. A round uses the latest result."""

from nextspan.models import Batch
from nextspan.service.context import Context
from nextspan.service.store import aggregated_labels, schedule
from nextspan.supervision import aggregation


def aggregate(context: Context, *, patient: bool = False) -> None:
    """Aggregate the answers. If `patient`, first encode the labelled items that still wait."""
    data = context.load_data()
    if not data.is_team or (patient and data.given.keys() == data.weighed):
        return
    cache = context.cache()
    answered = dict(sorted(data.given.items()))
    if cache and not patient:
        answered = {id: example for id, example in answered.items() if example.document in cache}
    # With a lost cache, fewer items would be merged than are stored.
    if not data.weighed <= answered.keys():
        return
    record = context.record
    examples = list(answered.values())
    batch = Batch.cached([example.document for example in examples], cache)
    merged = aggregation.aggregate_all(examples, record.config.layers, batch, record.settings.spec)
    if aggregated_labels.save(context.project, answered, dict(zip(answered, merged, strict=True))):
        schedule.ask(context.project)
