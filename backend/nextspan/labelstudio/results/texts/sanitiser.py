"""The HTML that the editor hands to the browser, which is not quite the task's.

It drops scripts, frames and comments, so the texts around them become one node. It also closes
open tags by rules simpler than HTML5's, which changes the tree of a careless page.
"""

import re
from collections import Counter
from html import escape
from html.parser import HTMLParser

_VOID = re.compile(
    "area|base|basefont|br|col|command|embed|frame|hr|img|input|isindex|keygen|link|meta|param"
    "|source|track|wbr"
)
_FORM = "input option optgroup select button datalist textarea"
_ENDS_PARAGRAPH = (
    "p h1 h2 h3 h4 h5 h6 address article aside blockquote details div dl fieldset figcaption "
    "figure footer form header hr main nav ol pre section table ul"
)
# Opening one of the first tags closes those of the second that were opened last.
_CLOSES = {
    tag: closed.split()
    for opened, closed in (
        (_ENDS_PARAGRAPH, "p"),
        ("select input output button datalist textarea", _FORM),
        ("tr", "tr th td"),
        ("th", "th"),
        ("td", "thead th td"),
        ("tbody tfoot", "thead tbody"),
        ("body", "head link script"),
        ("li", "li"),
        ("option", "option"),
        ("optgroup", "optgroup option"),
        ("dd dt", "dd dt"),
        ("rt rp", "rt rp"),
    )
    for tag in opened.split()
}
# Our parser runs no script, so it would read <noscript> as markup. A browser reads it as this tag.
_AS = {"noscript": "noframes"}
_VIDEO_HOSTS = ("youtube.com", "youtube-nocookie.com", "youtu.be")  # whose frames stay
# Browsers nest no deeper, and a parser's time grows with the square of the depth. So from there
# on, a tag closes the last of its kind among the innermost few.
_DEEPEST = 512
_REPEATED_WITHIN = 32


def sanitised(html: str) -> str:
    parser = _Sanitiser()
    parser.feed(html.replace("<![", "<!-["))  # a comment to a browser, and an error to this parser
    parser.close()
    parser.close_down_to(0)
    return "".join(parser.out)


class _Sanitiser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.out: list[str] = []
        self._open: list[str] = []
        self._times_open = Counter[str]()
        self._dropped_from: list[int | None] = []  # by open tag, a place in `out`

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        while self._open and self._open[-1] in _CLOSES.get(tag, ()):
            self.close_down_to(len(self._open) - 1)
        if tag in self._open[max(_DEEPEST, len(self._open) - _REPEATED_WITHIN) :]:
            self.handle_endtag(tag)
        attributes = dict(attrs)
        if not _VOID.fullmatch(tag):
            dropped = tag == "script" or (tag == "iframe" and not _is_video(attributes.get("src")))
            self._open.append(tag)
            self._times_open[tag] += 1
            self._dropped_from.append(len(self.out) if dropped else None)
        # Inside <noscript>, a browser takes this very spelling for text, and the editor counts it.
        kept = (f' {name}="{_quoted(value)}"' if value else f" {name}" for name, value in attrs)
        closing = " /" if _VOID.fullmatch(tag) else ""
        self.out.append(f"<{_AS.get(tag, tag)}{''.join(kept)}{closing}>")

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        if not _VOID.fullmatch(tag) and (self._times_open["svg"] or self._times_open["math"]):
            self.handle_endtag(tag)

    def handle_endtag(self, tag: str) -> None:
        if self._times_open[tag]:
            depths = reversed(range(len(self._open)))
            self.close_down_to(next(depth for depth in depths if self._open[depth] == tag))
        elif tag in ("p", "br"):
            self.out.append("<p></p>" if tag == "p" else "<br>")

    def handle_data(self, data: str) -> None:
        self.out.append(data if self._open[-1:] == ["style"] else escape(data, quote=False))

    def close_down_to(self, depth: int) -> None:
        while len(self._open) > depth:
            self._times_open[tag := self._open.pop()] -= 1
            self.out.append(f"</{_AS.get(tag, tag)}>")
            start = self._dropped_from.pop()
            if start is not None:
                del self.out[start:]


def _quoted(value: str) -> str:
    return escape(value, quote=False).replace('"', "&quot;")


def _is_video(address: str | None) -> bool:
    scheme, _, rest = (address or "").partition("://")
    return scheme == "https" and rest.partition("/")[0].removeprefix("www.") in _VIDEO_HOSTS
