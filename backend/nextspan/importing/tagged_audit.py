"""`nextspan audit --tagged`: people label a sample of `tag`'s output, which then gets its F1.

Label Studio holds all the state. The project is found again by the file's content.
"""

import hashlib
import heapq
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextspan.core import (
    DEFAULT_SEGMENTER,
    Json,
    Labels,
    NextspanError,
    Span,
)
from nextspan.core.document import remembered_document
from nextspan.core.passages.joining import labels_within
from nextspan.evaluation.intervals import FEWEST_SPANS, FEWEST_TASKS, quality
from nextspan.formats import json_files
from nextspan.formats.facts import FOR_RECALL
from nextspan.formats.source import Source, reading
from nextspan.importing import projects
from nextspan.importing.configs import label_config
from nextspan.importing.content import DemoProject
from nextspan.labelstudio import LabelStudio, client_for
from nextspan.labelstudio.files.export_files import labelled_in
from nextspan.settings import Settings

ITEMS = 100  # in a new audit
_PIECE = 600  # characters. A longer text is sampled in pieces of about this size


class _Piece(NamedTuple):
    """One of the equal ranges of a text. It stands for the sentences that begin in it."""

    luck: str  # the lowest are drawn
    line: int
    number: int
    of: int
    text: str
    spans: Sequence[Span]


def audit_tagged(settings: Settings, path: Path, items: int | None = None) -> str:
    """Draw a sample, or add to it, and say what its readings show so far."""
    client = client_for(settings)
    with reading(path, "utf-8"), path.open("rb") as file:
        digest = hashlib.file_digest(file, "blake2b").hexdigest()[:12]
    about = f"A sample of tagged texts ({digest}). Mark every span. None is pre-filled."
    id = projects.described_as(client, about)
    tasks = _tasks_of(client, id) if id else []
    drawn = max((task["data"].get("draw", 0) for task in tasks), default=0)
    labels: dict[str, None] = {}
    wanted = drawn + (items or (0 if drawn else ITEMS))
    sample = heapq.nsmallest(wanted, _pieces(path, labels))
    if not labels:
        raise NextspanError(f"{path} has no span, so nothing tells which labels to ask for.")
    passages = {draw: _passage(piece) for draw, piece in enumerate(sample, 1)}
    title = f"Audit of {path.name}"[:50]
    id = id or int(
        projects.create(client, DemoProject(title, about, [], label_config([*labels]), ""))
    )
    new = [
        {"data": {"text": text, "line": sample[draw - 1].line, "draw": draw}}
        for draw, (text, _) in passages.items()
        if draw > drawn and text.strip()
    ]
    projects.import_tasks(client, str(id), new)

    address = settings.label_studio_public_url or settings.label_studio_url
    lines = [f"Project {id} has {len(tasks) + len(new):,} of the file's texts or passages."]
    lines += _findings(tasks, passages, path)
    if new or not all(task["annotations"] for task in tasks):
        lines.append(
            f"Mark every span in them at {address}/projects/{id}/data, and run this again."
        )
    return "\n".join(lines)


def _findings(
    tasks: Sequence[Json], passages: dict[int, tuple[str, Sequence[Span]]], path: Path
) -> Iterator[str]:
    unedited = [
        task
        for task in tasks
        if task["data"].get("text") == passages.get(task["data"].get("draw"), [None])[0]
    ]
    if not any(task["annotations"] for task in unedited):
        return
    read = labelled_in(
        [(f"task {task['id']}", task) for task in unedited], Source(path), "text", None
    )
    tagged = [passages[unedited[place]["data"]["draw"]][1] for place in read]
    spans = (*(example.spans for example in read.values()), *tagged)
    labels = sorted({span.label for of_one in spans for span in of_one})
    scores = quality(list(read.values()), tagged, labels)
    if not (score := scores.overall):
        yield (
            f"{scores.tasks} are read, with {scores.spans} spans. A figure needs {FEWEST_TASKS}, "
            f"with {FEWEST_SPANS} spans. --items adds more."
        )
        return
    yield (
        f"By the {scores.tasks:,} that are read, the file's F1 is {score.f1:.1f} (90% interval "
        f"{score.low:.0f} to {score.high:.0f}), with precision {score.precision:.1f} and recall "
        f"{score.recall:.1f}. Spans must match exactly, and the reader's slips count as errors."
    )
    for label, of_label in scores.by_label.items():
        if of_label:
            yield f"  {label}: {of_label.f1:.0f} ({of_label.low:.0f} to {of_label.high:.0f})"


def _pieces(path: Path, labels: dict[str, None]) -> Iterator[_Piece]:
    """The pieces of all texts. `labels` gets those of their spans."""
    with reading(path, "utf-8") as source:
        for line, (place, record) in enumerate(json_files.streamed(source), 1):
            try:
                text = record["text"]
                given = (span for span in record["spans"] if not span.get(FOR_RECALL))
                spans = [Span(span["start"], span["end"], span["label"]) for span in given]
                count = math.ceil(len(text.strip()) / _PIECE)
            except (KeyError, TypeError, AttributeError):
                raise NextspanError(f"{place} is not as `nextspan tag` writes it") from None
            labels |= dict.fromkeys(span.label for span in spans)
            for number in range(count):
                luck = hashlib.blake2b(f"{line} {number}".encode(), digest_size=8).hexdigest()
                yield _Piece(luck, line, number, count, text, spans)


def _passage(piece: _Piece) -> tuple[str, Sequence[Span]]:
    """A piece's text and spans. No edge lies within a sentence, or within one of the spans."""
    if piece.of == 1:
        return piece.text, piece.spans
    document = remembered_document(piece.text, DEFAULT_SEGMENTER)
    is_in_a_span = np.zeros(len(piece.text) + 1, bool)
    for span in piece.spans:
        is_in_a_span[span.start + 1 : span.end] = True
    starts = document.starts[document.sentences[:-1]]
    edges = np.append(starts[~is_in_a_span[starts]], len(piece.text))
    marks = np.array([piece.number, piece.number + 1]) * len(piece.text) // piece.of
    start, end = edges[edges.searchsorted(marks)].tolist()
    return piece.text[start:end], labels_within(Labels(piece.spans), piece.text, start, end).spans


def _tasks_of(client: LabelStudio, id: int) -> list[Json]:
    fields = (
        "id,data,annotations,result,completed_by,was_cancelled,ground_truth,created_at,updated_at"
    )
    return [task for page in client.task_pages(id, fields) for task in page]
