"""A task's text with its tokens and sentences."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from nextspan.core.arrays import Array, offsets_of
from nextspan.core.segmenter import DEFAULT_SEGMENTER, Segmenter

# A task's several texts, such as a title and a body, are joined as the parts of one.
PART_MARK = "\f"
NEW_PART = f"\n{PART_MARK}\n"


class Item(NamedTuple):
    """What is ranked, served and labelled: a range of a document, by default all of it.

    Its id never changes. A whole task's is the task's own, and a passage's is above every task's.
    """

    id: int
    document: int  # the id of the user's task that holds its text
    start: int
    end: int

    @property
    def offsets(self) -> tuple[int, int]:
        return self.start, self.end


@dataclass(frozen=True, eq=False)
class Document:
    text: str
    starts: Array  # by token, in code points
    ends: Array
    sentences: Array  # token offsets; no sentence is empty
    pos: Sequence[str] | None = None  # parts of speech, where a corpus has them
    segmenter: Segmenter | None = None  # none if a corpus gave the tokens
    parent: "Document | None" = None  # of a passage: the document in which the encoder reads it
    first_token: int = 0  # in the parent

    @classmethod
    def from_text(cls, text: str, segmenter: Segmenter = DEFAULT_SEGMENTER) -> "Document":
        starts, ends = np.array(segmenter.token_ranges(text), np.int32).reshape(-1, 2).T
        firsts = np.searchsorted(starts, segmenter.sentence_starts(text))
        return cls(text, starts, ends, np.unique([0, *firsts, len(starts)]), None, segmenter)

    @classmethod
    def from_words(cls, words: Sequence[str], pos: Sequence[str] | None = None) -> "Document":
        """Make a one-sentence document from words that are tokenised already."""
        edges = offsets_of(len(word) + 1 for word in words).astype(np.int32)
        return cls(" ".join(words), edges[:-1], edges[1:] - 1, np.unique([0, len(words)]), pos)

    def segmented(self, segmenter: Segmenter) -> "Document":
        """This text as another segmenter splits it. Tokens that a corpus gave stay."""
        is_same = self.segmenter in (None, segmenter)
        return self if is_same else Document.from_text(self.text, segmenter)

    def passage(self, start: int, end: int) -> "Document":
        """A range of this text as a document of its own, which keeps its tokens and sentences."""
        first = int(self.starts.searchsorted(start))
        stop = max(int(self.ends.searchsorted(end, "right")), first)
        starts = self.starts[first:stop] - start
        ends = self.ends[first:stop] - start
        sentences = np.unique(self.sentences.clip(first, stop)) - first
        text = self.text[start:end]
        pos = self.pos and self.pos[first:stop]
        return Document(text, starts, ends, sentences, pos, self.segmenter, self, first)

    @property
    def whole(self) -> "Document":
        """What the encoder reads: a passage's parent, or else this document."""
        return self if self.parent is None else self.parent

    def __len__(self) -> int:
        return len(self.starts)

    def within(self, start: int, end: int) -> Array:
        """A mask of the tokens that have a character in this range."""
        return (self.ends > start) & (self.starts < end)

    def in_parts(self, parts: Sequence[int]) -> Array:
        """A mask of the tokens in these parts. A text of only one part counts as any of them."""
        if self.parent is not None:
            return self.parent.in_parts(parts)[self.first_token : self.first_token + len(self)]
        edges = offsets_of(len(part) + len(NEW_PART) for part in self.text.split(NEW_PART))[1:]
        return np.isin(edges.searchsorted(self.starts, "right"), parts) | (len(edges) == 1)

    @cached_property
    def words(self) -> list[str]:
        edges = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [sys.intern(self.text[start:end]) for start, end in edges]

    @cached_property
    def key(self) -> str:
        """The cache's key: a hash of the words, and of how they were segmented."""
        name = blake2b(" ".join(self.words).encode("utf-8", "surrogatepass"), digest_size=12)
        name.update((self.ends - self.starts).astype(np.int32).tobytes())
        name.update((self.starts[1:] > self.ends[:-1]).tobytes())
        name.update(self.sentences.astype(np.int32).tobytes())
        return name.hexdigest()

    @cached_property
    def number(self) -> int:
        return int(self.key[:15], 16)


def wholes(documents: Iterable[Document]) -> list[Document]:
    """The documents that the encoder reads for these, each once."""
    return [*dict.fromkeys(document.whole for document in documents)]


@lru_cache(maxsize=4)
def remembered_document(text: str, segmenter: Segmenter) -> Document:
    """A long text's document, for work that comes back to it step by step."""
    return Document.from_text(text, segmenter)
