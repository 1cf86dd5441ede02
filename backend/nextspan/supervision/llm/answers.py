"""An LLM's stored answers, so that no text is paid for twice. They hold hashes, and no text."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from nextspan.core import Labels, NextspanError, Predicted, Range, Span, files, overlap
from nextspan.core.passages.joining import labels_within
from nextspan.supervision.llm.prompt import pieces

_CHARACTERS = 3000  # of one request's text
_MOST_PIECES = 5  # requests for one task
_FAILURES = 20  # beyond as many as the usable answers, a model is asked no more


# For a config's number in the history: today's name for each of its labels, and the later labels.
AsOfToday = Callable[[int], tuple[Callable[[str], str], Collection[str]]]


class Request(NamedTuple):
    """A range of a task's text, which is sent alone."""

    whole: str
    start: int
    end: int
    is_late: bool = False  # whether it is labelled already, so that the answer tags nothing

    @property
    def text(self) -> str:
        return self.whole[self.start : self.end]


class StoredAnswer(NamedTuple):
    version: str
    spans: list[Span] | None  # none if the reply was unreadable, or did not come in time
    is_late: bool
    config: int = 0  # the number of the config whose labels were asked for


@lru_cache(maxsize=4)  # a long document's is needed for each of its passages
def key_of(text: str) -> str:
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=8).hexdigest()


@dataclass
class Answers:
    by_text: dict[str, StoredAnswer] = field(default_factory=dict)  # by `key_of`
    parts: dict[str, list[Range]] = field(default_factory=dict)  # of texts not asked about whole
    refused: dict[str, str] = field(default_factory=dict)  # why; these cost nothing
    tokens: tuple[int, int] = (0, 0)  # read and written
    dropped: int = 0  # entities
    discarded: int = 0  # answers that were paid for, and are no longer kept

    @classmethod
    def load(cls, path: Path) -> "Answers":
        try:
            answers = cls(**files.read_json(path)) if path.exists() else cls()
            for key, stored in answers.by_text.items():
                answer = StoredAnswer(*stored)
                spans = answer.spans and [Span(*span) for span in answer.spans]
                answers.by_text[key] = answer._replace(spans=spans)
        except (ValueError, TypeError):
            raise NextspanError(
                f"{path} is damaged, so the LLM is not asked. Put a backup in its place, or delete "
                "it to spend the budget anew."
            ) from None
        return answers

    def save(self, path: Path) -> None:
        files.write_json(path, asdict(self))

    @property
    def spent(self) -> int:
        return len(self.by_text) + self.discarded

    @property
    def unreadable(self) -> int:
        return sum(answer.spans is None for answer in self.by_text.values())

    def is_futile(self, version: str) -> bool:
        """Whether so many texts were refused, or got no readable reply, that it is no use."""
        answers = [
            answer.spans is not None
            for answer in self.by_text.values()
            if answer.version == version
        ]
        return len(self.refused) + answers.count(False) >= _FAILURES + answers.count(True)

    def add(self, request: Request, answer: StoredAnswer) -> None:
        self.by_text[key_of(request.text)] = answer
        if request.text != request.whole:
            self.parts.setdefault(key_of(request.whole), []).append((request.start, request.end))

    def reopen(self, version: str | None) -> bool:
        """Let the refused texts be asked again, and those on which another model was of no use.

        Returns whether there were any.
        """
        useless = {
            key
            for key, answer in self.by_text.items()
            if answer.spans is None and answer.version != version
        }
        has_changed = bool(useless or self.refused)
        self.refused = {}
        self._discard(useless)
        return has_changed

    def keep_only(self, texts: Iterable[str]) -> bool:
        """Forget what is stored of all other texts. Returns whether there was anything."""
        kept = set[str]()
        parts = {}
        for text in texts:
            kept.add(key := key_of(text))
            if ranges := self.parts.get(key):
                parts[key] = ranges
                kept.update(key_of(text[start:end]) for start, end in ranges)
        gone = self.by_text.keys() - kept
        refused = {key: cause for key, cause in self.refused.items() if key in kept}
        has_changed = bool(gone) or parts != self.parts or refused != self.refused
        self.parts = parts
        self.refused = refused
        self._discard(gone)
        return has_changed

    def _discard(self, keys: Collection[str]) -> None:
        self.discarded += len(keys)
        for key in keys:
            del self.by_text[key]

    def is_settled(self, key: str) -> bool:
        return key in self.by_text or key in self.refused

    def requests_for(self, whole: str, start: int, end: int) -> list[Request]:
        """What is left to send of a task or a passage. Of a long one, only the first pieces."""
        if self.is_settled(key_of(whole)):
            return []
        asked = self._answered_parts(whole)
        text = whole[start:end]
        ranges = [*pieces(text, _CHARACTERS)] if len(text) > _CHARACTERS else [(0, len(text))]
        requests = (Request(whole, start + a, start + b) for a, b in ranges[:_MOST_PIECES] if a < b)
        return [
            request
            for request in requests
            if not self.is_settled(key_of(request.text))
            and not any(overlap(request[1:3], part) for part in asked)
        ]

    def predicted(
        self,
        whole: str,
        within: Range | None = None,
        as_of_today: AsOfToday = lambda _: (str, ()),
        *,
        with_late: bool = False,
    ) -> Predicted:
        """The answers on a text, or a range of it. A span without a label covers what has none."""
        first, last = within or (0, len(whole))
        answered = [
            (part, answer)
            for part, answer in self._found(whole, first, last)
            if answer.spans is not None and (with_late or not answer.is_late)
        ]
        by_version: dict[str, Labels] = {}
        for version in dict.fromkeys(answer.version for _, answer in answered):
            spans = list[Span]()
            reached = first
            unasked = set[str]()
            for (start, end), answer in (
                placed for placed in answered if placed[1].version == version
            ):
                if whole[reached:start].strip():
                    spans.append(Span(reached, start, ""))
                answered_spans = answer.spans or ()
                rename, later_labels = as_of_today(answer.config)
                unasked.update(later_labels)
                spans += (
                    Span(start + s.start, start + s.end, rename(s.label)) for s in answered_spans
                )
                reached = max(reached, end)
            if whole[reached:last].strip():
                spans.append(Span(reached, last, ""))
            by_version[version] = labels_within(
                Labels(spans, unseen_labels=unasked or ()), whole, first, last
            )
        return by_version

    def _found(self, whole: str, first: int, last: int) -> list[tuple[Range, StoredAnswer]]:
        if not self.by_text:
            return []
        if answer := self.by_text.get(key_of(whole[first:last])):
            return [((first, last), answer)]
        if answer := self.by_text.get(key_of(whole)):
            return [((0, len(whole)), answer)]
        parts = self._answered_parts(whole, (first, last))
        return [(part, self.by_text[key_of(whole[slice(*part)])]) for part in parts]

    def _answered_parts(self, whole: str, within: Range | None = None) -> list[Range]:
        ranges = {(start, end) for start, end in self.parts.get(key_of(whole), ())}
        near = (part for part in ranges if not within or overlap(part, within))
        return sorted(part for part in near if key_of(whole[slice(*part)]) in self.by_text)
