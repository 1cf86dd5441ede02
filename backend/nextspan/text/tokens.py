"""Text to tokens, as ranges of code points."""

import regex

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


def token_ranges(text: str) -> list[tuple[int, int]]:
    """Split at spaces, punctuation and hyphens. Each sign or emoji is a token of its own."""
    return [match.span() for match in _TOKEN.finditer(text)]
