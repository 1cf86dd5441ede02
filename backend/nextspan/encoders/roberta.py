"""RoBERTa in plain torch. Importing it from `transformers` takes longer than all else at a start.

It is called as that library's model is, and gives the same numbers.
"""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional

from nextspan.core import Json

# Our modules' names, with those in the stored weights.
_OF_THE_INPUT = {
    "words": "word_embeddings",
    "positions": "position_embeddings",
    "types": "token_type_embeddings",
    "norm": "LayerNorm",
}
_OF_A_LAYER = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "merge": "attention.output.dense",
    "first_norm": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "second_norm": "output.LayerNorm",
}


class Roberta(nn.Module):  # type: ignore[misc]
    def __init__(self, config: Any):
        super().__init__()
        self.config = config
        width = config.hidden_size
        self.words = _embedding(config.vocab_size, width)
        self.positions = _embedding(config.max_position_embeddings, width)
        self.types = _embedding(config.type_vocab_size, width)
        self.norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.layers = nn.ModuleList(_Layer(config) for _ in range(config.num_hidden_layers))

    @classmethod
    def load(cls, config: Json, weights: Path) -> "Roberta":
        with torch.device("meta"):  # so that no weights are made only to be replaced
            model = cls(SimpleNamespace(**config))
        with safe_open(weights, "pt") as stored:
            state = {name: stored.get_tensor(_stored_as(name)) for name in model.state_dict()}
        model.load_state_dict(state, assign=True)
        return model

    def get_input_embeddings(self) -> nn.Embedding:
        return self.words

    def forward(self, input_ids: Tensor, attention_mask: Tensor, **_: Any) -> SimpleNamespace:
        positions = attention_mask.cumsum(1) * attention_mask + self.config.pad_token_id
        inputs = self.words(input_ids) + self.types.weight[0] + self.positions(positions)
        states = [self.norm(inputs)]
        mask = attention_mask.bool()[:, None, None, :]
        for layer in self.layers:
            states.append(layer(states[-1], mask))
        return SimpleNamespace(hidden_states=states)


class _Layer(nn.Module):  # type: ignore[misc]
    def __init__(self, config: Any):
        super().__init__()
        width = config.hidden_size
        self.heads = config.num_attention_heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.merge = nn.Linear(width, width)
        self.first_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.widen = nn.Linear(width, config.intermediate_size)
        self.narrow = nn.Linear(config.intermediate_size, width)
        self.second_norm = nn.LayerNorm(width, config.layer_norm_eps)

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        query, key, value = (
            linear(states).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for linear in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value, mask)
        states = self.first_norm(self.merge(attended.transpose(1, 2).flatten(2)) + states)
        return self.second_norm(self.narrow(functional.gelu(self.widen(states))) + states)


def _embedding(rows: int, width: int) -> nn.Embedding:
    return nn.Embedding(rows, width, _weight=torch.empty(rows, width))


def _stored_as(name: str) -> str:
    match name.split("."):
        case ["layers", number, module, part]:
            return f"roberta.encoder.layer.{number}.{_OF_A_LAYER[module]}.{part}"
        case parts:
            return f"roberta.embeddings.{_OF_THE_INPUT[parts[0]]}.{parts[1]}"
