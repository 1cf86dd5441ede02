"""The training data for fine-tuning: people's labels, repeated, and the tagger's soft labels."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextspan.core import Array, Document, Json, Segmenter, first_chunk, in_chunks, tags
from nextspan.core.labels import Example, Labels, Layer, Span
from nextspan.core.layers import in_layer, known_tags, outermost
from nextspan.core.passages.joining import example_within
from nextspan.encoders.spacing import as_it_is_read
from nextspan.errors import NextspanError
from nextspan.formats.facts import FOR_RECALL

_WINDOW = 120  # tokens, and whole sentences where they fit
_CANDIDATES = 40_000  # tasks of the corpus among which the most telling are chosen
_PEOPLES_TOKENS = 55_000  # people's labels are repeated to about so many
_PASSES = 2, 16  # the fewest and the most repetitions
_TAGGERS_TOKENS = 70_000
_MOST_REPEATS = 6  # of the tagger's spans, so that a small corpus gives enough steps too
_LATER = 0.5  # the weight of a token's later pieces
_TRUST = 0.5  # in the tagger's labels, where people's labels have 1


class TrainingData(NamedTuple):
    labelled: list[Example]
    guessed: list[Example]
    held_out: list[Example]  # in neither of the others
    most_repeats: int = 1  # of the tagger's spans

    def of_layer(self, layer: Layer, layers: Sequence[Layer]) -> "TrainingData":
        if len(layers) == 1:
            return self
        return self.mapped(lambda example: outermost(in_layer(example, layer, layers)))

    def mapped(self, change: Callable[[Example], Example]) -> "TrainingData":
        return self._replace(
            labelled=list(map(change, self.labelled)),
            guessed=list(map(change, self.guessed)),
            held_out=list(map(change, self.held_out)),
        )

    @property
    def texts(self) -> list[str]:
        return [e.document.text for e in (*self.labelled, *self.guessed, *self.held_out)]

    def passes(self) -> int:
        tokens = sum(len(example.document) for example in self.labelled)
        return int(np.clip(round(_PEOPLES_TOKENS / tokens), *_PASSES))

    def repeats(self) -> int:
        tokens = sum(len(example.document) for example in self.guessed)
        return int(np.clip(_TAGGERS_TOKENS // max(tokens, 1), 1, self.most_repeats))


class Window(NamedTuple):
    ids: list[int]
    targets: Array  # pieces x tags; a row's sum is its weight


def labelled_texts(export: Path, segmenter: Segmenter) -> tuple[list[Example], list[Example]]:
    """An export's labelled texts to train on, and those that were drawn at random."""
    records = list(records_in(export / "labelled.jsonl"))
    held_out = [_example(record, segmenter) for record in records if record["random"]]
    unseen = {example.document.key for example in held_out}
    labelled = [e for r in records if (e := _example(r, segmenter)).document.key not in unseen]
    if not any(example.spans for example in labelled):
        raise NextspanError(f"{export} has no labelled span to train on. Label more tasks first.")
    return labelled, held_out


def training_data(export: Path, segmenter: Segmenter, scale: int) -> TrainingData:
    """Read an export's training data. `scale` multiplies the tagger's share."""
    labelled, held_out = labelled_texts(export, segmenter)
    rng = np.random.default_rng(0)
    seen = {example.document.key for example in (*labelled, *held_out)}
    guessed = []
    corpus = export / "corpus.jsonl"
    if corpus.exists():
        share = _CANDIDATES / max(sum(1 for _ in _lines(corpus)), 1)
        for record in records_in(corpus):
            is_guessed = record["by"] == "model" or (
                record["by"] == "both" and "read_ranges" in record
            )
            for example in (
                _unread(record, segmenter) if is_guessed and rng.random() < share else ()
            ):
                if len(example.document) and example.document.key not in seen:
                    seen.add(example.document.key)
                    guessed.append(example)
    return TrainingData(labelled, most_telling(guessed, scale), held_out, _MOST_REPEATS)


def windows(data: TrainingData, tokenizer: Any, layer: Layer) -> list[list[Window]]:
    """The training windows of each pass over people's labels, with its share of the tagger's."""
    people, guessed = (
        [window for example in part for window in _windows(example, tokenizer, layer, trust)]
        for part, trust in ((data.labelled, 1), (data.guessed, _TRUST))
    )
    count = data.passes()
    times = data.repeats()
    guessed = [window for window in guessed for _ in range(times)]
    return [people + guessed[number::count] for number in range(count)]


