"""The manual's example, with a script and with a recording."""

import pytest

from support.claude_child import use
from support.pages import write_examples
from support.processes import ROOT

REPLAYED = """
import asyncio, pytest, test_shop
from claude_agent_sdk import AgentDefinition

@pytest.mark.replay(vary=["date"])
def test_it(trace, tmp_path):
    options = test_shop.options
    options.cwd, options.tools, options.model = tmp_path, ["Task"], {model!r}
    options.agents = dict(helper=AgentDefinition("Helps.", "Help."))
    options.system_prompt = {prompt!r}
    asyncio.run(test_shop.respond("Refund 1043"))
    trace.assert_called("mcp__shop__refund")
"""


@pytest.fixture
def project(claude, pytester):
    write_examples(ROOT / "docs/claude-agent-sdk.md", pytester.path)
    return pytester


def test_the_example(project, claude):
    project.runpytest_subprocess().assert_outcomes(passed=1)
    assert claude.server.requests == []


@pytest.mark.parametrize(
    ("model", "prompt"),
    [(None, None), ("claude-sonnet-4-5", {"type": "preset", "preset": "claude_code"})],
    ids=["default", "preset"],
)
def test_a_recording_replays_in_another_home_and_folder(
    project, claude, monkeypatch, tmp_path, model, prompt
):
    project.makepyfile(test_replayed=REPLAYED.format(model=model, prompt=prompt))
    task = {"description": "Help", "prompt": "Help me.", "subagent_type": "helper"}
    claude.steps = [
        [use("Agent", **task, run_in_background=False)],
        [use("mcp__shop__refund", order_id="1043")],
    ]
    project.runpytest_subprocess("test_replayed.py", "--highbar-record").assert_outcomes(passed=1)
    (saved,) = [path.read_text() for path in project.path.rglob("test_it.json")]
    for private in ("device_id", "You have been invoked in", str(project.path), str(tmp_path)):
        assert private not in saved

    claude.server.requests.clear()
    (tmp_path / "other").mkdir()
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "other"))
    project.runpytest_subprocess("test_replayed.py").assert_outcomes(passed=1)
    assert claude.server.requests == []
