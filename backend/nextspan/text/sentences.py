"""Where sentences begin, in running text and in text laid out in lines."""

from collections.abc import Iterator
from itertools import pairwise

import regex
import sentencex

_LINE = regex.compile(r"[^\n\r\f\v\u2028\u2029]*(?:\r\n|[\n\r\f\v\u2028\u2029]|\Z)")
_ITEM = regex.compile(r"\s*(?:[-*•‣◦–#>]+|\(?\w{1,2}[.)])\s|.*[|\t]")
_SURROGATE = regex.compile(r"\p{Cs}")
_WRAPPED_WIDTH = 45  # a shorter line was ended on purpose: it is a heading or a field


def sentence_starts(text: str) -> list[int]:
    """The character offsets at which a sentence begins, in order."""
    text = _SURROGATE.sub("?", text)  # half of an emoji, which JSON can hold and UTF-8 cannot
    return [
        start + sentence["start_index"]
        for start, end in pairwise([*_block_starts(text), len(text)])
        for sentence in sentencex.get_sentence_boundaries("en", text[start:end])
    ]


def _block_starts(text: str) -> Iterator[int]:
    """A line break ends a sentence, unless it only wraps a paragraph."""
    yield 0
    for above, line in pairwise(_LINE.finditer(text)):
        before, content = above[0].strip(), line[0].strip()
        wraps = len(before) >= _WRAPPED_WIDTH or (bool(before) and content[:1].islower())
        if content and (not wraps or _ITEM.match(line[0].lstrip())):
            yield line.start()
