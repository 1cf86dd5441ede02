import numpy as np

from nextspan.core import Example, Labels, Span
from nextspan.evaluation import mistakes
from nextspan.evaluation.cross_validation import CrossValidation, FoldPrediction
from nextspan.evaluation.intervals import quality
from nextspan.evaluation.random_sample import RandomSample
from nextspan.evaluation.stopping import trend
from nextspan.settings import Method
from tests.support.datasets import EXAMPLES, LABELS, dataset_of, example


def test_a_draw_waits_until_it_is_taken_and_labelled_tasks_join_unserved():
    draws, order = RandomSample(), [7, 3, 9, 1]
    assert [draws.draw(order, {7}, 0.25) for _ in range(5)] == [[], [], [], [3], [3]]
    assert draws.draw(order, {7, 3}, 0.75) == [9] and draws.drawn == [7, 3, 9]


def test_the_interval_holds_the_true_f1():
    rng, held = np.random.default_rng(0), []
    for _ in range(300):
        sample = [EXAMPLES[n] for n in rng.choice(len(EXAMPLES), 25)]
        guesses = [
            [s if rng.random() < 0.9 else s._replace(end=0) for s in e.spans] for e in sample
        ]
        score = quality(sample, guesses, LABELS).overall
        held.append(score.low <= 90 <= score.high)
        assert score.high - score.low < 35
    assert 0.87 <= np.mean(held) < 1


def test_too_few_tasks_get_no_score():
    assert quality(EXAMPLES[:9], [each.spans for each in EXAMPLES[:9]], LABELS).overall is None
    found = quality(EXAMPLES[:30], [each.spans for each in EXAMPLES[:30]], [*LABELS, "Drug"])
    assert found.overall.low < found.overall.f1 == 100 and found.by_label["Drug"] is None


def test_no_task_is_scored_by_a_tagger_that_saw_it_or_its_copy():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice([*"abcdefghijklmnop"], 8)) for _ in range(60)]
    arbitrary = [example(word, (word, str(rng.choice(LABELS)))) for word in words] * 2
    method = Method(tagger="lexical")
    predictions = CrossValidation(dataset_of(arbitrary, [], method, None), method).predictions(
        np.arange(120)
    )
    assert quality(arbitrary, [predictions[n].spans for n in range(120)], LABELS).overall.f1 < 55


def test_planted_mistakes_lead_the_disputes(cache_dir):
    examples = list(EXAMPLES[:150])
    first, *others = examples[0].spans
    examples[0] = examples[0].with_spans([first._replace(label="Place"), *others])
    examples[2] = examples[2].with_spans(examples[2].spans[:1])
    folds = CrossValidation(dataset_of(examples, [], Method(), cache_dir), Method())
    found = mistakes.disputes(
        dict(enumerate(examples)),
        folds.predictions(np.arange(150)),
        folds.regularised_predictions(),
    )
    top = {each.task: (each.labelled, [s.label for s in each.suggested]) for each in found[:4]}
    assert top[0] == ([Span(0, 11, "Place")], ["Person"]) and top[2] == ([], ["Person"])


def test_a_phrase_labelled_in_different_ways():
    examples = [
        example("in New York", ("New York", "Place")),
        example("to New York", ("New York", "Place")),
        example("New York won", ("New York", "Organisation")),
        example("the New York Times", ("New York Times", "Organisation")),
        example("from New York"),
    ]
    assert mistakes.disagreements(dict(enumerate(examples))) == [
        ("New York", {"Organisation": [2], "": [4], "Place": [0, 1]})
    ]


def test_the_hint_comes_once_new_labels_change_little():
    def trend_of(labelled, pool):
        method = Method(tagger="lexical")
        dataset = dataset_of(labelled, pool, method, None)
        return trend(CrossValidation(dataset, method), dataset.labelled, {})

    alike = [example(f"Item {n} went to Anna.", ("Anna", "Person")) for n in range(120)]
    assert trend_of(alike[:70], alike[70:]).is_flat
    assert not trend_of(EXAMPLES[:70], EXAMPLES[70:]).is_flat
    assert trend_of(alike[:20], alike[70:]) is None
    assert trend_of([each.with_spans([]) for each in alike[:70]], alike[70:]) is None


def test_labels_that_say_nothing_new_change_nothing(cache_dir):
    """A round's own tagger is self-trained, and would differ from a plain one by itself."""
    blanks = [example(" " * n) for n in range(30)]
    dataset = dataset_of([*EXAMPLES[:60], *blanks], EXAMPLES[60:150], Method(), cache_dir)
    assert trend(CrossValidation(dataset, Method()), dataset.labelled, {}).change == 0


def test_a_finished_project_is_not_drawn_whole():
    draws = RandomSample(owed=1)
    assert draws.draw(range(100), range(100), 1) == [] and draws.drawn == []


def test_a_new_label_does_not_flatter_the_score():
    """The tagger is right about all but places, which older tasks could not have."""
    guesses = [[s._replace(end=s.end + (s.label == "Place")) for s in e.spans] for e in EXAMPLES]
    older = [
        Example(e.document, Labels([s for s in e.spans if s.label != "Place"], {"Place"}))
        for e in EXAMPLES[:200]
    ]
    true = quality(EXAMPLES, guesses, LABELS).overall
    found = quality([*older, *EXAMPLES[200:]], guesses, LABELS)
    assert found.overall.low < true.f1 < found.overall.high < 90
    assert found.by_label["Place"].f1 == 0 and found.by_label["Person"].f1 == 100
    assert quality(older, guesses[:200], LABELS).overall is None


def test_a_span_with_several_labels_is_one_span():
    both = [example("in Paris", ("Paris", "Place"), ("Paris", "Person"))] * 20
    for label, f1 in (("Place", 100), ("Person", 100), ("Organisation", 0)):
        found = quality(both, [[Span(3, 8, label)]] * 20, LABELS)
        assert (found.spans, found.overall.f1) == (20, f1)
    assert mistakes.disagreements(dict(enumerate(both))) == []


def test_names_that_the_tagger_has_merely_not_met_are_no_likely_mistakes():
    certainty = np.where(np.arange(len(EXAMPLES[0].document)) == 0, 0.001, 1)
    held_out = FoldPrediction([], certainty, [], None)
    for second_opinion, count in ((0.9, 0), (0.1, 1)):
        regularised = held_out._replace(certainty=np.maximum(certainty, second_opinion))
        assert len(mistakes.disputes({0: EXAMPLES[0]}, {0: held_out}, {0: regularised})) == count
