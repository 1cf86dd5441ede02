"""An exported tagger as one of Presidio's recognisers. It needs the extra `nextspan[presidio]`."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from presidio_analyzer import EntityRecognizer, RecognizerResult

from nextspan import __version__, load


class NextspanRecognizer(EntityRecognizer):  # type: ignore[misc]
    """Gives Presidio the spans of the tagger in an export.

    `entities` renames labels, as in `{"Name": "PERSON"}`. `recall` is as for `tag`.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        recall: float | None = None,
        entities: Mapping[str, str] | None = None,
        language: str = "en",
    ):
        self._tagger = load(folder)
        self._recall = recall
        self._entities = {
            label: (entities or {}).get(label, label) for label in self._tagger.labels
        }
        super().__init__(
            supported_entities=sorted(set(self._entities.values())),
            supported_language=language,
            version=__version__,
        )

    def load(self) -> None:
        """Choose the threshold, so that a wrong recall is refused before any text."""
        self._tagger.tag([], recall=self._recall)

    def analyze(self, text: str, entities: Sequence[str], nlp_artifacts: Any = None) -> list[Any]:
        (spans,) = self._tagger.tag([text], recall=self._recall)
        return [
            RecognizerResult(
                self._entities[span["label"]], span["start"], span["end"], span["score"]
            )
            for span in spans
            if not entities or self._entities[span["label"]] in entities
        ]
