"""Linear layers in 8-bit integers, for x86 processors that lack bfloat16.

Each token has a scale of its own, so its vector does not depend on its batch. A few dimensions are
far larger than the rest and would use up the range, so those stay in single precision.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch

from nextspan.core import Array
from nextspan.encoders import avx2
from nextspan.encoders.avx2 import BLOCK, LARGEST_SUM, ZERO

_OUTLIERS = 16  # of a layer's input dimensions
_WEIGHT_STEPS = 63  # with more, AVX2 overflows as it adds two products
_WEIGHTS_NORM = 150  # of a block, in steps; the inputs get the rest of what `avx2` allows
_ROUNDING = BLOCK**0.5 / 2  # the most that it adds to a block's norm
# Any prose shows which dimensions are the large ones.
TRIAL = (
    "On 3 May, Dr. Ines Okafor (47) of the Riga Institute told reporters that 12% of patients "
    'improved. "It was not what we expected," she said; the IL-2 trial ends in 2031! why, though?'
)


def is_faster(device: Any, precision: Any) -> bool:
    """Whether 8 bits are faster than the fastest precision of a device."""
    is_x86 = device.type == "cpu" and torch.cpu.get_capabilities().get("avx2", False)
    return bool(is_x86 and precision == torch.float32)


def quantise(model: Any, trial: Callable[[], object]) -> None:
    """Replaces the linear layers that `trial` runs through."""
    for layer, outliers in outliers_by_layer(model, trial).items():
        layer.forward = Linear(layer.weight, layer.bias, outliers)
        layer.weight.data = layer.weight.data[:0].clone()


def outliers_by_layer(model: Any, trial: Callable[[], object]) -> dict[Any, Any]:
    """The largest input dimensions of each linear layer that `trial` runs through."""
    peaks: dict[Any, Any] = {}

    def note(layer: Any, inputs: tuple[Any, ...]) -> None:
        peaks[layer] = inputs[0].abs().flatten(0, -2).amax(0)

    linear = [layer for layer in model.modules() if type(layer) is torch.nn.Linear]
    hooks = [layer.register_forward_pre_hook(note) for layer in linear]
    trial()
    for hook in hooks:
        hook.remove()
    return {
        layer: peak.topk(min(_OUTLIERS, len(peak))).indices.clone() for layer, peak in peaks.items()
    }


class Linear:
    """What a linear layer with these weights computes, in 8 bits."""

    def __init__(self, weights: Any, bias: Any, outliers: Any):
        weights = weights.detach().clone(memory_format=torch.contiguous_format)
        bias = torch.zeros(len(weights)) if bias is None else bias.detach()
        self.outliers = outliers.numpy()
        self.exact = torch.vstack([weights[:, outliers].T, bias])
        self.kept = np.ones(weights.shape[1], np.float32)
        self.kept[self.outliers] = 0
        weights[:, outliers] = 0
        steps = weights.abs().amax(1).clamp_(min=1e-12) / _WEIGHT_STEPS
        self.largest_norm = np.float32(np.inf)  # of a block of inputs, before it is rounded
        if is_ours := avx2.suits(*weights.shape):
            norms = weights.view(len(weights), -1, BLOCK).norm(dim=2).amax(1)
            steps = steps.maximum(norms / (_WEIGHTS_NORM - _ROUNDING))
            self.largest_norm = np.float32(LARGEST_SUM // _WEIGHTS_NORM - _ROUNDING)
        whole = (weights / steps[:, None]).round_().to(torch.int8)
        self.product = (avx2.Product if is_ours else _OneDNNProduct)(whole, steps)

    def __call__(self, inputs: Any) -> Any:
        rows = inputs.reshape(-1, inputs.shape[-1]).contiguous().numpy()
        whole, steps, rest = _rounded(rows, self.kept, self.outliers, self.largest_norm)
        outputs = self.product(whole, steps).addmm_(torch.from_numpy(rest), self.exact)
        return outputs.view(*inputs.shape[:-1], -1)


class _OneDNNProduct:
    """As `avx2.Product`, by PyTorch's library."""

    def __init__(self, weights: Any, steps: Any):
        packed = torch.ops.onednn.qlinear_prepack(weights, [256, weights.shape[1]])
        self._weights = packed, steps, torch.zeros(len(weights), dtype=torch.int64), None

    def __call__(self, rows: Array, steps: Array) -> Any:
        product = torch.ops.onednn.qlinear_pointwise(
            torch.from_numpy(rows), 1.0, ZERO, *self._weights, 1.0, 0, torch.float32, "none", [], ""
        )
        return product.mul_(torch.from_numpy(steps)[:, None])


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _rounded(rows: Array, kept: Array, outliers: Array, norm: float) -> tuple[Array, Array, Array]:
    """The rows as bytes, each one's step, and their outliers followed by a 1 for the bias."""
    whole = np.empty(rows.shape, np.uint8)
    steps = np.empty(len(rows), np.float32)
    rest = np.ones((len(rows), len(outliers) + 1), np.float32)
    sizes = np.empty_like(kept)
    bits = sizes.view(np.int32)  # they order as the sizes do, and their maximum vectorises
    for i in range(len(rows)):
        row = rows[i]
        out = whole[i]
        top = np.int32(0)
        most = np.float32(0)
        for j in range(len(row)):
            sizes[j] = abs(row[j]) * kept[j]
        for j in range(len(row)):
            top = max(top, bits[j])
        for block in range(len(row) // BLOCK):
            squares = np.float32(0)
            for j in range(BLOCK):
                squares += sizes[numba.uintp(block * BLOCK + j)] ** 2
            most = max(most, squares)
        bits[0] = top
        steps[i] = max(sizes[0] / np.float32(127), np.sqrt(most) / norm, np.float32(1e-14))
        scale = np.float32(1) / steps[i]
        for j in range(len(row)):
            out[j] = np.int32(row[j] * kept[j] * scale + np.float32(ZERO + 0.5))
        for j in range(len(outliers)):
            rest[i, j] = row[outliers[j]]
    return whole, steps, rest
