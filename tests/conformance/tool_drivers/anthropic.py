import asyncio
import functools
import inspect
import json
from typing import ClassVar

import anthropic
import httpx2
from anthropic.types import Message

import highbar_anthropic
from conformance.tool_drivers import (
    CACHE_TOKENS,
    INJECTED_SECRET,
    INPUT_TOKENS,
    MODEL,
    OUTPUT_TOKENS,
    ToolDriver,
    takes_injected,
)


def message(requests):
    blocks = [
        {"type": "tool_use", "id": r.call_id, "name": r.name, "input": r.args} for r in requests
    ]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": MODEL,
        "content": blocks or [{"type": "text", "text": "Done."}],
        "stop_reason": "tool_use" if blocks else "end_turn",
        "usage": {
            "input_tokens": INPUT_TOKENS - CACHE_TOKENS - 5,
            "cache_creation_input_tokens": 5,
            "cache_read_input_tokens": CACHE_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
        },
    }


def as_text(result):
    if isinstance(result, str):
        return result
    return json.dumps(result, ensure_ascii=False, separators=(",", ":"))


def with_context(function):
    """The client injects nothing, so the host binds its context with `functools.partial`."""
    if takes_injected(function):
        return functools.partial(function, injected=INJECTED_SECRET)
    return function


class ReferenceDispatcher:
    """The loop that a user would write by hand: what `Dispatcher` is compared with."""

    def __init__(self, functions):
        self.functions = functions

    def dispatch(self, response):
        return self.reply(response, [self.run(block) for block in response.content])

    async def adispatch(self, response):
        return self.reply(response, await asyncio.gather(*map(self.run, response.content)))

    def run(self, block):
        return self.functions[block.name](**block.input)

    def reply(self, response, results):
        content = [
            {"type": "tool_result", "tool_use_id": block.id, "content": as_text(result)}
            for block, result in zip(response.content, results, strict=True)
        ]
        return [{"role": "user", "content": content}]


def results_in(messages):
    return [block for each in messages for block in each["content"]]


class Dispatcher(ToolDriver):
    name = "anthropic-dispatcher"
    injected_type = str

    def __init__(self, hb, functions):
        tools = {function.__name__: with_context(function) for function in functions}
        if hb is None:
            self.dispatcher = ReferenceDispatcher(tools)
        else:
            self.dispatcher = highbar_anthropic.Dispatcher(hb, tools)

    def run(self, *requests):
        return results_in(self.dispatcher.dispatch(Message(**message(requests))))

    async def arun(self, *requests):
        return results_in(await self.dispatcher.adispatch(Message(**message(requests))))


def runnable(function):
    """A runner's tool must return text."""

    @functools.wraps(function)
    def tool(*args, **kwargs):
        return as_text(function(*args, **kwargs))

    @functools.wraps(function)
    async def async_tool(*args, **kwargs):
        return as_text(await function(*args, **kwargs))

    options = {"name": function.__name__, "description": function.__doc__}
    if takes_injected(function):  # the client cannot make a schema from a partial
        options["input_schema"] = {"type": "object"}
    if inspect.iscoroutinefunction(function):
        return anthropic.beta_async_tool(with_context(async_tool), **options)
    return anthropic.beta_tool(with_context(tool), **options)


def answer(request):
    """The prompt is the model's script. After that, it repeats the results that it was given."""
    content = json.loads(request.content)["messages"][-1]["content"]
    if isinstance(content, str):
        return httpx2.Response(200, json=json.loads(content))
    said = {"type": "text", "text": json.dumps(content)}
    return httpx2.Response(200, json={**message([]), "content": [said]})


OPTIONS = {"base_url": "http://127.0.0.1:9", "api_key": "none", "max_retries": 0}
TRANSPORT = httpx2.MockTransport(answer)
CLIENT = anthropic.Anthropic(**OPTIONS, http_client=httpx2.Client(transport=TRANSPORT))
ASYNC_CLIENT = anthropic.AsyncAnthropic(
    **OPTIONS, http_client=httpx2.AsyncClient(transport=TRANSPORT)
)


class Runner(ToolDriver):
    name = "anthropic-runner"
    xfail: ClassVar = {
        "test_async_calls_of_one_response_are_siblings": "the runner awaits one call at a time",
        "test_a_result_keeps_its_types": "a runner's tool must return text",
    }
    injected_type = str
    validates = is_instrumented = runs_an_agent = True

    def __init__(self, hb, functions):
        self.tools = [runnable(function) for function in functions]
        if hb is not None:
            highbar_anthropic.instrument(hb, tools=self.tools)

    @staticmethod
    def prompt(*requests):
        return json.dumps(message(requests))

    def runner(self, client, requests):
        prompt = {"role": "user", "content": self.prompt(*requests)}
        return client.beta.messages.tool_runner(
            model=MODEL, max_tokens=100, messages=[prompt], tools=self.tools
        )

    def run(self, *requests):
        final = self.runner(CLIENT, requests).until_done()
        return json.loads(final.content[0].text) if requests else []

    async def arun(self, *requests):
        runner = self.runner(ASYNC_CLIENT, requests)
        if any(request.name == "meet" for request in requests[1:]):
            raise NotImplementedError("these calls would wait for each other until they time out")
        final = await runner.until_done()
        return json.loads(final.content[0].text) if requests else []

    def close(self):
        highbar_anthropic.uninstrument()


DRIVERS = [Dispatcher, Runner]
