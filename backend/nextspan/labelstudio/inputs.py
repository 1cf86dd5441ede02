"""The file of `nextspan tag`, read as the exported project reads its tasks."""

from pathlib import Path

from nextspan.errors import NextspanError
from nextspan.labelstudio.config import parse_config
from nextspan.labelstudio.dumps import field_in
from nextspan.labelstudio.page import Page
from nextspan.text.reading import jsons
from nextspan.text.reading.source import reading
from nextspan.text.reading.texts import Item, data_of, read_lines, read_texts


def items_to_tag(
    path: Path, encoding: str, field: str | None, config: str = "", labels_tag: str | None = None
) -> list[Item]:
    """With markup or several fields, an item's text is the plain one that its spans count in."""
    parsed = parse_config(config, labels_tag) if config else None
    if parsed and not parsed.is_plain and not field:
        with reading(path, encoding) as source:
            if jsons.is_json(content := source.text()):
                items = []
                keys = [each.key for each in parsed.fields]
                for place, record in jsons.records(content, keys):
                    values = parsed.values_in(data_of(record) if isinstance(record, dict) else {})
                    if not any(values):
                        raise NextspanError(
                            f"{place} has no {keys[0]!r}. Choose a text with --field"
                        )
                    items.append(Item(Page(parsed, values).text, record))
                return items
    if field:
        items = read_texts(path, encoding, field, field_of=field_in).items
    else:
        items = [Item(line, {}) for line in read_lines(path, encoding)]
    if parsed and [each.kind for each in parsed.fields] == ["hypertext"]:
        return [Item(Page(parsed, [item.text]).text, item.record) for item in items]
    return items
