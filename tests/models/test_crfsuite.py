import numpy as np
import pytest

from nextspan.core import Document, Example, Labels
from nextspan.models import CRF
from nextspan.models.crf import crfsuite
from nextspan.models.learners import LEARNERS
from nextspan.settings import Method
from tests.support.datasets import EXAMPLES, dataset_of


@pytest.mark.parametrize("name", ["paper", "lexical"])
def test_our_inference_agrees_with_crfsuites_own(name, cache_dir):
    method = Method(tagger=name)
    dataset = dataset_of(EXAMPLES[:25], EXAMPLES[25:45], method, cache_dir)
    projection = method.spec.fit_projection(dataset.tasks, 0)
    labelled, pool = dataset.tasks.take(dataset.labelled), dataset.tasks.take(dataset.pool)
    # One set of items for both, so that an attribute has one name.
    items = crfsuite.Items(
        dataset.tasks, LEARNERS[name].features, projection, edges=name == "lexical"
    )
    model = crfsuite.fit(items, labelled.sentences, dataset.allowed)
    weights = crfsuite.weights_of(model, items, projection, dataset.allowed.shape[1])
    _, posterior, paths = CRF(*dataset.layers, method.spec.learner.features, weights).infer(pool)

    edges = pool.sentences + len(labelled.words)
    sentences = [items.sentence(*each) for each in zip(edges, edges[1:], strict=False)]
    assert paths.tags.any()
    assert paths.tags.tolist() == [int(t) for each in sentences for t in model.predict_single(each)]
    theirs = [
        [token.get(str(tag), 0) for tag in range(7)]
        for each in sentences
        for token in model.predict_marginals_single(each)
    ]
    assert posterior.marginals == pytest.approx(np.array(theirs), abs=2e-3)


def test_a_rule_of_dashes_does_not_keep_training_from_converging(cache_dir, monkeypatch):
    monkeypatch.setattr(crfsuite, "_quiet_trainer", lambda: None)  # so that it keeps its log
    method, rule = (
        Method(tagger="paper"),
        Example(Document.from_words(["-" * 300]), Labels([])),
    )
    dataset = dataset_of([rule, *EXAMPLES[:25]], [], method, cache_dir)
    projection = method.spec.fit_projection(dataset.tasks, 0)
    items = crfsuite.Items(dataset.tasks, LEARNERS["paper"].features, projection, edges=False)
    model = crfsuite.fit(items, dataset.tasks.sentences, dataset.allowed)
    assert model.training_log_.iterations[-1]["error_norm"] < 0.1  # what is left of the gradient
