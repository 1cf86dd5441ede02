"""A document's full sentences, from which passages and long spans are both made.

The segmenter's sentences suit the encoder and the CRF. But it ends one at a page break or after
"St.", and it takes a whole numbered paragraph for one. A full sentence has neither fault.
"""

import re
from weakref import WeakKeyDictionary

import numpy as np

from nextspan.core.arrays import Array
from nextspan.core.document import PART_MARK, Document

# A full stop after a word that is too long for an abbreviation, or after a bracket or a quote.
_FULL_STOP = re.compile(r"""(?:[^\W\d_]{5}|\b[a-z]{4}|[)\]"”])\.["”)]?\s+(?=["“(\[]?[A-Z0-9])""")
# What numbers a paragraph: "7.", "12.3", "(b)", "iv)" or a bullet.
_NUMBERING = re.compile(
    r"(?:(?:\(?(?:\d{1,2}|[a-zA-Z]|[ivx]{2,4})\)|\d{1,2}(?:\.\d{1,2})+\.?|(?:\d{1,2}|[A-Za-z])\."
    r"|[-–•▪◦*])\s+)+"
)

_known: WeakKeyDictionary[Document, Array] = WeakKeyDictionary()


def full_sentences(document: Document) -> Array:
    """The token offsets of a document's full sentences. A passage has its document's, cut to it."""
    if document not in _known:
        if document.parent is None:
            _known[document] = _of_a_whole(document)
        else:
            edges = full_sentences(document.parent) - document.first_token
            _known[document] = np.unique(edges.clip(0, len(document)))
    return _known[document]


def after_numbering(document: Document, first: int, stop: int) -> int:
    """The first token of a run that is not part of its paragraph's number."""
    numbering = _NUMBERING.match(document.text, document.starts[first], document.ends[stop - 1])
    return int(document.starts.searchsorted(numbering.end())) if numbering else first


def has_a_full_stop(document: Document, stop: int) -> bool:
    """Whether the text before a token ends as a sentence does, and not as an entry of a list."""
    ending = document.text[max(document.ends[stop - 1] - 3, 0) : document.ends[stop - 1]]
    return ending.rstrip("\"”')]").endswith((".", "!", "?", "。"))


def _of_a_whole(document: Document) -> Array:
    sure = [token for token in document.sentences[1:-1].tolist() if _ends_before(document, token)]
    missed = document.starts.searchsorted([m.end() for m in _FULL_STOP.finditer(document.text)])
    return np.unique([0, *sure, *missed, len(document)]).astype(np.int64)


def _ends_before(document: Document, token: int) -> bool:
    """Whether a sentence surely ends there. After "St." or before "coli", a name may go on."""
    words = document.words
    last = words[token - 1]
    gap = document.text[document.ends[token - 1] : document.starts[token]]
    if PART_MARK in gap:
        return True
    if "\n" in gap:
        is_unfinished = last == "," or (last.isalpha() and last.islower())
        goes_on = words[token] == "(" or (words[token].isalpha() and words[token].islower())
        return not (is_unfinished and goes_on)
    if last != ".":
        return True
    before = words[max(token - 2, 0)]
    return not (words[token].islower() or (len(before) <= 3 and before.istitle()))
