"""Weighing a team's answers, as a slow job. A round uses its latest verdicts."""

from nextspan import files
from nextspan.evidence import consensus
from nextspan.model.batch import Batch
from nextspan.service.project import agenda, verdicts
from nextspan.service.project.folder import Project
from nextspan.service.project.material import cache_of, material_of
from nextspan.service.project.state import Link
from nextspan.settings import Settings


def run(project: Project, settings: Settings, *, patient: bool = False) -> None:
    """If `patient`, it encodes the labelled tasks that still wait for that."""
    link = Link.of(project)
    material, recipe = material_of(project, link, settings), link.settings.recipe
    if not material.is_team or (patient and material.given.keys() == material.weighed):
        return
    cache = cache_of(project, settings, recipe.encoding)
    given = {
        id: each
        for id, each in sorted(material.given.items())
        if patient or cache is None or each.document in cache
    }
    if not material.weighed <= given.keys():  # the cache was lost, and the stored ones know more
        return
    documents = [each.document for each in given.values()]
    batch = Batch.of(documents, cache.vectors(documents) if cache else None)
    found = consensus.weigh([*given.values()], link.config.layers, batch, recipe)
    before = files.stamp(project.verdicts)
    verdicts.save(project, given, dict(zip(given, found, strict=True)))
    if files.stamp(project.verdicts) != before:
        agenda.ask(project)
