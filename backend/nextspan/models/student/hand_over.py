"""How a fast tagger reads texts: with the student, and with the encoder where that is unsure."""

import zipfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from nextspan.core import Array, Document, files, ranges
from nextspan.encoders import Vectors
from nextspan.encoders.vectors import Product
from nextspan.models.batch import Batch
from nextspan.models.facts.classifier import Classifier
from nextspan.models.student.network import Student
from nextspan.models.tagger import DamagedModelError, Tagger

_NAME = "hand-over.json"
_OF_THE_STUDENT = 0.5  # its share in the scores of a sentence that it has handed over
_NEVER = 1e6  # a threshold that only an infinite doubt passes
_OVERHEAD = 4  # the cost of handing a sentence over, in tokens


@dataclass(frozen=True)
class FastReader:
    """Gives a batch what a tagger needs of it, as the encoder does for the full tagger."""

    tagger: Tagger
    student: Student
    threshold: float  # the doubt above which a sentence is handed over

    @classmethod
    def load(cls, folder: Path, tagger: Tagger) -> "FastReader | None":
        """The reader in a tagger's folder; `None` if that is a full tagger."""
        if not (folder / _NAME).exists():
            return None
        try:
            return cls(tagger, Student.load(folder), files.read_json(folder / _NAME)["threshold"])
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise DamagedModelError(
                f"The fast tagger in {folder} is damaged ({type(error).__name__})."
            ) from error

    def save(self, folder: Path) -> None:
        self.student.save(folder)
        files.write_json(folder / _NAME, {"threshold": self.threshold})

    def handing_over(self, documents: list[Document], share: float) -> tuple["FastReader", float]:
        """This reader with the threshold for a share of some texts' tokens, and the true share.

        That is higher where attributes or relations need more.
        """
        batch = self.by_the_student(documents)
        doubts = self.doubts(batch)
        lengths = np.diff(batch.sentences)
        threshold = _NEVER
        if share:
            kept = np.quantile(doubts, 1 - share, weights=lengths, method="inverted_cdf")
            threshold = min(float(kept), _NEVER)
        return replace(self, threshold=threshold), lengths[doubts > threshold].sum() / lengths.sum()

    def batch(self, documents: list[Document]) -> Batch:
        batch = self.by_the_student(documents)
        return self.handed_over(batch, np.flatnonzero(self.doubts(batch) > self.threshold))

    def by_the_student(self, documents: list[Document]) -> Batch:
        batch = Batch.of(documents)
        states = self.student.states(batch)
        weights = self.student.weights
        crfs = self.tagger.crfs
        widths = [len(crf.weights.edge) // 3 for crf in crfs]
        scores = np.hsplit(states @ weights.to_scores, np.cumsum(widths, dtype=int))
        rows = np.arange(len(states))
        return replace(
            batch,
            vectors=Vectors([Product(states, weights.to_vectors)], np.zeros_like(rows), rows),
            scores={crf.layer: of_crf for crf, of_crf in zip(crfs, scores, strict=False)},
        )

    def doubts(self, batch: Batch) -> Array:
        """By sentence, the student's likely errors for each token that the encoder would read."""
        if not len(batch.words):
            return np.zeros(0)
        posteriors = [model.infer(batch).posterior for model in self.tagger.models]
        by_token = sum(1 - posterior.marginals.max(axis=1) for posterior in posteriors)
        if any(isinstance(part, Classifier) for part in self.tagger.facts.parts):
            # Attributes and relations turn on a context that the student does not learn.
            in_a_span = [posterior.marginals[:, 1:].sum(axis=1) > 0.5 for posterior in posteriors]
            by_token = np.where(np.any(in_a_span, axis=0), np.inf, by_token)
        errors = np.add.reduceat(by_token, batch.sentences[:-1])
        return errors / (np.diff(batch.sentences) + _OVERHEAD)

    def handed_over(self, batch: Batch, sentences: Array) -> Batch:
        """The student's batch, with some of its sentences as the encoder reads each by itself."""
        if not len(sentences):
            return batch
        assert self.tagger.spec.encoding
        firsts = batch.sentences[sentences]
        lengths = np.diff(batch.sentences)[sentences]
        alone = list(map(partial(_sentence, batch), firsts.tolist(), lengths.tolist()))
        read = Batch.of(alone, self.tagger.spec.encoding.vectors(alone), batch.vocabulary)
        tokens = ranges(firsts, lengths)
        scores = {layer: of_layer.copy() for layer, of_layer in batch.scores.items()}
        for crf in self.tagger.crfs:
            scores[crf.layer][tokens] *= _OF_THE_STUDENT
            scores[crf.layer][tokens] += (1 - _OF_THE_STUDENT) * crf.scores(read)
        return replace(batch, vectors=batch.encoded.replaced(tokens, read.encoded), scores=scores)


def _sentence(batch: Batch, first: int, length: int) -> Document:
    number = int(batch.offsets.searchsorted(first, "right")) - 1
    document = batch.documents[number]
    first -= int(batch.offsets[number])
    return document.passage(int(document.starts[first]), int(document.ends[first + length - 1]))
