"""An export's tagger with its encoder, which reads plain texts and keeps no cache."""

import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from nextspan.core import RELATIONS, Document, Json, Labels, NextspanError, Span, in_chunks
from nextspan.core.document import PART_MARK
from nextspan.core.passages.joining import shifted_facts, shifted_spans
from nextspan.core.patterns import TooSlowError
from nextspan.formats.facts import labels_as_json, mark_for_recall
from nextspan.inference.outlook import Outlook
from nextspan.inference.thresholds import Thresholds, in_words, shortfall
from nextspan.models import Batch
from nextspan.models.export import own_folder, read_tagger
from nextspan.models.student.hand_over import FastReader
from nextspan.models.thresholds import Words, added_spans

log = logging.getLogger(__name__)

_CHUNK_TOKENS = 10_000
_FAST_CHUNK_TOKENS = 60_000  # of which the encoder reads only a part
_LONGEST = 250_000  # characters that are tagged as one text, which bounds the memory
# Where a longer text is best cut: at a paragraph, a sentence, a line, or a word.
_BREAKS = [re.compile(rf"(?s).*{sign}") for sign in (r"\n\s*\n", r"[.!?。]\s+", r"\n", r"\s")]

Observer = Callable[[Words], object]  # is shown each batch that is tagged


class Tagged(NamedTuple):
    labels: Labels
    uncertain: list[Span]  # as `Words.uncertain` gives them


class LoadedTagger:
    """It pickles as its folder's name, and a process that unpickles it often loads it once."""

    def __init__(self, folder: Path):
        self.folder = own_folder(folder).absolute()
        self.tagger = read_tagger(folder)
        self.fast = FastReader.load(self.folder, self.tagger)
        self.version = version_of(self.folder)
        self.thresholds = Thresholds.read(self.folder)
        self.outlook = Outlook.read(self.folder)
        self._by_target: dict[float, float] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return shared, (self.folder, self.version)

    @property
    def has_relations(self) -> bool:
        return any(fact_type.name == RELATIONS for fact_type in self.tagger.facts.types)

    def lines(
        self, texts: Iterable[str], threshold: float = math.inf, observe: Observer | None = None
    ) -> list[Json]:
        """For each text, its `spans` and `relations`. Words from a threshold on are added."""
        listed = _checked(texts)
        lines: list[Json] = []
        for text, tagged in zip(listed, self.tagged(listed, threshold, observe), strict=True):
            added = added_spans(text, tagged.uncertain, threshold)
            line = labels_as_json(tagged.labels.with_added(added), self.tagger.facts.types)
            mark_for_recall(line, added)
            lines.append({"spans": [], "relations": []} | line)
        return lines

    def tagged(
        self, texts: Sequence[str], threshold: float, observe: Observer | None = None
    ) -> Iterator[Tagged]:
        """Each text's labels, and its other words that are likelier than a threshold."""
        edges = list(map(self._edges_of_parts, texts))
        parts = (
            self.document(text[start:end])
            for text, of_text in zip(texts, edges, strict=True)
            for start, end in pairwise(of_text)
        )
        by_part = self._tagged(parts, threshold, observe)
        for of_text in edges:
            whole = next(by_part)
            for start in of_text[1:-1]:
                whole = _joined(whole, next(by_part), start)
            yield whole

    def load_encoder(self) -> None:
        """Load now what the first text would wait for."""
        if encoding := self.tagger.spec.encoding:
            encoding.load()
        self.lines(["A first text."])

    def threshold(self, target: float | None) -> float:
        """The threshold for a target recall. What it reaches is logged, once."""
        if target is None:
            return math.inf
        if target not in self._by_target:
            self._by_target[target] = self.thresholds.for_target(target)
            estimate = self.thresholds.estimate
            recall = estimate.for_target(target) if estimate else None
            reached = f"In texts like the project's, {in_words(recall)}." if recall else None
            if recall and recall.low >= target:
                log.info("%s", reached)
            else:
                log.warning("%s", " ".join(filter(None, [shortfall(estimate, target), reached])))
        return self._by_target[target]

    def document(self, text: str) -> Document:
        return Document.from_text(text, self.tagger.spec.segmenter)

    def documents(self, texts: Iterable[str]) -> list[Document]:
        return list(map(self.document, _checked(texts)))

    def batch(self, documents: list[Document]) -> Batch:
        if self.fast:
            return self.fast.batch(documents)
        encoding = self.tagger.spec.encoding
        if not encoding or not any(map(len, documents)):
            return Batch.of(documents)
        return Batch.of(documents, encoding.vectors(list(filter(len, documents))))

    def _tagged(
        self, documents: Iterable[Document], threshold: float, observe: Observer | None
    ) -> Iterator[Tagged]:
        for some in in_chunks(documents, _FAST_CHUNK_TOKENS if self.fast else _CHUNK_TOKENS):
            words = Words.by(self.tagger, self.batch(some))
            # A project goes on without such a pattern, but here its spans would be lost unseen.
            for pattern in self.tagger.slow_patterns:
                raise TooSlowError(pattern)
            if observe:
                observe(words)
            labels = self.tagger.with_facts(words.batch, words.spans)
            uncertain = words.uncertain(threshold)
            del words  # before the next batch is made
            yield from map(Tagged, labels, uncertain)

    def _edges_of_parts(self, text: str) -> list[int]:
        """The offsets at which a text is cut. One of several fields stays whole."""
        edges = [0]
        has_fields = any(layer.parts for layer in self.tagger.layers) and PART_MARK in text
        while len(text) - edges[-1] > _LONGEST and not has_fields:
            last = edges[-1] + _LONGEST
            breaks = (pattern.match(text, last - _LONGEST // 10, last) for pattern in _BREAKS)
            edges.append(next((found.end() for found in breaks if found), last))
        return [*edges, len(text)]


@lru_cache(maxsize=4)
def shared(folder: Path, version: str) -> LoadedTagger:
    """This process's copy of a tagger that another has loaded."""
    loaded = LoadedTagger(folder)
    if loaded.version != version:
        raise NextspanError(f"The tagger in {folder} has been replaced since it was loaded.")
    return loaded


def version_of(folder: Path) -> str:
    """A tagger's version, which is a hash of its files."""
    digest = blake2b(digest_size=6)
    for path in sorted(own_folder(folder).glob("[!.]*")):
        if path.suffix in (".json", ".npz"):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _joined(before: Tagged, part: Tagged, start: int) -> Tagged:
    """A long text's labels, with those of one more part. The first part gives the choices."""
    facts = shifted_facts((fact for fact in part.labels.facts if not fact.is_choice), start)
    labels = Labels(
        [*before.labels.spans, *shifted_spans(part.labels.spans, start)],
        facts=(*before.labels.facts, *facts),
    )
    return Tagged(labels, before.uncertain + shifted_spans(part.uncertain, start))


def _checked(texts: Iterable[str]) -> list[str]:
    listed = [] if isinstance(texts, str) else list(texts)
    if isinstance(texts, str) or not all(isinstance(text, str) for text in listed):
        raise TypeError('`texts` should be a list of strings, such as ["Anna met Bob."].')
    return listed
