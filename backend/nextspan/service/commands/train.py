"""`nextspan train`: a transformer that plain `transformers` loads, from an export."""

import logging
import math
import shutil
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import transformers

from nextspan import __version__
from nextspan.core import Example, Layer, NextspanError, Span, files, first_chunk
from nextspan.core.alignment import split_at_spans
from nextspan.core.long_spans import long_labels
from nextspan.encoders.encoding import explained
from nextspan.encoders.transformer import fastest
from nextspan.evaluation.intervals import quality
from nextspan.formats.output_folder import Output
from nextspan.formats.writing import within_words
from nextspan.inference.twin import twin_of
from nextspan.models import Tagger
from nextspan.models.batch import encoded_batch
from nextspan.models.crf import self_training
from nextspan.models.export import read_tagger
from nextspan.models.fine_tuned import folder_of
from nextspan.models.finetuning import span_pipeline
from nextspan.models.finetuning.data import TrainingData, readable, training_data, windows
from nextspan.models.finetuning.training import Training, load_pretrained
from nextspan.models.finetuning.wordpiece import drop_straddling_pieces, word_aware
from nextspan.settings import Method

log = logging.getLogger(__name__)

OUTPUT = Output("`nextspan train`", "nextspan.json", ("files",))
_ON_A_GPU = 4  # times as many of the tagger's labels
_TRAINING_SHARE = 0.9  # of the time that is left; the rest is for saving and scoring
_NAMED = 5  # labels
_INSIDE_WORDS = 0.02  # the share of such spans from which the model tags pieces of words
_PIPELINE = "spans"


class _About(NamedTuple):
    encoder: str
    holds: str  # which spans it finds, if the project has several layers
    share: float  # of the training steps that it took
    labels: Sequence[str]


def train(
    export: Path, out: Path, cache: Path, encoder: str | None = None, minutes: float | None = None
) -> str:
    """Fine-tune a model for each layer of an export. Returns what was written, in words."""
    deadline = time.monotonic() + 60 * (minutes or math.inf)
    config = (tagger := read_tagger(export)).spec
    if not OUTPUT.earlier(out) and (out.is_file() or any(out.glob("[!.]*"))):
        raise NextspanError(
            f"{out} is not empty, and not from `nextspan train`. Choose another --out."
        )
    device, _ = fastest()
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
    by_the_tagger = _by_the_tagger(tagger, data, cache)
    messages = []
    with OUTPUT.replacing(out) as folder:
        for number, layer in enumerate(layers):
            with explained(name, "--encoder"):
                model, tokenizer = load_pretrained(
                    name, encoding.revision if encoding else None, layer.labels
                )
                tokenizer = word_aware(tokenizer, model, set().union(*data.texts))
            part = data.of_layer(layer, layers)
            model.config.spans_inside_words = _has_spans_inside_words(part)
            if model.config.spans_inside_words:
                drop_straddling_pieces(tokenizer, [*part.labelled, *part.guessed])
            training = Training(
                model, tokenizer, windows(part.mapped(split_at_spans), tokenizer, layer)
            )
            seconds = _TRAINING_SHARE * (deadline - time.monotonic()) / (len(layers) - number)
            share = training.run(seconds)
            scratch = folder_of(folder, number)
            _write(training, model, scratch)
            shown = Path(name).name if Path(name).is_dir() else name
            holds = _described(layer) if len(layers) > 1 else ""
            rival = by_the_tagger and data._replace(held_out=by_the_tagger).of_layer(layer, layers)
            about_it = _About(shown, holds, share, layer.labels)
            score = _write_card(scratch, part, rival.held_out if rival else None, about_it)
            about = f"the model of {holds}" if holds else "the model"
            messages.append(
                f"{folder_of(out, number)} has {about}, and its card in README.md. {score}"
            )
        written = sorted(path.name for path in folder.iterdir())
        files.write_json(folder / OUTPUT.manifest, {"files": written})
    return "\n".join(messages)


