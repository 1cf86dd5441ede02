"""Fine-tuning a transformer for token classification."""

import math
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tqdm import tqdm

from nextspan.core import files, in_chunks, tags
from nextspan.encoders import quantising
from nextspan.encoders.transformer import fastest
from nextspan.models.finetuning import adapters
from nextspan.models.finetuning.data import Window
from nextspan.runtime import pace

_PIECES = 250  # in a step
_RATE = 1.2e-3
_HEAD_RATE = 2e-3
_WARM = 0.08  # the share of the steps over which the rate rises
# The top sixth of these models' layers serves pretraining, and is left out.
_SHORTENED = ("bert", "roberta", "xlm-roberta")
_DEEP = 12  # layers; a model with fewer keeps them all
_FEW = 2  # threads; the product in 8 bits uses one, so with more single precision is faster
_LONGEST = 512  # pieces
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")  # the optimiser's state of each weight


def load_pretrained(name: str, revision: str | None, labels: Sequence[str]) -> tuple[Any, Any]:
    """Load an encoder with a new head for these labels, and its tokenizer."""
    transformers.logging.set_verbosity_error()  # a new head is no news
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    source = {"revision": revision, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(name, **source)
    config.id2label = dict(enumerate(tags.names(labels)))
    if config.model_type in _SHORTENED and config.num_hidden_layers >= _DEEP:
        config.num_hidden_layers = config.num_hidden_layers * 5 // 6
    config.label2id = {tag: number for number, tag in config.id2label.items()}
    config.attention_probs_dropout_prob = 0.0  # it is slow, and the other dropout is enough
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        name,
        config=config,
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        attn_implementation="eager",  # on a processor, the others are slow to differentiate
        **source,
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
    tokenizer.model_max_length = min(tokenizer.model_max_length, _LONGEST)
    tokenizer.split_special_tokens = True
    return model, tokenizer


class Training:
    """One model's training, a step at a time. It can be stored and resumed."""

    def __init__(self, model: Any, tokenizer: Any, by_pass: Sequence[Sequence[Window]]):
        self._model = model
        self._tokenizer = tokenizer
        self._steps = list(_steps(by_pass))
        self.done = 0  # steps
        self._device, self._precision = fastest()
        adapters.adapt(model, self._precision)
        model.to(self._device).eval()
        if quantising.is_faster(self._device, self._precision) and torch.get_num_threads() <= _FEW:
            trial = tokenizer(quantising.TRIAL, truncation=True, return_tensors="pt").input_ids
            adapters.quantise(model, torch.no_grad()(partial(model, trial)))
        model.train()
        self._weights = {name: w for name, w in model.named_parameters() if w.requires_grad}
        body = set(model.base_model.parameters())
        groups = [
            {"params": [weights for weights in self._weights.values() if weights in body]},
            {"params": [weights for weights in self._weights.values() if weights not in body]},
        ]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)

    @property
    def progress(self) -> float:
        return self.done / len(self._steps) if self._steps else 1

    def run(self, seconds: float = math.inf) -> float:
        """Take the steps, leaving some out evenly so as to end in time. Returns the share taken."""
        started = time.monotonic()
        taken = 0
        layout = "{l_bar}{bar}| {elapsed}, {remaining} left"
        for _ in tqdm(
            self._steps[self.done :], "Training", bar_format=layout, smoothing=0.02, **pace()
        ):
            if taken and time.monotonic() - started > seconds * self.progress:
                self.done += 1
            else:
                self.step()
                taken += 1
        return taken / max(len(self._steps), 1)

    def step(self) -> None:
        torch.manual_seed(self.done)  # so that a resumed training has the same dropout
        windows = self._steps[self.done]
        share = min(self.progress / _WARM, (1 - self.progress) / (1 - _WARM))
        for group, rate in zip(self._optimiser.param_groups, (_RATE, _HEAD_RATE), strict=True):
            group["lr"] = rate * share
        ids = [window.ids for window in windows]
        inputs = self._tokenizer.pad({"input_ids": ids}, return_tensors="pt").to(self._device)
        by_window = [torch.from_numpy(window.targets) for window in windows]
        targets = torch.nn.utils.rnn.pad_sequence(by_window, batch_first=True).to(self._device)
        with torch.autocast(self._device.type, torch.bfloat16, self._precision == torch.bfloat16):
            logits = self._model(**inputs).logits
        loss = -(logits.float().log_softmax(-1) * targets).sum() / _PIECES
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0, foreach=True)
        self._optimiser.step()
        self._optimiser.zero_grad()
        self.done += 1

    def write_checkpoint(self, path: Path) -> None:
        stored = {"progress": torch.tensor(self.progress, dtype=torch.float64)}
        for name, weights in self._weights.items():
            stored[name] = weights.data
            moments = self._optimiser.state[weights]
            stored |= {f"{name}/{moment}": value for moment, value in moments.items()}
        with files.publishing(path) as scratch:
            save_file(stored, scratch, {"format": str(files.FORMAT)})

    def resume(self, path: Path) -> None:
        """Go on from a checkpoint. With other data, the same share of the steps is left."""
        try:
            stored = load_file(path, str(self._device))
        except (FileNotFoundError, SafetensorError):  # it begins from the start
            return
        for name, weights in self._weights.items():
            weights.data.copy_(stored[name])
            if f"{name}/step" in stored:
                moments = {moment: stored[f"{name}/{moment}"].clone() for moment in _MOMENTS}
                self._optimiser.state[weights] = moments
        self.done = round(float(stored["progress"]) * len(self._steps))

    def write_model(self, folder: Path, *, halved: bool = False) -> None:
        """Write the model for `transformers`. That ends the training."""
        adapters.merge(self._model)
        precision = torch.float16 if halved else torch.float32
        self._model.to("cpu", precision).save_pretrained(folder)
        self._tokenizer.save_pretrained(folder)


def _steps(by_pass: Sequence[Sequence[Window]]) -> Iterator[list[Window]]:
    """Group windows of like length into steps, since padding costs as much as text."""
    rng = np.random.default_rng(0)
    for windows in by_pass:
        sizes = [len(window.ids) for window in windows] * rng.uniform(0.9, 1.1, len(windows))
        by_size = (windows[number] for number in sizes.argsort())
        steps = list(in_chunks(by_size, _PIECES, lambda window: len(window.ids)))
        yield from (steps[number] for number in rng.permutation(len(steps)))
