"""A model from `nextspan train`, tagging together with the tagger: they err in different places."""

from pathlib import Path

import numpy as np
import torch
import transformers

from nextspan.errors import NextspanError
from nextspan.model import crf
from nextspan.model.batch import Batch
from nextspan.model.encoder import fastest
from nextspan.model.tagger import Tagger, spans_of
from nextspan.production.diet import cut
from nextspan.production.finetuning import MANIFEST, tag_names
from nextspan.text import tags
from nextspan.text.slices import in_slices
from nextspan.text.spans import Span

_PIECES = 1000  # read at a time


class Partners:
    def __init__(self, tagger: Tagger, folder: Path):
        if not (folder / MANIFEST).exists():
            raise NextspanError(f"{folder} holds no model. Make one with `nextspan train`.")
        transformers.logging.disable_progress_bar()
        self.tagger, (device, precision) = tagger, fastest()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        model = transformers.AutoModelForTokenClassification.from_pretrained(
            folder, dtype=precision
        )
        self.model = model.to(device).eval()
        if model.config.id2label != tag_names(tagger.labels):
            raise NextspanError(
                f"The model in {folder} has other labels than the project. Train it again."
            )

    @torch.inference_mode()
    def tag(self, batch: Batch) -> list[list[Span]]:
        """By the mean of the two's probabilities."""
        _, marginals = self.tagger.decide(batch)
        theirs = marginals.copy()
        windows = [
            (ids, pieces, tokens + offset)
            for document, offset in zip(batch.documents, batch.offsets, strict=False)
            for ids, pieces, tokens in cut(document, self.tokenizer)
        ]
        windows.sort(key=lambda window: len(window[0]))
        for some in in_slices(windows, _PIECES, lambda window: len(window[0])):
            inputs = self.tokenizer.pad(
                {"input_ids": [ids for ids, *_ in some]}, return_tensors="pt"
            )
            found = (
                self.model(**inputs.to(self.model.device)).logits.float().softmax(-1).cpu().numpy()
            )
            for own, (_, pieces, tokens) in zip(found, some, strict=True):
                theirs[tokens] = own[pieces]
        mean, legal = (marginals + theirs) / 2, tags.legal_transitions(marginals.shape[1])
        best = crf.best_paths(np.log(mean + 1e-12), legal, batch.sentences).tags
        return spans_of(batch, best, mean, self.tagger.labels)
