"""Calling an LLM at an OpenAI-compatible address, with errors that name their remedy.

A server's own message may quote the key or a text, so it stays out of ours.
"""

import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from nextspan.core import Json, NextspanError
from nextspan.core.network import is_local
from nextspan.core.segmenter import count_unspaced

if TYPE_CHECKING:
    import openai

_REPLY_TOKENS = 2000  # and one for each of the text's characters; this ends a model's loop
_THINKING = 8  # times as many, for a model that spends them all on thinking
_SHORT_REPLY_TOKENS = 200  # and one for four characters, if the context has no room for more
_RETRIES = 2  # after a refusal that may pass
_LONGEST_PAUSE = 60  # seconds
_MAY_PASS = (408, 409, 429, 500, 502, 503)
_TOO_LONG = re.compile(r"context.(length|size|window)|too (long|many tokens)|maximum.{,30}length")
_FILTERED = re.compile(r"content.(filter|policy)")
_WRONG_KEY = re.compile(r"api.key.(not valid|invalid)|valid api key")  # Gemini's is a 400
_NO_OPTION = (400, 422, 500, 501)  # with which servers refuse an option
_REMEDIES = {
    401: "refuses the key. Check NEXTSPAN_LLM_API_KEY",
    403: "denies access. Check NEXTSPAN_LLM_API_KEY, and that it may use NEXTSPAN_LLM_MODEL",
    404: "has no such model or route. Check NEXTSPAN_LLM_MODEL, and that NEXTSPAN_LLM_URL is the "
    "part of the address before /chat/completions",
    429: "limits our requests. Unless the account is out of credit, that passes",
}
_HEADERS = ("host", "accept", "accept-encoding", "content-type", "content-length", "user-agent")
_OVERFLOWS = "The text overflows the model's context."
_IS_FILTERED = "A content filter stopped the text."
_SMALLEST_CONTEXT = 2048  # tokens


class LLMError(NextspanError):
    """Raised if the server cannot answer now."""

    def __init__(self, message: str, detail: str = ""):
        super().__init__(message)
        self.detail = detail  # the server's own words, without the key


class RefusedTextError(LLMError):
    """Raised for a text that overflows the model's context, or that a content filter stops."""


class ReplyTimeoutError(LLMError):
    """Raised if no reply came in time. The server may still charge for the request."""


class Reply(NamedTuple):
    content: str
    tokens: tuple[int, int]  # read and written, as the server counts them
    was_all_thinking: bool = False  # whether the cap was reached before the answer began


