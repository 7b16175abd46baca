import functools
import inspect

from crewai.tools import tool

import highbar_crewai
from conformance.tool_drivers import INJECTED_SECRET, ToolDriver, takes_injected
from support.scripted_crewai import ScriptedLLM, agent_of


def as_tool(function):
    """CrewAI injects nothing, so the host binds its context."""
    if takes_injected(function):
        signature = inspect.signature(function)
        bound = functools.partial(function, injected=INJECTED_SECRET)
        bound.__doc__, bound.__annotations__ = function.__doc__, {}
        parameters = [each for each in signature.parameters.values() if each.name != "injected"]
        bound.__signature__ = signature.replace(parameters=parameters)
        return tool(function.__name__)(bound)
    return tool(function)


class Agent(ToolDriver):
    name = "crewai"
    injected_type = str
    validates = is_instrumented = runs_an_agent = True
    can_cancel = False  # CrewAI gives an async tool a thread and an event loop of its own

    def __init__(self, hb, functions):
        super().__init__(hb, functions)
        self.tools = [as_tool(function) for function in functions]
        if hb is not None:
            highbar_crewai.instrument(hb, tools=self.tools)

    def run(self, *requests):
        llm = ScriptedLLM(requests)
        agent_of(llm, *self.tools).kickoff("Go.")
        return self.replies(llm)

    async def arun(self, *requests):
        llm = ScriptedLLM(requests)
        await agent_of(llm, *self.tools).kickoff_async("Go.")
        return self.replies(llm)

    @staticmethod
    def replies(llm):
        return [(x["tool_call_id"], x["content"]) for x in llm.heard if x["role"] == "tool"]

    def close(self):
        highbar_crewai.uninstrument()


DRIVERS = [Agent]
