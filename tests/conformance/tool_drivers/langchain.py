import asyncio
import contextlib
from typing import Annotated, ClassVar
from unittest import mock

from langchain_core.messages import ToolMessage
from langchain_core.tools import InjectedToolArg, tool
from langgraph.prebuilt import ToolRuntime

import highbar_langchain
from conformance.tool_drivers import (
    CACHE_TOKENS,
    INJECTED_SECRET,
    INPUT_TOKENS,
    MODEL,
    OUTPUT_TOKENS,
    ToolDriver,
    takes_injected,
)
from support import scripted_langchain as scripted


def asking(requests):
    """Return the input to which the scripted model responds with these requests."""
    return scripted.asking(
        content="" if requests else "Done.",
        tool_calls=[{"name": r.name, "args": r.args, "id": r.call_id} for r in requests],
        response_metadata={"model_name": MODEL},
        usage_metadata={
            "input_tokens": INPUT_TOKENS,
            "input_token_details": {"cache_read": CACHE_TOKENS},
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    )


class LangChainDriver(ToolDriver):
    validates = is_instrumented = True

    def __init__(self, hb, functions):
        super().__init__(hb, functions)
        self.tools = {name: tool(function) for name, function in self.functions.items()}
        declared = self.set_up([*self.tools.values()])
        self.undo = contextlib.ExitStack()
        if hb is None:
            # LangChain cannot take a hook back, so an earlier case's handler would join this run.
            self.undo.enter_context(
                mock.patch("langchain_core.tracers.context._configure_hooks", [])
            )
        else:
            highbar_langchain.instrument(hb, tools=declared)
            self.undo.callback(highbar_langchain.uninstrument)

    def set_up(self, tools):
        """Build what runs the tools, and return what `instrument` gets as `tools=`."""
        raise NotImplementedError

    def close(self):
        self.undo.close()


class Invoke(LangChainDriver):
    """The host's own loop, which invokes each tool with a plain dict and gets its own result."""

    name = "langchain-invoke"
    xfail: ClassVar = {"test_call_has_the_models_id": "a plain dict of arguments holds no id"}
    injected_type = Annotated[str, InjectedToolArg]
    replies_to_the_model = False

    def set_up(self, tools):
        self.model = scripted.ScriptedModel()
        return tools

    def arguments(self, call):
        if takes_injected(self.functions[call["name"]]):
            return {**call["args"], "injected": INJECTED_SECRET}
        return call["args"]

    def run(self, *requests):
        calls = self.model.invoke(asking(requests)["messages"]).tool_calls
        return [self.tools[call["name"]].invoke(self.arguments(call)) for call in calls]

    async def arun(self, *requests):
        response = await self.model.ainvoke(asking(requests)["messages"])
        calls = response.tool_calls
        runs = [self.tools[call["name"]].ainvoke(self.arguments(call)) for call in calls]
        return await asyncio.gather(*runs)


def replies(state):
    messages = [message for message in state["messages"] if isinstance(message, ToolMessage)]
    return [message.model_dump(exclude={"id"}) for message in messages]  # the id is random


class Agent(LangChainDriver):
    name = "langchain-agent"
    injected_type = ToolRuntime
    build = staticmethod(scripted.agent)
    runs_an_agent = has_sessions = True

    @property
    def config(self):
        thread = {} if self.session is None else {"thread_id": self.session}
        return {"configurable": {"credential": INJECTED_SECRET, **thread}}

    @staticmethod
    def secret_in(injected):
        return injected.config["configurable"]["credential"]

    def set_up(self, tools):
        self.agent = self.build(tools)
        return self.agent

    def run(self, *requests):
        return replies(self.agent.invoke(asking(requests), self.config))

    async def arun(self, *requests):
        return replies(await self.agent.ainvoke(asking(requests), self.config))


class Graph(Agent):
    name = "langgraph-toolnode"
    build = staticmethod(scripted.graph)


DRIVERS = [Invoke, Agent, Graph]
