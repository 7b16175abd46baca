import asyncio

import claude_agent_sdk as sdk
import pytest

import highbar
import highbar_claude_agent_sdk
from highbar.testing import Watch
from support import claude_child


class Claude:
    """Runs the real child in a temporary folder. Each request gets the next of `steps`."""

    def __init__(self, folder):
        self.folder, self.steps, self.told, self.ran = folder, [], {}, []

        @sdk.tool("refund", "Refund an order.", {"order_id": str})
        async def refund(args):
            self.ran.append(args)
            return {"content": [{"type": "text", "text": '{"paid": true}'}]}

        self.refund = refund

    def answer(self, request):
        for result in claude_child.results_in(request):
            self.told[result["tool_use_id"]] = claude_child.text_of(result)
        return self.steps.pop(0) if self.steps else []

    def options(self, *tools, **options):
        server = sdk.create_sdk_mcp_server("shop", tools=[self.refund, *tools])
        usual = {
            "cwd": self.folder,
            "tools": ["Bash", "Task"],
            "allowed_tools": ["Bash", "Task", "mcp__shop"],
            "mcp_servers": {"shop": server},
            "agents": {"helper": sdk.AgentDefinition("Helps.", "Help.")},
            "model": claude_child.MODEL,
        }
        return sdk.ClaudeAgentOptions(**usual | options)

    def run(self, *steps, options=None):
        async def collect():
            return [m async for m in sdk.query(prompt="Go.", options=options or self.options())]

        self.steps = list(steps)
        return asyncio.run(collect())

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())


@pytest.fixture
def claude(tmp_path, monkeypatch):
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    claude = Claude(tmp_path / "work")
    with claude_child.model_server(claude.answer) as claude.server:
        claude_child.isolate(monkeypatch, tmp_path / "home", claude.server.url)
        yield claude
    highbar_claude_agent_sdk.uninstrument()


@pytest.fixture
def watched(file):
    watch = Watch(file.path, timeout=0.1)
    yield watch.begin()
    watch.close()


@pytest.fixture
def hb(watched):
    hb = highbar.Highbar()
    highbar_claude_agent_sdk.instrument(hb)
    return hb
