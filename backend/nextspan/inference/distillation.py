"""`nextspan train --fast`: a tagger whose student reads most sentences in the encoder's place."""

import math
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
from tqdm import tqdm

from nextspan import __version__
from nextspan.core import Document, Example, Labels, NextspanError, files, first_chunk
from nextspan.evaluation.intervals import Quality, quality
from nextspan.evaluation.recall_evidence import lost_by
from nextspan.formats.output_folder import Output
from nextspan.inference.loaded import LoadedTagger
from nextspan.inference.outlook import Outlook, count_cells
from nextspan.inference.student_texts import StudentTexts
from nextspan.inference.thresholds import in_words
from nextspan.inference.twin import Reader, twin_of
from nextspan.models import Batch, Tagger
from nextspan.models.batch import encoded_batch
from nextspan.models.export import TAGGER, project_of, save_tagger
from nextspan.models.student.hand_over import FastReader
from nextspan.models.student.training import distil
from nextspan.models.thresholds import Words
from nextspan.runtime import pace

CARD = "README.md"
OUTPUT = Output("`nextspan train --fast`", "fast.json", ("handed_over",), (TAGGER, CARD))
HANDED_OVER = 4  # percent of the tokens. Chosen on development splits
_FEWEST_TOKENS = 1000
_TIMED_TOKENS = 3000  # of the full tagger's


class Card(NamedTuple):
    """What was measured of a fast tagger. Each pair is the fast one's, and then the full one's."""

    tokens: int  # that the student learned from
    handed_over: float  # percent
    words_a_second: tuple[float, float]
    scores: tuple[Quality, Quality] | None  # on people's random tasks
    agreement: Quality  # with the full tagger, on texts that the student has not learned
    recall: str | None
    is_of_tuned: bool  # whether a fine-tuned model taught it too, which the `scores` are without

    def in_words(self) -> str:
        fast, full = self.words_a_second
        said = (
            f"On a sample of the corpus, it hands {self.handed_over:.0f}% to the encoder, and tags "
            f"{fast:,.0f} tokens a processor second, against the full tagger's {full:,.0f}."
        )
        ours, theirs = (score.overall for score in self.scores) if self.scores else (None, None)
        if not self.scores or not ours or not theirs:
            return f"{said} Too few random tasks are labelled to score it."
        return (
            f"{said} On {self.scores[0].tasks:,} random tasks that neither learned from, its F1 "
            f"is {ours.f1:.1f} (90% interval {ours.low:.0f} to {ours.high:.0f}), against "
            f"{theirs.f1:.1f}."
            + (" Both are without what the fine-tuned model adds." if self.is_of_tuned else "")
        )


def train_fast(export: Path, out: Path, cache: Path, handed_over: float | None = None) -> str:
    """Write a fast tagger with its card. Returns what was written, in words."""
    full = LoadedTagger(export)
    if not full.tagger.spec.encoding:
        raise NextspanError(f"The tagger in {export} has no encoder, so it is fast already.")
    if not (export / "corpus.jsonl").exists():
        raise NextspanError(
            f"{export} has no unlabelled texts. Write it with `nextspan export --all`."
        )
    OUTPUT.check(out, ())
    texts = StudentTexts.of(export, full.tagger.spec.segmenter)
    trial = texts.trial
    if sum(map(len, texts.learned)) < _FEWEST_TOKENS or not trial:
        raise NextspanError(
            f"{export} has too few texts to learn from. Import more, such as some of those that "
            "you will tag, and export again."
        )
    encoded = partial(encoded_batch, encoding=full.tagger.spec.encoding, root=cache)
    batch = encoded(texts.learned)
    share = (HANDED_OVER if handed_over is None else handed_over) / 100
    reader, true_share = _distilled(full.tagger, batch, trial, share, "Training")
    scores = None
    if twin := twin_of(full.tagger, texts.labelled, texts.held_out, texts.learned, encoded):
        of_the_twin, _ = _distilled(twin, batch, trial, share, "Training once more, to score it")
        scores = _scores(of_the_twin, texts.held_out, encoded)
    by_fast = Words.by(reader.tagger, reader.batch(trial))
    by_full = Words.by(full.tagger, encoded(trial))
    thresholds = full.thresholds.losing(lost_by(by_fast, by_full))
    recall = thresholds.estimate and thresholds.estimate.for_target(thresholds.target or 99)
    timed = first_chunk(trial, _TIMED_TOKENS)
    card = Card(
        tokens=len(batch.words),
        handed_over=100 * true_share,
        words_a_second=(
            _speed(reader.tagger, reader.batch, trial),
            _speed(full.tagger, full.batch, timed),
        ),
        is_of_tuned=bool(full.tagger.fine_tuned),
        scores=scores,
        agreement=_agreement(by_fast, by_full, full.tagger.labels),
        recall=in_words(recall) if recall else None,
    )
    with OUTPUT.replacing(out) as folder:
        save_tagger(reader.tagger, folder, project_of(export))
        reader.save(folder / TAGGER)
        thresholds.write(folder / TAGGER)
        _outlook(full, by_fast, by_full).write(folder / TAGGER)
        pages = jinja2.Environment(loader=jinja2.PackageLoader("nextspan"))
        page = pages.get_template("fast_card.md").render(card=card, version=__version__)
        files.write_text(folder / CARD, [page, "\n"])
        files.write_json(folder / OUTPUT.manifest, {"handed_over": round(card.handed_over, 1)})
    return f"{out} has the fast tagger, and its card in {CARD}. {card.in_words()}"


def _distilled(
    tagger: Tagger, batch: Batch, trial: list[Document], share: float, title: str
) -> tuple[FastReader, float]:
    student = distil(tagger, batch, partial(tqdm, desc=title, unit=" steps", **pace()))
    # The student has learned from any fine-tuned model, which would be too slow to hand over to.
    return FastReader(tagger.with_fine_tuned(None), student, math.inf).handing_over(trial, share)


def _scores(
    reader: FastReader, held_out: Sequence[Example], encoded: Reader
) -> tuple[Quality, Quality]:
    tagger = reader.tagger
    documents = [example.document for example in held_out]
    fast, full = (
        quality(held_out, tagger.tag(read(documents)), tagger.labels)
        for read in (reader.batch, encoded)
    )
    return fast, full


def _agreement(fast: Words, full: Words, labels: Sequence[str]) -> Quality:
    theirs = map(Example, full.batch.documents, map(Labels, full.spans))
    return quality(list(theirs), fast.spans, labels)


def _speed(tagger: Tagger, read: Reader, documents: Sequence[Document]) -> float:
    """Tokens a processor second, from the texts to their labels."""
    tagger.annotate(read(list(documents[:1])))  # which loads and compiles what it needs
    started = time.process_time()
    segmenter = tagger.spec.segmenter
    tagger.annotate(read([Document.from_text(document.text, segmenter) for document in documents]))
    return sum(map(len, documents)) / max(time.process_time() - started, 1e-3)


def _outlook(full: LoadedTagger, by_fast: Words, by_full: Words) -> Outlook:
    """Scale a fast tagger's doubts to the full one's errors, and the spans in which they differ.

    From none to all of those are further errors, since the full tagger errs there too.
    """
    ours, theirs = (full.outlook.errors(count_cells(words)) for words in (by_fast, by_full))
    if ours is None or theirs is None or not ours.all():
        return full.outlook
    differences = sum(
        len({span.key for span in one} ^ {span.key for span in other})
        for one, other in zip(by_fast.spans, by_full.spans, strict=True)
    )
    return full.outlook.scaled((theirs + differences * np.array([0, 0.5, 1])) / ours)
