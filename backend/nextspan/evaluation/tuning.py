"""Training a project's fine-tuned model, and trying it on labels that it has not learned."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextspan.active import learning
from nextspan.active.facts import FactData
from nextspan.active.learning import Dataset
from nextspan.active.tuning import TuningFolder
from nextspan.core import Array, Document, Example, Labels, files, in_chunks, trimmed, wholes
from nextspan.core.labels import Examples
from nextspan.core.scores import counts_by_label, overall
from nextspan.encoders import open_cache
from nextspan.encoders.encoding import explained
from nextspan.evaluation.completion import complete, together
from nextspan.evaluation.cross_validation import CrossValidation
from nextspan.models import Tagger
from nextspan.models.fine_tuned import FineTuned, folder_of
from nextspan.models.finetuning.data import TrainingData, most_telling, windows
from nextspan.settings import Method

# With fewer labels, the held-out ones could not tell whether the model helps.
FEWEST_TASKS = 6
_FEWEST_TOKENS = 1500
_FEWEST_HELD_OUT = 15  # spans
_HELD_OUT = 1 / 6  # of the labelled tokens
_DRAWN = 1 / 8  # of them all, the most that are held out for being drawn at random
_CANDIDATES = 300_000  # tokens of the pool, among which the most telling are pseudo-labelled
_CHECKPOINT_STEPS = 50
_SHARD_TOKENS = 10_000
_STEP_TOKENS = 250  # that the model reads before it looks whether to give way

Interrupted = Callable[[], bool]


class Trial(NamedTuple):
    """The F1 on the held-out tasks, without the model and with it."""

    tasks: int
    alone: float
    together: float

    @property
    def is_no_worse(self) -> bool:
        return self.together >= self.alone and self.together > 0


class Tuning:
    """One model's training and trial. `examples` and `drawn` are by place in the dataset."""

    def __init__(
        self,
        dataset: Dataset,
        method: Method,
        examples: Examples,
        drawn: Sequence[int],
        folder: TuningFolder,
    ):
        self._dataset = dataset._replace(facts=FactData(), fine_tuned=None)
        self._method = method
        self._examples = examples
        self._folder = folder
        self._held_out = _held_out(dataset, examples, drawn, folder.learned)

    @property
    def has_enough_labels(self) -> bool:
        dataset = self._dataset
        labels = {label for layer, _ in dataset.masks_of_crfs for label in layer.labels}
        held_out = (self._examples[place] for place in self._held_out.tolist())
        spans = sum(span.label in labels for example in held_out for span in example.spans)
        is_large = len(dataset.allowed) >= _FEWEST_TOKENS and len(dataset.labelled) >= FEWEST_TASKS
        return is_large and spans >= _FEWEST_HELD_OUT

    def train(self, interrupted: Interrupted = lambda: False) -> bool:
        """Train each layer's model, or go on with that. Returns whether all are done."""
        layers = [layer for layer, _ in self._dataset.masks_of_crfs]
        return all(
            folder_of(self._folder.model, number).exists() or self._train(number, interrupted)
            for number in range(len(layers))
        )

    def trial(self) -> Trial:
        batch = self._dataset.tasks.take(self._held_out)
        truth = [trimmed(self._examples[place]) for place in self._held_out.tolist()]
        both = self._tagger.with_fine_tuned(FineTuned(self._folder.model))
        alone, with_it = (
            overall(counts_by_label(truth, tagger.tag(batch), tagger.layers)).f1
            for tagger in (self._tagger, both)
        )
        return Trial(len(truth), alone, with_it)

    @cached_property
    def _tagger(self) -> Tagger:
        """A tagger that has not learned the held-out tasks, so that its pseudo-labels tell none."""
        folds = CrossValidation(self._dataset, self._method)
        tagger = folds.trained(self._dataset.labelled, without=self._held_out)
        assert tagger
        return tagger

    @cached_property
    def _data(self) -> TrainingData:
        dataset = self._dataset
        keys = dataset.tasks.keys
        places = dataset.labelled[~np.isin(keys[dataset.labelled], keys[self._held_out])]
        self._folder.note(dataset, keys[places])
        people = [self._examples[place] for place in places.tolist()]
        added = complete(self._tagger, dataset.tasks.take(places), people).added
        labelled = [
            Example(example.document, together(example, labels))
            for example, labels in zip(people, added, strict=True)
        ]
        shuffled = np.random.default_rng(0).permutation(learning.distinct(dataset)[0])
        pool = dataset.tasks.take(dataset.tasks.first_of(shuffled, _CANDIDATES))
        guessed = list(map(Example, pool.documents, map(Labels, self._tagger.tag(pool))))
        return TrainingData(labelled, most_telling(guessed), [])

    def _train(self, number: int, interrupted: Interrupted) -> bool:
        from nextspan.models.finetuning.training import Training, load_pretrained

        layer = self._tagger.crfs[number].layer
        data = self._data.of_layer(layer, self._tagger.layers)
        encoding = self._tagger.spec.encoding
        assert encoding
        if interrupted():
            return False
        with explained(encoding.encoder):
            model, tokenizer = load_pretrained(encoding.encoder, encoding.revision, layer.labels)
        training = Training(model, tokenizer, windows(data, tokenizer, layer))
        checkpoint = self._folder.checkpoint(number)
        training.resume(checkpoint)
        while training.progress < 1:
            if interrupted():
                training.write_checkpoint(checkpoint)
                return False
            training.step()
            if not training.done % _CHECKPOINT_STEPS:
                training.write_checkpoint(checkpoint)
        with files.publishing(folder_of(self._folder.model, number)) as scratch:
            training.write_model(scratch, halved=True)
        files.remove(checkpoint)
        return True


def keep_predictions(
    folder: TuningFolder,
    dataset: Dataset,
    documents: Sequence[Document],
    cache_dir: Path,
    interrupted: Interrupted = lambda: False,
) -> bool:
    """Have a model read the texts that the cache lacks. Returns whether it read any."""
    has_read = False
    for number, _ in enumerate(dataset.masks_of_crfs):
        model = FineTuned(folder.model, number=number)
        cache = open_cache(cache_dir, model.encoding)
        cache.keep(documents)
        missing = [document for document in wholes(documents) if document not in cache]
        for some in in_chunks(missing, _SHARD_TOKENS):
            if interrupted():
                break
            cache.fill_until(some, interrupted, _STEP_TOKENS)
            has_read = True
    return has_read


def _held_out(dataset: Dataset, examples: Examples, drawn: Sequence[int], learned: Array) -> Array:
    """Choose the tasks for the trial: random draws, and others, in which the tagger errs more."""
    tasks = dataset.tasks
    tokens = len(dataset.allowed)
    whole = [place for place, example in examples.items() if not example.labels.is_partial]
    free = np.intersect1d(dataset.labelled, np.array(whole, np.int64))
    free = free[~np.isin(tasks.keys[free], learned)]
    draws = np.array(drawn, np.int64)
    draws = tasks.first_of(draws[np.isin(draws, free)], round(_DRAWN * tokens))
    others = np.setdiff1d(free, draws)
    by_chance = others[np.argsort(tasks.keys[others])]
    held_out = tasks.first_of(np.append(draws, by_chance), round(_HELD_OUT * tokens))
    return held_out[: len(dataset.labelled) // 2]
