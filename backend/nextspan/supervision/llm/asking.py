"""Sending texts to an LLM, a few at a time, and keeping each answer as it arrives."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from nextspan.supervision.llm.answers import Answers, Request, StoredAnswer, key_of
from nextspan.supervision.llm.client import (
    LLM,
    LLMError,
    RefusedTextError,
    Reply,
    ReplyTimeoutError,
)
from nextspan.supervision.llm.prompt import Prompt
from nextspan.supervision.llm.replies import read_reply

_AT_ONCE = 4


def ask(
    llm: LLM,
    prompt: Prompt,
    requests: Iterable[Request],
    answers: Answers,
    save: Callable[[], None],
    may_send: Callable[[], bool] = lambda: True,
) -> None:
    """Add the LLM's answers. After a failure nothing more is sent, and then it is raised.

    `may_send` is asked before each request.
    """
    waiting = iter({request.text: request for request in requests}.values())
    sent: dict[Future[Reply], Request] = {}
    failure: LLMError | None = None
    room = 1  # the first goes alone, to find out whether the server works
    with ThreadPoolExecutor(_AT_ONCE) as threads:
        while True:
            goes_on = not failure and not answers.is_futile(llm.version)
            while goes_on and len(sent) < room and (request := next(waiting, None)):
                if not may_send():
                    waiting = iter(())
                    break
                sent[threads.submit(_reply, llm, prompt, request.text, room)] = request
            if not sent:
                break
            for done in wait(sent, return_when=FIRST_COMPLETED).done:
                request = sent.pop(done)
                try:
                    _keep(done.result(), request, llm, prompt, answers)
                except RefusedTextError as error:
                    answers.refused[key_of(request.text)] = str(error)
                except ReplyTimeoutError as error:
                    _keep(Reply("", (0, 0)), request, llm, prompt, answers)
                    failure = error
                except LLMError as error:
                    failure = error
                    continue
                save()
            room = _AT_ONCE
    if failure:
        raise failure


def _reply(llm: LLM, prompt: Prompt, text: str, under_way: int) -> Reply:
    messages = prompt.messages(text)
    try:
        return llm.complete(messages, prompt.schema, under_way=under_way)
    except RefusedTextError:
        alone = prompt.messages(text, with_examples=False)
        if alone == messages:
            raise
        return llm.complete(alone, prompt.schema, under_way=under_way)


def _keep(reply: Reply, request: Request, llm: LLM, prompt: Prompt, answers: Answers) -> None:
    spans, dropped = read_reply(reply.content, request.text, prompt.labels)
    answers.add(request, StoredAnswer(llm.version, spans, request.is_late, prompt.config))
    answers.tokens = answers.tokens[0] + reply.tokens[0], answers.tokens[1] + reply.tokens[1]
    answers.dropped += dropped
