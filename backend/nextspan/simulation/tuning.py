"""The fine-tuned model of a simulated project, which is trained anew at each budget."""

import logging
from collections.abc import Sequence
from pathlib import Path

from nextspan.active.learning import Dataset
from nextspan.active.tuning import TuningFolder
from nextspan.core import Document, files
from nextspan.core.labels import Examples
from nextspan.evaluation.tuning import Tuning, keep_predictions
from nextspan.settings import Method
from nextspan.simulation.run import Run

log = logging.getLogger(__name__)


class SimulatedTuning:
    """Does for a run what the job `tune` does for a project. `texts` are all that are tagged."""

    def __init__(self, method: Method, texts: Sequence[Document], out: Path, cache: Path):
        self._method = method
        self._texts = texts
        self._out = out
        self._cache = cache

    def train(self, run: Run, dataset: Dataset, examples: Examples) -> None:
        """Train a model on the labels so far, which takes over if it is no worse."""
        folder = self._folder(run, len(run.chosen))
        tuning = Tuning(dataset, self._method, examples, run.unaided, folder)
        if not tuning.has_enough_labels:
            log.warning("%d labelled tokens are too few to fine-tune a model", len(dataset.allowed))
            return
        log.info("Fine-tuning a model on %d labelled tokens", len(dataset.allowed))
        tuning.train()
        trial = tuning.trial()
        outcome = {"labelled": len(run.chosen), "took_over": trial.is_no_worse}
        run.tunings.append(outcome | trial._asdict())

    def beside(self, run: Run, dataset: Dataset) -> Dataset:
        """The dataset with the model that served when it had so many labels."""
        sizes = [tuning["labelled"] for tuning in run.tunings if tuning["took_over"]]
        size = max((size for size in sizes if size <= len(dataset.labelled)), default=0)
        if not size:
            return dataset
        folder = self._folder(run, size)
        keep_predictions(folder, dataset, self._texts, self._cache)
        return folder.beside(dataset, self._cache)

    def remove_models(self, run: Run) -> None:
        files.remove(self._folder(run, 0).path.parent)

    def _folder(self, run: Run, labelled: int) -> TuningFolder:
        return TuningFolder(self._out / "runs" / f"{run.strategy}-{run.seed}" / str(labelled))
