"""`nextspan train`: a transformer that plain `transformers` loads, from an export."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import torch
import transformers

from nextspan import __version__
from nextspan.core import Layer, NextspanError, Span, files
from nextspan.core.long_spans import long_labels
from nextspan.encoders.encoding import explained
from nextspan.encoders.transformer import fastest
from nextspan.evaluation.intervals import quality
from nextspan.formats.writing import within_words
from nextspan.models.export import read_tagger
from nextspan.models.finetuning.data import TrainingData, readable, training_data, windows
from nextspan.models.finetuning.training import OUTPUT, fine_tune, folder_of, load_pretrained
from nextspan.models.finetuning.wordpiece import word_aware
from nextspan.settings import Method

log = logging.getLogger(__name__)

_ON_A_GPU = 4  # times as many of the tagger's labels
_TRAINING_SHARE = 0.9  # of the time that is left; the rest is for saving and scoring
_NAMED = 5  # labels


def train(export: Path, out: Path, encoder: str | None = None, minutes: float | None = None) -> str:
    """Fine-tune a model for each layer of an export. Returns what was written, in words."""
    deadline = time.monotonic() + 60 * (minutes or math.inf)
    config = (tagger := read_tagger(export)).spec
    if not OUTPUT.earlier(out) and (out.is_file() or any(out.glob("[!.]*"))):
        raise NextspanError(
            f"{out} is not empty, and not from `nextspan train`. Choose another --out."
        )
    device, precision = fastest()
    data = training_data(export, config.segmenter, _ON_A_GPU if device.type == "cuda" else 1)
    if not (export / "corpus.jsonl").exists():
        log.warning(
            "%s has no unlabelled texts, so the model learns from people's labels alone. With few "
            "of those it will be worse than the tagger: export with --all first.",
            export,
        )
    # The tagger's encoder, unless it is one that a paper prescribes.
    encoding = None if encoder or not config.learner.is_flexible else config.encoding
    name = encoder or (encoding.encoder if encoding else _default_encoder(data))
    layers = [crf.layer for crf in tagger.crfs]
    if long := long_labels(tagger.layers):  # one model for all of them, as each takes so long
        layers.append(Layer(tuple(long), crosses=True))
    messages = []
    with OUTPUT.replacing(out) as folder:
        for number, layer in enumerate(layers):
            torch.manual_seed(0)
            with explained(name, "--encoder"):
                model, tokenizer = load_pretrained(
                    name, encoding.revision if encoding else None, layer.labels
                )
                texts = (example.document.text for part in data for example in part)
                tokenizer = word_aware(tokenizer, model, {sign for text in texts for sign in text})
            part = data.of_layer(layer, layers)
            by_pass = windows(part, tokenizer, layer)
            seconds = _TRAINING_SHARE * (deadline - time.monotonic()) / (len(layers) - number)
            share = fine_tune(model.to(device), by_pass, tokenizer, precision, seconds)
            model.save_pretrained(scratch := folder_of(folder, number))
            tokenizer.save_pretrained(scratch)
            shown = Path(name).name if Path(name).is_dir() else name
            holds = _described(layer) if len(layers) > 1 else ""
            score = _write_card(scratch, part, layer.labels, shown, holds, share)
            about = f"the model of {holds}" if holds else "the model"
            messages.append(
                f"{folder_of(out, number)} has {about}, and its card in README.md. {score}"
            )
        written = sorted(path.name for path in folder.iterdir())
        files.write_json(folder / OUTPUT.manifest, {"files": written})
    return "\n".join(messages)


def _default_encoder(data: TrainingData) -> str:
    """The encoder that the default tagger would choose for these texts."""
    encoding = Method().for_texts([e.document.text for part in data for e in part]).spec.encoding
    assert encoding
    return encoding.encoder


def _described(layer: Layer) -> str:
    labels = ", ".join(layer.labels[:_NAMED])
    if len(layer.labels) > _NAMED:
        labels += ", …"
    depth = f"inner spans (depth {layer.depth})" if layer.depth else "outermost spans"
    return f"the {depth} of {labels}"


def _spans_by(folder: Path, texts: Sequence[str]) -> list[list[Span]]:
    """Tag texts through the `transformers` pipeline, as a user's program does."""
    tag = transformers.pipeline(
        "token-classification", str(folder), aggregation_strategy="first", stride=64
    )
    outputs: list[Any] = [tag(text) if text.strip() else [] for text in map(readable, texts)]
    return [
        [Span(int(e["start"]), int(e["end"]), e["entity_group"]) for e in entities]
        for entities in outputs
    ]


def _write_card(
    folder: Path, data: TrainingData, labels: Sequence[str], encoder: str, holds: str, share: float
) -> str:
    """Score a model, and write its card. Returns the score, in words."""
    predicted = _spans_by(folder, [example.document.text for example in data.held_out])
    scores = quality(data.held_out, predicted, labels)
    verdict = f"{scores.tasks} random tasks with {scores.spans} spans are too few to score it."
    if score := scores.overall:
        verdict = (
            f"On {scores.tasks} random tasks that it did not train on, its F1 is {score.f1:.1f} "
            f"(90% interval {score.low:.0f} to {score.high:.0f})."
        )
    if share < 1:
        verdict += f" For lack of time, it took {share:.0%} of the training steps."
    if inside := sum(map(within_words, data.labelled)):
        verdict += (
            f" It gives whole words only, and {inside:,} of people's "
            f"{sum(len(example.spans) for example in data.labelled):,} spans "
            "begin or end inside one. "
            "`nextspan export --all --model` gives exact offsets with it."
        )
    sizes = [(len(part), sum(len(example.document) for example in part)) for part in data[:2]]
    pages = jinja2.Environment(loader=jinja2.PackageLoader("nextspan"), keep_trailing_newline=True)
    card = pages.get_template("card.md").render(
        encoder=encoder,
        holds=holds,
        said=verdict,
        scores=scores,
        sizes=sizes,
        passes=data.passes(),
        repeats=data.repeats(),
        version=__version__,
    )
    (folder / "README.md").write_text(card, "utf-8", "replace")
    return verdict
