"""`nextspan concepts`: the vocabulary to which a project's spans are linked, from a file."""

import logging
from pathlib import Path

from nextspan.core import CONCEPTS, NextspanError, files
from nextspan.formats.concepts import read_concepts
from nextspan.formats.source import Report
from nextspan.models.facts.knowledge_base import write_knowledge_base
from nextspan.service.commands.connect import connected
from nextspan.service.context import Context
from nextspan.service.round.reading import catch_up
from nextspan.service.store import schedule
from nextspan.service.store.records import Sources
from nextspan.settings import Settings

log = logging.getLogger(__name__)


def replace_concepts(
    settings: Settings, project_id: int, path: Path, encoding: str, report: Report = log.warning
) -> str:
    """Replace a project's vocabulary with a file's. Returns what is in use, in words."""
    project = connected(settings, project_id, with_config=True)
    context = Context(project, settings)
    concepts = read_concepts(path, encoding, report)
    if concepts and not _has_a_field(context) and settings.label_studio_url:
        catch_up(context)  # it may have been added just now
    if concepts and not _has_a_field(context):
        text = context.record.config.fields[0].name
        raise NextspanError(
            f"Project {project_id} has no field for a concept's id. Add one to its config, such as "
            f'<TextArea name="concept" toName="{text}" perRegion="true"/>'
        )
    with project.locked("concepts", wait=-1):
        name = write_knowledge_base(concepts, project.concepts).name if concepts else None
        with project.locked("round", wait=-1):
            with Sources.editing(project) as sources:
                sources.concepts = name
            for folder in project.concepts.glob("*"):
                if folder.name != name:
                    files.remove(folder)
    schedule.ask(project)
    if not concepts:
        return f"Project {project_id} no longer has a vocabulary of concepts."
    names = sum(map(len, concepts.values()))
    message = (
        f"Project {project_id} links spans to {len(concepts):,} concepts, with {names:,} names."
    )
    listed = context.record.config.concepts
    if listed and (lacking := len(concepts.keys() - listed.keys())):
        message += (
            f" {lacking:,} of them are not among its taxonomy's choices, and are never pre-filled."
        )
    return message


def _has_a_field(context: Context) -> bool:
    return any(fact_type.name == CONCEPTS for fact_type in context.record.config.fact_types)
