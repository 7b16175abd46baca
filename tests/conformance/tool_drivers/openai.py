import asyncio
import functools
import json
from typing import ClassVar

from openai.types.chat import ChatCompletion

import highbar_openai
from conformance.tool_drivers import (
    CACHE_TOKENS,
    INJECTED_SECRET,
    INPUT_TOKENS,
    MODEL,
    OUTPUT_TOKENS,
    ToolDriver,
    takes_injected,
)
from conformance.tool_drivers._own_loop import OwnLoop
from support.model_server import chat, chat_call


def completion(requests):
    calls = [chat_call(r.name, json.dumps(r.args), r.call_id) for r in requests]
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": CACHE_TOKENS},
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    return ChatCompletion.model_validate({**chat(*calls), "model": MODEL, "usage": usage})


class ReferenceDispatcher:
    """The loop that a user would write by hand: what `Dispatcher` is compared with."""

    def __init__(self, functions):
        self.functions = functions

    def dispatch(self, response):
        calls = response.choices[0].message.tool_calls
        return [self.reply(call, self.run(call)) for call in calls]

    async def adispatch(self, response):
        calls = response.choices[0].message.tool_calls
        results = await asyncio.gather(*map(self.run, calls))
        return [self.reply(call, result) for call, result in zip(calls, results, strict=True)]

    def run(self, call):
        return self.functions[call.function.name](**json.loads(call.function.arguments))

    def reply(self, call, result):
        if isinstance(result, str):
            text = result
        else:
            text = json.dumps(result, ensure_ascii=False, separators=(",", ":"))
        return {"role": "tool", "tool_call_id": call.id, "content": text}


class Dispatcher(ToolDriver):
    """The client injects nothing, so the host binds its context with `functools.partial`."""

    name = "openai-dispatcher"
    injected_type = str

    def __init__(self, hb, functions):
        tools = {}
        for function in functions:
            if takes_injected(function):
                tools[function.__name__] = functools.partial(function, injected=INJECTED_SECRET)
            else:
                tools[function.__name__] = function
        if hb is None:
            self.dispatcher = ReferenceDispatcher(tools)
        else:
            self.dispatcher = highbar_openai.Dispatcher(hb, tools)

    def run(self, *requests):
        return self.dispatcher.dispatch(completion(requests))

    async def arun(self, *requests):
        return await self.dispatcher.adispatch(completion(requests))


class TraceDispatch(OwnLoop):
    """The host's funnel takes its context as a further parameter, and passes it on."""

    name = "openai-trace_dispatch"
    xfail: ClassVar = {
        "test_defaults_are_filled_in": "a funnel passes no function to read",
        "test_call_has_the_models_id": "a funnel gets only a name and arguments",
        "test_injected_context_of_a_decorated_tool": (
            "@hb.tool cannot tell the host's own plain value from an argument: it needs omit="
        ),
    }
    injected_type = str
    sees_functions = False

    def __init__(self, hb, functions):
        super().__init__(hb, functions)

        def dispatch(credential, name, args):
            return self.run_function(credential, name, args)

        async def adispatch(credential, name, text):
            return await self.run_function(credential, name, json.loads(text))

        self.dispatch, self.adispatch = dispatch, adispatch
        if hb is not None:
            schemas = [{"type": "function", "function": {"name": name}} for name in self.functions]
            trace = highbar_openai.trace_dispatch(hb, schemas=schemas)
            self.dispatch, self.adispatch = trace(dispatch), trace(adispatch)

    def run_function(self, credential, name, args):
        function = self.functions[name]
        if takes_injected(function):
            return function(**args, injected=credential)
        return function(**args)

    def call(self, request):
        return self.dispatch(INJECTED_SECRET, request.name, request.args)

    async def acall(self, request):
        return await self.adispatch(INJECTED_SECRET, request.name, json.dumps(request.args))


DRIVERS = [Dispatcher, TraceDispatch]
