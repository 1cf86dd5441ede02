"""An export's tagger with its encoder, which reads plain texts and keeps no cache."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from nextspan.core import Document, in_chunks
from nextspan.core.patterns import TooSlowError
from nextspan.encoders import Vectors
from nextspan.inference.thresholds import Thresholds
from nextspan.models import Batch
from nextspan.models.export import own_folder, read_tagger
from nextspan.models.thresholds import Words

_CHUNK_TOKENS = 10_000


class LoadedTagger:
    def __init__(self, folder: Path):
        self._folder = own_folder(folder)
        self.tagger = read_tagger(folder)

    @cached_property
    def thresholds(self) -> Thresholds:
        return Thresholds.read(self._folder)

    def words(self, texts: Iterable[str]) -> Iterator[Words]:
        """Tag texts, and yield a batch of them at a time."""
        for documents in in_chunks(self.documents(texts), _CHUNK_TOKENS):
            words = Words.by(self.tagger, self.batch(documents))
            # A project goes on without such a pattern, but here its spans would be lost unseen.
            for pattern in self.tagger.slow_patterns:
                raise TooSlowError(pattern)
            yield words

    def documents(self, texts: Iterable[str]) -> list[Document]:
        listed = [] if isinstance(texts, str) else list(texts)
        if isinstance(texts, str) or not all(isinstance(text, str) for text in listed):
            raise TypeError('`texts` should be a list of strings, such as ["Anna met Bob."].')
        return [Document.from_text(text, self.tagger.spec.segmenter) for text in listed]

    def batch(self, documents: list[Document]) -> Batch:
        encoding = self.tagger.spec.encoding
        chunks = list(in_chunks(filter(len, documents), _CHUNK_TOKENS))
        if not encoding or not chunks:
            return Batch.of(documents)
        matrix = np.concatenate([encoding.load().encode(chunk) for chunk in chunks])
        return Batch.of(documents, Vectors.of(matrix))
