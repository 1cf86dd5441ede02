import numpy as np
import pytest

from nextspan.model import crfsuite
from nextspan.model.chain import Chain
from nextspan.model.recipes import FEATURES
from nextspan.settings import Method
from nextspan.text.document import Document
from nextspan.text.spans import Example
from tests.support.lessons import EXAMPLES, lesson_of


@pytest.mark.parametrize("name", ["paper", "lexical"])
def test_our_inference_agrees_with_crfsuites_own(name, cache_dir):
    method = Method(tagger=name)
    lesson = lesson_of(EXAMPLES[:25], EXAMPLES[25:45], method, cache_dir)
    basis = method.recipe.fit_basis(lesson.tasks, 0)
    labelled, pool = lesson.tasks.take(lesson.labelled), lesson.tasks.take(lesson.pool)
    # One set of items for both, so that an attribute has one name.
    items = crfsuite.Items(lesson.tasks, FEATURES[name], basis, edges=name == "lexical")
    model = crfsuite.fit(items, labelled.sentences, lesson.allowed)
    weights = crfsuite.weights_of(model, items, basis, lesson.allowed.shape[1])
    _, posterior, paths = Chain(method.recipe.features, *lesson.layers, weights).infer(pool)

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


def test_a_rule_of_dashes_does_not_keep_training_from_converging(cache_dir):
    method, rule = Method(tagger="paper"), Example(Document.from_words(["-" * 300]), [])
    lesson = lesson_of([rule, *EXAMPLES[:25]], [], method, cache_dir)
    basis = method.recipe.fit_basis(lesson.tasks, 0)
    items = crfsuite.Items(lesson.tasks, FEATURES["paper"], basis, edges=False)
    model = crfsuite.fit(items, lesson.tasks.sentences, lesson.allowed)
    assert model.training_log_.iterations[-1]["error_norm"] < 0.1  # what is left of the gradient
