"""The data sheet of an export: who labelled what, how good it is, and how that is known."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from nextspan import __version__
from nextspan.core import Json, files
from nextspan.service.data import ProjectData
from nextspan.service.export.snapshot import Snapshot
from nextspan.service.figures import audit
from nextspan.service.store.review import CorpusFigures

NAME = "data-sheet.html"
_PAGES = jinja2.Environment(loader=jinja2.PackageLoader("nextspan"), autoescape=True)


def write(
    snapshot: Snapshot, out: Path, tasks: Mapping[str, object], figures: CorpusFigures | None
) -> None:
    """Write the sheet. `tasks` are counted by who labelled them, as in `export.json`."""
    data = snapshot.data
    encoding = snapshot.tagger.spec.encoding
    read = sum(len(example.document.text) for example in data.given.values())
    page = _PAGES.get_template("data_sheet.html").render(
        title=snapshot.record.title,
        date=datetime.now(UTC).date().isoformat(),
        version=__version__,
        labels=snapshot.record.config.labels,
        without_examples=data.labels_without_examples,
        has_long_labels=bool(snapshot.tagger.classifiers),
        layers=[type.title for type in data.fact_types],
        tasks=tasks,
        unit=snapshot.record.item_name,
        share_read=read / max(sum(len(task.text) for task in data.documents.tasks.values()), 1),
        people=_people(data),
        encoder=encoding and encoding.encoder,
        teachers=[name for name, weight in snapshot.tagger.teachers.items() if weight],
        figures=figures,
        audit=audit.summary(data),
    )
    files.write_text(out / NAME, [page])


def _people(data: ProjectData) -> dict[str, Json]:
    """Each annotator's work, by their number in Label Studio. A sheet is meant to be shared."""
    work: dict[str, Counter[str]] = {}
    for annotation in data.answers.annotations:
        work.setdefault(annotation.annotator, Counter()).update(
            labelled=1,
            aided=annotation.is_aided,
            imported=annotation.imported,
            spans=len(annotation.labels.spans),
        )
    for second in data.second_readings.values():
        for answer in second.example.answers:
            work.setdefault(answer.source, Counter()).update(read_again=1)
    return {person: dict(counts) for person, counts in sorted(work.items())}
