"""Merging a team's attributes, concepts and relations, by a vote of those who marked the spans."""

from collections import Counter, defaultdict

from nextspan.core import RELATIONS, Example, Fact, Labels, Range

Question = tuple[str, frozenset[Range]]  # a type of fact, and the spans that it is asked of


def voted_facts(example: Example) -> list[Fact]:
    """The facts that most people give, on trimmed offsets. A ground truth decides.

    A tie goes to the last annotation.
    """
    first = _by_question(example.trimmed)
    facts = list[Fact]()
    if any(answer.is_truth for answer in example.answers):
        return [*example.trimmed.facts]
    for question, answers in answers_by_question(example).items():
        votes = Counter(answers)
        facts += sorted(
            max(
                votes,
                key=lambda choice: (votes[choice], choice == first.get(question, frozenset())),
            )
        )
    return facts


def answers_by_question(example: Example) -> dict[Question, list[frozenset[Fact]]]:
    """What each person said who marked a question's spans and was asked. That may be nothing.

    A blank field is no vote against a value, unless most people leave it so. A pre-filled answer
    that its annotator may not have seen stands only where nobody gave one.
    """
    views = [answer.on(example.document).trimmed for answer in example.answers]
    by_answer = [*map(_by_question, views)]
    by_question = {}
    marked = [{span.offsets for span in labels.spans} for labels in views]
    for question in dict.fromkeys(question for asked in by_answer for question in asked):
        type, ends = question
        answers = [
            asked.get(question, frozenset())
            for asked, view, spans in zip(by_answer, views, marked, strict=True)
            if question in asked or (ends <= spans and not view.predates(type))
        ]
        unchecked = [answer for answer in answers if any(fact.score is not None for fact in answer)]
        if unchecked:
            checked = [answer for answer in answers if answer and answer not in unchecked]
            answers = checked or unchecked[:1]
        answered = [*filter(None, answers)]
        by_question[question] = (
            answers if type == RELATIONS or 2 * len(answered) < len(answers) else answered
        )
    return by_question


def _by_question(labels: Labels) -> dict[Question, frozenset[Fact]]:
    by_question = defaultdict[Question, set[Fact]](set)
    for fact in labels.facts:
        by_question[fact.type, frozenset(fact.ends)].add(fact)
    return {question: frozenset(facts) for question, facts in by_question.items()}
