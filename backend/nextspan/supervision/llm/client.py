"""Calling an LLM at an OpenAI-compatible address, with errors that name their remedy.

A server's own message may quote the key or a text, so it stays out of ours.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from nextspan.core import Json, NextspanError

if TYPE_CHECKING:
    import openai

# The client tries again after a time-out, 408, 409, 429 or 5xx, and heeds Retry-After.
_SECONDS, _RETRIES = 120, 2
_REPLY_TOKENS = 2000  # and one for each of the text's characters; this ends a model's loop
_TOO_LONG = re.compile(r"context.(length|size|window)|too (long|many tokens)|maximum.{,30}length")
_FILTERED = re.compile(r"content.(filter|policy)")
_NO_OPTION = (400, 422, 500, 501)  # with which servers refuse an option
_REMEDIES = {
    401: "refuses the key. Check NEXTSPAN_LLM_API_KEY",
    403: "denies access. Check NEXTSPAN_LLM_API_KEY, and that it may use NEXTSPAN_LLM_MODEL",
    404: "has no such model or route. Check NEXTSPAN_LLM_MODEL, and that the address ends in /v1",
    429: "limits our requests. Unless the account is out of credit, that passes",
}


class LLMError(NextspanError):
    """Raised if the server cannot answer now. Nothing was paid."""

    def __init__(self, message: str, detail: str = ""):
        super().__init__(message)
        self.detail = detail  # the server's own words, without the key


class RefusedTextError(LLMError):
    """Raised for a text that overflows the model's context, or that a content filter stops."""


class Reply(NamedTuple):
    content: str
    tokens: tuple[int, int]  # read and written, as the server counts them


@dataclass
class LLM:
    url: str = field(repr=False)
    model: str
    version: str  # under which it is a teacher
    key: str | None = field(default=None, repr=False)
    lacks: set[str] = field(default_factory=set)  # options that the server turned out to refuse

    def complete(self, messages: Sequence[Json], schema: Json) -> Reply:
        """Get one reply, by structured output where the server has that."""
        import openai

        form = {"name": "entities", "strict": True, "schema": schema}
        options: Json = {
            "response_format": {"type": "json_schema", "json_schema": form},
            "max_tokens": _REPLY_TOKENS + len(messages[-1]["content"]),
            "temperature": 0,
        }
        left_out, listed = {*self.lacks}, list[Any](messages)
        while True:
            given = {name: value for name, value in options.items() if name not in left_out}
            try:
                reply = self._client.chat.completions.create(
                    model=self.model, messages=listed, **given
                )
                self.lacks = left_out
                usage, content = reply.usage, reply.choices[0].message.content
                tokens = (usage.prompt_tokens, usage.completion_tokens) if usage else (0, 0)
                return Reply(str(content or ""), (tokens[0] or 0, tokens[1] or 0))
            except openai.APIStatusError as error:
                left_out.add(self._option_to_drop(error, [*given]))
            except openai.APITimeoutError:
                raise self._error(f"gave no answer within {_SECONDS} s") from None
            except openai.APIConnectionError:
                raise self._error("cannot be reached. Check NEXTSPAN_LLM_URL") from None
            # The client checks no reply's form.
            except (AttributeError, IndexError, TypeError, ValueError):
                raise self._error("does not answer as OpenAI does. Check its address") from None

    def _option_to_drop(self, error: "openai.APIStatusError", given: Sequence[str]) -> str:
        """The option that may have caused an error. If none can have, it raises our own."""
        status, said = error.status_code, str(error.body)
        detail = said.replace(self.key, "…") if self.key else said
        if status in _NO_OPTION and (named := [name for name in given if name in said]):
            return named[0]
        if status not in _REMEDIES and (status == 413 or _TOO_LONG.search(said.lower())):
            raise RefusedTextError("The text overflows the model's context.", detail) from None
        if status == 400 and _FILTERED.search(said.lower()):
            raise RefusedTextError("A content filter stopped the text.", detail) from None
        if status in (400, 422) and "response_format" in given:
            return "response_format"
        cause = _REMEDIES.get(status, "fails. `nextspan doctor` shows what it says")
        raise self._error(f"{cause} (HTTP {status})", detail) from None

    def _error(self, cause: str, detail: str = "") -> LLMError:
        return LLMError(f"The LLM at {self.host} {cause}.", detail)

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @cached_property
    def _client(self) -> "openai.OpenAI":
        import openai

        # The client would else take OPENAI_API_KEY and its like, which are not for this address.
        unset: Any = dict.fromkeys(("OpenAI-Organization", "OpenAI-Project"), openai.omit)
        return openai.OpenAI(
            base_url=self.url,
            api_key=self.key or "none",
            default_headers=unset,
            timeout=openai.Timeout(_SECONDS, connect=5),
            max_retries=_RETRIES,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
