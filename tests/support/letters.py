"""Made-up letters, of which there can be many, with names that a tagger has never seen."""

import random

from nextspan.core import Document, Example, Labels, Span

_SYLLABLES = ["ka", "zu", "mi", "rov", "ten", "lo", "bar", "qui", "dax", "fen", "wu", "pol"]
_SENTENCES = [
    ["Dear ", "Person", " , thank you for your letter ."],
    ["We met ", "Person", " in ", "Place", " last week ."],
    ["The parcel went to ", "Place", " by train ."],
    ["Nothing else is new , and the Office is closed on Monday ."],
    ["Please ask ", "Person", " about the bill ."],
]


def letters(count, seed=0, rare=0.0):
    """`rare` is the share of the letters whose last word is a name, though nothing shows it."""
    rng = random.Random(seed)

    def word():
        return "".join(rng.choices(_SYLLABLES, k=4))

    examples = []
    for _ in range(count):
        text, spans = "", []
        for parts in rng.sample(_SENTENCES, 3):
            for part in parts:
                if part in ("Person", "Place"):
                    name = " ".join(word().title() for _ in range(1 + (part == "Person")))
                    spans.append(Span(len(text), len(text) + len(name), part))
                    part = name
                text += part
            text += " "
        text += f"It is about {(last := word())} ."
        if rng.random() < rare:
            spans.append(Span(len(text) - len(last) - 2, len(text) - 2, "Person"))
        examples.append(Example(Document.from_text(text), Labels(spans)))
    return examples


def names_in(example):
    return [example.document.text[span.start : span.end] for span in example.spans]
