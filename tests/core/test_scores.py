import numpy as np
import pytest
from seqeval.metrics import classification_report

from nextspan.core import Document
from nextspan.core.scores import counts_by_label, overall
from nextspan.formats.schemes import meanings, spans_of


def test_scores_agree_with_seqeval():
    rng, tags = np.random.default_rng(0), ["O", "O", "B-A", "I-A", "B-B", "I-B"]
    gold = rng.choice(tags, (200, 9))
    guess = np.where(rng.random(gold.shape) < 0.2, rng.choice(tags, gold.shape), gold)
    words, meaning = Document.from_words(["w"] * 9), meanings(tags)
    spans = ([spans_of(words, row, meaning) for row in side.tolist()] for side in (gold, guess))
    counts = counts_by_label(*spans)
    theirs = classification_report(gold.tolist(), guess.tolist(), output_dict=True)
    for name, ours in (counts | {"micro avg": overall(counts)}).items():
        expected = [100 * theirs[name][score] for score in ("precision", "recall", "f1-score")]
        assert [ours.precision, ours.recall, ours.f1] == pytest.approx(expected)
