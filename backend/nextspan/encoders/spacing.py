"""A document's text as a transformer is given it."""

import numpy as np
import regex

from nextspan.core import Array, Document

_LONGEST_WORD = 200  # characters that are read of a token
_SURROGATE = regex.compile(r"\p{Cs}")


def as_it_is_read(document: Document) -> tuple[str, Array, Array]:
    """A text with one space for each gap, as encoders read it, and its tokens' starts and ends."""
    gaps = np.append(False, document.starts[1:] > document.ends[:-1])[: len(document)]
    spaced = zip(gaps.tolist(), document.words, strict=True)
    text = "".join(" " * gap + word[:_LONGEST_WORD] for gap, word in spaced)
    sizes = np.minimum(document.ends - document.starts, _LONGEST_WORD)
    ends = np.cumsum(sizes + gaps)
    return _SURROGATE.sub("?", text), ends - sizes, ends
