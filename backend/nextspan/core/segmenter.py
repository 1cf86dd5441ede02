"""Splitting a text into tokens and sentences."""

from collections.abc import Iterator, Sequence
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
_FULL_STOP = regex.compile(r"\p{Sentence_Terminal}\W*(\s|$)")
_CLOSED = regex.compile(r":\s|[:\p{Sentence_Terminal}]\W*$")  # a field, or a whole sentence
_WRAPPED_WIDTH = 45  # a shorter line was mostly ended on purpose: it is a heading or a field
_WORDS_IN_A_LINE = 4  # at least, in a narrow column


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
    lines = [*_LINE.finditer(text)]
    in_a_column = _wrapped_in_a_column([line[0].strip() for line in lines])
    for number, (above, line) in enumerate(pairwise(lines)):
        before = above[0].strip()
        content = line[0].strip()
        wraps = len(before) >= _WRAPPED_WIDTH or (bool(before) and content[:1].islower())
        wraps = wraps or number in in_a_column
        if content and (not wraps or _ITEM.match(line[0].lstrip())):
            yield line.start()


def _wrapped_in_a_column(lines: Sequence[str]) -> set[int]:
    """The numbers of the short lines that only wrap a sentence, as in a narrow column.

    Such a line is running text, the next word would not have fitted on it, and its sentence has
    an end further down. A heading or a list of names lacks one of these.
    """
    wrapped = set[int]()
    for number in reversed(range(len(lines) - 1)):
        line = lines[number]
        below = lines[number + 1]
        if not below or len(line) >= _WRAPPED_WIDTH:
            continue
        words = line.split()
        is_running_text = len(words) >= _WORDS_IN_A_LINE and not all(w[0].isupper() for w in words)
        is_full = len(line) + 1 + len(below.split()[0]) > len(below)
        has_an_end = number + 1 in wrapped or _FULL_STOP.search(below)
        if is_running_text and is_full and has_an_end and not _CLOSED.search(line):
            wrapped.add(number)
    return wrapped
