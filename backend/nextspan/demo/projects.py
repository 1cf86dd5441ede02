"""The demo's project: the sample, or a user's own texts. Opening it again keeps its labels."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import quoteattr

from nextspan import files
from nextspan.errors import NextspanError
from nextspan.files import Json
from nextspan.labelstudio.client import LabelStudio, LabelStudioError
from nextspan.labelstudio.config import parse_config
from nextspan.labelstudio.results import regions
from nextspan.text.corpus import read_corpus, read_text
from nextspan.text.spans import Example

SAMPLE = Path(__file__).with_name("sample.jsonl")
LABELS = ("Person", "Organisation", "Place")
MODEL = "model-labelled@example.com"  # an account without a password, for the sample's labels
_LABELLED = 12
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5b3a8e")


class Outline(NamedTuple):
    title: str
    description: str  # by which the project is found again
    tasks: list[Json]
    labels: Sequence[str]  # none to keep what the project has


def sample() -> Outline:
    examples = read_corpus(SAMPLE)
    tasks = [task_of(each, labelled=place < _LABELLED) for place, each in enumerate(examples)]
    for task in tasks[:_LABELLED]:
        task["data"]["source"] = "model-labelled"
        task["annotations"][0] |= {"ground_truth": False, "completed_by": {"email": MODEL}}
    about = f"Sample sentences written by a model. The first {_LABELLED} are model-labelled."
    return Outline("People, organisations and places", about, tasks, ())


def own_texts(path: Path, labels: str, encoding: str) -> Outline:
    texts = [text for text in _texts(path, read_text(path, encoding)) if text.strip()]
    if not texts:
        raise NextspanError(f"{path}: it holds no text.")
    names = list(dict.fromkeys(filter(None, map(str.strip, labels.split(",")))))
    about = f"Your own texts ({files.digest(path.resolve())[:8]})."
    tasks = [{"data": {"text": text}} for text in texts]
    return Outline(f"Texts of {path.name}"[:50], about, tasks, names)


def open_project(client: LabelStudio, outline: Outline) -> int:
    """Create the project if it is new, and import the texts that it lacks."""
    listed = client.get("/api/projects/", page_size=1000)["results"]
    project = next((each for each in listed if each["description"] == outline.description), None)
    if project is None:
        if any(task["data"].get("source") == "model-labelled" for task in outline.tasks):
            _add_model_account(client)
        config = label_config(outline.labels or LABELS)
        body = {"title": outline.title, "description": outline.description, "label_config": config}
        project = client.call("POST", "/api/projects/", body)
    elif outline.labels:
        try:
            body = {"label_config": label_config(outline.labels)}
            client.call("PATCH", f"/api/projects/{project['id']}/", body)
        except LabelStudioError as error:
            raise NextspanError(f"LABELS must keep the labels that are in use. {error}") from None
    pages = client.task_pages(project["id"], "id,data")
    present = {task["data"].get("text") for page in pages for task in page}
    new = [task for task in outline.tasks if task["data"]["text"] not in present]
    for start in range(0, len(new), 5000):
        client.call("POST", f"/api/projects/{project['id']}/import", new[start : start + 5000])
    return int(project["id"])


def _add_model_account(client: LabelStudio) -> None:
    """Otherwise an import credits its annotations to whoever imports them."""
    if MODEL not in (user["email"] for user in client.get("/api/users/")):
        account = {"email": MODEL, "username": "model-labelled", "first_name": "Model-labelled"}
        client.call("POST", "/api/users/", account)


def label_config(labels: Sequence[str]) -> str:
    tags = "".join(
        f'    <Label value={quoteattr(label)} background="{_COLOURS[place % len(_COLOURS)]}"/>\n'
        for place, label in enumerate(labels)
    )
    return (
        f'<View>\n  <Labels name="label" toName="text">\n{tags}  </Labels>\n'
        '  <Text name="text" value="$text"/>\n</View>'
    )


def result_of(example: Example) -> list[Json]:
    """An example's spans as an annotation's result, for `label_config`."""
    config = parse_config(label_config([span.label for span in example.spans] or LABELS))
    found = regions(example.spans, example.document.text, config)
    return [{name: value for name, value in each.items() if name != "score"} for each in found]


def task_of(example: Example, *, labelled: bool) -> Json:
    annotations = [{"result": result_of(example)}] if labelled else []
    return {"data": {"text": example.document.text}, "annotations": annotations}


def _texts(path: Path, content: str) -> list[str]:
    kind = path.suffix.lower()
    try:
        if kind in (".csv", ".tsv"):
            csv.field_size_limit(2**30)
            rows = csv.DictReader(io.StringIO(content), delimiter="," if kind == ".csv" else "\t")
            named = ({str(name).strip().lower(): row[name] for name in row} for row in rows)
            return [row["text"] or "" for row in named]
        if kind in (".json", ".jsonl"):
            lines = filter(str.strip, content.split("\n"))
            records = json.loads(content) if kind == ".json" else map(json.loads, lines)
            return [str(record.get("data", record)["text"]) for record in records]
    except (KeyError, AttributeError, TypeError):
        raise NextspanError(f'{path}: each row needs a field named "text".') from None
    except (ValueError, csv.Error) as error:
        raise NextspanError(f"{path}: it is not valid {kind[1:].upper()} ({error}).") from None
    return content.split("\n")
