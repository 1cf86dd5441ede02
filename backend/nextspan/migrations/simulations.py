"""Upgrading the folder of a simulation, so that it can be resumed."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nextspan.core import Example, files
from nextspan.core.languages import ENGLISH
from nextspan.settings import Settings
from nextspan.simulation import folder

_NO_ERRORS = files.digest(0.0)


def upgrade_simulation(
    out: Path, corpora: Sequence[list[Example]], settings: Settings
) -> tuple[Sequence[list[Example]], Settings]:
    """Upgrade a simulation's runs. Returns the corpora and settings with which it began."""
    about = files.read_disposable(out / folder.ABOUT)
    if not about:
        return corpora, settings
    for path in out.glob("runs/*-*.json"):
        run = files.read_json(path)
        if "foreseen" in run:
            run["held_out"] = run.pop("foreseen")
        if "unaided" not in run:
            files.write_json(path, run | {"unaided": run.get("draws", {}).get("drawn", [])})
    if "accept" not in about:  # its annotator never erred
        files.write_json(out / folder.ABOUT, about | dict.fromkeys(("accept", "slip"), _NO_ERRORS))
    if len(corpora) == 1:
        split = _split_as_in_format_1(corpora[0])
        if about["corpus"] == files.digest(folder.described(*split)):
            corpora = split
    if "languages" not in about:  # every text was taken for English
        settings = settings.overridden(languages=ENGLISH)
    if "teachers" not in about:
        settings = settings.overridden(teachers="none")
    return corpora, settings


def _split_as_in_format_1(corpus: list[Example]) -> list[list[Example]]:
    """The pool and the test set, which could both have copies of one text."""
    test = set(np.random.default_rng(0).permutation(len(corpus))[: len(corpus) // 5].tolist())
    return [
        [example for number, example in enumerate(corpus) if number not in test],
        [example for number, example in enumerate(corpus) if number in test],
    ]
