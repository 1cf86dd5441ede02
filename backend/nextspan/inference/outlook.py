"""What to expect of a tagger on new texts: its errors, unless they are unlike the project's."""

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import regex

from nextspan.core import Array, files, first_chunk
from nextspan.core.segmenter import UNSPACED
from nextspan.evaluation.calibration import OF_SPANS
from nextspan.evaluation.held_out import CELLS, cells_in
from nextspan.models.thresholds import Words

_NAME = "outlook.json"
_WORD = regex.compile(rf"[{UNSPACED}]|[\p{{L}}--[{UNSPACED}]]+", regex.VERSION1)
_SAMPLE = 1_000_000  # characters of the project's texts
_OF_A_TEXT = 10_000  # characters that are read, so that a few long texts do not decide
_FEWEST_TEXTS = 10  # of the project
_FEWEST_WORDS = 200  # in new texts
# Texts are unlike the project's if the odds that a word is unfamiliar are so many times as high.
_UNLIKE = 2
_AUDIT = "`nextspan audit --tagged` measures it."


@dataclass(frozen=True)
class Outlook:
    # The low, likely and high rates of errors, each by cell. None while too few labels tell.
    rates: list[list[float]] | None = None
    familiar: list[int] = field(default_factory=list)  # hashes of the words that two texts have
    usual_share: float | None = None  # of unfamiliar words, in one more of the project's texts

    @classmethod
    def of(cls, texts: Sequence[str], rates: list[list[float]] | None) -> "Outlook":
        order = np.random.default_rng(0).permutation(len(texts)).tolist()
        openings = dict.fromkeys(first_chunk((texts[n][:_OF_A_TEXT] for n in order), _SAMPLE))
        by_text = [Counter(_words_in(text)) for text in openings]
        texts_with = Counter(word for words in by_text for word in words)
        total = sum(words.total() for words in by_text)
        if len(by_text) < _FEWEST_TEXTS or not total:
            return cls(rates)
        # Each text is compared with the others, as a new one will be with all.
        unfamiliar = sum(
            uses for words in by_text for word, uses in words.items() if texts_with[word] < 3
        )
        familiar = sorted(_hash(word) for word, count in texts_with.items() if count > 1)
        return cls(rates, familiar, unfamiliar / total)

    @classmethod
    def read(cls, folder: Path) -> "Outlook":
        return cls(**files.read_disposable(folder / _NAME))

    def write(self, folder: Path) -> None:
        files.write_json(folder / _NAME, asdict(self))

    def count_words(self, texts: Iterable[str]) -> Counter[str]:
        """What `warning` needs to know of some texts."""
        words = Counter(_words_in("\n".join(text[:_OF_A_TEXT] for text in texts)))
        unfamiliar = sum(uses for word, uses in words.items() if _hash(word) not in self._familiar)
        return Counter(words=words.total(), unfamiliar=unfamiliar)

    def warning(self, counts: Counter[str]) -> str | None:
        """Why no figure holds for the texts that were counted, if they are unlike the project's."""
        if self.usual_share is None or counts["words"] < _FEWEST_WORDS:
            return None
        share = counts["unfamiliar"] / counts["words"]
        # A few texts may be unusual by chance.
        least = share - 1 / counts["words"] ** 0.5
        usual = max(self.usual_share, 0.01)
        if least * (1 - usual) <= _UNLIKE * usual * (1 - least):
            return None
        return (
            f"These texts are unlike those that the tagger learned from: {share:.0%} of their "
            f"words are unfamiliar, names aside, against {self.usual_share:.0%} in the project. So "
            f"its figures do not hold for them, and it may be far worse. {_AUDIT}"
        )

    def errors(self, counts: Counter[str]) -> Array | None:
        """The low, likely and high numbers of wrong and missed spans in what was counted."""
        return None if self.rates is None else np.array(self.rates) @ _places(counts)

    def expectation(self, counts: Counter[str]) -> str:
        """The errors to expect, in words."""
        spans = f"The tagger gave {int(_places(counts) @ OF_SPANS):,} spans."
        errors = self.errors(counts)
        if errors is None:
            return f"{spans} Its export cannot tell how many errors to expect. {_AUDIT}"
        luck = 2.5 * np.sqrt(errors + 1) * [-1, 0, 1]  # of these very texts
        low, likely, high = (_rounded(max(number, 0)) for number in errors + luck)
        return (
            f"{spans} Expect about {likely} errors ({low} to {high}), counting both wrong spans "
            f"and missed ones. {_AUDIT}"
        )

    def scaled(self, factors: Array) -> "Outlook":
        """The outlook with the low, likely and high rates each multiplied by a factor."""
        return replace(self, rates=self.rates and (factors[:, None] * self.rates).tolist())

    @cached_property
    def _familiar(self) -> frozenset[int]:
        return frozenset(self.familiar)


def count_cells(words: Words) -> Counter[str]:
    """What `Outlook.errors` needs to know of a tagged batch."""
    places = np.bincount(cells_in(words.batch, words.decodings), minlength=CELLS)
    return Counter({f"cell {cell}": int(places[cell]) for cell in np.flatnonzero(places)})


def _places(counts: Counter[str]) -> Array:
    return np.array([counts[f"cell {cell}"] for cell in range(CELLS)])


def _words_in(text: str) -> list[str]:
    """The words that have no capital. Names are left out, since all new texts have new ones."""
    return [word for word in _WORD.findall(text) if word == word.lower()]


def _hash(word: str) -> int:
    return zlib.crc32(word.encode())


def _rounded(number: float) -> str:
    """A count with two significant digits."""
    return f"{round(float(f'{number:.2g}')):,}"
