"""The file of `nextspan tag`, read as the exported project reads its tasks."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nextspan.core import NextspanError
from nextspan.formats import json_files
from nextspan.formats.documents import is_document
from nextspan.formats.source import WORKBOOKS, Source, Unreadable
from nextspan.formats.texts import (
    Entry,
    Text,
    Unread,
    data_of,
    has_records,
    stream_lines,
    stream_texts,
    with_faults,
)
from nextspan.labelstudio.config.parsing import Config, parse_config
from nextspan.labelstudio.files.export_files import field_in
from nextspan.labelstudio.results.task_text import TaskText


@dataclass(frozen=True)
class TagInput:
    """Reads texts in two steps: `entries` in order, and then `plain` for each, in any process."""

    path: Path
    encoding: str = "utf-8"
    field: str | None = None
    config: str = ""  # the project's
    labels_tag: str | None = None
    # Whether a table or JSON is never read as lines, which would hold its other fields.
    texts_alone: bool = False

    def entries(self, source: Source) -> Iterator[Entry]:
        if self._has_lines and not self.field:
            if self._parsed and not self._parsed.is_plain and json_files.is_json(source.head()):
                return _tasks(source, self._parsed)
            if not (self.texts_alone and has_records(source)):
                return stream_lines(source)
        return stream_texts(source, self.field, field_in)[1]

    def plain(self, entry: Entry) -> Text | Unreadable:
        """An entry as the one text in which spans count: without markup, and its fields joined."""
        item = entry.read() if isinstance(entry, Unread) else entry
        config = self._parsed
        if isinstance(item, Unreadable | _Task) or not config:
            return item
        is_html = [field.kind for field in config.fields] == ["hypertext"]
        if not is_html or is_document(Path(str(item.record.get("file")))):
            return item
        return Text(TaskText(config, [item.text]).text, item.record)

    @cached_property
    def _parsed(self) -> Config | None:
        return parse_config(self.config, self.labels_tag) if self.config else None

    @property
    def _has_lines(self) -> bool:
        path = self.path
        return path.suffix.lower() not in WORKBOOKS and not path.is_dir() and not is_document(path)


class _Task(Text):
    """A record with the project's own fields, whose text is plain already."""


def _tasks(source: Source, config: Config) -> Iterator[Entry]:
    keys = [field.key for field in config.fields]
    for place, record in with_faults(source, json_files.streamed(source, keys)):
        values = config.values_in(data_of(record) if isinstance(record, dict) else {})
        if isinstance(record, Unreadable):
            yield record
        elif any(values):
            yield _Task(TaskText(config, values).text, record)
        elif source.faults is None:
            raise NextspanError(f"{place} has no {keys[0]!r}. Choose one with --field")
        else:
            yield Unreadable(place, f"it has no {keys[0]!r}")
