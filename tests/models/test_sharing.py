import numpy as np

from nextspan.core import tags
from nextspan.models.crf.sharing import VERY_MANY_LABELS, sharing


def test_the_short_cut_for_very_many_labels_gives_what_the_whole_product_does():
    quick = sharing(tags.count(VERY_MANY_LABELS + 1), 0.5)
    plain = quick._replace(of_one_label=0)
    rng = np.random.default_rng(0)
    votes, by_emission = (rng.random((7, size), np.float32) for size in quick.mixing.shape)
    sentences = np.array([0, 3, 7])
    outcomes = [
        (
            one.emissions(votes.copy(), votes[0], sentences),
            *one.gradient(by_emission, sentences),
            one.by_tag(votes),
            one.by_tag(votes[0]),
        )
        for one in (quick, plain)
    ]
    assert quick.of_one_label
    for ours, theirs in zip(*outcomes, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)
