"""Fine-tuning a transformer for token classification, and the folder that holds the result."""

import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tqdm import tqdm

from nextspan.core import in_chunks, tags
from nextspan.formats.output_folder import Output
from nextspan.models.finetuning.data import Window
from nextspan.runtime import pace

OUTPUT = Output("`nextspan train`", "nextspan.json", ("files",))
_PIECES = 380  # in a step
_RATE = 1e-4
_HEAD_RATE = 2e-3
_WARM = 0.08
_FROZEN = 2  # the lowest layers are not trained
_DEEP = 12  # layers; a model with fewer has none frozen
_LONGEST = 512  # pieces


def folder_of(out: Path, layer: int) -> Path:
    return out / f"layer-{layer + 1}" if layer else out


def tag_names(labels: Sequence[str]) -> dict[int, str]:
    names = {tags.OUTSIDE: "O"}
    for number, label in enumerate(labels):
        names |= {tags.begin(number): f"B-{label}", tags.inside(number): f"I-{label}"}
    return names


def load_pretrained(name: str, revision: str | None, labels: Sequence[str]) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()  # a new head is no news
    transformers.logging.disable_progress_bar()
    source = {"revision": revision, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(name, **source)
    config.id2label = tag_names(labels)
    config.label2id = {tag: number for number, tag in config.id2label.items()}
    config.attention_probs_dropout_prob = 0.0
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        name, config=config, dtype=torch.float32, ignore_mismatched_sizes=True, **source
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
    tokenizer.model_max_length = min(tokenizer.model_max_length, _LONGEST)
    deep = config.num_hidden_layers >= _DEEP
    frozen_layers = range(_FROZEN if deep else 0)
    frozen = ("embeddings.", *(f"layer.{number}." for number in frozen_layers))
    for part, weights in model.named_parameters():
        weights.requires_grad_(not any(name_part in part for name_part in frozen))
    return model, tokenizer


def _steps(by_pass: list[list[Window]]) -> Iterator[list[Window]]:
    """Group windows of like length into steps, since padding costs as much as text."""
    rng = np.random.default_rng(0)
    for listed in by_pass:
        sizes = np.array([len(window.ids) for window in listed]) * rng.uniform(
            0.9, 1.1, len(listed)
        )
        steps = [*in_chunks((listed[n] for n in sizes.argsort()), _PIECES, lambda w: len(w.ids))]
        yield from (steps[n] for n in rng.permutation(len(steps)))


def fine_tune(
    model: Any,
    by_pass: list[list[Window]],
    tokenizer: Any,
    precision: Any,
    seconds: float = math.inf,
) -> float:
    """Train, leaving out steps evenly so as to end in time. Returns the share that it took."""
    model.get_input_embeddings().requires_grad_(False)
    steps = [*_steps(by_pass)]
    body = {*model.base_model.parameters()}
    groups = [
        {
            "params": [p for p in model.parameters() if p.requires_grad and (p in body) == side],
            "lr": rate,
        }
        for side, rate in ((True, _RATE), (False, _HEAD_RATE))
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    warm = _WARM * len(steps)
    started = time.monotonic()
    taken = 0
    layout = "{l_bar}{bar}| {elapsed}, {remaining} left"
    device = model.device
    model.train()
    for number, step in enumerate(
        tqdm(steps, "Training", bar_format=layout, smoothing=0.02, **pace())
    ):
        if taken and time.monotonic() - started > seconds * (number + 1) / len(steps):
            continue
        taken += 1
        for group, rate in zip(optimiser.param_groups, (_RATE, _HEAD_RATE), strict=True):
            group["lr"] = rate * min(number / warm, (len(steps) - number) / (len(steps) - warm))
        inputs = tokenizer.pad({"input_ids": [window.ids for window in step]}, return_tensors="pt")
        targets = [torch.from_numpy(window.targets) for window in step]
        targets = torch.nn.utils.rnn.pad_sequence(targets, batch_first=True).to(device)
        with torch.autocast(device.type, torch.bfloat16, precision == torch.bfloat16):
            logits = model(**inputs.to(device)).logits
        (-(logits.float().log_softmax(-1) * targets).sum() / _PIECES).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
    return taken / max(len(steps), 1)
