"""Loading a pretrained model with its tokenizer."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import try_to_load_from_cache
from tokenizers import Tokenizer

from nextspan.encoders.roberta import Roberta

# The default encoders, which run without `transformers` once they are downloaded.
_ROBERTAS = ("FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base")
_FILES = ("config.json", "model.safetensors", "tokenizer.json")

LayerGroups = Callable[[int], list[list[int]]]  # the layers to read of a model with so many


class Pretrained(NamedTuple):
    model: Any  # without the layers above those that are read
    groups: list[list[int]]
    tokenizer: Tokenizer  # which takes "</s>" in a text for plain text
    unknown: int  # the ids of two special pieces
    padding: int
    longest: int  # the most pieces that the tokenizer allows


def load_pretrained(name: str, revision: str | None, layers: LayerGroups | None) -> Pretrained:
    """Load an encoder up to some layers. Without `layers`, load a fine-tuned one with its head."""
    if layers and name in _ROBERTAS:
        found = (try_to_load_from_cache(name, file, revision=revision) for file in _FILES)
        paths = [Path(path) for path in found if isinstance(path, str)]
        if len(paths) == len(_FILES):
            return _roberta(layers, *paths)
    try:
        return by_transformers(name, layers, revision=revision, local_files_only=True)
    except (OSError, ValueError):
        return by_transformers(name, layers, revision=revision, local_files_only=False)


def _roberta(layers: LayerGroups, config: Path, weights: Path, tokenizer_file: Path) -> Pretrained:
    about = json.loads(config.read_bytes())
    groups = layers(about["num_hidden_layers"])
    model = Roberta.load(about | {"num_hidden_layers": groups[-1][-1]}, weights)
    tokenizer = _plain(Tokenizer.from_file(str(tokenizer_file)))
    unknown, padding = (tokenizer.token_to_id(piece) or 0 for piece in ("<unk>", "<pad>"))
    return Pretrained(model, groups, tokenizer, unknown, padding, about["max_position_embeddings"])


def by_transformers(name: str, layers: LayerGroups | None, **where: Any) -> Pretrained:
    import torch
    import transformers

    transformers.logging.set_verbosity_error()  # unused layers are no news
    transformers.logging.disable_progress_bar()
    where["trust_remote_code"] = False
    config = transformers.AutoConfig.from_pretrained(name, **where)
    if getattr(config, "is_encoder_decoder", False):
        raise ValueError("It is an encoder-decoder; choose a model like BERT.")
    groups = layers(config.num_hidden_layers) if layers else []
    if groups:
        config.num_hidden_layers = groups[-1][-1]
    if isinstance(getattr(config, "attention_window", None), list):  # Longformer's, by layer
        config.attention_window = config.attention_window[: config.num_hidden_layers]
    kind = transformers.AutoModel if layers else transformers.AutoModelForTokenClassification
    model = kind.from_pretrained(name, config=config, dtype=torch.float32, **where)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, **where)
    if not tokenizer.is_fast:
        raise ValueError("Its tokenizer gives no offsets; choose one with a tokenizer.json.")
    # Without its files, transformers makes a tokenizer that knows only its special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ValueError("Its tokenizer's files are missing. Save the tokenizer there too.")
    return Pretrained(
        model=model,
        groups=groups,
        tokenizer=_plain(tokenizer.backend_tokenizer),
        unknown=tokenizer.unk_token_id or 0,
        padding=tokenizer.pad_token_id or 0,
        longest=tokenizer.model_max_length,
    )


def _plain(tokenizer: Tokenizer) -> Tokenizer:
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return tokenizer
