"""The labelled records of other tools: doccano, Prodigy, Argilla, spaCy, `datasets`, our own."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from nextspan.core import DEFAULT_SEGMENTER, Document, Json, NextspanError
from nextspan.core.labels import Example, Labels, Span, are_offsets, as_offsets
from nextspan.core.utf16 import characters_in, units_in
from nextspan.formats import linking_exports, schemes
from nextspan.formats.facts import read_facts
from nextspan.formats.fields import text_field, value_of
from nextspan.formats.source import Source, at

_SPANS = ("spans", "entities", "ents", "label", "labels", "annotations", "annotation")
_WORDS = ("tokens", "words")
_TAGS = ("tags", "ner_tags", "ner", "labels")
_OF_ARGILLA = ("id", "status", "_server_id", "inserted_at", "updated_at")
_EXPECTED = (
    'expected "text" and "spans", "tokens" and "tags", or a record of doccano, Prodigy, Argilla, '
    "spaCy or Label Studio"
)

Placed = tuple[str, Any]


@dataclass
class Reader:
    source: Source
    text_field: str | None
    tag_names: Sequence[str]
    keeps_unlabelled: bool = False  # as examples of which all is unknown
    _counts_utf16: bool = False
    _meaning: dict[str, schemes.Tag] = field(default_factory=dict)

    def examples(self, placed: Iterable[Placed]) -> list[Example]:
        records = self._last_answers([*self._unfolded(placed)])
        examples = []
        tags = {str(self._name(tag)) for _, entry in records for tag in _tags_in(entry) or ()}
        self._meaning = schemes.meanings(tags - {"-", "None"})
        if with_spans := [
            entry for _, entry in records if _tags_in(entry) is None and _spans_key(entry)
        ]:
            plain = ({k: v for k, v in entry.items() if k != "answer"} for entry in with_spans)
            self.text_field = text_field(plain, self.text_field)
            self._counts_utf16 = _count_utf16(with_spans, self.text_field)
        for place, record in records:
            with at(place), _well_formed():
                example = self._example(record)
            if example:
                examples.append(replace(example, record=self._other_fields(record)))
        return examples

    def has_labels(self, placed: Iterable[Placed]) -> bool:
        """Whether any record has spans or tags, and not just a text."""
        records = ((place, record) for place, record in placed if isinstance(record, dict | list))
        with contextlib.suppress(NextspanError):
            for _, record in self._unfolded(records):
                if "annotation_id" in record:
                    return False  # it is Label Studio's, which has a reader of its own
                spans: Any = record.get(_spans_key(record) or "") or []
                spans = [*chain(*spans.values())] if _are_groups(spans) else spans
                parts = filter(None, map(_parts_of, spans))
                if _tags_in(record) or any(as_offsets(start, end) for start, end, *_ in parts):
                    return True
        return False

    def _other_fields(self, record: Json) -> Json:
        """A record without its text and its labels, but with who gave those."""
        taken = {self.text_field, _spans_key(record), "relations", *_WORDS}
        if isinstance(record.get("choices"), dict):
            taken |= {"choices", "choice_scores"}
        if _tags_in(record) is not None:
            taken.update(_TAGS)
        fields = {key: value for key, value in record.items() if key not in taken}
        spans = record.get(_spans_key(record) or "") or []
        is_scored = any(isinstance(span, dict) and "score" in span for span in spans)
        return {"by": "model"} | fields if is_scored and "answer" not in record else fields

    def _unfolded(self, placed: Iterable[Placed]) -> Iterator[tuple[str, Json]]:
        """spaCy's and Argilla's forms as flat records."""
        for place, record in placed:
            match record:
                case [str(text), dict(labels)]:
                    yield place, {"text": text, **labels}
                case {"projects": [{"documents": list()}, *_] as projects}:
                    with at(place), _well_formed():
                        documents = [*linking_exports.medcat_documents(projects, self.source)]
                    yield from (
                        (f"document {n}", document) for n, document in enumerate(documents, 1)
                    )
                case {"paragraphs": list(paragraphs)}:
                    for paragraph in paragraphs:
                        with at(place):
                            yield from ((place, sentence) for sentence in _sentences_of(paragraph))
                case {"fields": dict(fields), "responses": dict(by_question)}:
                    yield place, fields | self._response(by_question.values())
                case dict() if answered := [
                    v for k, v in record.items() if k.endswith(".responses")
                ]:
                    plain = {
                        k: v for k, v in record.items() if "." not in k and k not in _OF_ARGILLA
                    }
                    responses = [
                        [{"value": value} for value in values or ()] for values in answered
                    ]
                    yield place, plain | self._response(responses)
                case dict():
                    yield place, record
                case None:
                    self.source.leave_out("rows with no labels")
                case _:
                    raise NextspanError(f"{place}: {_EXPECTED}")

    def _response(self, by_question: Iterable[Any]) -> Json:
        """The last person's spans in an Argilla record. Its suggestions are a model's."""
        answers = (
            answer
            for of_question in by_question
            if isinstance(of_question, list)
            for answer in of_question
        )
        responses = [
            value
            for answer in answers
            if isinstance(answer, dict) and answer.get("status") not in ("draft", "discarded")
            if isinstance(value := answer.get("value"), list)
            and all(isinstance(span, dict) and "start" in span for span in value)
        ]
        self.source.leave_out("earlier answers on the same text", max(len(responses) - 1, 0))
        return {"spans": responses[-1] if responses else None}

    def _last_answers(self, records: list[tuple[str, Json]]) -> list[tuple[str, Json]]:
        """Keep each text's last accepted row: Prodigy saves one for every answer."""
        kept: dict[object, tuple[str, Json]] = {}
        for number, (place, record) in enumerate(records):
            answer = record.get("answer")
            if answer in ("reject", "ignore"):
                self.source.leave_out(f"rows whose answer is {answer!r}")
            elif record.get("_view_id") == "ner":
                self.source.leave_out("yes-or-no answers, which speak of one span alone")
            elif linking_exports.is_a_linking_choice(record):
                key = str(record.get("_input_hash", record.get("text")))
                _, earlier = kept.get(key, (place, None))
                with at(place), _well_formed():
                    kept[key] = place, linking_exports.with_linking_choice(earlier, record)
            else:
                key = str(record.get("_input_hash", f"row {number}"))
                self.source.leave_out("earlier answers on the same text", key in kept)
                kept[key] = place, ({"spans": []} | record if answer == "accept" else record)
        return [*kept.values()]

    def _example(self, record: Json) -> Example | None:
        tags = _tags_in(record)
        if tags is not None:
            return self._from_tags(next(record[key] for key in _WORDS if key in record), tags)
        if not self.text_field or not any(k in record for k in (*_SPANS, "text", self.text_field)):
            raise NextspanError(_EXPECTED)
        key = _spans_key(record)
        if key is None:
            if self.keeps_unlabelled and isinstance(text := value_of(record, self.text_field), str):
                return Example(Document.from_text(text), Labels(unknown=[(0, len(text))]))
            self.source.leave_out("rows with no labels")
            return None
        text = value_of(record, self.text_field)
        if not isinstance(text, str):
            shown = json.dumps(text)[:40]
            raise NextspanError(f'"{self.text_field}" is {shown}, which is not a string')
        listed = record[key]
        if isinstance(listed, dict):  # spaCy's groups of spans
            self.source.leave_out("further groups of spans", max(len(listed) - 1, 0))
            listed = listed.get("sc", next(iter(listed.values()), []))
        named = [entry for entry in listed if isinstance(entry, dict)]
        dropped = [entry for entry in named if entry.get("answer") in ("reject", "ignore")]
        self.source.leave_out("spans that were rejected", len(dropped))
        others = [entry for entry in named if entry.get("user") != named[-1].get("user")]
        self.source.leave_out("spans of a text's earlier annotators", len(others))
        spans = [(e, None if e in (*dropped, *others) else self._span(e, text)) for e in listed]
        return Example(Document.from_text(text), read_facts(record, spans, self.source))

    def _span(self, item: Any, text: str) -> Span:
        parts = _parts_of(item)
        if not parts:
            raise NextspanError(
                f"{json.dumps(item)[:40]} is not a span, which has a start, an end and a label"
            )
        *edges, label, quoted = parts
        offsets = as_offsets(*edges)
        if not offsets:
            raise NextspanError("the offsets {!r} and {!r} should be whole numbers".format(*edges))
        start, end = offsets
        if self._counts_utf16 and end <= units_in(text):
            start, end = (characters_in(text, offset) for offset in offsets)
            self.source.notes["Spans whose offsets count an emoji twice, and are moved back"] += (
                start,
                end,
            ) != offsets
        label = label.strip() if isinstance(label, str) else label
        if not 0 <= start < end <= len(text):
            raise NextspanError(f"the span {start}-{end} is not within its {len(text)} characters")
        if not isinstance(label, str | int) or label == "":
            raise NextspanError(f'the span {start}-{end} needs a "label"')
        covered = text[start:end]
        if isinstance(quoted, str) and quoted.split() != covered.split():
            raise NextspanError(
                f"the span {start}-{end} covers {covered[:40]!r}, but quotes {quoted[:40]!r}. "
                "Offsets count characters from 0, and the end is not included"
            )
        self.source.notes["Spans whose label is a number, and is named so"] += isinstance(
            label, int
        )
        return Span(start, end, str(label))

    def _from_tags(self, words: list[Any], raw_tags: list[Any]) -> Example | None:
        if len(words) != len(raw_tags):
            raise NextspanError(f"{len(words)} tokens, but {len(raw_tags)} tags")
        tags = [*map(self._name, raw_tags)]
        if "-" in tags or None in tags:  # spaCy's mark of a missing label
            self.source.leave_out("rows in which some tokens have no label")
            return None
        number = next((tag for tag in tags if not isinstance(tag, str)), None)
        if number is not None:
            raise NextspanError(
                f"tags should be names such as B-PER, and the number {number} does not say its "
                "label. List the names in order, as in --tags O,B-PER,I-PER. In `datasets` they "
                'are features["ner_tags"].feature.names'
            )
        pairs = [(word, tag) for word, tag in zip(words, tags, strict=True) if word.strip()]
        self.source.leave_out("tokens that are blank", len(words) - len(pairs))
        document = Document.from_words([word for word, _ in pairs])
        return Example(
            document, Labels(schemes.spans_of(document, [t for _, t in pairs], self._meaning))
        )

    def _name(self, tag: Any) -> Any:
        tag = tag.strip() if isinstance(tag, str) else tag
        number = int(tag) if isinstance(tag, str) and tag.isdecimal() else tag
        known = are_offsets(number) and 0 <= number < len(self.tag_names)
        return self.tag_names[int(number)] if known else number


