"""A small drug-safety corpus with all four layers, made up by rule."""

import random

from nextspan.core import CONCEPTS, RELATIONS, Document, Example, Fact, FactType, Labels, Span
from nextspan.importing.configs import label_config

DRUGS = {"velorin": "C1", "tamprazil": "C2", "ondrexate": "C3", "lumicort": "C4"}
EFFECTS = {"rash": "D1", "dry cough": "D2", "fever": "D3", "joint pain": "D4"}
TYPES = [
    FactType("negated", ("yes", "no"), ("Effect",)),
    FactType(CONCEPTS),
    FactType(RELATIONS, ("causes", "treats")),
]
CONFIG = label_config(["Drug", "Effect"], TYPES)
# Each has whether the effect is negated, and the relation from the drug to it.
_FORMS = [
    ("On day {n}, {drug} caused {effect} in the patient.", "no", "causes"),
    ("By day {n} the {effect} had been relieved by {drug}.", "no", "treats"),
    ("She took {drug} for {n} days and had no {effect} at all.", "yes", None),
    ("He began {drug} on day {n}. Soon afterwards came {effect} from it.", "no", "causes"),
]


def report(form, drug, effect, n=0):
    pattern, negated, relation = _FORMS[form]
    text = pattern.format(n=n, drug=drug, effect=effect)
    one, other = ((text.index(name), text.index(name) + len(name)) for name in (drug, effect))
    facts = [Fact("negated", other, negated), Fact(CONCEPTS, one, DRUGS[drug])]
    facts += [Fact(CONCEPTS, other, EFFECTS[effect])]
    facts += [Fact(RELATIONS, one, relation, other)] if relation else []
    spans = sorted([Span(*one, "Drug"), Span(*other, "Effect")])
    return Example(Document.from_text(text), Labels(spans, facts=tuple(facts)))


def reports(count):
    rng = random.Random(0)
    return [report(n % 4, rng.choice([*DRUGS]), rng.choice([*EFFECTS]), n) for n in range(count)]


def said_in(line):
    """A JSON line's facts in words, by no code of ours."""
    spans, found = line["spans"], set()
    words = [line["text"][span["start"] : span["end"]] for span in spans]
    for word, span in zip(words, spans, strict=True):
        found |= {(word, name, str(value)) for name, value in span.get("attributes", {}).items()}
        found |= {(word, "concept", span["concept"])} if span.get("concept") else set()
    return found | {
        (words[r["from"]], r["label"], words[r["to"]]) for r in line.get("relations", ())
    }


def said_by(example):
    text, found = example.document.text, set()
    for type, span, value, target, _ in example.labels.facts:
        name = "concept" if type == CONCEPTS else type
        word = text[slice(*span)]
        found.add((word, value, text[slice(*target)]) if target else (word, name, value))
    return found
