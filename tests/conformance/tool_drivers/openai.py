import asyncio
import json
from typing import ClassVar

from openai.types.chat import ChatCompletion

import highbar_openai
from conformance.tool_drivers import ToolDriver
from support.model_server import chat, chat_call


def completion(calls):
    items = (chat_call(name, json.dumps(args), f"call_{n}") for n, (name, args) in enumerate(calls))
    return ChatCompletion.model_validate(chat(*items))


class Dispatcher(ToolDriver):
    name = "openai-dispatcher"

    def __init__(self, hb, functions):
        self.dispatcher = highbar_openai.Dispatcher(hb, functions)

    def run(self, *calls):
        self.dispatcher.dispatch(completion(calls))

    async def arun(self, *calls):
        await self.dispatcher.adispatch(completion(calls))


class TraceDispatch(ToolDriver):
    name = "openai-trace_dispatch"
    xfail: ClassVar = {"test_defaults_are_filled_in": "a funnel passes no function to read"}

    def __init__(self, hb, functions):
        super().__init__(hb, functions)
        schemas = [{"type": "function", "function": {"name": name}} for name in self.functions]

        @highbar_openai.trace_dispatch(hb, schemas=schemas)
        def dispatch(name, args):
            return self.functions[name](**args)

        @highbar_openai.trace_dispatch(hb, schemas=schemas)
        async def adispatch(name, text):
            return await self.functions[name](**json.loads(text))

        self.dispatch, self.adispatch = dispatch, adispatch

    def run(self, *calls):
        for name, args in calls:
            self.dispatch(name, args)

    async def arun(self, *calls):
        await asyncio.gather(*(self.adispatch(name, json.dumps(args)) for name, args in calls))


DRIVERS = [Dispatcher, TraceDispatch]
