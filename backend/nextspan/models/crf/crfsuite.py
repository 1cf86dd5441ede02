"""Training by sklearn-crfsuite, as both papers do it."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from nextspan.core import Array
from nextspan.models.batch import Batch, FeatureSet
from nextspan.models.crf.projection import Projection
from nextspan.models.crf.weights import FOR_NEXT, FOR_PREVIOUS, OWN, Weights

Item = dict[str, float]

# The summed pieces of a word such as a rule of dashes make a vector a hundred times the usual
# length. CRFsuite's line search then stalls or gives up, with no error.
_LONGEST_VECTOR = 400


class Items:
    """A batch as CRFsuite's items, made one sentence at a time to bound memory.

    An attribute is named by its block of votes and its row of weights: components first, then
    features, then the sentence's edge. No text of a user's reaches CRFsuite.
    """

    def __init__(
        self, batch: Batch, feature_set: FeatureSet, projection: Projection | None, *, edges: bool
    ):
        self.features = batch.features(feature_set)
        nothing = np.zeros((len(batch.words), 0), np.float32)
        self.components = projection.project(batch.encoded) if projection else nothing
        lengths = np.linalg.norm(self.components, axis=1, keepdims=True)
        self.components *= _LONGEST_VECTOR / np.maximum(lengths, _LONGEST_VECTOR)
        self.width = self.components.shape[1]
        self.rows = self.width + len(self.features.ids) + 1
        self.names = [[f"{block}_{row}" for row in range(self.rows)] for block in range(3)]
        self.edges = edges

    def sentence(self, start: int, stop: int) -> list[Item]:
        items: list[Item] = [{} for _ in range(start, stop)]
        columns = self.features.matrix.indices
        pointers = self.features.matrix.indptr
        for place, token in enumerate(range(start, stop)):
            values = self.components[token].tolist()
            rows = (columns[pointers[token] : pointers[token + 1]] + self.width).tolist()
            for block, target in ((OWN, place), (FOR_NEXT, place + 1), (FOR_PREVIOUS, place - 1)):
                if 0 <= target < len(items):
                    items[target].update(zip(self.names[block], values, strict=False))
                    items[target].update({self.names[block][row]: 1.0 for row in rows})
        if self.edges:
            items[0][self.names[FOR_NEXT][-1]] = items[-1][self.names[FOR_PREVIOUS][-1]] = 1.0
        return items


def train(
    batch: Batch,
    allowed: Array,
    feature_set: FeatureSet,
    projection: Projection | None,
    *,
    edges: bool,
) -> Weights:
    items = Items(batch, feature_set, projection, edges=edges)
    return weights_of(fit(items, batch.sentences, allowed), items, projection, allowed.shape[1])


def fit(items: Items, sentences: Array, allowed: Array) -> Any:
    """Train CRFsuite with the settings of Şapcı et al.'s code; Agrawal et al. give none."""
    from sklearn_crfsuite import CRF

    model = CRF(
        c1=0.1,
        c2=0.1,
        max_iterations=100,
        all_possible_states=True,
        all_possible_transitions=True,
        trainer_cls=_quiet_trainer(),
    )
    # CRFsuite cannot leave one label open, so such a token that is not imputed is read as `O`.
    outside = allowed[:, 0] & ~allowed.all(axis=1)
    allowed = np.where(outside[:, None], np.arange(allowed.shape[1]) == 0, allowed)
    runs = list(_known_runs(sentences, allowed))
    tags = allowed.argmax(axis=1).astype(str).tolist()
    model.fit((items.sentence(*run) for run in runs), (tags[a:b] for a, b in runs))
    # CRFsuite ignores a failed write of its model. On a full disk, this one raises the cause.
    with open(model.modelfile.name, "ab") as file:
        file.write(bytes(8192))
    return model


def _known_runs(sentences: Array, allowed: Array) -> Iterator[tuple[int, int]]:
    """Cut sentences around unknown tokens, since CRFsuite has no unknown tag."""
    unknown = np.flatnonzero(allowed.sum(axis=1) > 1)
    cuts = np.unique(np.concatenate([sentences, unknown, unknown + 1])).tolist()
    return ((start, stop) for start, stop in pairwise(cuts) if allowed[start].sum() == 1)


def weights_of(model: Any, items: Items, projection: Projection | None, n_tags: int) -> Weights:
    table = np.zeros((items.rows, 3, n_tags), np.float32)
    for (attribute, tag), weight in model.state_features_.items():
        block, row = attribute.split("_")
        table[int(row), int(block), int(tag)] = weight
    table = table.reshape(items.rows, -1)
    transitions = np.zeros((n_tags + 1, n_tags))
    for (before, after), weight in model.transition_features_.items():
        transitions[int(before), int(after)] = weight
    # CRFsuite gives no probability to a tag that it has not seen.
    seen = [int(tag) for tag in model.classes_] or [0]
    transitions[:, np.setdiff1d(np.arange(n_tags), seen)] = -np.inf
    nothing = table[:0], table[0] * 0
    dense, intercept = projection.fold(table[: items.width]) if projection else nothing
    sparse = table[items.width : -1]
    used = sparse.any(axis=1)
    return Weights(dense, intercept, items.features.ids[used], sparse[used], table[-1], transitions)


@cache
def _quiet_trainer() -> type:
    from pycrfsuite import Trainer

    class QuietTrainer(Trainer):  # type: ignore[misc]
        def message(self, message: str) -> None:
            """Ignore a line of the log. Parsing those takes a third of a small fit."""

    return QuietTrainer
