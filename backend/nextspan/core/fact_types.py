"""The types of fact in a corpus, and what people's use of a project's types tells of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from nextspan.core.facts import CONCEPTS, RELATIONS, FactKind, FactType
from nextspan.core.labels import Example, Labels

# The share of spans left blank, above which an attribute is a flag. Boxes to tick often stay empty.
_MOSTLY_BLANK = 0.6
_OFTEN_BLANK = 0.25
_FEWEST_RELATED = 5  # tasks, for relations to be learned where the config does not ask for them


_NEGATIVE = re.compile(r"no|false|none|absent|n/?a|not\b.*", re.IGNORECASE)
# An address, or an id as Wikidata, MeSH, UMLS and the OBO ontologies write theirs.
_CONCEPT_ID = re.compile(r"https?://\S+|Q\d+|[CD]\d{6,9}|[A-Za-z]{2,}:[A-Z]?\d+")
_MOSTLY_IDS = 0.9


def are_concept_ids(values: Sequence[str]) -> bool:
    """Whether what people typed in a text field is evidently the ids of concepts."""
    ids = sum(all(map(_CONCEPT_ID.fullmatch, value.split("|"))) for value in values)
    return bool(values) and ids >= _MOSTLY_IDS * len(values)


def types_in(annotated: Sequence[Labels]) -> list[FactType]:
    """The types of a corpus, which has no config. Each is asked of the labels that have it."""
    values = defaultdict[str, set[str]](set)
    labels = defaultdict[str, set[str]](set)
    multiple = set[str]()
    choices = set[str]()
    for of_text in annotated:
        label_at = {span.offsets: span.label for span in of_text.spans}
        for fact in of_text.facts:
            if fact.is_choice:
                values[fact.type].add(fact.value)
                choices.add(fact.type)
            elif fact.span in label_at:
                values[fact.type].add(fact.value)
                labels[fact.type].add(label_at[fact.span])
        uses = Counter((fact.type, fact.span) for fact in {*of_text.facts} if not fact.target)
        multiple.update(type for (type, _), count in uses.items() if count > 1)
    types = (
        FactType(
            name,
            () if name == CONCEPTS else tuple(sorted(values[name])),
            () if name == RELATIONS else tuple(sorted(labels[name])),
            name in multiple,
            is_choice=name in choices,
        )
        for name in sorted(values)
    )
    return [_as_used(fact_type, annotated) for fact_type in types]


def as_used(types: Sequence[FactType], examples: Collection[Example]) -> list[FactType]:
    """A config's types with their flags told. Label Studio lets people draw relations unasked."""
    annotated = [example.labels for example in examples]
    openings = [example.labels for example in examples if not example.document.first_token]
    if RELATIONS not in (fact_type.name for fact_type in types):
        related = [
            labels for labels in annotated if labels.facts and any(f.target for f in labels.facts)
        ]
        if len(related) >= _FEWEST_RELATED:
            types = [*types, FactType(RELATIONS, ("",))]
    return [_as_used(type, openings if type.is_choice else annotated) for type in types]


def _as_used(type: FactType, annotated: Iterable[Labels]) -> FactType:
    """An attribute is a flag if people give it only one value, or leave it mostly blank.

    It is not a flag if people use a value such as "no". A blank then means that nobody answered.
    """
    if type.is_choice:
        return type._replace(is_flag=_is_ticked_or_not(type, annotated))
    if type.kind is not FactKind.ATTRIBUTES:
        return type
    asked = 0
    blank = 0
    values = set[str]()
    for labels in (of_task for of_task in annotated if not of_task.predates(type.name)):
        facts = [fact for fact in labels.facts if fact.type == type.name]
        spans = {span.offsets for span in labels.spans if type.is_asked_of(span.label)}
        asked = asked + len(spans)
        blank = blank + len(spans - {fact.span for fact in facts})
        values.update(fact.value for fact in facts)
    if any(map(_NEGATIVE.fullmatch, values)):
        return type._replace(is_flag=False)
    is_mostly_blank = blank > asked * (_OFTEN_BLANK if type.multiple else _MOSTLY_BLANK)
    return type._replace(is_flag=is_mostly_blank or (len(values) == 1 and blank > 0))


def _is_ticked_or_not(choice: FactType, annotated: Iterable[Labels]) -> bool:
    """Whether a choice is a box, or several, that people often leave empty on purpose."""
    if len(choice.values) > 1 and not choice.multiple:
        return False
    asked = [labels for labels in annotated if not labels.predates(choice.name)]
    blank = sum(all(fact.type != choice.name for fact in labels.facts) for labels in asked)
    return len(choice.values) == 1 or blank > _OFTEN_BLANK * len(asked)
