"""Texts with all that is to be hidden in them: an export's corpus, or new texts that are tagged."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from nextspan.core import Json, NextspanError, Span, files
from nextspan.evaluation.recall import leak_risk
from nextspan.evaluation.recall_evidence import WordCounts
from nextspan.formats.facts import FOR_RECALL
from nextspan.formats.texts import Text
from nextspan.inference.loaded import LoadedTagger
from nextspan.inference.stand_ins import count_words
from nextspan.inference.thresholds import Thresholds
from nextspan.models.thresholds import THRESHOLDS, added_spans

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


def line_of_words(id: int, words: Iterable[Span]) -> str:
    """A line of `WORDS`."""
    return files.json_line([id, list(words)]) + "\n"


def corpus_thresholds(export: Path) -> Thresholds:
    if not (export / WORDS).exists():
        raise NextspanError(
            f"{export} has no corpus to redact. Write one with `nextspan export --all`, or name a "
            "file of texts."
        )
    return Thresholds.read(export / FOLDER)


def of_corpus(export: Path, threshold: float) -> Iterator[Marked | None]:
    """Mark an export's corpus, without tagging it again. A task that was left out is `None`."""
    try:
        with (export / CORPUS).open("rb") as lines, (export / WORDS).open("rb") as of_lines:
            for line, (id, words) in zip(
                map(json.loads, lines), map(json.loads, of_lines), strict=True
            ):
                if id != line["id"]:
                    raise ValueError("the lines have another order")
                uncertain = [Span(*word) for word in words]
                yield _of_line(line, uncertain, threshold) if line["by"] else None
    except (ValueError, KeyError, TypeError):
        raise NextspanError(
            f"{export / CORPUS} is not as it was exported. Export the project again."
        ) from None


def of_new_texts(
    loaded: LoadedTagger, items: Mapping[int, Text], threshold: float
) -> tuple[list[Marked], WordCounts]:
    """Tag and mark new texts, given by their ids."""
    counts = []
    tagged = loaded.tagged(
        [item.text for item in items.values()],
        THRESHOLDS[-1],
        lambda words: counts.append(WordCounts.of(words)),
    )
    marked = [
        Marked(
            id=id,
            text=text,
            spans=labels.spans,
            added=added_spans(text, uncertain, threshold),
            risk=leak_risk(uncertain, count_words(text), threshold),
            source={name: value for name, value in record.items() if value != text},
        )
        for (id, (text, record)), (labels, uncertain) in zip(items.items(), tagged, strict=True)
    ]
    return marked, WordCounts.total(counts)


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
