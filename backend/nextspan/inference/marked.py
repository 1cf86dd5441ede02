"""Texts with all that is to be hidden in them: an export's corpus, or new texts that are tagged."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from nextspan.core import Json, NextspanError, Span, files
from nextspan.evaluation.recall import RecallEstimate, leak_risk
from nextspan.evaluation.recall_evidence import WordCounts
from nextspan.formats.facts import FOR_RECALL
from nextspan.formats.texts import Text
from nextspan.inference.loaded import LoadedTagger
from nextspan.inference.stand_ins import count_words
from nextspan.inference.thresholds import Thresholds
from nextspan.models.thresholds import added_spans

DEFAULT_TARGET = 99
CORPUS = "corpus.jsonl"
# An export's folder with the corpus's `Thresholds`, and with each text's uncertain words.
FOLDER = "for-redaction"
WORDS = f"{FOLDER}/words.jsonl"


class Marked(NamedTuple):
    id: int
    text: str
    spans: Sequence[Span]
    added: Sequence[Span]  # for the recall
    risk: float  # of a leak in what the tagger labelled, as `leak_risk` gives it
    peoples_spans: int = 0
    source: Json | None = None  # its other fields, for the key


class MarkedTexts(NamedTuple):
    texts: list[Marked]
    target: float
    thresholds: Thresholds  # from which one was chosen for that
    estimate: RecallEstimate | None  # for these very texts
    left_out: int = 0


def line_of_words(id: int, words: Iterable[Span]) -> str:
    """A line of `WORDS`."""
    return files.json_line([id, list(words)]) + "\n"


def of_corpus(export: Path, target: float | None = None) -> MarkedTexts:
    """Mark an export's corpus. Its people's spans stand, and nothing is tagged again."""
    if not (export / WORDS).exists():
        raise NextspanError(
            f"{export} has no corpus to redact. Write one with `nextspan export --all`, or name a "
            "file of texts."
        )
    thresholds = Thresholds.read(export / FOLDER)
    target = target or thresholds.target or DEFAULT_TARGET
    threshold = thresholds.for_target(target)
    texts = []
    left_out = 0
    try:
        with (export / CORPUS).open("rb") as lines, (export / WORDS).open("rb") as of_lines:
            for line, (id, words) in zip(
                map(json.loads, lines), map(json.loads, of_lines), strict=True
            ):
                if id != line["id"]:
                    raise ValueError("the lines have another order")
                if line["by"]:
                    texts.append(_of_line(line, [Span(*word) for word in words], threshold))
                else:
                    left_out += 1
    except (ValueError, KeyError, TypeError):
        raise NextspanError(
            f"{export / CORPUS} is not as it was exported. Export the project again."
        ) from None
    return MarkedTexts(texts, target, thresholds, thresholds.estimate, left_out)


def of_new_texts(
    loaded: LoadedTagger,
    items: Sequence[Text],
    target: float | None = None,
    progress: Callable[[int], object] = lambda _: None,
) -> MarkedTexts:
    """Tag and mark new texts. Their ids count from 1."""
    thresholds = loaded.thresholds
    target = target or thresholds.target or DEFAULT_TARGET
    threshold = thresholds.for_target(target)
    texts: list[Marked] = []
    counts = []
    for words in loaded.words(item.text for item in items):
        counts.append(WordCounts.of(words))
        for spans, uncertain in zip(words.spans, words.uncertain(), strict=True):
            text, record = items[len(texts)]
            marked = Marked(
                id=len(texts) + 1,
                text=text,
                spans=spans,
                added=added_spans(text, uncertain, threshold),
                risk=leak_risk(uncertain, count_words(text), threshold),
                source={name: value for name, value in record.items() if value != text},
            )
            texts.append(marked)
        progress(len(words.batch))
    estimate = None
    if thresholds.estimate:
        estimate = RecallEstimate(
            thresholds.estimate.evidence, len(texts), WordCounts.total(counts)
        )
    return MarkedTexts(texts, target, thresholds, estimate)


def _of_line(line: Json, uncertain: Sequence[Span], threshold: float) -> Marked:
    text = line["text"]
    spans = [span for span in line["spans"] if not span.get(FOR_RECALL)]
    read = line.get("read_ranges", [[0, len(text)]] if line["by"] != "model" else [])
    unread_words = count_words(text) - sum(count_words(text[start:end]) for start, end in read)
    return Marked(
        id=line["id"],
        text=text,
        spans=[Span(span["start"], span["end"], span["label"]) for span in spans],
        added=added_spans(text, uncertain, threshold),
        risk=leak_risk(uncertain, max(unread_words, 0), threshold),
        peoples_spans=sum(span.get("by", line["by"]) == "people" for span in spans),
    )
