import numpy as np
import pytest

from nextspan.core import Document
from nextspan.encoders.vectors import Vectors
from nextspan.models import Batch
from nextspan.models.crf import dense, projection
from nextspan.models.crf.packed import Packed


def error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def test_both_products_are_an_arrays_whatever_the_rows_sizes():
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(1300, 40)) * rng.lognormal(size=(1300, 1))).astype(np.float32)
    matrix[7] = 0
    packed = Packed(*matrix.shape)
    for rows in np.array_split(rng.permutation(len(matrix)), 3):
        packed[rows] = matrix[rows]
    right, left = (rng.normal(size=size).astype(np.float32) for size in [(40, 9), (9, 1300)])
    assert max(map(error, (packed @ right)[8:], (matrix @ right)[8:])) < 0.05
    assert not (packed @ right)[7].any()
    assert error(left @ packed, left @ matrix) < 0.01
    assert (packed @ right).dtype == (left @ packed).dtype == np.float32


def test_packing_leaves_a_trainers_loss_and_gradient_as_they_were(monkeypatch):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(1200, 32)) * [50, *[1] * 31] + 3  # encoders have such dimensions
    documents = [Document.from_words(["in", f"town{n % 40}", "today"]) for n in range(400)]
    tasks = Batch.of(documents, Vectors.of(vectors))
    given = tasks, np.eye(3, dtype=bool)[[0, 1, 0] * 400], projection.standardised(tasks, rng)
    exact = dense.Objective(*given, np.ones(400))
    monkeypatch.setattr(projection, "_PACKED_BEYOND", 0)
    packed = dense.Objective(*given, np.ones(400))
    assert isinstance(packed.vectors, Packed)
    point = rng.normal(size=exact.size).astype(np.float32)
    assert packed(point)[0] == pytest.approx(exact(point)[0], rel=1e-3)
    assert error(packed(point)[1], exact(point)[1]) < 0.01
