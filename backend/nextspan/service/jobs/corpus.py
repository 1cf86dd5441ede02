"""The `corpus` job: prepare the dashboard's download. The last one stays until this is whole."""

import shutil
import time
import zipfile
from pathlib import Path

from nextspan.core import files
from nextspan.inference import marked, redaction
from nextspan.service.context import Context
from nextspan.service.export import corpus, data_sheet
from nextspan.service.export.snapshot import Snapshot
from nextspan.service.store import schedule
from nextspan.service.store.records import Download
from nextspan.service.store.review import fingerprint

REDACTED = "redacted.zip"  # inside the archive, so that it is replaced and erased with it


def run(context: Context) -> None:
    project = context.project
    folder = project.unfinished_download
    snapshot = Snapshot(project, context.settings)
    departures = context.table.departures
    files.remove(folder)
    folder.mkdir()
    try:
        download = _write(snapshot, folder)
        with project.locked("round", wait=-1):
            if context.table.departures != departures:  # it may hold a task that has been deleted
                schedule.ask(project, "corpus")
                return
            files.flush(folder / "zip")
            (folder / "zip").replace(project.download)
            download.save(project)
    finally:
        files.remove(folder)


def _write(snapshot: Snapshot, folder: Path) -> Download:
    """Write the archive, noting the progress on the record of the last download."""
    project = snapshot.project
    undecided = snapshot.undecided_labels
    warnings = [corpus.lacking(undecided)] if undecided else []
    if missing := snapshot.data.labels_without_examples:
        warnings.append(corpus.without_examples(missing))
    download = Download(
        time=time.time(),
        fingerprint=fingerprint(project, snapshot.record),
        warning=" ".join(warnings) or None,
        has_documents=True,
    )
    last = Download.of(project)
    last.done = 0
    last.total = len(snapshot.table.tasks)

    def advance(tasks: int) -> None:
        last.done += tasks
        last.save(project)

    advance(0)
    counts = corpus.write(snapshot, folder, advance, snapshot.tagger)
    data_sheet.write(snapshot, folder, counts, snapshot.figures())
    download.people = counts["people"]
    download.both = counts["both"]
    download.model = counts["model"]
    with zipfile.ZipFile(folder / "zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in corpus.file_names(snapshot):
            archive.write(folder / name, name)
        if snapshot.targets.recall and not undecided:
            archive.write(_redacted(snapshot, folder), REDACTED)
            download.is_redacted = True
        if download.warning:
            archive.writestr("INCOMPLETE.txt", f"{download.warning}\n")
    return download


def _redacted(snapshot: Snapshot, folder: Path) -> str:
    """Redact the corpus in a folder. Returns the path of an archive with the result."""
    snapshot.corpus_thresholds().write(folder / marked.FOLDER)
    redaction.redact_corpus(folder, folder / "redacted")
    return shutil.make_archive(str(folder / "redacted"), "zip", folder / "redacted")
