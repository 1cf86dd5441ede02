"""Beyond 60 labels, where tags share most of their weights."""

import pytest

from nextspan.models.crf.sharing import VERY_MANY_LABELS
from tests.support.datasets import example, round_of, tagged

LABELS = [f"Kind{n}" for n in range(VERY_MANY_LABELS + 5)]


@pytest.mark.slow
@pytest.mark.parametrize("tagger", ["quick", "lexical"])
def test_each_name_gets_its_own_label(cache_dir, tagger):
    names = {f"{chr(65 + n % 26)}{chr(97 + n // 26)}ra Bay": each for n, each in enumerate(LABELS)}
    labelled = [
        example(text.format(name), (name, label))
        for name, label in names.items()
        for text in ("They sailed to {} in May.", "The mayor of {} said no.")
    ]
    learned = round_of(labelled, [], cache_dir, LABELS, tagger=tagger).tagger
    found = tagged(learned, cache_dir, *(f"They sailed to {name} again." for name in names))
    assert sum(own == [each] for own, each in zip(found, names.items(), strict=True)) > 60