@contextlib.contextmanager
def _well_formed() -> Iterator[None]:
    """Turn the errors that a malformed record causes into ones that the user can read."""
    try:
        yield
    except KeyError as error:
        raise NextspanError(f"{error} is missing") from None
    except (TypeError, AttributeError, ValueError) as error:
        raise NextspanError(f"a value has the wrong type ({error})") from None


def _are_groups(spans: object) -> bool:
    """Whether these are spaCy's groups of spans."""
    return isinstance(spans, dict) and all(isinstance(group, list) for group in spans.values())


def _parts_of(span: Any) -> tuple[Any, Any, Any, Any] | None:
    """A span's start, end, label and quoted text, as they were given."""
    match span:
        case {"start": start, "end": end} | {"start_offset": start, "end_offset": end}:
            label = next((span[k] for k in ("label", "type", "entity_group") if k in span), None)
            return start, end, label, span.get("text")
        case [start, end, label, *_]:
            return start, end, label, None
    return None


def _count_utf16(records: Iterable[Json], field: str) -> bool:
    """Whether a file's offsets are in UTF-16 units, as doccano's editor saves them.

    A script writes the same form in code points, so the way in which more spans fit words decides.
    """
    lead = 0
    for record in records:
        text = value_of(record, field)
        listed = record[_spans_key(record) or ""]
        if isinstance(text, str) and not text.isascii() and units_in(text) > len(text):
            starts, ends = map(set, zip(*DEFAULT_SEGMENTER.token_ranges(text), strict=True))
            for start, end in filter(
                None, (as_offsets(*p[:2]) for p in map(_parts_of, listed) if p)
            ):
                lead += (characters_in(text, start) in starts) + (
                    characters_in(text, end) in ends and end <= units_in(text)
                )
                lead -= (start in starts) + (end in ends)
    return lead > 0


