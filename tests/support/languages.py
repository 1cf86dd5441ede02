"""Made-up sentences in several languages. They are model-labelled."""

import random
import re

from nextspan.core import Document, Example, Labels, Span


def marked(text):
    """An example from a text with spans such as [Lima|Place]."""
    plain, spans = "", []
    for number, part in enumerate(re.split(r"\[(.*?)\]", text)):
        words, _, label = part.partition("|") if number % 2 else (part, "", "")
        spans += [Span(len(plain), len(plain) + len(words), label)] * bool(label)
        plain += words
    return Example(Document.from_text(plain), Labels(spans))


def _sentences(patterns, people, places):
    texts = {
        pattern.format(person=f"[{person}|Person]", place=f"[{place}|Place]")
        for pattern in patterns
        for person in people.split()
        for place in places.split()
    }
    return [*map(marked, random.Random(0).sample(sorted(texts), 120))]


KOREAN = _sentences(
    [
        "{person}은 {place}에서 배를 탔다.",
        "어제 {person}을 {place}에서 만났다.",
        "{person}의 가족은 {place}에 산다.",
        "{person} 씨는 {place}까지 걸어갔다.",
    ],
    "한보람 도하늘 김민준 박서연 이지훈 최수빈 정다은 강예린",
    "부산 대전 인천 제주 광주 수원 울산 춘천",
)
HEBREW = _sentences(
    [
        "{person} גרה ב{place} כבר שנים רבות.",
        "אתמול נסעה {person} ל{place} ברכבת.",
        "שלחנו ל{person} מכתב מ{place}.",
        "{person} חזרה מ{place} בשבוע שעבר.",
    ],
    "דנה רונית נועה תמר שרה יעל רחל אורית",
    "חיפה אילת ירושלים אשדוד נתניה טבריה צפת עכו",
)
GERMAN_DATES = [
    marked("Der Laden öffnet am [3. Oktober|Date] wieder."),
    marked("Am [12. März 2021|Date] fiel die Fähre aus."),
    marked("Die Miete ist bis zum [1. Juli|Date] fällig."),
    marked("Wir streichen den Zaun am [28. Februar|Date]."),
    marked("Seit dem [9. Dezember|Date] ist die Mühle zu."),
]