@dataclass
class LLM:
    url: str = field(repr=False)
    model: str
    version: str  # under which it is a teacher
    key: str | None = field(default=None, repr=False)
    seconds: float = 120  # for one reply
    lacks: set[str] = field(default_factory=set)  # options that the server turned out to refuse
    thinks: bool = False  # whether the model turned out to need room for thinking

    def complete(self, messages: Sequence[Json], schema: Json, *, under_way: int = 1) -> Reply:
        """Get one reply. It may wait for its turn among so many requests that are `under_way`."""
        characters = len(messages[-1]["content"])
        usual_cap = _REPLY_TOKENS + characters
        has_room = self.thinks
        request = partial(self._request, messages, schema, self.seconds * under_way)
        try:
            reply = request(usual_cap * _THINKING if has_room else usual_cap)
        except RefusedTextError as error:
            if str(error) != _OVERFLOWS or not error.detail:
                raise
            # vLLM counts the cap as a part of the context.
            return request(_SHORT_REPLY_TOKENS + characters // 4)
        if has_room or not reply.was_all_thinking:
            return reply
        self.thinks = True
        second = request(usual_cap * _THINKING)
        read, written = (a + b for a, b in zip(reply.tokens, second.tokens, strict=True))
        return second._replace(tokens=(read, written))

    def _request(self, messages: Sequence[Json], schema: Json, seconds: float, cap: int) -> Reply:
        """Send a request, leaving out each option that the server refuses."""
        import openai

        form = {"name": "entities", "strict": True, "schema": schema}
        left_out = {*self.lacks}
        retries = 0
        while True:
            cap_name = "max_completion_tokens" if "max_tokens" in left_out else "max_tokens"
            options: Json = {
                "response_format": {"type": "json_schema", "json_schema": form},
                cap_name: cap,
                "temperature": 0,
            }
            options = {name: value for name, value in options.items() if name not in left_out}
            try:
                completion = self._client.chat.completions.create(
                    model=self.model,
                    messages=list[Any](messages),
                    timeout=openai.Timeout(seconds, connect=5),
                    **options,
                )
                self.lacks = left_out
                return _reply_in(completion, messages)
            except openai.APIStatusError as error:
                if option := self._refused_option(error, [*options]):
                    left_out.add(option)
                elif error.status_code in _MAY_PASS and retries < _RETRIES:
                    retries += 1
                    time.sleep(_pause_after(error, retries))
                else:
                    raise self._explained(error) from None
            except openai.APIConnectionError as error:
                if type(error.__cause__).__name__ != "ReadTimeout":
                    raise self._error("cannot be reached. Check NEXTSPAN_LLM_URL") from None
                raise ReplyTimeoutError(
                    f"The LLM at {self.host} gave no answer within {seconds:g} s. If it is just "
                    "slow, raise NEXTSPAN_LLM_SECONDS."
                ) from None
            # The client checks no reply's form.
            except (AttributeError, IndexError, TypeError, ValueError):
                raise self._error("does not answer as OpenAI does. Check its address") from None

    def _refused_option(self, error: "openai.APIStatusError", options: Sequence[str]) -> str | None:
        """The option that may have caused an error. It raises if the text has."""
        status = error.status_code
        message = str(error.body).lower()
        if status not in _REMEDIES and (status == 413 or _TOO_LONG.search(message)):
            raise RefusedTextError(_OVERFLOWS, self._detail(error)) from None
        if status == 400 and _FILTERED.search(message):
            raise RefusedTextError(_IS_FILTERED, self._detail(error)) from None
        if status not in _NO_OPTION or _WRONG_KEY.search(message):
            return None
        if named := [name for name in options if name in message]:
            return named[0]
        return "response_format" if status < 500 and "response_format" in options else None

    def _explained(self, error: "openai.APIStatusError") -> LLMError:
        status = 401 if _WRONG_KEY.search(str(error.body).lower()) else error.status_code
        cause = _REMEDIES.get(status, "fails. `nextspan doctor` shows what it says")
        return self._error(f"{cause} (HTTP {error.status_code})", self._detail(error))

    def _detail(self, error: "openai.APIStatusError") -> str:
        return str(error.body).replace(self.key, "…") if self.key else str(error.body)

    def _error(self, cause: str, detail: str = "") -> LLMError:
        return LLMError(f"The LLM at {self.host} {cause}.", detail)

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @cached_property
    def _client(self) -> "openai.OpenAI":
        import openai

        address = urlsplit(self.url)
        return openai.OpenAI(
            base_url=address._replace(query="").geturl(),
            default_query=dict(parse_qsl(address.query)),  # Azure's api-version
            api_key="none",
            max_retries=0,  # it would also repeat a request that timed out, which may be paid for
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,
                mounts={f"all://{self.host}": None} if is_local(self.url) else None,  # no proxy
                event_hooks={"request": [self._set_headers]},
            ),
        )

    def _set_headers(self, request: Any) -> None:
        """Send our key alone. The client adds what OPENAI_ variables hold for another address."""
        for name in {*request.headers} - {*_HEADERS}:
            del request.headers[name]
        request.headers["Authorization"] = f"Bearer {self.key or 'none'}"
        if self.key and "api-version=" in self.url:
            request.headers["api-key"] = self.key


def _reply_in(completion: Any, messages: Sequence[Json]) -> Reply:
    choice = completion.choices[0]
    usage = completion.usage
    reason = str(choice.finish_reason)
    if reason.startswith("content_filter"):
        raise RefusedTextError(_IS_FILTERED)
    tokens = (usage.prompt_tokens or 0, usage.completion_tokens or 0) if usage else (0, 0)
    if _was_cut(messages, tokens[0]):
        raise RefusedTextError(_OVERFLOWS)
    content = str(choice.message.content or "")
    is_unanswered = not content.strip() or ("<think>" in content and "</think>" not in content)
    return Reply(content, tokens, was_all_thinking=reason == "length" and is_unanswered)


def _was_cut(messages: Sequence[Json], tokens_read: int) -> bool:
    """Whether a server read only a part of the prompt, as Ollama does without saying so.

    It then counts just about a context's size, which is a power of two, or too few for the words.
    """
    if tokens_read < _SMALLEST_CONTEXT - 4:
        return False
    prompt = " ".join(message["content"] for message in messages)
    fewest = len(prompt.split()) + count_unspaced(prompt) // 2
    context = 2 ** round(math.log2(tokens_read))
    return tokens_read < fewest or abs(tokens_read - context) <= 4


def _pause_after(error: "openai.APIStatusError", retries: int) -> float:
    """The seconds that a server asks us to wait, or else one for each try."""
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        asked = error.response.headers.get(header, "")
        if asked.isdecimal():
            return min(int(asked) * unit, _LONGEST_PAUSE)
    return retries
