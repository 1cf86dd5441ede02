"""The file of `nextspan tag`, read as the exported project reads its tasks."""

from pathlib import Path

from nextspan.errors import NextspanError
from nextspan.formats import json_files
from nextspan.formats.documents import is_document
from nextspan.formats.source import WORKBOOKS, reading
from nextspan.formats.texts import Text, data_of, has_records, read_lines, read_texts
from nextspan.labelstudio.config.parsing import Config, parse_config
from nextspan.labelstudio.files.export_files import field_in
from nextspan.labelstudio.results.task_text import TaskText


def items_to_tag(
    path: Path,
    encoding: str,
    field: str | None,
    config: str = "",
    labels_tag: str | None = None,
    *,
    texts_alone: bool = False,
) -> list[Text]:
    """Read the texts to tag. Markup and several fields become the one text that spans count in.

    With `texts_alone`, a table or JSON is never read as lines, which would hold its other fields.
    """
    parsed = parse_config(config, labels_tag) if config else None
    has_lines = path.suffix.lower() not in WORKBOOKS and not path.is_dir() and not is_document(path)
    if parsed and not parsed.is_plain and not field and has_lines:
        with reading(path, encoding) as source:
            if json_files.is_json(content := source.text()):
                items = []
                keys = [field.key for field in parsed.fields]
                for place, record in json_files.records(content, keys):
                    values = parsed.values_in(data_of(record) if isinstance(record, dict) else {})
                    if not any(values):
                        raise NextspanError(f"{place} has no {keys[0]!r}. Choose one with --field")
                    items.append(Text(TaskText(parsed, values).text, record))
                return items
    if field or not has_lines or (texts_alone and has_records(path, encoding)):
        items = read_texts(path, encoding, field, field_of=field_in).items
    else:
        items = [Text(line, {}) for line in read_lines(path, encoding)]
    if parsed and [field.kind for field in parsed.fields] == ["hypertext"]:
        return [_without_markup(item, parsed) for item in items]
    return items


def _without_markup(item: Text, config: Config) -> Text:
    if is_document(Path(str(item.record.get("file")))):  # its text is plain already
        return item
    return Text(TaskText(config, [item.text]).text, item.record)
