"""Attributes, concepts, relations and choices in JSON records: ours and other tools'."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from nextspan.core import (
    CONCEPTS,
    RELATIONS,
    Fact,
    FactType,
    Json,
    Labels,
    NextspanError,
    Range,
    Span,
)
from nextspan.core.facts import WHOLE_DOCUMENT, BuiltInType, FactKind, title_of
from nextspan.formats.source import Source

# The key that marks a span which only a target recall has added.
FOR_RECALL = "for_recall"


def with_facts(spans: Sequence[Json], facts: Sequence[Fact], types: Sequence[FactType]) -> Json:
    """A line's `spans` with their attributes and concepts, its `relations` and its `choices`.

    A key is there if the project has that type, or the text such a fact. A model's have scores.
    """
    numbers = {(span["start"], span["end"]): n for n, span in reversed([*enumerate(spans)])}
    by_span = defaultdict[Range, list[Fact]](list)
    relations = []
    for fact in dict.fromkeys(fact for fact in facts if all(end in numbers for end in fact.ends)):
        if fact.target:
            ends = {"from": numbers[fact.span], "to": numbers[fact.target], "label": fact.value}
            relations.append(ends | ({} if fact.score is None else {"score": fact.score}))
        elif not fact.is_choice:
            by_span[fact.span].append(fact)
    line: Json = {"spans": [*spans]}
    if types or by_span:
        line["spans"] = [
            s | _of_a_span(s["label"], by_span[s["start"], s["end"]], types) for s in spans
        ]
    if relations or any(fact_type.name == RELATIONS for fact_type in types):
        line["relations"] = sorted(
            relations, key=lambda relation: (relation["from"], relation["to"])
        )
    choices = [fact for fact in facts if fact.is_choice]
    if choices or any(fact_type.is_choice for fact_type in types):
        line["choices"], scores = _answers(choices, types)
        line |= {"choice_scores": scores} if scores else {}
    return line


def labels_as_json(labels: Labels, types: Sequence[FactType]) -> Json:
    """A model's labels as a line's `spans` and `relations`."""
    return with_facts([span.as_json() for span in labels.spans], labels.facts, types)


def mark_for_recall(line: Json, added: Sequence[Span]) -> None:
    """Mark those of a line's spans that were added for a target recall."""
    offsets = {span.offsets for span in added}
    for span in line["spans"]:
        if (span["start"], span["end"]) in offsets:
            span[FOR_RECALL] = True


def unknown_layers(labels: Labels) -> list[str]:
    """The types of fact that were added after these labels were made."""
    chosen = {fact.type for fact in labels.facts if fact.is_choice}
    return sorted(title_of(type) for type in labels.unseen_types if type not in chosen)


def read_facts(record: Json, spans: Sequence[tuple[Any, Span | None]], source: Source) -> Labels:
    """A record's labels. `spans` pairs each of its items with its span, unless that is left out."""
    facts = [fact for item, span in spans if span for fact in _of_an_item(item, span.offsets)]
    if isinstance(record.get("choices"), dict):
        facts += _stated(record["choices"], WHOLE_DOCUMENT)
    listed = record.get("relations")
    for relation in listed if isinstance(listed, list) else ():
        head, tail = _ends(relation, spans, record.get("tokens"))
        if head and tail and relation.get("answer") not in ("reject", "ignore"):
            label = relation.get("label", relation.get("type"))
            facts.append(
                Fact(RELATIONS, head.offsets, "" if label is None else str(label), tail.offsets)
            )
        else:
            source.leave_out("relations that were rejected, or that do not join two spans")
    built_in = {title_of(type): type for type in BuiltInType}
    unseen = {built_in.get(name, name) for name in record.get("unknown_layers") or ()}
    return Labels(
        [span for _, span in spans if span], facts=tuple(facts), unseen_types=unseen or ()
    )


