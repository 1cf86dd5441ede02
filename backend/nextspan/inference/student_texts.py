"""The texts of an export from which a student learns, and those on which it is then tried.

The trial stands for new texts. So it has labelled tasks too, which are the hard ones, and whole
runs of neighbouring tasks, which often share their names.
"""

import heapq
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextspan.core import Document, Example, Range, Segmenter, first_chunk, in_chunks
from nextspan.models.finetuning.data import labelled_texts, records_in

_MOST_TOKENS = 300_000  # that the student learns from
_TRIAL_TOKENS = 15_000
_RUN = 8000  # characters of neighbouring tasks
_RUNS = 400  # enough for all those tokens
_PIECE = 2000  # tokens. A longer text is cut, so that a few of them can still be split


class StudentTexts(NamedTuple):
    labelled: list[Example]
    held_out: list[Example]  # drawn at random. The two below lack their unique sentences
    learned: list[Document]
    trial: list[Document]

    @classmethod
    def of(cls, export: Path, segmenter: Segmenter) -> "StudentTexts":
        labelled, held_out = labelled_texts(export, segmenter)
        unseen = _own_sentences(held_out, labelled)
        rng = np.random.default_rng(0)
        texts = (line["text"] for line in records_in(export / "corpus.jsonl") if line["by"])
        runs = heapq.nsmallest(_RUNS, in_chunks(texts, _RUN), key=lambda _: rng.random())
        pieces = (
            piece
            for run in runs
            for text in run
            for piece in _pieces(Document.from_text(text, segmenter), unseen)
        )
        chosen = first_chunk(pieces, _MOST_TOKENS + _TRIAL_TOKENS)
        trial = first_chunk(chosen, min(_TRIAL_TOKENS, sum(map(len, chosen)) // 8))
        in_the_trial = "\n".join(document.text for document in trial)
        hard = [e.document for e in labelled if e.document.text.strip() not in in_the_trial]
        learned = {document.key: document for document in (*hard, *chosen[len(trial) :])}
        return cls(labelled, held_out, list(filter(len, learned.values())), trial)


def _own_sentences(held_out: list[Example], labelled: list[Example]) -> set[str]:
    """The held-out sentences that no other labelled task has.

    A repeated sentence is boilerplate. New texts will have it too, so the student may learn it.
    """

    def sentences_of(example: Example) -> set[str]:
        return {example.document.text[start:end] for start, end in _sentences(example.document)}

    uses = Counter(chain.from_iterable(map(sentences_of, (*held_out, *labelled))))
    held_out_sentences = chain.from_iterable(map(sentences_of, held_out))
    return {sentence for sentence in held_out_sentences if uses[sentence] == 1}


def _sentences(document: Document) -> list[Range]:
    return [
        (int(document.starts[first]), int(document.ends[stop - 1]))
        for first, stop in pairwise(document.sentences.tolist())
    ]


def _pieces(document: Document, unseen: Collection[str]) -> Iterator[Document]:
    """A text without some sentences, as texts of their own that are not too long."""
    sizes = zip(_sentences(document), np.diff(document.sentences).tolist(), strict=True)
    for is_unseen, run in groupby(sizes, lambda pair: document.text[slice(*pair[0])] in unseen):
        for some in () if is_unseen else in_chunks(run, _PIECE, lambda pair: pair[1]):
            (start, _), _ = some[0]
            (_, end), _ = some[-1]
            yield replace(document.passage(start, end), parent=None, first_token=0)
