"""The two 8-bit products, against NumPy's exact one."""

import numpy as np
import pytest
import torch

from nextspan.encoders import avx2, quantising

pytestmark = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="x86 only")


@pytest.mark.parametrize("product", [avx2.Product, quantising._OneDNNProduct])
@pytest.mark.parametrize("rows", [1, 6, 7, 97, 200])
def test_a_product_is_exact(product, rows):
    rng = np.random.default_rng(rows)
    weights = rng.normal(0, 15, (48, 192)).clip(-63, 63).astype(np.int8)
    inputs = rng.normal(0, 22, (rows, 192)).clip(-127, 127).round()
    steps, row_steps = (2 ** rng.integers(0, 4, n).astype(np.float32) for n in (48, rows))
    layer = product(torch.from_numpy(weights), torch.from_numpy(steps))
    found = layer((inputs + avx2.ZERO).astype(np.uint8), row_steps).numpy()
    assert (found == inputs @ weights.T * steps * row_steps[:, None]).all()


@pytest.mark.parametrize("pattern", [[1], [1, -1], [1, 1, 0, 0], [0]])
@torch.inference_mode()
def test_sums_do_not_overflow_where_inputs_and_weights_all_agree(monkeypatch, pattern):
    monkeypatch.setattr(avx2, "is_fastest", lambda: True)
    layer, signs = torch.nn.Linear(256, 16), torch.tensor(pattern * (256 // len(pattern))).float()
    layer.weight[:] = signs
    inputs = torch.stack([signs * 1000, -signs, signs.abs()])
    exact = layer(inputs)
    quantising.quantise(layer, lambda: layer(inputs))
    assert isinstance(layer.forward.product, avx2.Product)
    assert layer(inputs).numpy() == pytest.approx(exact.numpy(), rel=0.04, abs=0.1)
