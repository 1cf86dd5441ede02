"""`nextspan redact`: texts with stand-ins for their spans, and a statement of what may be left.

The output folder is meant to be shared. So nothing of the input reaches it but the redacted texts.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
from tqdm import tqdm

from nextspan import __version__
from nextspan.core import Json, NextspanError, files
from nextspan.evaluation.recall import Recall
from nextspan.formats.output_folder import Output
from nextspan.inference import stand_ins
from nextspan.inference.loaded import LoadedTagger
from nextspan.inference.marked import Marked, MarkedTexts, of_corpus, of_new_texts
from nextspan.inference.thresholds import Thresholds, in_words, shortfall
from nextspan.labelstudio.files.tag_input import items_to_tag
from nextspan.models.export import own_folder, project_of
from nextspan.runtime import pace

TEXTS = "redacted.jsonl"
STATEMENT = "statement.html"
OUTPUT = Output("`nextspan redact`", "redaction.json", ("documents", "recall"), (TEXTS, STATEMENT))
_LISTED = 20  # documents that are likeliest to leak
_NAMED = 5  # of them in the terminal
_PAGES = jinja2.Environment(loader=jinja2.PackageLoader("nextspan"), autoescape=True)


class Redaction(NamedTuple):
    """What is stated of a redaction."""

    documents: int
    left_out: int
    target: float
    recall: Recall | None
    shortfall: str | None
    likeliest_to_leak: list[int]  # ids

    def in_words(self, out: Path) -> str:
        lines = [f"{out / TEXTS} has {self.documents:,} redacted texts."]
        if self.left_out:
            lines.append(f"{self.left_out:,} more were too long or unreadable, and are left out.")
        if self.recall:
            lines.append(f"In them, {in_words(self.recall)}.")
        if self.shortfall:
            lines.append(self.shortfall)
        if likeliest := ", ".join(map(str, self.likeliest_to_leak[:_NAMED])):
            lines.append(f"Read these first, as they are the likeliest to leak: {likeliest}.")
        lines.append(f"{out / STATEMENT} has the figures by label, and the method.")
        return "\n".join(lines)


def redact(
    export: Path,
    file: Path | None,
    out: Path,
    *,
    target: float | None = None,
    key: Path | None = None,
    field: str | None = None,
    encoding: str = "utf-8",
) -> str:
    """Redact a file's texts, or else an export's corpus. Returns what was written, in words."""
    _check_places(export, file, out, key)
    if undecided := Thresholds.read(own_folder(export)).undecided_labels:
        raise NextspanError(
            f"{export} lacks the spans of {', '.join(undecided)}, so they would stay readable. Say "
            "what became of that label with `nextspan rename`, and export the project again."
        )
    if file:
        loaded = LoadedTagger(export)
        items = items_to_tag(file, encoding, field, **project_of(export), texts_alone=True)
        if not any(stand_ins.count_words(item.text) for item in items):
            raise NextspanError(f"{file} holds no text.")
        with tqdm(desc="Tagging", total=len(items), unit=" texts", **pace()) as bar:
            marked = of_new_texts(loaded, items, target, bar.update)
    elif field:
        raise NextspanError("--field names a column or key of FILE, so it needs a FILE.")
    else:
        marked = of_corpus(export, target)
    return write(marked, out, key).in_words(out)


def _check_places(export: Path, file: Path | None, out: Path, key: Path | None) -> None:
    """Refuse to put originals into the output, or to write over a file that is not ours."""
    originals = {"export": export, "input": file, "key": key}
    for name, path in originals.items():
        if path and path.resolve().is_relative_to(out.resolve()):
            raise NextspanError(
                f"{out} would hold the {name} beside the redacted texts. Choose another --out."
            )
    if key and os.path.lexists(key) and not (key.is_file() and "key" in files.read_disposable(key)):
        raise NextspanError(f"{key} exists, and is no key of ours. Choose another --key.")
    OUTPUT.check(out, ())


def write(marked: MarkedTexts, out: Path, key: Path | None = None) -> Redaction:
    """Write the redacted texts with their statement, and the key if one is asked for."""
    redacted = [stand_ins.redact(text.text, text.spans, text.added) for text in marked.texts]
    redaction = _stated(marked, redacted)
    with OUTPUT.replacing(out) as folder:
        lines = (
            files.json_line({"id": original.id, "text": result.text}) + "\n"
            for original, result in zip(marked.texts, redacted, strict=True)
        )
        files.write_text(folder / TEXTS, lines)
        page = _PAGES.get_template("statement.html").render(
            redaction=redaction,
            estimate=marked.estimate,
            date=datetime.now(UTC).date().isoformat(),
            version=__version__,
        )
        files.write_text(folder / STATEMENT, [page])
        recall = redaction.recall and asdict(redaction.recall)
        files.write_json(folder / OUTPUT.manifest, redaction._asdict() | {"recall": recall})
        if key:
            _write_key(key, zip(marked.texts, redacted, strict=True))
    return redaction


def _stated(marked: MarkedTexts, redacted: Sequence[stand_ins.Redacted]) -> Redaction:
    estimate = marked.estimate
    recall = None
    risks = np.array([text.risk for text in marked.texts])
    if estimate and marked.thresholds.estimate:
        step = marked.thresholds.estimate.step_for(marked.target)
        # A few short texts very likely have no leak at all, but no tagger has earned that claim.
        recall = estimate.at(step).no_surer_than(marked.thresholds.estimate.at(step))
        # Repeats are hidden beyond what the estimate knows. They all count as other words.
        repeated = sum(result.repeated_words for result in redacted)
        readable = sum(stand_ins.count_words(result.text) for result in redacted)
        hidden = recall.other_words_hidden + 100 * repeated / max(readable + repeated, 1)
        recall = replace(recall, other_words_hidden=min(hidden, 100), target=marked.target)

        peoples = np.array([text.peoples_spans for text in marked.texts])
        risks = np.mean(estimate.taggers(step).leaks) * risks / max(risks.sum(), 1e-9)
        risks += np.mean(estimate.peoples.leaks) * peoples / max(peoples.sum(), 1)
    is_confirmed = recall and recall.low >= marked.target
    riskiest = np.argsort(-risks, kind="stable")[:_LISTED].tolist()
    return Redaction(
        documents=len(redacted),
        left_out=marked.left_out,
        target=marked.target,
        recall=recall,
        shortfall=None if is_confirmed else _shortfall(marked),
        likeliest_to_leak=[marked.texts[place].id for place in riskiest if risks[place]],
    )


def _shortfall(marked: MarkedTexts) -> str:
    in_general = marked.thresholds.estimate
    if in_general and in_general.for_target(marked.target).low >= marked.target:
        return (
            f"A recall of {marked.target:g} is confirmed over many texts like the project's. These "
            "are too few, or too much harder, to confirm it for them alone."
        )
    return shortfall(in_general, marked.target)


def _write_key(path: Path, documents: Iterable[tuple[Marked, stand_ins.Redacted]]) -> None:
    """Write what each stand-in replaced. Nobody else can read the file at any moment."""
    entries: list[Json] = [
        {"id": original.id, "source": original.source, "stand_ins": result.originals}
        for original, result in documents
    ]
    with files.publishing(path) as scratch:
        scratch.touch(mode=0o600, exist_ok=False)
        content = {"format": files.FORMAT, "key": entries}
        scratch.write_text(files.json_line(content) + "\n", "utf-8")