def _default_encoder(data: TrainingData) -> str:
    """The encoder that the default tagger would choose for these texts."""
    encoding = Method().for_texts(data.texts).spec.encoding
    assert encoding
    return encoding.encoder


def _described(layer: Layer) -> str:
    labels = ", ".join(layer.labels[:_NAMED])
    if len(layer.labels) > _NAMED:
        labels += ", …"
    depth = f"inner spans (depth {layer.depth})" if layer.depth else "outermost spans"
    return f"the {depth} of {labels}"


def _by_the_tagger(tagger: Tagger, data: TrainingData, cache: Path) -> list[Example] | None:
    """The random tasks as the tagger labels them if it has not learned them either."""
    encoded = partial(encoded_batch, encoding=tagger.spec.encoding, root=cache)
    pool = first_chunk((example.document for example in data.guessed), self_training.TOKENS)
    twin = twin_of(tagger, data.labelled, data.held_out, pool, encoded)
    if not twin:
        return None
    spans = twin.tag(encoded([example.document for example in data.held_out]))
    return list(map(Example.with_spans, data.held_out, spans))


def _has_spans_inside_words(data: TrainingData) -> bool:
    spans = sum(len(example.spans) for example in data.labelled)
    return sum(map(within_words, data.labelled)) > _INSIDE_WORDS * spans


def _write(training: Training, model: Any, folder: Path) -> None:
    """Write the model, with the pipeline that gives whole spans."""
    model.config.custom_pipelines = {
        _PIPELINE: {"impl": "span_pipeline.SpanPipeline", "pt": ["AutoModelForTokenClassification"]}
    }
    training.write_model(folder)
    shutil.copy(span_pipeline.__file__, folder)


def _spans_by(pipeline: Any, examples: Sequence[Example]) -> list[list[Span]]:
    texts = (readable(example.document.text) for example in examples)
    outputs: list[Any] = [pipeline(text) if text.strip() else [] for text in texts]
    return [
        [Span(int(e["start"]), int(e["end"]), e["entity_group"]) for e in entities]
        for entities in outputs
    ]


def _write_card(
    folder: Path, data: TrainingData, by_the_tagger: Sequence[Example] | None, about: _About
) -> str:
    """Score a model as a user's program runs it, and write its card. Returns the score in words."""
    usual = transformers.pipeline(
        "token-classification", str(folder), aggregation_strategy="first", stride=64
    )
    ours = span_pipeline.SpanPipeline(
        model=usual.model, tokenizer=usual.tokenizer, device=usual.device
    )
    scores = quality(data.held_out, _spans_by(ours, data.held_out), about.labels)
    verdict = f"{scores.tasks} random tasks with {scores.spans} spans are too few to score it."
    if score := scores.overall:
        verdict = (
            f"On {scores.tasks} random tasks that it did not train on, its F1 is {score.f1:.1f} "
            f"(90% interval {score.low:.0f} to {score.high:.0f})."
        )
        others = {"Through the usual pipeline it has": _spans_by(usual, data.held_out)}
        if by_the_tagger:
            name = "Trained without those tasks, and with no fine-tuned model, the tagger has"
            others[name] = [list(example.spans) for example in by_the_tagger]
        for name, spans in others.items():
            if other := quality(data.held_out, spans, about.labels).overall:
                verdict += f" {name} {other.f1:.1f}."
    if about.share < 1:
        verdict += f" For lack of time, it took {about.share:.0%} of the training steps."
    sizes = [(len(part), sum(len(example.document) for example in part)) for part in data[:2]]
    pages = jinja2.Environment(loader=jinja2.PackageLoader("nextspan"), keep_trailing_newline=True)
    card = pages.get_template("card.md").render(
        encoder=about.encoder,
        holds=about.holds,
        inside_words=usual.model.config.spans_inside_words,
        said=verdict,
        scores=scores,
        sizes=sizes,
        passes=data.passes(),
        repeats=data.repeats(),
        version=__version__,
    )
    (folder / "README.md").write_text(card, "utf-8", "replace")
    return verdict
