import asyncio

from langchain_core.tools import tool

import highbar_langchain
from conformance.tool_drivers import ToolDriver
from support import scripted_langchain as scripted


class Invoke(ToolDriver):
    name = "langchain-invoke"

    def __init__(self, hb, functions):
        self.tools = {function.__name__: tool(function) for function in functions}
        highbar_langchain.instrument(hb, tools=self.set_up([*self.tools.values()]))

    def set_up(self, tools):
        return tools

    def run(self, *calls):
        for name, args in calls:
            self.tools[name].invoke(args)

    async def arun(self, *calls):
        await asyncio.gather(*(self.tools[name].ainvoke(args) for name, args in calls))

    def close(self):
        highbar_langchain.uninstrument()


class Agent(Invoke):
    name = "langchain-agent"
    build = staticmethod(scripted.agent)

    def set_up(self, tools):
        self.agent = self.build(tools)
        return self.agent

    def run(self, *calls):
        self.agent.invoke(scripted.asking(*calls))

    async def arun(self, *calls):
        await self.agent.ainvoke(scripted.asking(*calls))


class Graph(Agent):
    name = "langgraph-toolnode"
    build = staticmethod(scripted.graph)


DRIVERS = [Invoke, Agent, Graph]
