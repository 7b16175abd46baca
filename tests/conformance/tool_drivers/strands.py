from typing import ClassVar

import strands
from strands.session import SnapshotSessionManager
from strands.storage import InMemoryStorage

import highbar_strands
from conformance.tool_drivers import (
    CACHE_TOKENS,
    INJECTED_SECRET,
    INPUT_TOKENS,
    MODEL,
    OUTPUT_TOKENS,
    ToolDriver,
)
from support.scripted_strands import Scripted, results

USAGE = {  # as Bedrock counts
    "inputTokens": INPUT_TOKENS - CACHE_TOKENS,
    "cacheReadInputTokens": CACHE_TOKENS,
    "outputTokens": OUTPUT_TOKENS,
    "totalTokens": INPUT_TOKENS + OUTPUT_TOKENS,
}


def replies(agent, requests):
    """Older releases go on with no result for a tool that was cancelled."""
    return results(agent) or ["no result"] * len(requests)


class Agent(ToolDriver):
    name = "strands"
    injected_type = strands.ToolContext
    validates = is_instrumented = runs_an_agent = has_sessions = True
    xfail: ClassVar = {
        "test_an_alias_has_the_value_of_its_parameter": "`@tool` rejects a `Field` in `Annotated`",
    }

    def __init__(self, hb, functions):
        super().__init__(hb, functions)
        self.tools = [strands.tool(context="injected")(function) for function in functions]
        if hb is not None:
            highbar_strands.instrument(hb, tools=self.tools)

    @staticmethod
    def secret_in(injected):
        return injected.invocation_state["secret"]

    def agent(self, requests):
        """An agent takes one run at a time."""
        model = Scripted(*[requests] * bool(requests), usage=USAGE, model_id=MODEL)
        manager = None
        if self.session is not None:
            manager = SnapshotSessionManager(self.session, storage=InMemoryStorage())
        return strands.Agent(
            model, tools=self.tools, session_manager=manager, callback_handler=None
        )

    def run(self, *requests):
        agent = self.agent(requests)
        agent("Go.", invocation_state={"secret": INJECTED_SECRET})
        return replies(agent, requests)

    async def arun(self, *requests):
        agent = self.agent(requests)
        await agent.invoke_async("Go.", invocation_state={"secret": INJECTED_SECRET})
        return replies(agent, requests)

    def close(self):
        highbar_strands.uninstrument()


DRIVERS = [Agent]
