"""Tags as files spell them: IO, IOB1, IOB2, IOE, BIOES, BILOU and BMES, by prefix or by suffix."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from nextspan.core import Document, NextspanError, Span

_BARE_LABEL = "ENTITY"  # for corpora whose tags are just B and I
_JOINED = re.compile(r"[|+#;,][BI]-")
_PREFIX = re.compile(r"(?P<place>[BIESLUMW])(?:[-_](?P<label>\S.*))?", re.IGNORECASE)
_SUFFIX = re.compile(r"(?P<label>\S.*)[-_](?P<place>[BIESLUMW])", re.IGNORECASE)
_IO = re.compile(r"(?P<place>)(?P<label>[^\W\d_].*)")
_EVIDENT = (
    (_PREFIX, re.compile(r"[BI]([-_].*)?|[bi][-_][A-Z]+")),
    (_SUFFIX, re.compile(r".*[-_][BI]")),
)
OUTSIDE = ("O", "o")


class Tag(NamedTuple):
    label: str | None
    continues: bool  # a span with the same label, if that is open
    leaves_open: bool


def is_marked(tag: str) -> bool:
    """Whether a string is a tag in a scheme with prefixes or suffixes. In IO, any word might be."""
    return tag in OUTSIDE or bool(_PREFIX.fullmatch(tag) or _SUFFIX.fullmatch(tag))


def meanings(tags: Collection[str]) -> dict[str, Tag]:
    """Parse a corpus's distinct tags, keeping those that belong to its scheme."""
    inside = [tag for tag in tags if tag not in OUTSIDE]
    fitting = (scheme for scheme in (_PREFIX, _SUFFIX) if all(map(scheme.fullmatch, inside)))
    # One that merely has a stray tag is still not IO, whose labels may be `e-mail` or `type-b`.
    evident = (scheme for scheme, sign in _EVIDENT if any(map(sign.fullmatch, inside)))
    scheme = next(fitting, None) or next(evident, _IO)
    by_tag = dict.fromkeys(OUTSIDE, Tag(None, False, False))
    for tag in inside:
        match = scheme.fullmatch(tag)
        if match and not _JOINED.search(tag):
            place = match["place"].upper() or "I"
            by_tag[tag] = Tag(match["label"] or _BARE_LABEL, place in "IMEL", place in "BIM")
    return by_tag


def spans_of(document: Document, tags: Sequence[str], meaning: dict[str, Tag]) -> list[Span]:
    spans: list[Span] = []
    unfinished = None  # the label that the next token may continue
    for start, end, tag in zip(document.starts.tolist(), document.ends.tolist(), tags, strict=True):
        if tag not in meaning:
            raise NextspanError(not_a_tag(tag))
        label, continues, leaves_open = meaning[tag]
        if continues and label == unfinished:
            spans[-1] = spans[-1]._replace(end=end)
        elif label:
            spans.append(Span(start, end, label))
        unfinished = label if leaves_open else None
    return spans


def not_a_tag(tag: str) -> str:
    return (
        f"{tag!r} is not a tag like the others. A token has one tag: O, or a label that is marked "
        "in the same way throughout, as B-PER, PER-B or PER"
    )
