"""`nextspan train`: a transformer that plain `transformers` loads, from an export."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import torch
import transformers
from tqdm import tqdm

from nextspan import __version__, exported, files
from nextspan.errors import NextspanError
from nextspan.model.encoder import fastest
from nextspan.model.encoding import explained
from nextspan.model.recipes import DEFAULT_ENCODERS
from nextspan.outputs import Output
from nextspan.production.diet import Diet, Window, diet_of, passes, readable, repeats, windows
from nextspan.production.pieces import word_aware
from nextspan.review.quality import quality
from nextspan.runtime import pace
from nextspan.text import tags
from nextspan.text.slices import in_slices
from nextspan.text.spans import Layer, Span

log = logging.getLogger(__name__)

OUTPUT = Output("`nextspan train`", "nextspan.json", ("files",))
_PIECES = 380  # in a step
_RATE, _HEAD_RATE, _WARM = 1e-4, 2e-3, 0.08
_FROZEN, _DEEP = 2, 12  # the lowest layers, in a model that has so many
_ON_A_GPU = 4  # times as many of the tagger's beliefs
_NAMED = 5  # labels
_LONGEST = 512  # pieces


def train(export: Path, out: Path, encoder: str | None = None) -> str:
    """Returns what was written, in words."""
    tagger = exported.read(export)
    if not OUTPUT.earlier(out) and (out.is_file() or any(out.glob("[!.]*"))):
        raise NextspanError(
            f"{out} is not empty, and not from `nextspan train`. Choose another --out."
        )
    device, precision = fastest()
    diet = diet_of(export, _ON_A_GPU if device.type == "cuda" else 1)
    if not (export / "corpus.jsonl").exists():
        log.warning(
            "%s has no unlabelled texts, so the model learns from people's labels alone. With few "
            "of those it will be worse than the tagger: export with --all first.",
            export,
        )
    own = tagger.recipe.encoding if tagger.recipe.name == "dense" and not encoder else None
    name = encoder or (own.encoder if own else DEFAULT_ENCODERS["dense"])
    said = []
    with OUTPUT.replacing(out) as folder:
        for number, layer in enumerate(layers := tagger.layers):
            torch.manual_seed(0)
            with explained(name, "--encoder"):
                model, tokenizer = _load(name, own.revision if own else None, layer.labels)
                texts = (each.document.text for part in diet for each in part)
                tokenizer = word_aware(tokenizer, model, {sign for text in texts for sign in text})
            part = diet.of_layer(layer, layers)
            _fit(model.to(device), [*_steps(windows(part, tokenizer, layer))], tokenizer, precision)
            model.save_pretrained(scratch := folder_of(folder, number))
            tokenizer.save_pretrained(scratch)
            shown = Path(name).name if Path(name).is_dir() else name
            holds = _described(layer) if len(layers) > 1 else ""
            score = _write_card(scratch, part, layer.labels, shown, holds)
            about = f"the model of {holds}" if holds else "the model"
            said.append(f"{folder_of(out, number)} has {about}, and its card in README.md. {score}")
        written = sorted(each.name for each in folder.iterdir())
        files.write_json(folder / OUTPUT.manifest, {"files": written})
    return "\n".join(said)


def folder_of(out: Path, layer: int) -> Path:
    return out / f"layer-{layer + 1}" if layer else out


def _described(layer: Layer) -> str:
    labels = ", ".join(layer.labels[:_NAMED]) + ", …" * (len(layer.labels) > _NAMED)
    depth = f"inner spans (depth {layer.depth})" if layer.depth else "outermost spans"
    return f"the {depth} of {labels}"


def tag_names(labels: Sequence[str]) -> dict[int, str]:
    names = {tags.OUTSIDE: "O"}
    for number, label in enumerate(labels):
        names |= {tags.begin(number): f"B-{label}", tags.inside(number): f"I-{label}"}
    return names


def _spans_by(folder: Path, texts: Sequence[str]) -> list[list[Span]]:
    """As a user's program gets them."""
    tag = transformers.pipeline(
        "token-classification", str(folder), aggregation_strategy="first", stride=64
    )
    return [
        [
            Span(int(e["start"]), int(e["end"]), e["entity_group"], float(e["score"]))
            for e in tag(text)
        ]
        if text.strip()
        else []
        for text in map(readable, texts)
    ]


def _load(name: str, revision: str | None, labels: Sequence[str]) -> tuple[Any, Any]:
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
    frozen = ("embeddings.", *(f"layer.{number}." for number in range(_FROZEN * deep)))
    for part, weights in model.named_parameters():
        weights.requires_grad_(not any(each in part for each in frozen))
    return model, tokenizer


def _steps(by_pass: list[list[Window]]) -> Iterator[list[Window]]:
    """Windows of like length share a step, since padding costs as much as text."""
    rng = np.random.default_rng(0)
    for listed in by_pass:
        sizes = np.array([len(each.ids) for each in listed]) * rng.uniform(0.9, 1.1, len(listed))
        steps = [*in_slices((listed[n] for n in sizes.argsort()), _PIECES, lambda w: len(w.ids))]
        yield from (steps[n] for n in rng.permutation(len(steps)))


def _fit(model: Any, steps: list[list[Window]], tokenizer: Any, precision: Any) -> None:
    model.get_input_embeddings().requires_grad_(False)
    body = {*model.base_model.parameters()}
    groups = [
        {
            "params": [p for p in model.parameters() if p.requires_grad and (p in body) == side],
            "lr": rate,
        }
        for side, rate in ((True, _RATE), (False, _HEAD_RATE))
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(
        optimiser, _WARM * len(steps), len(steps)
    )
    layout, device = "{l_bar}{bar}| {elapsed}, {remaining} left", model.device
    model.train()
    for step in tqdm(steps, "Training", bar_format=layout, smoothing=0.02, **pace()):
        inputs = tokenizer.pad({"input_ids": [each.ids for each in step]}, return_tensors="pt")
        targets = [torch.from_numpy(each.targets) for each in step]
        targets = torch.nn.utils.rnn.pad_sequence(targets, batch_first=True).to(device)
        with torch.autocast(device.type, torch.bfloat16, precision == torch.bfloat16):
            logits = model(**inputs.to(device)).logits
        (-(logits.float().log_softmax(-1) * targets).sum() / _PIECES).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()


def _write_card(folder: Path, diet: Diet, labels: Sequence[str], encoder: str, holds: str) -> str:
    """Returns the score, in words."""
    found = _spans_by(folder, [each.document.text for each in diet.held_out])
    scores = quality(diet.held_out, found, labels)
    said = f"{scores.tasks} random tasks with {scores.spans} spans are too few to score it."
    if score := scores.overall:
        said = (
            f"On {scores.tasks} random tasks that it did not train on, its F1 is {score.f1:.1f} "
            f"(90% interval {score.low:.0f} to {score.high:.0f})."
        )
    sizes = [(len(part), sum(len(each.document) for each in part)) for part in diet[:2]]
    pages = jinja2.Environment(loader=jinja2.PackageLoader("nextspan"), keep_trailing_newline=True)
    card = pages.get_template("card.md").render(
        encoder=encoder,
        holds=holds,
        said=said,
        scores=scores,
        sizes=sizes,
        passes=passes(diet),
        repeats=repeats(diet),
        version=__version__,
    )
    (folder / "README.md").write_text(card, "utf-8", "replace")
    return said
