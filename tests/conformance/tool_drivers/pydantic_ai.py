import asyncio
import functools
import inspect

import pydantic_ai
from pydantic_ai import ModelResponse, RequestUsage, RunContext, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import highbar_pydantic_ai
from conformance.tool_drivers import (
    CACHE_TOKENS,
    INJECTED_SECRET,
    INPUT_TOKENS,
    MODEL,
    OUTPUT_TOKENS,
    ToolDriver,
    takes_injected,
)


def asking(requests):
    """Return a model that sends these requests, and then answers."""

    async def respond(messages, info):
        parts = [TextPart("Done.")]
        if requests and len(messages) == 1:
            parts = [ToolCallPart(r.name, r.args, r.call_id) for r in requests]
        usage = RequestUsage(
            input_tokens=INPUT_TOKENS, cache_read_tokens=CACHE_TOKENS, output_tokens=OUTPUT_TOKENS
        )
        return ModelResponse(parts, usage=usage)

    return FunctionModel(respond, model_name=MODEL)


def with_context_first(function):
    """Pydantic AI passes its context as the first argument only."""
    if not takes_injected(function):
        return function
    signature = inspect.signature(function)
    parameters = sorted(signature.parameters.values(), key=lambda p: p.name != "injected")

    @functools.wraps(function)
    async def reordered(injected, **args):
        result = function(injected=injected, **args)
        return await result if inspect.isawaitable(result) else result

    reordered.__signature__ = signature.replace(parameters=parameters)
    return reordered


class Agent(ToolDriver):
    name = "pydantic-ai"
    injected_type = RunContext[str]
    validates = is_instrumented = runs_an_agent = has_sessions = True

    def __init__(self, hb, functions):
        super().__init__(hb, functions)
        tools = [with_context_first(function) for function in functions]
        self.agent = pydantic_ai.Agent(name="agent", deps_type=str, tools=tools)
        if hb is not None:
            highbar_pydantic_ai.instrument(hb, tools=self.agent)

    @staticmethod
    def secret_in(injected):
        return injected.deps

    def run(self, *requests):
        return asyncio.run(self.arun(*requests))

    async def arun(self, *requests):
        result = await self.agent.run(
            "Go.", model=asking(requests), deps=INJECTED_SECRET, conversation_id=self.session
        )
        replies = [part for message in result.all_messages()[2:3] for part in message.parts]
        return [(part.part_kind, part.tool_call_id, part.content) for part in replies]

    def close(self):
        highbar_pydantic_ai.uninstrument()


DRIVERS = [Agent]
