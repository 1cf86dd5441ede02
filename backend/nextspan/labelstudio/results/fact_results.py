"""Facts as Label Studio's results, which name their regions by id."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from nextspan.core import CONCEPTS, RELATIONS, Fact, Json, Range, Span
from nextspan.core.facts import WHOLE_DOCUMENT
from nextspan.labelstudio.config.fact_controls import (
    FactControl,
    history_tag,
    type_in_history,
    type_of,
)
from nextspan.labelstudio.config.parsing import Config
from nextspan.labelstudio.config.tags import label_of

_PLACE = ("start", "end", "startOffset", "endOffset", "globalOffsets", "text")


def facts_in(
    result: Iterable[Json], spans: Mapping[str, Range], config: Config
) -> tuple[Fact, ...]:
    """The facts of a result, under today's names. `spans` has its regions' offsets by their ids."""
    facts = []
    for entry in result:
        ends = [spans.get(str(entry.get(key))) for key in _anchors(entry)]
        type = fact_type_of(entry, config)
        if _is_a_choice(entry, config):
            ends = [WHOLE_DOCUMENT]
        if not type or not (span := ends[0]) or not ends[-1]:
            continue
        values = _values(entry, type)
        score = _score_if_unseen(entry, config)
        if type == CONCEPTS:
            if values:
                facts.append(Fact(type, span, "|".join(values), score=score))
            continue
        direction = entry.get("direction")
        pairs = list[tuple[Range, Range | None]]([(span, None)])
        if type == RELATIONS:
            both = (span, ends[-1]), (ends[-1], span)
            pairs = [*both] if direction == "bi" else [both[direction == "left"]]
            values = values or [""]  # an arrow without a label
        for value in values:
            for new_type, new_value in _today(type, value, config):
                facts += (Fact(new_type, head, new_value, tail, score) for head, tail in pairs)
    return tuple(dict.fromkeys(facts))


def applicable(facts: Iterable[Fact], spans: Sequence[Span], config: Config) -> tuple[Fact, ...]:
    """The facts that are asked of their spans. The editor keeps others when a label is changed."""
    types = {type.name: type for type in config.fact_types if type.labels}
    labels_at = defaultdict[Range, list[str]](list)
    for span in spans if types else ():
        labels_at[span.offsets].append(span.label)

    def applies(fact: Fact) -> bool:
        labels = labels_at[fact.span]
        if fact.type not in types or not labels or not {*labels} <= {*config.labels}:
            return True
        return any(map(types[fact.type].is_asked_of, labels))

    return tuple(filter(applies, facts))


def _is_a_choice(result: Json, config: Config) -> bool:
    value = result.get("value")
    if result.get("type") not in ("choices", "taxonomy") or not isinstance(value, dict):
        return False
    name = result.get("from_name")
    if name in config.names:
        return any(control.is_choice and control.name == name for control in config.fact_controls)
    return "start" not in value and type_of(str(name), result["type"]) != CONCEPTS


def _score_if_unseen(result: Json, config: Config) -> float | None:
    """The score of a pre-filled answer that nobody is known to have seen. It stays the model's.

    The editor shows a span's answers only while that span is selected, unless they are in the
    list of regions. A region's origin changes as soon as someone edits it or one of its answers.
    """
    if result.get("origin") != "prediction" or result.get("type") == "relation":
        return None
    if _is_a_choice(result, config):
        return None
    name = result.get("from_name")
    if any(control.name == name and control.is_always_shown for control in config.fact_controls):
        return None
    score = result.get("score")
    return score if isinstance(score, int | float) else 1.0


def fact_type_of(result: Json, config: Config) -> str | None:
    """The type of fact that a result gives. Its control may have left the config since."""
    kind = str(result.get("type"))
    name = str(result.get("from_name"))
    if kind == "relation":
        return RELATIONS
    if name in config.names:
        return next(
            (control.type for control in config.fact_controls if control.name == name),
            None,
        )
    return type_of(name, kind)


def results_of(facts: Iterable[Fact], regions: Mapping[Span, Json], config: Config) -> list[Json]:
    """Write facts on these regions. One is left out unless the config can show it."""
    at = {span.offsets: (span, region) for span, region in reversed([*regions.items()])}
    grouped = defaultdict[tuple[str, Range, Range | None], list[Fact]](list)
    for fact in (fact for fact in facts if all(end in at for end in fact.ends)):
        grouped[fact.type, fact.span, fact.target].append(fact)
    results = []
    for (type, span, target), facts_of_place in grouped.items():
        scores = [fact.score for fact in facts_of_place if fact.score is not None]
        if target:
            back = grouped.get((type, target, span), ())
            is_both = {fact.value for fact in back} == {fact.value for fact in facts_of_place}
            written = _relation(facts_of_place, at[span][1], at[target][1], config, is_both=is_both)
            written = None if is_both and target < span else written
        elif span == WHOLE_DOCUMENT:
            written = _choice(facts_of_place, config)
        else:
            written = _per_region(facts_of_place, *at[span], config)
        results += [written | ({"score": min(scores)} if scores else {})] if written else []
    return results


def renamed_facts(result: Json, config: Config) -> Json:
    """A result under today's names of its attribute and values, or of its relation's labels."""
    if not config.renamed or (type := fact_type_of(result, config)) in (None, CONCEPTS):
        return result
    before = [(str(type), value) for value in _values(result, str(type))]
    now = [new for old in before for new in _today(*old, config)]
    control = next(
        (control for control in config.fact_controls if now and control.type == now[0][0]),
        None,
    )
    if now == before or not control or any(value not in control.paths for _, value in now):
        return result
    if type == RELATIONS:
        return result | {"labels": [value for _, value in now]}
    place = {key: part for key, part in result["value"].items() if key in _PLACE}
    value = place | _chosen(control, [value for _, value in now])
    return result | {"from_name": control.name, "type": control.kind, "value": value}


def _anchors(result: Json) -> Sequence[str]:
    return ("from_id", "to_id") if result.get("type") == "relation" else ("id",)


def _values(result: Json, type: str) -> list[str]:
    value = result.get("value")
    kind = result.get("type")
    raw_values: Any = result.get("labels") if type == RELATIONS else None
    if type != RELATIONS and isinstance(value, dict):
        raw_values = value.get("text" if kind == "textarea" else kind)
    paths = (
        entry if isinstance(entry, list) else [entry]
        for entry in (raw_values if isinstance(raw_values, list) else ())
    )
    values = (label_of(path[-1:]).strip() if type == CONCEPTS else label_of(path) for path in paths)
    return [*filter(None, values)]


def _today(type: str, value: str, config: Config) -> Iterator[tuple[str, str]]:
    """Yield a value under its name of today, unless it was dropped. One that was split stays."""
    heirs = config.renamed.get((history_tag(type), value))
    if heirs is None or len(heirs) > 1:
        yield type, value
    elif heirs:
        yield type_in_history(heirs[0][0]) or type, heirs[0][1]


def _relation(
    facts: Sequence[Fact], head: Json, tail: Json, config: Config, *, is_both: bool
) -> Json | None:
    offered = {
        value
        for control in config.fact_controls
        if control.type == RELATIONS
        for value in control.paths
    }
    labels = [fact.value for fact in facts if fact.value in offered]
    if not labels and all(fact.value for fact in facts):
        return None
    ends = {"from_id": head["id"], "to_id": tail["id"], "type": "relation"}
    return ends | {"direction": "bi" if is_both else "right", "labels": labels}


def _per_region(facts: Sequence[Fact], span: Span, region: Json, config: Config) -> Json | None:
    for control in config.fact_controls:
        is_shown = control.target == region["to_name"] and span.label in (
            control.labels or [span.label]
        )
        if control.type == facts[0].type and is_shown and not control.is_choice:
            values = [fact.value for fact in facts]
            if control.kind == "taxonomy" and control.type == CONCEPTS:
                values = values[0].split("|")
            if values := [
                value for value in values if not control.captions or value in control.paths
            ]:
                place = {key: part for key, part in region["value"].items() if key in _PLACE}
                names = {"id": region["id"], "from_name": control.name, "to_name": control.target}
                return names | {"type": control.kind, "value": place | _chosen(control, values)}
    return None


def _choice(facts: Sequence[Fact], config: Config) -> Json | None:
    for number, control in enumerate(config.fact_controls):
        values = [fact.value for fact in facts if fact.value in control.paths]
        if control.is_choice and control.type == facts[0].type and values:
            names = {
                "id": f"ns-choice-{number}",
                "from_name": control.name,
                "to_name": control.target,
            }
            return names | {"type": control.kind, "value": _chosen(control, values)}
    return None


def _chosen(control: FactControl, values: Sequence[str]) -> Json:
    if control.kind == "textarea":
        return {"text": [*values]}
    paths = [[*control.paths.get(value, [value])] for value in values]
    is_flat = control.kind == "choices" and all(len(path) == 1 for path in control.captions)
    return {control.kind: [path[0] for path in paths] if is_flat else paths}
