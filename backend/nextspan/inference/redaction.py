"""`nextspan redact`: texts with stand-ins for their spans, and a statement of what may be left.

The output folder is meant to be shared. So nothing of the input reaches it but the redacted texts.
"""

import logging
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

import jinja2

from nextspan import __version__
from nextspan.core import NextspanError, files, in_chunks
from nextspan.evaluation.recall import RecallEstimate
from nextspan.evaluation.recall_evidence import BINS, WordCounts
from nextspan.formats.output_folder import Output
from nextspan.formats.texts import Text
from nextspan.inference import marked, runs, stand_ins
from nextspan.inference.loaded import LoadedTagger
from nextspan.inference.marked import Marked
from nextspan.inference.runs import Result, Run, as_lines
from nextspan.inference.statement import STATEMENT, TEXTS, Redaction, stated
from nextspan.inference.thresholds import Thresholds
from nextspan.labelstudio.files.tag_input import TagInput
from nextspan.models.export import own_folder, project_of

log = logging.getLogger(__name__)

OUTPUT = Output("`nextspan redact`", "redaction.json", ("documents", "recall"), (TEXTS, STATEMENT))
DEFAULT_TARGET = 99
_UNFINISHED = ".nextspan.unfinished"  # in the output, until a file's last text is redacted
_CHECKPOINT = "checkpoint.json"
_RISKS = "risks"  # for each text: its id, its risk of a leak, and people's spans in it
_KEY = "key"
_AT_ONCE = 100  # texts of a corpus
_PAGES = jinja2.Environment(loader=jinja2.PackageLoader("nextspan"), autoescape=True)


def redact(
    export: Path,
    file: Path | None,
    out: Path,
    *,
    target: float | None = None,
    key: Path | None = None,
    field: str | None = None,
    encoding: str = "utf-8",
    workers: int = 1,
) -> Redaction:
    """Redact a file's texts, or else an export's corpus."""
    _check_places(export, file, out, key)
    if undecided := Thresholds.read(own_folder(export)).undecided_labels:
        raise NextspanError(
            f"{export} lacks the spans of {', '.join(undecided)}, so they would stay readable. Say "
            "what became of that label with `nextspan rename`, and export the project again."
        )
    if file:
        tag_input = TagInput(file, encoding, field, **project_of(export), texts_alone=True)
        return _redact_file(LoadedTagger(export), tag_input, out, target, key, workers)
    if field:
        raise NextspanError("--field names a column or key of FILE, so it needs a FILE.")
    return redact_corpus(export, out, target, key)


def redact_corpus(
    export: Path, out: Path, target: float | None = None, key: Path | None = None
) -> Redaction:
    thresholds = marked.corpus_thresholds(export)
    target = target or thresholds.target or DEFAULT_TARGET
    counts = Counter[str]()
    with OUTPUT.replacing(out) as folder, _unfinished(out, key) as outputs:
        for path in outputs.values():
            files.remove(path)
        texts = marked.of_corpus(export, thresholds.for_target(target))
        for some in in_chunks(texts, _AT_ONCE, lambda _: 1):
            result = _redacted(list(filter(None, some)), with_key=bool(key))
            for name, content in result.outputs.items():
                runs.append(outputs[name], content)
            counts += result.counts + Counter({runs.ERRORS: some.count(None)})
        redaction = stated(thresholds, thresholds.estimate, target, counts, outputs[_RISKS])
        _finish(folder, outputs, redaction, thresholds.estimate, key)
    return redaction


@dataclass(frozen=True)
class _Redacting:
    threshold: float
    with_key: bool

    def __call__(self, loaded: LoadedTagger, items: Mapping[int, Text]) -> Result:
        texts, words = marked.of_new_texts(loaded, items, self.threshold)
        outputs, counts = _redacted(texts, self.with_key)
        counts.update(loaded.outlook.count_words(text.text for text in texts))
        counts.update({f"bin {bin}": round(count) for bin, count in enumerate(words.words)})
        counts.update({f"span {label}": round(count) for label, count in words.spans.items()})
        return Result(outputs, counts)