def _tags_in(record: Json) -> list[Any] | None:
    """A record's tags, unless it has spans, which say more."""
    words = next((record[key] for key in _WORDS if key in record), None)
    if not isinstance(words, list) or ("text" in record and record.keys() & {*_SPANS[:3]}):
        return None
    lists = (record[key] for key in _TAGS if isinstance(record.get(key), list))
    return next(
        (
            candidate
            for candidate in lists
            if not any(isinstance(x, list | dict) for x in candidate)
        ),
        None,
    )


def _spans_key(record: Json) -> str | None:
    """The first key that holds spans: doccano's `label` may be empty beside its `entities`."""
    keys = [key for key in _SPANS if isinstance(record.get(key), list | dict)]
    return next((key for key in keys if record[key]), next(iter(keys), None))


def _sentences_of(paragraph: Any) -> Iterator[Json]:
    """The sentences in a paragraph of spaCy 2's training JSON, as flat records."""
    match paragraph:
        case {"raw": str(text), "entities": [_, *_] as spans}:
            yield {"text": text, "spans": spans}
        case {"sentences": list(sentences)}:
            for sentence in sentences:
                match sentence:
                    case {"tokens": list(tokens)} if all(isinstance(t, dict) for t in tokens):
                        words = [token.get("orth") for token in tokens]
                        yield {"tokens": words, "tags": [token.get("ner") for token in tokens]}
                    case _:
                        raise NextspanError('a sentence needs "tokens"')
        case _:
            raise NextspanError('a paragraph needs "sentences"')
