"""The `cluster` job: estimate the positive set, for the strategies that need one."""

from nextspan.active.positive_set import Clustering
from nextspan.service.context import Context
from nextspan.service.round import positive_set
from nextspan.service.store import schedule


def run(context: Context) -> None:
    settings = context.record.settings
    if not settings.clusters:
        return
    dataset = context.load_data().encoded(context.cache()).dataset
    if not len(dataset.tasks.words):
        return
    clustering = Clustering(dataset.tasks.encoded, settings.positive_set, seed=context.project.id)
    positive_set.save(context.project, dataset.tasks, clustering.estimate(dataset.classes).positive)
    schedule.ask(context.project)