def _redact_file(
    loaded: LoadedTagger,
    tag_input: TagInput,
    out: Path,
    target: float | None,
    key: Path | None,
    workers: int,
) -> Redaction:
    thresholds = loaded.thresholds
    target = target or thresholds.target or DEFAULT_TARGET
    errors = runs.errors_beside(out.resolve())
    if errors.exists() and not OUTPUT.earlier(out):
        raise NextspanError(f"{errors} exists, and is from no run of ours. Choose another --out.")
    run = Run(loaded, tag_input, _Redacting(thresholds.for_target(target), bool(key)), workers)
    with _unfinished(out, key) as outputs:
        counts = run.into(outputs, out / _UNFINISHED / _CHECKPOINT)
        if not counts["all words"] and not counts[runs.ERRORS]:
            files.remove(outputs[TEXTS])
            raise NextspanError(f"{tag_input.path} holds no text.")
        warning = loaded.outlook.warning(counts)
        estimate = None
        if thresholds.estimate and not warning:
            by_bin = [float(counts[f"bin {bin}"]) for bin in range(BINS)]
            by_label = {label: float(counts[f"span {label}"]) for label in loaded.tagger.labels}
            words = WordCounts(by_bin, by_label)
            estimate = RecallEstimate(thresholds.estimate.evidence, counts["documents"], words)
        redaction = stated(thresholds, estimate, target, counts, outputs[_RISKS])
        if warning:
            redaction = redaction._replace(shortfall=warning)
        with OUTPUT.replacing(out) as folder:
            _finish(folder, outputs, redaction, estimate, key)
        files.remove(errors)
        if counts[runs.ERRORS]:
            outputs[runs.ERRORS].replace(errors)
            log.warning("%s", runs.left_out(counts[runs.ERRORS], errors))
    return redaction


@contextmanager
def _unfinished(out: Path, key: Path | None) -> Iterator[dict[str, Path]]:
    """Lend the files that a redaction adds to. They stay if it is stopped, so that it can resume.

    Those that may hold something of the input lie outside the output.
    """
    folder = out / _UNFINISHED
    is_new = not out.exists()
    folder.mkdir(parents=True, exist_ok=True)
    outputs = {TEXTS: folder / TEXTS, _RISKS: folder / _RISKS}
    outputs[runs.ERRORS] = out.resolve().with_name(f".{out.resolve().name}.errors{_UNFINISHED}")
    if key:
        key.parent.mkdir(parents=True, exist_ok=True)
        outputs[_KEY] = key.with_name(f".{key.name}{_UNFINISHED}")

    def remove() -> None:
        for path in (*outputs.values(), folder):
            files.remove(path)
        if is_new and not any(out.iterdir()):
            out.rmdir()

    try:
        yield outputs
    except runs.InterruptedRunError:
        raise
    except NextspanError:
        if not (outputs[TEXTS].exists() and (folder / _CHECKPOINT).exists()):  # nothing to resume
            remove()
        raise
    remove()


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


def _redacted(texts: Sequence[Marked], with_key: bool) -> Result:
    redacted = [stand_ins.redact(text.text, text.spans, text.added) for text in texts]
    pairs = list(zip(texts, redacted, strict=True))
    outputs = {
        TEXTS: as_lines({"id": original.id, "text": result.text} for original, result in pairs),
        _RISKS: as_lines([text.id, text.risk, text.peoples_spans] for text in texts),
    }
    if with_key:
        outputs[_KEY] = as_lines(
            {"id": original.id, "source": original.source, "stand_ins": result.originals}
            for original, result in pairs
        )
    counts = {
        "documents": len(texts),
        "all words": sum(stand_ins.count_words(text.text) for text in texts),
        "repeated": sum(result.repeated_words for result in redacted),
        "readable": sum(stand_ins.count_words(result.text) for result in redacted),
    }
    return Result(outputs, Counter(counts))


def _finish(
    folder: Path,
    outputs: Mapping[str, Path],
    redaction: Redaction,
    estimate: RecallEstimate | None,
    key: Path | None,
) -> None:
    """Put the redacted texts into a folder with their statement, and write any key."""
    outputs[TEXTS].touch()
    shutil.copyfile(outputs[TEXTS], folder / TEXTS)
    page = _PAGES.get_template("statement.html").render(
        redaction=redaction,
        estimate=estimate,
        date=datetime.now(UTC).date().isoformat(),
        version=__version__,
    )
    files.write_text(folder / STATEMENT, [page])
    recall = redaction.recall and asdict(redaction.recall)
    files.write_json(folder / OUTPUT.manifest, redaction._asdict() | {"recall": recall})
    if key:
        _write_key(key, runs.lines_of(outputs[_KEY]))


def _write_key(path: Path, entries: Iterable[str]) -> None:
    """Write what each stand-in replaced. Nobody else can read the file at any moment."""
    with files.publishing(path) as scratch:
        scratch.touch(mode=0o600, exist_ok=False)
        listed = (("," if number else "") + entry for number, entry in enumerate(entries))
        files.write_text(
            scratch, chain([f'{{"format": {files.FORMAT}, "key": ['], listed, ["]}\n"])
        )
