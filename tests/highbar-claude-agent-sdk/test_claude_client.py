"""A `ClaudeSDKClient`'s turns, and setting up."""

import asyncio

import claude_agent_sdk as sdk
import pytest
from claude_agent_sdk._internal.query import Query

import highbar
import highbar_claude_agent_sdk
from highbar.testing import CannotVerify
from support.claude_child import use


async def say(client, text):
    await client.query(text)
    return [message async for message in client.receive_response()][-1]


def test_each_message_is_a_turn_of_one_session(claude, hb, watched):
    async def talk():
        async with sdk.ClaudeSDKClient(claude.options()) as client:
            result = await say(client, "One")
            assert not watched.turns[0].open
            with hb.turn(user="ann"):
                await say(client, "Two")
        return result.session_id

    claude.steps = [[use("Bash", command="true")], [], [use("mcp__shop__refund", order_id="7")]]
    session = asyncio.run(talk())
    assert [turn.message for turn in watched.turns] == ["One", "Two"]
    tags = [(each.context["session_id"], each.context.get("user")) for each in watched.calls]
    assert tags == [(session, None), (session, "ann")]


@pytest.mark.parametrize("asks", [False, True])
def test_a_call_that_is_cut_off_is_no_success(claude, hb, watched, asks):
    async def allow(name, args, context):
        return sdk.PermissionResultAllow()

    async def talk():
        options = claude.options(allowed_tools=[], can_use_tool=allow) if asks else claude.options()
        async with sdk.ClaudeSDKClient(options) as client, asyncio.timeout(60):
            await client.query("Go.")
            while not claude.files():
                await asyncio.sleep(0.02)
            await client.interrupt()

    claude.steps = [[use("Bash", command="touch begun; sleep 20")]]
    asyncio.run(talk())
    assert [(each.fn, each.succeeded) for each in watched.calls] == [("Bash", False)]


def test_a_client_that_was_connected_earlier_leaves_a_gap(claude, watched):
    async def talk():
        async with sdk.ClaudeSDKClient(claude.options()) as client:
            highbar_claude_agent_sdk.instrument(highbar.Highbar(), tools=client.options)
            await say(client, "Go.")

    asyncio.run(talk())
    with pytest.raises(CannotVerify, match="connected before"):
        watched.assert_not_called("Bash")


def test_options_declare_their_tools(claude, file):
    options = claude.options(disallowed_tools=["Write", "Read(./secret)", "mcp__mail__*"])
    highbar_claude_agent_sdk.instrument(highbar.Highbar(file.path), tools=options)
    assert file.declared() == {
        "refund",
        "mcp__shop__refund",
        "Bash",
        "Agent",
        "Task",
        "Write",
        "Read",
    }


def test_other_things_are_no_options(claude):
    with pytest.raises(TypeError, match="takes ClaudeAgentOptions, not a SdkMcpTool"):
        highbar_claude_agent_sdk.instrument(highbar.Highbar(), tools=[claude.refund])


def test_a_moved_name_leaves_a_gap(claude, watched, monkeypatch, complaints):
    monkeypatch.delattr(Query, "start")
    highbar_claude_agent_sdk.instrument(highbar.Highbar(), tools=claude.options())
    assert "Query.start" in complaints.take()
    with pytest.raises(CannotVerify):
        watched.assert_not_called("Bash")
