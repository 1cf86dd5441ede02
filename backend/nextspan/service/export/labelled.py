"""The labelled items as files: `labelled.jsonl`, and the splits for training and testing."""

from collections.abc import Collection
from pathlib import Path

from nextspan.core import Json, files, labels_in
from nextspan.evaluation.completion import settled_spans
from nextspan.formats.pages import add_pages
from nextspan.formats.writing import as_conll, names_in_tags
from nextspan.service.data import draws
from nextspan.service.export.labelled_lines import record_of
from nextspan.service.export.snapshot import Snapshot
from nextspan.service.store import Sample


class LabelledItems:
    def __init__(self, snapshot: Snapshot):
        data = snapshot.data
        share = snapshot.record.settings.random_share
        self._snapshot = snapshot
        self.test_split = draws.test_split(Sample.of(snapshot.project), data, share)
        self.names = names_in_tags(
            {*snapshot.record.config.labels, *labels_in(data.given.values())}
        )
        by_task = sorted(data.exported, key=lambda id: data.tasks[id].id)
        # Each with the tagger's spans where people's leave a place open.
        self.completed = {
            id: data.exported[id].with_spans(
                [*settled_spans(data.exported[id]), *snapshot.filled.get(id, ())]
            )
            for id in by_task
        }

    def write(self, out: Path, docbins: Collection[str]) -> None:
        """Write the files. Of spaCy's, only those are written that `docbins` names."""
        lines = (files.json_line(self._line(id)) + "\n" for id in self.completed)
        files.write_text(out / "labelled.jsonl", lines)
        for name, is_test in (("train", False), ("test", True)):
            split = [
                example
                for id, example in self.completed.items()
                if (id in self.test_split) == is_test
            ]
            files.write_text(out / f"{name}.conll", (as_conll(text, self.names) for text in split))
            if f"{name}.spacy" in docbins:
                from nextspan.models.spacy_component import write_docbin

                write_docbin(out / f"{name}.spacy", split)

    def _line(self, id: int) -> Json:
        data = self._snapshot.data
        task = data.tasks[id]
        line: Json = {"id": task.id, "random": id in self.test_split}
        if item := task.copy_of:
            line |= {"document": item.document, "start": item.start}
        filled = self._snapshot.filled.get(id, ())
        aggregate = data.aggregated.get(id)
        second = data.second_readings.get(id)
        line |= record_of(data.given[id], aggregate, self.names, data.fact_types, filled, second)
        pages = data.documents.tasks[task.item.document].pages
        add_pages([*line["spans"], *line.get("filled", ())], pages, task.item.start)
        return line
