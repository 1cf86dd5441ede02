"""`nextspan terms`: a project's term list from a file."""

import logging
from pathlib import Path

from nextspan.core import spellings
from nextspan.core.patterns import Term
from nextspan.errors import NextspanError, suggestion
from nextspan.formats.patterns import read_terms
from nextspan.formats.source import Report
from nextspan.service.commands.connect import connected
from nextspan.service.store import ProjectRecord, schedule
from nextspan.service.store.records import Sources
from nextspan.settings import Settings

log = logging.getLogger(__name__)

_NAMED = 5  # labels that the config lacks


def replace_terms(
    settings: Settings, project_id: int, path: Path, encoding: str, report: Report = log.warning
) -> str:
    """Replace a project's term list with a file's. Returns what is in use, in words."""
    project = connected(settings, project_id, with_config=True)
    record = ProjectRecord.of(project)
    labels = record.config.labels
    terms = dict[str, list[Term]]()
    messages = []
    listed = read_terms(path, encoding, labels, report)
    meant = spellings(labels)
    for name, of_name in listed.items():
        if label := meant(name):
            terms[label] = [*dict.fromkeys([*terms.get(label, []), *of_name])]
        else:
            messages.append(
                f"Left out: {len(of_name):,} terms of {name!r}, which is not a label."
                + suggestion(name, labels)
            )
    if listed and not terms:
        raise NextspanError(
            f"{path}: No term has one of the project's labels ({', '.join(labels)}), so the list "
            f"stays as it was. {messages[0]}"
        )
    with Sources.editing(project) as sources:
        sources.terms = terms
        sources.file = path.name if terms else None
        sources.config = record.history.version
    schedule.ask(project)
    if len(messages) > _NAMED:
        messages[_NAMED:] = [f"Left out: the terms of {len(messages) - _NAMED:,} more such names."]
    counts = ", ".join(f"{len(of_label):,} of {label}" for label, of_label in terms.items())
    now = f"has these terms: {counts}" if terms else "no longer has a term list from a file"
    if record.settings.terms:
        messages.append(f"The terms in its settings {'are set aside' if terms else 'count again'}.")
    return "\n".join([f"Project {project_id} {now}.", *messages])
