import pytest

from nextspan.core import NextspanError
from nextspan.core.patterns import Pattern, matches

TEXT = (
    "Mail jo.doe+x@mail.example.org or josé@example.es, or see www.example.org/a?b=1 "
    "(https://example.com/x_(y)). Call +44 20 7946 0958, (212) 555-0187 or 963 862 700. "
    "Paid 1,200,000.50 on 2015-06-20 and 13/05/1953."
)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("{email}", ["jo.doe+x@mail.example.org", "josé@example.es"]),
        ("{url}", ["www.example.org/a?b=1", "https://example.com/x_(y)"]),
        ("{phone}", ["+44 20 7946 0958", "(212) 555-0187", "963 862 700"]),
        (r"(\d\d/\d\d/\d{4})?", ["13/05/1953"]),
    ],
)
def test_what_a_pattern_matches(pattern, expected):
    assert [TEXT[start:end] for start, end in matches(Pattern(pattern).regex, TEXT)] == expected


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(ab", "is no regular expression: missing"),
        ("{emial}", "Did you mean {email}"),
        ("(a|aa)+$", "takes too long"),
        ("((a{900}){900}){900}", "too large"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_cause(pattern, cause):
    with pytest.raises(NextspanError, match=cause):
        Pattern(pattern)
