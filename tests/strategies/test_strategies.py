from dataclasses import replace
from math import log

import numpy as np
import pytest
from rapidfuzz import fuzz
from scipy.stats import gaussian_kde

from nextspan_strategies import STRATEGIES, Pool, rank


def pool_of(lengths, seed=0, **given):
    rng, tokens, count = np.random.default_rng(seed), sum(lengths), len(lengths)
    marginals, best = rng.dirichlet([1, 1, 1], tokens), rng.uniform(0.3, 0.6, count)
    pool = Pool(
        sentences=np.cumsum([0, *lengths]),
        tasks=np.arange(count + 1),
        texts=[f"text {number}" for number in range(count)],
        labelled_lengths=np.array([4, 12]),
        words=np.arange(tokens),
        marginals=marginals,
        best_tags=marginals.argmax(axis=1),
        positive=rng.random(tokens) < 0.5,
        log_best=np.log(best),
        log_second=np.log(best * rng.uniform(0.1, 0.6, count)),
        entropy=rng.random(count),
    )
    return replace(pool, **{name: np.array(value) for name, value in given.items()})


def ranked(name, pool, seed=0, batch=3, **options):
    return rank(
        STRATEGIES[name], pool, np.random.default_rng(seed), batch=batch, **options
    ).tolist()


@pytest.mark.parametrize("name", STRATEGIES)
class TestContract:
    @pytest.mark.parametrize("lengths", [[], [1], [5, 5], [3, 9, 1, 400, 7, 2] * 4])
    def test_the_order_is_whole_and_repeatable(self, name, lengths):
        pool = pool_of(lengths)
        order = ranked(name, pool)
        assert sorted(order) == list(range(len(lengths))) and order == ranked(name, pool)
        assert np.array_equal(pool.marginals, pool_of(lengths).marginals)

    def test_certainty_gives_finite_scores_and_ties_fall_by_seed(self, name):
        sure = {"marginals": [[1.0, 0, 0]] * 40, "best_tags": [0] * 40, "positive": [False] * 40}
        pool = pool_of(
            [2] * 20, **sure, log_best=[0.0] * 20, log_second=[-np.inf] * 20, entropy=[0.0] * 20
        )
        assert np.isfinite(STRATEGIES[name].score(pool)).all()
        assert ranked(name, pool, seed=1) != ranked(name, pool, seed=2)

    def test_higher_means_sooner(self, name):
        pool = pool_of([3, 9, 1, 4, 7, 2])
        scores = STRATEGIES[name].score(pool)
        assert scores[ranked(name, pool, batch=6)[0]] == scores.max()

    def test_only_a_strategy_that_says_so_reads_the_positive_set(self, name):
        pool, strategy = pool_of([3, 9, 4]), STRATEGIES[name]
        same = np.array_equal(
            strategy.score(pool), strategy.score(replace(pool, positive=~pool.positive))
        )
        assert same != strategy.needs_positive_set


@pytest.mark.parametrize(
    ("measure", "unsure", "sure"),
    [
        (
            "TE",
            -(0.5 * log(0.5) + 0.3 * log(0.3) + 0.2 * log(0.2)),
            -(0.9 * log(0.9) + 0.1 * log(0.1)),
        ),
        ("TP", 0.5, 0.1),
        ("AP", 0.7, 0.1),
        ("TM", 0.8, 0.2),
    ],
)
def test_sapcis_figure_2(measure, unsure, sure):
    """Nine tokens, of which the first, fourth and fifth are positive."""
    doubtful = np.isin(np.arange(14), [0, 1, 3])
    pool = pool_of(
        [9, 5],
        marginals=np.where(doubtful[:, None], [0.5, 0.3, 0.2], [0.9, 0.1, 0]),
        best_tags=doubtful.astype(int),
        positive=np.isin(np.arange(14), [0, 3, 4]),
    )
    root, total = gaussian_kde([9, 5, 4, 12])(9)[0] ** 0.5, 3 * unsure + 6 * sure
    expected = {
        f"s{measure}": unsure,
        f"t{measure}": total,
        f"n{measure}": total / 9,
        f"tp{measure}": 2 * unsure + sure,
        f"dp{measure}": root * (2 * unsure + sure),
        "LSS": 9,
        "PAS": 3 * root,
    }
    assert {name: STRATEGIES[name].score(pool)[0] for name in expected} == pytest.approx(expected)


def test_sequence_measures_take_a_tasks_sentences_as_one_sequence():
    logs = {"log_best": np.log([0.5, 0.8, 0.6]), "log_second": np.log([0.1, 0.2, 0.3])}
    pool = pool_of([2, 3, 4], **logs, entropy=[1, 0.5, 0.9], tasks=[0, 2, 3])
    expected = {
        "least-confidence": [-log(0.4), -log(0.6)],
        "margin": [0.1 - 0.4, 0.3 - 0.6],
        "ratio": [0.25, 0.5],
        "entropy": [1.5, 0.9],
        "MNLP": [-log(0.4) / 5, -log(0.6) / 4],
    }
    for name, scores in expected.items():
        assert STRATEGIES[name].score(pool) == pytest.approx(scores)


def test_hybrid_takes_the_ten_least_alike_of_the_thirty_least_confident():
    rng, words = np.random.default_rng(0), ["Anna", "ANNA", "met", "Bob", "in", "Oslo", "rain", "x"]
    texts = [" ".join(rng.choice(words, 6)) for _ in range(50)]
    pool = replace(pool_of([6] * 50), texts=texts)
    thirty = np.argsort(pool.log_best)[:30].tolist()

    def likeness(task):
        return sum(fuzz.WRatio(texts[task].lower(), texts[n].lower()) for n in thirty if n != task)

    assert set(ranked("hybrid", pool, batch=10)[:10]) == set(sorted(thirty, key=likeness)[:10])
    filtered = ranked("least-confidence", pool, batch=10, similarity_filter=True)
    assert filtered == ranked("hybrid", pool, batch=10)


def test_coverage_passes_over_a_word_that_it_has_just_settled():
    marginals = [[0.4, 0.3, 0.3], [0.4, 0.3, 0.3], [0.6, 0.2, 0.2], [1, 0, 0]]
    pool = pool_of([1] * 4, marginals=marginals, words=[0, 0, 1, 2])
    assert ranked("coverage", pool)[1::2] == [2, 3]
    assert ranked("tTE", pool)[2] == 2


def test_coverage_starts_with_the_commoner_of_two_equally_uncertain_words():
    pool = pool_of([1] * 50, marginals=[[0.4, 0.3, 0.3]] * 50, words=[0] * 20 + [1] * 30)
    assert STRATEGIES["coverage"].score(pool)[20] > STRATEGIES["coverage"].score(pool)[0]
    first, second = ranked("coverage", pool)[:2]
    assert second < 20 <= first


def test_coverage_prefers_several_uncertain_words_to_one_that_is_repeated():
    pool = pool_of([3, 3], marginals=[[0.4, 0.3, 0.3]] * 6, words=[0, 0, 0, 1, 2, 3])
    assert ranked("coverage", pool) == [1, 0]


def test_coverage_turns_to_the_likeliest_errors_once_labels_are_many():
    marginals = [[0.9, 0.05, 0.05]] * 30 + [[0.6, 0.2, 0.2]] * 2
    pool = pool_of([1] * 32, marginals=marginals, words=[0] * 30 + [1] * 2)
    assert ranked("coverage", pool)[0] < 30
    late = replace(pool, labelled_lengths=np.full(1000, 20))
    assert sorted(ranked("coverage", late)[:2]) == [30, 31]
