"""The labelling configs of the projects that we make. Each has a tag for all that its tasks have.

The editor drops a result whose tag the config lacks, so the first Update would erase it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle, islice
from xml.sax.saxutils import quoteattr

from nextspan.core import CONCEPTS, RELATIONS, FactType, Json, NextspanError
from nextspan.labelstudio.config.parsing import parse_config
from nextspan.labelstudio.config.tags import TEXT_STYLE, Path, label_of
from nextspan.labelstudio.files.inferred_config import regions_of
from nextspan.labelstudio.results.annotations import listed
from nextspan.labelstudio.results.task_text import paths_in

LABELS = ("Person", "Organisation", "Place")
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5b3a8e")
_TAGS = {  # by the type of their results
    "choices": "Choices",
    "taxonomy": "Taxonomy",
    "textarea": "TextArea",
    "rating": "Rating",
    "number": "Number",
    "datetime": "DateTime",
}


def label_config(labels: Sequence[str], types: Sequence[FactType] = ()) -> str:
    """A config with these labels, and a control for each type of fact."""
    return _config({"label": labels}, "text", [_control_for(type) for type in types])


def config_for_tasks(tasks: Iterable[Json], asked: Sequence[str]) -> str:
    """A config with the labels that were asked for, and all that the tasks' results need."""
    records = [record for task in tasks for record in (*task["annotations"], *task["predictions"])]
    regions = [region for region in regions_of(records) if region["type"] == "labels"]
    tags: dict[str, dict[str, None]] = {}
    for region in regions:
        labels = tags.setdefault(str(region.get("from_name")), {} if tags else dict.fromkeys(asked))
        labels |= dict.fromkeys(filter(None, _labels_of(region)))
    targets = sorted({str(region.get("to_name")) for region in regions}) or ["text"]
    if len(targets) > 1:
        raise NextspanError(
            f"it has spans on several texts ({', '.join(targets)}), and the demo shows one. "
            "Connect nextspan to your own Label Studio instead."
        )
    results = [listed(record["result"]) for record in records]
    controls = [*_controls_in(results, targets[0]), *_relations_in(results)]
    return _config(tags or {"label": asked or LABELS}, targets[0], controls)


def with_labels(xml: str, labels: Sequence[str]) -> str:
    """A config with those of the labels added that it lacks. All else stays as it was written."""
    options = parse_config(xml).options
    known = {name for option in options for name in (option.label, option.caption)}
    colours = islice(cycle(_COLOURS), len(options), None)
    added = [_label(label, next(colours)) for label in labels if label not in known]
    if added and "</Labels>" not in xml:
        raise NextspanError("The project has no <Labels> tag. Add the labels in Label Studio.")
    return xml.replace("</Labels>", "".join(f"  {tag}\n  " for tag in added) + "</Labels>", 1)


def has_a_tag(result: Json) -> bool:
    """Whether `config_for_tasks` can show a result."""
    return result.get("type") in ("labels", "relation", *_TAGS)


def _config(tags: Mapping[str, Iterable[str]], target: str, controls: Iterable[str]) -> str:
    lines = ["<View>", f"  <Style>{TEXT_STYLE}</Style>"]
    for name, labels in tags.items():
        lines.append(f"  <Labels name={quoteattr(name)} toName={quoteattr(target)}>")
        lines += (f"    {_label(label, colour)}" for label, colour in zip(labels, cycle(_COLOURS)))
        lines.append("  </Labels>")
    # In secure mode, Label Studio would take the text for an address.
    lines.append(f'  <Text name={quoteattr(target)} value="$text" valueType="text"/>')
    return "\n".join([*lines, *(f"  {control}" for control in controls), "</View>"])


def _label(label: str, colour: str) -> str:
    return f'<Label value={quoteattr(label)} background="{colour}"/>'


def _control_for(type: FactType) -> str:
    """The tag with which people give one type of fact."""
    if type.name == RELATIONS:
        return _relations(filter(None, type.values))
    if type.is_choice:
        attributes = f'name={quoteattr(type.name)} toName="text"'
        control = _choices(attributes, [(value,) for value in type.values], type.multiple)
        return f"<View>{_header(type.name)}{control}</View>"
    name = "concept" if type.name == CONCEPTS else type.name
    shared = f'name={quoteattr(name)} toName="text" perRegion="true"'
    if type.name == CONCEPTS:
        control = f'<TextArea {shared} rows="1" maxSubmissions="1" editable="true"/>'
    else:
        control = _choices(shared, [(value,) for value in type.values], type.multiple)
    return _for_the_selected_span(name, control, type.labels)


