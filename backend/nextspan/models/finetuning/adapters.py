"""Low-rank adapters (LoRA, Hu et al. 2022), which are trained in place of a model's own weights.

On a processor that is faster and takes far less memory, and a checkpoint is written at once.
"""

from typing import Any

import torch
from torch import Tensor, nn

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


def merge(model: Any) -> None:
    """Add the adapters to the weights, which leaves a model that plain `transformers` loads."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, Adapted):
            model.set_submodule(name, layer.merged())
    model.float()