def most_telling(examples: Sequence[Example], scale: int = 1) -> list[Example]:
    """Draw the tagger's share of the data, favouring texts with names that few others have."""
    names = [[e.document.text[s.start : s.end] for s in e.spans] for e in examples]
    hashes = np.array([hash(name) for of_example in names for name in of_example], np.int64)
    _, kinds, uses = np.unique(hashes, return_inverse=True, return_counts=True)
    owners = np.repeat(np.arange(len(names)), np.fromiter(map(len, names), np.int64))
    worth = np.bincount(owners, 1 / uses[kinds], len(names)) + 0.2
    rates = worth / np.array([len(example.document) + 4 for example in examples])
    order = np.argsort(np.random.default_rng(0).exponential(size=len(rates)) / rates)
    shuffled = (examples[number] for number in order)
    return first_chunk(shuffled, scale * _TAGGERS_TOKENS, lambda example: len(example.document))


def _windows(example: Example, tokenizer: Any, layer: Layer, trust: float) -> Iterator[Window]:
    document = example.document
    allowed, _ = known_tags([example], [layer])
    targets = (allowed & (allowed.sum(axis=1, keepdims=True) == 1)).astype(np.float32)
    for span in example.spans:  # taken as certain, the tagger's spans cost several F1
        rows = document.within(span.start, span.end) & targets.any(axis=1)
        targets[rows] *= span.score
        targets[rows, tags.OUTSIDE] += 1 - span.score
    going_on = targets.copy()  # for the later pieces of a token
    going_on[:, tags.INSIDES] += targets[:, tags.BEGINS]
    going_on[:, tags.BEGINS] = 0
    for ids, pieces, tokens in _cut(document, tokenizer):
        is_first = np.diff(tokens, prepend=-1) > 0
        rows = np.zeros((len(ids), targets.shape[1]), np.float32)
        rows[pieces] = np.where(is_first[:, None], targets[tokens], _LATER * going_on[tokens])
        yield Window(ids, trust * rows)


def _cut(document: Document, tokenizer: Any) -> Iterator[tuple[list[int], Array, Array]]:
    """Cut a document into windows: each one's ids, the pieces with text, and their tokens."""
    text, starts, ends = as_it_is_read(document)
    runs = (
        range(start, min(start + _WINDOW, stop))
        for first, stop in pairwise(document.sentences.tolist())
        for start in range(first, stop, _WINDOW)
    )
    waiting = [range(group[0][0], group[-1].stop) for group in in_chunks(runs, _WINDOW)][::-1]
    while waiting:
        tokens = waiting.pop()
        begin = starts[tokens[0]]
        tokenized = tokenizer(
            text[begin : ends[tokens[-1]]], return_offsets_mapping=True, truncation=True
        )
        # Some scripts take a piece a letter.
        if tokenized.encodings[0].overflowing and len(tokens) > 1:
            waiting += tokens[len(tokens) // 2 :], tokens[: len(tokens) // 2]
            continue
        piece_starts, piece_ends = begin + np.array(tokenized.offset_mapping).T
        owners = np.searchsorted(ends[:-1], piece_starts, side="right")
        pieces = np.flatnonzero(piece_ends > np.maximum(piece_starts, starts[owners]))
        yield tokenized.input_ids, pieces, owners[pieces]


def readable(text: str) -> str:
    """Replace half of an emoji, which JSON can hold, with a question mark."""
    return text.encode("utf-8", "replace").decode()


def _example(record: Json, segmenter: Segmenter) -> Example:
    """An exported line as an example, with the tagger's spans where people's are partial."""
    likely = (span for span in record["spans"] if not span.get(FOR_RECALL))
    entries = (*likely, *record.get("filled", ()))
    spans = [Span(s["start"], s["end"], s["label"], s.get("score", 1.0)) for s in entries]
    return Example(Document.from_text(record["text"], segmenter), Labels(spans))


def _unread(record: Json, segmenter: Segmenter) -> list[Example]:
    """A text that the tagger labelled, or its ranges between the passages that people did."""
    example = _example(record, segmenter)
    if not record.get("read_ranges"):
        return [example]
    edges = [0, *chain.from_iterable(record["read_ranges"]), len(record["text"])]
    return [example_within(example, *gap) for gap in zip(edges[::2], edges[1::2], strict=True)]


def _lines(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from filter(bytes.strip, file)


def records_in(path: Path) -> Iterator[Json]:
    for number, line in enumerate(_lines(path), 1):
        try:
            yield json.loads(line)
        except ValueError:
            raise NextspanError(f"{path}: line {number} is damaged. Export again.") from None
