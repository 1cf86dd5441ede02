"""Invented contracts, whose clauses are known by their words."""

import random
import re

from nextspan.core import Document, Example, Fact, Labels, Span
from nextspan.core.facts import WHOLE_DOCUMENT

_PLACES = ["Norway", "Chile", "Kenya", "Japan", "Ghana", "Peru", "Nepal"]
_TIMES = ["ten", "twenty", "thirty", "sixty", "ninety"]
_THINGS = ["invoices", "samples", "reports", "drawings", "crates", "manuals", "parts", "keys"]
_OTHERS = [
    "The supplier delivers the {thing} to the depot in {place} within {time} days of an order.",
    "The customer collects all {thing} from the harbour and signs a receipt for them at once.",
    "Both parties keep the {thing} dry and clean for at least {time} days after their arrival.",
    "Prices for the {thing} are listed in the annex and may rise after {time} weeks have passed.",
    "Staff in {place} count the {thing} every morning and write the number in the register.",
]
# The second is two sentences, and so two passages.
CLAUSES = {
    "GoverningLaw": "This agreement is governed by the law of {place} and by its courts alone.",
    "Insurance": "The supplier shall hold insurance against fire and theft of the {thing} at all "
    "times. That policy must cover {time} million and name the customer as well.",
    "NoTransfer": "Neither party may hand its rights to a stranger in {place} without consent.",
}
KINDS = {"Lease": "tenant and landlord", "Sale": "buyer and seller", "Loan": "lender and borrower"}
KIND = (
    '<Choices name="kind" toName="text" required="true">'
    + "".join(f'<Choice value="{kind}"/>' for kind in KINDS)
    + "</Choices>"
)


def contract(number, labels=tuple(CLAUSES), others=14):
    """The first sentence tells the kind, by its parties."""
    rng = random.Random(number)

    def filled(sentence):
        words = {"place": _PLACES, "time": _TIMES, "thing": _THINGS}
        return sentence.format(**{name: rng.choice(among) for name, among in words.items()})

    kind = list(KINDS)[number % len(KINDS)]
    body = [filled(rng.choice(_OTHERS)) for _ in range(others)]
    for label in labels:
        body.insert(rng.randrange(5, len(body)), filled(CLAUSES[label]))
    opening = f"Contract {number} is made between the {KINDS[kind]} who are named below it."
    text = "\n".join([opening, *(f"{n}. {sentence}" for n, sentence in enumerate(body, 1))])
    spans = [Span(*span) for span in clauses_in(text)]
    facts = [Fact("kind", WHOLE_DOCUMENT, kind)]
    return Example(Document.from_text(text), Labels(spans, facts=facts))


def clauses_in(text):
    """The start, end and label of each clause, found by its words alone."""
    return sorted(
        (*match.span(), label)
        for label, clause in CLAUSES.items()
        for match in re.finditer(re.sub(r"\\{\w+\\}", r"\\w+", re.escape(clause)), text)
    )


def kind_of(text):
    return next(kind for kind, parties in KINDS.items() if parties in text)


def clauses_in_passage(document, data):
    """The parts of the clauses that lie in a passage, on its offsets."""
    first = data["source_start"]
    last = first + len(data["text"])
    return [
        (max(start, first) - first, min(end, last) - first, label)
        for start, end, label in clauses_in(document)
        if start < last and first < end
    ]
