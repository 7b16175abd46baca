"""Each kind of the Agents SDK's tools under `hb.enforce`."""

import asyncio
import json

import agents
import pytest
from agents.mcp import MCPServer
from agents.testing import ScriptedModel, assistant_message, function_call
from mcp import types as mcp_types
from openai.types.responses import ResponseOutputItem
from pydantic import BaseModel, TypeAdapter

from highbar_openai_agents import instrument, uninstrument

agents.set_tracing_disabled(True)


def item(kind, **fields):
    fields |= {"type": kind, "id": "item_1", "status": "completed", "call_id": "1"}
    return TypeAdapter(ResponseOutputItem).validate_python(fields)


class Receipt(BaseModel):
    total: int


def function(code, **options):
    def act() -> Receipt:
        return code()

    return {"tools": [agents.function_tool(act, **options)]}


def hand_built(code):
    async def invoke(context, text):
        return code()

    return {"tools": [agents.FunctionTool("act", "Act.", {}, invoke)]}


def other_agent(code):
    return agents.Agent(name="other", instructions=lambda context, agent: code())


def mcp_server(code):
    class Server(MCPServer):
        name = "shop"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *args):
            return [mcp_types.Tool(name="act", inputSchema={"type": "object"})]

        async def call_tool(self, name, arguments, meta=None):
            return code()

    return {"mcp_servers": [Server(failure_error_function=None)]}


def implementing(base, names, code):
    return type("Fake", base, dict.fromkeys(names, code))()


ACT = function_call("act", "{}", call_id="1")
EDITS = ("create_file", "update_file", "delete_file")
KINDS = {
    "raising": ("act", ACT, lambda code: function(code, failure_error_function=None)),
    "masking": ("act", ACT, lambda code: function(code, failure_error_function=lambda *_: "Oops")),
    "typed": ("act", ACT, lambda code: function(code, output_type=Receipt)),
    "hand-built": ("act", ACT, hand_built),
    "mcp": ("act", ACT, mcp_server),
    "agent": (
        "act",
        function_call("act", '{"input": "Go."}', call_id="1"),
        lambda code: {"tools": [other_agent(code).as_tool("act", "Act.")]},
    ),
    "handoff": (
        "transfer_to_other",
        function_call("transfer_to_other", "{}", call_id="1"),
        lambda code: {"handoffs": [other_agent(code)]},
    ),
    "shell": (
        "shell",
        item("shell_call", action={"commands": ["ls"]}),
        lambda code: {"tools": [agents.ShellTool(code)]},
    ),
    "local shell": (
        "local_shell",
        item("local_shell_call", action={"type": "exec", "command": ["ls"], "env": {}}),
        lambda code: {"tools": [agents.LocalShellTool(code)]},
    ),
    "patch": (
        "apply_patch",
        item("apply_patch_call", operation={"type": "delete_file", "path": "a"}),
        lambda code: {"tools": [agents.ApplyPatchTool(implementing((), EDITS, code))]},
    ),
    "custom": (
        "sql",
        item("custom_tool_call", name="sql", input="SELECT 1"),
        lambda code: {"tools": [agents.CustomTool("sql", "Query.", code)]},
    ),
    "computer": (
        "computer",
        item("computer_call", action={"type": "wait"}, pending_safety_checks=[]),
        lambda code: {
            "tools": [
                agents.ComputerTool(
                    implementing((agents.Computer,), agents.Computer.__abstractmethods__, code)
                )
            ]
        },
    ),
}


@pytest.fixture(autouse=True)
def instrumented(hb):
    instrument(hb)
    yield
    uninstrument()


@pytest.mark.parametrize(
    "kind,streamed", [*((kind, False) for kind in KINDS), ("raising", True), ("handoff", True)]
)
def test_the_model_is_told_and_the_run_goes_on(hb, file, kind, streamed):
    name, request, build = KINDS[kind]
    ran = []

    def rule_never(trace):
        """Leave it alone."""
        trace.forbid(name)

    hb.enforce([rule_never])
    model = ScriptedModel([[request], [assistant_message("Done.")]])
    agent = agents.Agent(name="agent", model=model, **build(lambda *args: ran.append(args)))

    async def run():
        if not streamed:
            return await agents.Runner.run(agent, "Go.")
        result = agents.Runner.run_streamed(agent, "Go.")
        async for _ in result.stream_events():
            pass
        return result

    assert asyncio.run(run()).final_output == "Done."
    assert ran == []
    assert "Refused: Leave it alone." in json.dumps(model.calls[-1].input)
    assert file.one("refused")["call_id"] == "1"
    assert file.records("tool") == []