def _answers(facts: Sequence[Fact], types: Sequence[FactType]) -> tuple[Json, Json]:
    """By type, its value or the list of them; and its score, if a model gave it."""
    multiple = {fact_type.name for fact_type in types if fact_type.multiple}
    values = dict[str, list[str]]()
    scores = Json()
    for fact in dict.fromkeys(facts):
        values.setdefault(fact.type, []).append(fact.value)
        if fact.score is not None:
            scores[fact.type] = min(fact.score, scores.get(fact.type, 1))
    return {
        name: chosen if len(chosen) > 1 or name in multiple else chosen[0]
        for name, chosen in values.items()
    }, scores


def _stated(answers: Json, span: Range) -> Iterator[Fact]:
    for name, stated in answers.items():
        for value in stated if isinstance(stated, list) else [stated]:
            if value not in (None, ""):
                yield Fact(name, span, value if isinstance(value, str) else json.dumps(value))


def _of_a_span(label: str, facts: Sequence[Fact], types: Sequence[FactType]) -> Json:
    known = {fact_type.name: fact_type for fact_type in types}
    asked = [
        fact
        for fact in facts
        if fact.type not in known or known[fact.type].is_asked_of(label) or fact.score is None
    ]
    values, scores = _answers(asked, types)
    entries = Json()
    concept = values.pop(CONCEPTS, None)
    sureness = scores.pop(CONCEPTS, None)
    if values or any(fact_type.kind is FactKind.ATTRIBUTES for fact_type in types):
        entries["attributes"] = values
    if concept or CONCEPTS in known:
        entries["concept"] = "|".join(concept) if isinstance(concept, list) else concept
    more = {"attribute_scores": scores or None, "concept_score": sureness}
    return entries | {name: value for name, value in more.items() if value is not None}


def _of_an_item(item: Any, span: Range) -> Iterator[Fact]:
    if not isinstance(item, dict):
        return
    attributes = item.get("attributes") or {}
    if not isinstance(attributes, dict):
        raise NextspanError(
            'a span\'s "attributes" should be an object, such as {"negated": "yes"}'
        )
    yield from _stated(attributes, span)
    concept = item.get("concept", item.get("kb_id"))
    if concept not in (None, "", "NIL"):
        yield Fact(
            CONCEPTS,
            span,
            "|".join(map(str, concept)) if isinstance(concept, list) else str(concept).strip(),
        )


def _on_token(number: int, tokens: Any, spans: Sequence[tuple[Any, Span | None]]) -> Span | None:
    """The shortest span that holds one of Prodigy's tokens."""
    if not isinstance(tokens, list) or not 0 <= number < len(tokens):
        return None
    start = tokens[number]["start"]
    holding = (span for _, span in spans if span and span.start <= start < span.end)
    return min(holding, key=lambda span: span.end - span.start, default=None)


def _ends(
    relation: Any, spans: Sequence[tuple[Any, Span | None]], tokens: Any
) -> list[Span | None]:
    items = [(item, span) for item, span in spans if isinstance(item, dict)]
    match relation:
        case {"from_id": head, "to_id": tail}:  # doccano
            by_id = {item.get("id"): span for item, span in items}
            return [by_id.get(head), by_id.get(tail)]
        case {"head_span": dict(head), "child_span": dict(tail)}:  # Prodigy, which also joins words
            by_place = {(item.get("start"), item.get("end")): span for item, span in items}
            return [by_place.get((end["start"], end["end"])) for end in (head, tail)]
        case {"head": int(head), "child": int(tail)}:
            return [_on_token(number, tokens, spans) for number in (head, tail)]
        case {"from": head, "to": tail}:
            if not all(type(n) is int and 0 <= n < len(spans) for n in (head, tail)):
                raise NextspanError(
                    f"a relation joins {head!r} and {tail!r}, which should be places in its "
                    f"{len(spans)} spans, counted from 0"
                )
            return [spans[head][1], spans[tail][1]]
    raise NextspanError(f'{json.dumps(relation)[:40]} is not a relation, which has "from" and "to"')
