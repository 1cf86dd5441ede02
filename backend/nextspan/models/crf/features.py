"""Word features. Each tagger weighs them three times: for the word, and for either neighbour."""

import regex

from nextspan.models.batch import Word

_CLASSES = [
    (regex.compile(pattern), sign)
    for pattern, sign in [(r"\p{Lu}", "X"), (r"\p{Ll}", "x"), (r"\p{N}", "d"), (r"\p{Lo}", "o")]
]
_RUN = regex.compile(r"(.)\1+")


def dense(word: Word) -> list[str]:
    text = word[0]
    return [
        f"lower={text.lower()}",
        f"prefix={text[:3].lower()}",
        f"suffix3={text[-3:]}",
        f"suffix2={text[-2:]}",
        f"shape={shape_of(text)}",
    ]


def paper(word: Word) -> list[str]:
    """The features of Şapcı et al., section 5.3.2."""
    text, pos = word[:2]
    checks = {"title": text.istitle(), "digit": text.isdigit(), "lower": text.islower()}
    return [
        f"lower={text.lower()}",
        f"suffix3={text[-3:]}",
        f"suffix2={text[-2:]}",
        *_true(checks | {f"pos={pos}": bool(pos)}),
    ]


def lexical(word: Word) -> list[str]:
    """The features of Agrawal et al., "Feature details and baseline classifier used"."""
    text, pos = word[:2]
    checks = {
        "letters": text.isalpha(),
        "digits": text.isdigit(),
        "both": text.isalnum() and not (text.isalpha() or text.isdigit()),
        "title": text.istitle(),
        "upper": text.isupper(),
        "lower": text.islower(),
        "hyphen": "-" in text,
        f"pos={pos}": bool(pos),
    }
    sizes = range(1, min(len(text), 4) + 1)
    return [
        f"lower={text.lower()}",
        f"length={len(text)}",
        f"pattern={_pattern(text)}",
        *(f"prefix={text[:size]}" for size in sizes),
        *(f"suffix={text[-size:]}" for size in sizes),
        *_true(checks),
    ]


def shape_of(text: str) -> str:
    """The kinds of a text's characters, each run as one: "Xxd" for "Route66"."""
    return _RUN.sub(r"\1", _pattern(text))


def _true(checks: dict[str, bool]) -> list[str]:
    return [name for name, holds in checks.items() if holds]


def _pattern(text: str) -> str:
    for characters, sign in _CLASSES:
        text = characters.sub(sign, text)
    return text