def _controls_in(results: Iterable[list[Json]], target: str) -> Iterator[str]:
    """Yield a tag for each control but those of plain spans, by the answers that were given."""
    answers: dict[str, list[Json]] = {}
    labels: dict[str, dict[str, None]] = {}  # by a per-region control, those of its spans
    for result in results:
        spans = {
            str(region.get("id")): region for region in result if region.get("type") == "labels"
        }
        for answer in result:
            if answer.get("type") not in _TAGS or not isinstance(answer.get("value"), dict):
                continue
            name = str(answer.get("from_name"))
            answers.setdefault(name, []).append(answer)
            if "start" in answer["value"] and (span := spans.get(str(answer.get("id")))):
                labels.setdefault(name, {}).update(dict.fromkeys(_labels_of(span)))
    for name, values in answers.items():
        shared = f"name={quoteattr(name)} toName={quoteattr(target)}"
        if name in labels:
            control = _control_with(f'{shared} perRegion="true"', values)
            yield _for_the_selected_span(name, control, [*labels[name]])
        elif values[0]["type"] == "taxonomy" and "start" in values[0]["value"]:
            yield _control_with(f'{shared} labeling="true"', values)
        else:
            yield f"<View>{_header(name)}{_control_with(shared, values)}</View>"


def _control_with(attributes: str, answers: Sequence[Json]) -> str:
    """A tag that offers all these answers of one control."""
    kind = answers[0]["type"]
    values = [answer["value"].get(kind) for answer in answers]
    if kind == "textarea":
        return f'<TextArea {attributes} rows="1" editable="true"/>'
    if kind == "rating":
        most = max([5, *(value for value in values if isinstance(value, int))])
        return f'<Rating {attributes} maxRating="{most}"/>'
    if kind not in ("choices", "taxonomy"):
        return f"<{_TAGS[kind]} {attributes}/>"
    chosen = [value for value in values if isinstance(value, list)]
    steps = (path if isinstance(path, list) else [path] for value in chosen for path in value)
    paths = sorted({tuple(map(str, path)) for path in steps})
    if kind == "taxonomy":
        return f"<Taxonomy {attributes}>{_choice_tags(paths)}</Taxonomy>"
    return _choices(attributes, paths, multiple=any(len(value) > 1 for value in chosen))


def _relations_in(results: Iterable[list[Json]]) -> Iterator[str]:
    relations = [entry for result in results for entry in result if entry.get("type") == "relation"]
    if relations:
        labels = {str(label) for relation in relations for label in relation.get("labels") or ()}
        yield _relations(sorted(labels))


def _relations(labels: Iterable[str]) -> str:
    tags = "".join(f"<Relation value={quoteattr(label)}/>" for label in labels)
    return f"<Relations>{tags}</Relations>"


def _choices(attributes: str, paths: Sequence[Path], multiple: bool) -> str:
    how = "multiple" if multiple else "single"
    layout = 'allowNested="true"' if any(len(path) > 1 for path in paths) else 'showInline="true"'
    return f'<Choices {attributes} choice="{how}" {layout}>{_choice_tags(paths)}</Choices>'


def _choice_tags(paths: Sequence[Path]) -> str:
    tags = []
    for value in dict.fromkeys(path[0] for path in paths if path):
        inner = _choice_tags([path[1:] for path in paths if path[:1] == (value,)])
        opening = f"<Choice value={quoteattr(value)}"
        tags.append(f"{opening}>{inner}</Choice>" if inner else f"{opening}/>")
    return "".join(tags)


def _for_the_selected_span(name: str, control: str, labels: Sequence[str]) -> str:
    can_be_listed = labels and not any("," in label for label in labels)
    when = f" whenLabelValue={quoteattr(','.join(labels))}" if can_be_listed else ""
    return f'<View visibleWhen="region-selected"{when}>{_header(name)}{control}</View>'


def _header(name: str) -> str:
    return f'<Header value={quoteattr(name)} size="6"/>'


def _labels_of(region: Json) -> list[str]:
    return [label_of(path) for path in paths_in(region.get("value")) or ()]
