"""Names as vectors of their words and character trigrams, and the abbreviations in a text."""

import re
import unicodedata
import zlib
from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import regex
from scipy import sparse

from nextspan.core import Array, Span

DIMENSIONS = 2**20  # hashed
_NUMBER = 3  # what a number counts: it is short, and yet "type 2" is not "type 1"
# Signs at a word's end tell names apart: C and C++, or HER2+ and HER2-.
_WORD = regex.compile(r"[\p{L}\p{M}]+|\d+|(?<=\w)(?:[+#*±′]+|-(?![\w(\[]| (?:and|or|to) ))")
_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")
_NUMERALS = {numeral: str(number) for number, numeral in enumerate(_ROMAN, 1)}
_PLURAL = re.compile(r"(?:(?<=..x)|(?<=.s[sh]))es$|(?<=..[^sui])s$")
_BRACKETED = re.compile(r"\(\s*([^\W_][\w\-/.]{1,10}(?: \w{1,3})?)\s*[);,]")


def normalised(name: str) -> str:
    """A name's words in lower case, with Roman numerals as numbers, and no plural's s."""
    words = (
        _NUMERALS.get(word, word)
        for word in _WORD.findall(unicodedata.normalize("NFKC", name).casefold().replace("−", "-"))
    )
    return " ".join(_PLURAL.sub("", word) for word in words)


def counts_of(names: Iterable[str]) -> sparse.csr_matrix:
    """Normalised names x `DIMENSIONS`: how often each has a word or a trigram."""
    columns = array("i")
    offsets = array("q", [0])
    for name in names:
        for word in name.split():
            columns.extend(_columns_of(word))
        offsets.append(len(columns))
    parts = np.ones(len(columns), np.float32), np.array(columns, np.int32), np.array(offsets)
    matrix = sparse.csr_matrix(parts, shape=(len(offsets) - 1, DIMENSIONS))
    matrix.sum_duplicates()
    return matrix


def idf_of(counts: sparse.csr_matrix) -> Array:
    """Each column's inverse document frequency."""
    uses = np.bincount(counts.indices, minlength=DIMENSIONS)
    return (np.log((counts.shape[0] + 1) / (uses + 1)) + 1).astype(np.float32)


def unit_vectors(counts: sparse.csr_matrix, idf: Array | None) -> sparse.csr_matrix:
    """Weigh counts as in TF-IDF, so that a product of two rows is their cosine."""
    data = counts.data if idf is None else counts.data * idf[counts.indices]
    lengths = np.diff(counts.indptr)
    squares = np.add.reduceat(np.append(data * data, np.float32(0)), counts.indptr[:-1])
    data = data / np.repeat(np.sqrt(squares), lengths)
    return sparse.csr_matrix((data, counts.indices, counts.indptr), shape=counts.shape)


def spelt_out(text: str, spans: Sequence[Span], whole: str) -> list[str]:
    """Each span's normalised name, with the abbreviations that the document defines replaced.

    `whole` is the document of which the text may be a passage.
    """
    long_forms = dict(_defined_in(whole))
    by_end = {span.end: span for span in spans}
    # Two spans tell more than their letters do: "myotonic dystrophy (DM)".
    for span in reversed(spans):
        match = _BRACKETED.match(text, max(span.start - 1, 0))
        if match and _is_short(match[1]):
            before = by_end.get(match.start()) or by_end.get(match.start() - 1)
            if before and before.end - before.start > len(match[1]):
                long_forms[match[1]] = text[before.start : before.end]
    names = []
    for name in (text[span.start : span.end] for span in spans):
        for short, long in long_forms.items():
            if short in name and long not in name:
                name = long.join(re.split(rf"(?<!\w){re.escape(short)}(?!\w)", name))
        names.append(normalised(name))
    return names


@lru_cache(maxsize=256)
def _defined_in(text: str) -> dict[str, str]:
    """Abbreviations in brackets, with the words before them, as by Schwartz and Hearst (2003)."""
    definitions: dict[str, str] = {}
    for match in _BRACKETED.finditer(text):
        short = match[1]
        if _is_short(short):
            words = text[max(match.start() - 200, 0) : match.start()].split()
            long = _long_form(short, " ".join(words[-min(len(short) + 5, 2 * len(short)) :]))
            if len(long) > len(short):
                definitions.setdefault(short, long)
    return definitions


def _is_short(word: str) -> bool:
    return word != word.lower()


def _long_form(short: str, before: str) -> str:
    """The shortest end of a text that has the letters in order, the first beginning a word."""
    letters = [letter.lower() for letter in short if letter.isalnum()]
    place = len(before)
    for number in reversed(range(len(letters))):
        fitting = (
            n
            for n in reversed(range(place))
            if before[n].lower() == letters[number] and (number or not before[n - 1 : n].isalnum())
        )
        place = next(fitting, -1)
        if place < 0:
            return ""
    return before[place:]


@lru_cache(maxsize=200_000)
def _columns_of(word: str) -> "array[int]":
    whole = [f"#{word}"] * (_NUMBER if word.isdecimal() else 1)
    grams = (*whole, *(f" {word} "[n : n + 3] for n in range(len(word))))
    return array("i", (zlib.crc32(gram.encode("utf-8", "replace")) % DIMENSIONS for gram in grams))
