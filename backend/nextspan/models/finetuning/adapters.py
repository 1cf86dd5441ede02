"""Low-rank adapters (LoRA, Hu et al. 2022), which are trained in place of a model's own weights.

On a processor that is faster and takes far less memory, and a checkpoint is written at once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from nextspan.encoders import quantising

_RANK = 32
_SCALE = 2.0
_FROZEN = 0.2  # the lowest share of the layers gets none


class Adapted(nn.Module):  # type: ignore[misc]
    """A frozen linear layer plus a trained change of low rank."""

    def __init__(self, frozen: nn.Linear):
        super().__init__()
        self.frozen = frozen
        self.down = nn.Parameter(
            _SCALE * torch.randn(frozen.in_features, _RANK) / frozen.in_features**0.5
        )
        self.up = nn.Parameter(torch.zeros(_RANK, frozen.out_features))

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2).to(self.frozen.weight.dtype)
        outputs = self.frozen(rows).addmm_(rows @ self.down, self.up.to(rows.dtype))
        return outputs.unflatten(0, inputs.shape[:-1])

    def merged(self) -> nn.Linear:
        self.frozen.float()
        self.frozen.weight.data += (self.down.data @ self.up.data).T
        return self.frozen


def adapt(model: Any, precision: Any) -> None:
    """Freeze all of a model but its head, and give its upper linear layers adapters."""
    body = model.base_model
    body.requires_grad_(False)
    linear = [(name, layer) for name, layer in body.named_modules() if type(layer) is nn.Linear]
    for number, (name, layer) in enumerate(linear):
        layer.to(precision)
        if number >= _FROZEN * len(linear):
            body.set_submodule(name, Adapted(layer))


def quantise(model: Any, trial: Callable[[], object]) -> None:
    """Have the frozen layers compute in 8 bits, both forward and backward (Wortsman et al. 2023).

    Their weights are kept, so the model that is written loses nothing.
    """
    for layer, outliers in quantising.outliers_by_layer(model.base_model, trial).items():
        forward = quantising.Linear(layer.weight, layer.bias, outliers)
        backward = quantising.Linear(layer.weight.T, None, outliers[:0])
        layer.forward = partial(_InEightBits.apply, forward, backward)


class _InEightBits(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, forward: quantising.Linear, backward: quantising.Linear, inputs: Tensor
    ) -> Any:
        context.multiply_back = backward
        return forward(inputs.detach()).detach()  # no view, so that it can be added to in place

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, context.multiply_back(gradient)


def merge(model: Any) -> None:
    """Add the adapters to the weights, which leaves a model that plain `transformers` loads."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, Adapted):
            model.set_submodule(name, layer.merged())
    for layer in model.modules():
        vars(layer).pop("forward", None)  # the one in 8 bits
    model.float()
