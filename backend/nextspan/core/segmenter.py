"""Splitting a text into tokens and sentences."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import regex
import sentencex

from nextspan.core.languages import ENGLISH

# Scripts written without spaces: each character, with its marks, is a token.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_LETTER = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]]"
# Soft hyphens, joiners and direction marks (Cf) are kept inside a word, and dropped around it.
_INSIDE = r"[\p{Cf}--\u200b]"
_WORD = rf"{_LETTER}(?:{_INSIDE}*+[{_LETTER}\p{{M}}])*+"
_FLAG = r"\p{Regional_Indicator}{2}"
_MARKS = r"[\p{M}\p{Emoji_Modifier}\U000e0020-\U000e007f]*+"
_SIGN = rf"[^\s\p{{Cc}}\p{{Cf}}]{_MARKS}(?:\u200d\p{{Extended_Pictographic}}{_MARKS})*+"
_TOKEN = regex.compile(f"{_WORD}|{_FLAG}|{_SIGN}", regex.VERSION1)

_LINE = regex.compile(r"[^\n\r\f\v\u2028\u2029]*(?:\r\n|[\n\r\f\v\u2028\u2029]|\Z)")
_ITEM = regex.compile(r"\s*(?:[-*•‣◦–#>]+|\(?\w{1,2}[.)])\s|.*[|\t]")
_SURROGATE = regex.compile(r"\p{Cs}")
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_WRAPPED_WIDTH = 45  # a shorter line was ended on purpose: it is a heading or a field


@dataclass(frozen=True)
class Segmenter:
    """A tokenizer and a sentence splitter. A tagger is saved with the one that it learned on."""

    language: str = ENGLISH  # whose abbreviations end no sentence

    def token_ranges(self, text: str) -> list[tuple[int, int]]:
        """Split at spaces, punctuation and hyphens. Each sign or emoji is a token of its own."""
        return [match.span() for match in _TOKEN.finditer(text)]

    def sentence_starts(self, text: str) -> list[int]:
        """The character offsets at which a sentence begins, in order."""
        text = _SURROGATE.sub("?", text)  # half of an emoji, which JSON can hold and UTF-8 cannot
        return [
            start + sentence["start_index"]
            for start, end in pairwise([*_block_starts(text), len(text)])
            for sentence in sentencex.get_sentence_boundaries(self.language, text[start:end])
        ]


DEFAULT_SEGMENTER = Segmenter()


def count_unspaced(text: str) -> int:
    """How many of a text's tokens are characters of a script that is written without spaces."""
    return len(_UNSPACED.findall(text))


def _block_starts(text: str) -> Iterator[int]:
    """The offsets of the lines that begin a sentence, and do not just wrap a paragraph."""
    yield 0
    for above, line in pairwise(_LINE.finditer(text)):
        before, content = above[0].strip(), line[0].strip()
        wraps = len(before) >= _WRAPPED_WIDTH or (bool(before) and content[:1].islower())
        if content and (not wraps or _ITEM.match(line[0].lstrip())):
            yield line.start()
