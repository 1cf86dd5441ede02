"""Detecting a collapse: a new tagger that drops the spans which a sound one was sure of."""

from dataclasses import replace
from typing import NamedTuple

from nextspan.models import Batch, Tagger

FEWEST_LEARNED = 20  # tasks; a tagger from fewer is too weak to hold another against
COMPARED_TOKENS = 5000
_SURE = 0.9
_FEWEST_SURE = 20
# Shares of the sure spans that are still found.
_COLLAPSED = 0.5
_INTACT = 0.85
_GROWN = 1.25


class Comparison(NamedTuple):
    sure: int  # spans of the sound tagger
    kept: int  # those of them that the new one finds
    finds_fewer: bool

    @property
    def collapsed(self) -> bool:
        return self.sure >= _FEWEST_SURE and self.kept < _COLLAPSED * self.sure

    def is_sound(self, growth: float) -> bool:
        """Whether the new tagger, with `growth` times the labels, is the next to compare with.

        One that finds fewer spans must wait, or bad labels that come one by one would go unseen.
        """
        if self.sure < _FEWEST_SURE or not self.finds_fewer:
            return not self.collapsed
        return growth >= _GROWN and self.kept >= _INTACT * self.sure


def compare(sound: Tagger, new: Tagger, texts: Batch) -> Comparison:
    before, after = (_on_whole_tokens(tagger, texts) for tagger in (sound, new))
    sure = {span for span, score in before.items() if score >= _SURE}
    return Comparison(len(sure), len(sure & after.keys()), len(after) < len(before))


def _on_whole_tokens(tagger: Tagger, texts: Batch) -> dict[object, float]:
    """Each span's score. Learning to leave out a suffix is no collapse."""
    crfs = [replace(crf, boundaries=None) for crf in tagger.alone.crfs]
    tagged = enumerate(replace(tagger.alone, crfs=crfs).tag(texts))
    return {(task, *span.key): span.score for task, spans in tagged for span in spans}
