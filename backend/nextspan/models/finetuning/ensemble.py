"""An ensemble of the tagger and a model from `nextspan train`, which err in different places."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from nextspan.core import Array, Labels, Layer, NextspanError, in_chunks, tags
from nextspan.encoders.transformer import fastest
from nextspan.models.batch import Batch
from nextspan.models.crf import kernels
from nextspan.models.crf.decoding import Decoding, spans_of
from nextspan.models.crf.model import CRF
from nextspan.models.facts.model import FactModel
from nextspan.models.finetuning.data import cut
from nextspan.models.finetuning.training import OUTPUT, folder_of, tag_names
from nextspan.models.tagger import Tagger

_PIECES = 1000  # read at a time


class Ensemble:
    def __init__(self, tagger: Tagger, folder: Path):
        if not OUTPUT.earlier(folder):
            raise NextspanError(f"{folder} holds no model. Make one with `nextspan train`.")
        transformers.logging.disable_progress_bar()
        self.tagger = tagger
        (device, precision) = fastest()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.models = []
        for number, layer in enumerate(crf.layer for crf in tagger.crfs):
            path = folder_of(folder, number)
            load = transformers.AutoModelForTokenClassification
            model = load.from_pretrained(path, dtype=precision) if path.is_dir() else None
            if not model or model.config.id2label != tag_names(layer.labels):
                raise NextspanError(
                    f"The model in {folder} has other labels than the project. Train it again."
                )
            self.models.append(model.to(device).eval())

    @property
    def layers(self) -> list[Layer]:
        return self.tagger.layers

    @property
    def facts(self) -> FactModel:
        return self.tagger.facts

    def annotate(self, batch: Batch) -> list[Labels]:
        return self.tagger.with_facts(batch, spans_of(batch, self.decode(batch)))

    def decode(self, batch: Batch, allowed: Sequence[Array] | None = None) -> list[Decoding]:
        """Long labels are left to the tagger, which decides whole sentences."""
        masks = iter(allowed or ())
        crfs = zip(self.tagger.crfs, self.models, strict=True)
        decodings = [self._together(batch, crf, model, next(masks, None)) for crf, model in crfs]
        return decodings + [
            long.decode(batch, next(masks, None)) for long in self.tagger.classifiers
        ]

    @torch.inference_mode()
    def _together(self, batch: Batch, crf: CRF, model: Any, allowed: Array | None) -> Decoding:
        """Decode one layer from the mean of the two models' probabilities."""
        layer = crf.layer
        marginals = crf.decode(batch, allowed).marginals
        theirs = marginals.copy()
        windows = [
            (ids, pieces, tokens + offset)
            for document, offset in zip(batch.documents, batch.offsets, strict=False)
            for ids, pieces, tokens in cut(document, self.tokenizer)
        ]
        windows.sort(key=lambda window: len(window[0]))
        for some in in_chunks(windows, _PIECES, lambda window: len(window[0])):
            ids = [window[0] for window in some]
            inputs = self.tokenizer.pad({"input_ids": ids}, return_tensors="pt")
            probabilities = (
                model(**inputs.to(model.device)).logits.float().softmax(-1).cpu().numpy()
            )
            for of_window, (_, pieces, tokens) in zip(probabilities, some, strict=True):
                theirs[tokens] = of_window[pieces]
        if allowed is not None:
            theirs = theirs * allowed
            theirs /= np.maximum(theirs.sum(axis=1, keepdims=True), 1e-12)
        beyond = batch.beyond(layer)
        theirs[beyond] = marginals[beyond]
        mean = (marginals + theirs) / 2
        legal = tags.legal_transitions(marginals.shape[1])
        if layer.crosses:
            legal[-1, np.isfinite(crf.weights.transitions[-1])] = 0
        best = kernels.best_paths(np.log(mean + 1e-12), legal, batch.sentences).tags
        return crf.spans(batch, best, mean)
