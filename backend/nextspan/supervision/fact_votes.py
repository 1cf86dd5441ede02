"""Merging a team's attributes, concepts and relations, by a vote of those who marked the spans."""

from collections import Counter, defaultdict

from nextspan.core import RELATIONS, Example, Fact, Labels, Range

Question = tuple[str, frozenset[Range]]  # a type of fact, and the spans that it is asked of


def voted_facts(example: Example) -> list[Fact]:
    """The facts that most people give, on trimmed offsets. A ground truth decides.

    A tie goes to the last annotation.
    """
    first = _by_question(example.trimmed)
    found = list[Fact]()
    if any(answer.is_truth for answer in example.answers):
        return [*example.trimmed.facts]
    for question, given in answers_by_question(example).items():
        votes = Counter(given)
        found += sorted(
            max(votes, key=lambda own: (votes[own], own == first.get(question, frozenset())))
        )
    return found


def answers_by_question(example: Example) -> dict[Question, list[frozenset[Fact]]]:
    """What each person said who marked a question's spans and was asked. That may be nothing.

    A blank field is no vote against a value, unless most people leave it so. A pre-filled answer
    that its annotator may not have seen stands only where nobody gave one.
    """
    views = [answer.on(example.document).trimmed for answer in example.answers]
    said = [*map(_by_question, views)]
    found = {}
    marked = [{span.offsets for span in each.spans} for each in views]
    for question in dict.fromkeys(question for own in said for question in own):
        type, ends = question
        given = [
            own.get(question, frozenset())
            for own, view, spans in zip(said, views, marked, strict=True)
            if question in own or (ends <= spans and not view.predates(type))
        ]
        unchecked = [answer for answer in given if any(fact.score is not None for fact in answer)]
        if unchecked:
            checked = [answer for answer in given if answer and answer not in unchecked]
            given = checked or unchecked[:1]
        answered = [*filter(None, given)]
        found[question] = given if type == RELATIONS or 2 * len(answered) < len(given) else answered
    return found


def _by_question(labels: Labels) -> dict[Question, frozenset[Fact]]:
    found = defaultdict[Question, set[Fact]](set)
    for fact in labels.facts:
        found[fact.type, frozenset(fact.ends)].add(fact)
    return {question: frozenset(own) for question, own in found.items()}
