"""The cases' tools are closures, so these servers are in memory. Real ones are in highbar-mcp."""

import asyncio
from typing import ClassVar

from mcp import Client
from mcp.server.mcpserver import Context, MCPServer

import highbar_mcp
from conformance.tool_drivers import INJECTED_SECRET
from conformance.tool_drivers._own_loop import OwnLoop


class BothEnds(OwnLoop):
    name = "mcp"
    xfail: ClassVar = {
        "test_call_has_the_models_id": "MCP does not carry the model's id",
    }
    injected_type = Context
    validates = True

    def __init__(self, hb, functions):
        super().__init__(hb, functions)
        middleware = []
        if hb is not None:
            highbar_mcp.instrument(hb)
            middleware.append(highbar_mcp.Middleware(hb))
        self.server = MCPServer(
            "shop", instructions=INJECTED_SECRET, log_level="CRITICAL", middleware=middleware
        )
        for function in functions:
            self.server.add_tool(function)

    @staticmethod
    def secret_in(injected):
        return injected.mcp_server.instructions

    def call(self, request):
        return asyncio.run(self.acall(request))

    async def acall(self, request):
        async with Client(self.server) as client:
            await client.list_tools()
            return (await client.call_tool(request.name, request.args)).model_dump()

    def close(self):
        highbar_mcp.uninstrument()


DRIVERS = [BothEnds]
