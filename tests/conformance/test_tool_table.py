"""docs/stacks.md says of each stack what the other cases here hold it to."""

import re

from support.processes import ROOT

#: Each driver's row. A tool that code invokes directly is no agent's, and has none.
ROWS = {
    "decorator": "`@hb.tool`",
    "run_tool": "`hb.run_tool`",
    "start_call": "`hb.start_call`",
    "record": "`hb.record`",
    "langchain-agent": "LangChain, LangGraph",
    "langchain-invoke": None,
    "langgraph-toolnode": "LangChain, LangGraph",
    "openai-dispatcher": "OpenAI `Dispatcher`",
    "openai-trace_dispatch": "OpenAI `trace_dispatch`",
    "openai-agents": "OpenAI Agents SDK",
    "anthropic-dispatcher": "Anthropic `Dispatcher`",
    "anthropic-runner": "Anthropic's runner",
    "pydantic-ai": "Pydantic AI",
    "google-adk": "Google ADK",
    "strands": "Strands Agents",
    "crewai": "CrewAI",
    "claude-agent-sdk": "Claude Agent SDK",
    "mcp": "MCP",
}


def test_the_manuals_table(tool_driver):
    page = (ROOT / "docs/stacks.md").read_text(encoding="utf-8")
    rows = dict(re.findall(r"^\| \[(.+?)\]\(.+?\) \| (.*) \|$", page, re.MULTILINE))
    assert rows.keys() == {*ROWS.values()} - {None}
    driver, name = tool_driver, ROWS[tool_driver.name]
    refusal = "replies" if driver.replies_to_the_model else "raises"
    cells = [
        *("test_defaults_are_filled_in" not in driver.xfail, driver.validates),
        *(driver.can_be_stubbed, refusal if driver.can_refuse else "flags"),
        *(driver.runs_an_agent, driver.has_sessions),
    ]
    if name is not None:
        assert rows[name].split(" | ") == [{True: "yes", False: "no"}.get(x, x) for x in cells]
