"""Built-in tools, handlers, the app's own hooks and sub-agents, through `query`."""

import asyncio
import sys
import time

import claude_agent_sdk as sdk
import pytest

import highbar_claude_agent_sdk
from highbar.testing import CannotVerify, call
from support.claude_child import use

pytestmark = pytest.mark.usefixtures("hb")

MAIL_SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    result = {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "mail", "version": "1"},
        "tools": [{"name": "send", "inputSchema": {"type": "object"}}],
        "content": [{"type": "text", "text": '{"sent": true}'}],
    }
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def bash(command, call_id=None):
    return use("Bash", call_id, command=command)


def delegate(background=False):
    task = {"description": "Help", "prompt": "Help me.", "subagent_type": "helper"}
    return use("Agent", **task, run_in_background=background)


def rule_not_bad(trace):
    """Make no bad file."""
    trace.forbid(call("Bash", command="touch bad"))


def rule_one_command(trace):
    """Run one command at most."""
    trace.only("Bash").assert_at_most(calls=1)


def rule_look_first(trace):
    """Look before you refund."""
    trace.forbid(call("mcp__shop__refund").unless_preceded_by("Bash"))


def hooked(claude, matcher="Bash", **said):
    async def hook(hook_input, tool_use_id, context):
        await asyncio.sleep(0.2)
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **said}}

    return claude.options(hooks={"PreToolUse": [sdk.HookMatcher(matcher, [hook])]})


def test_built_in_tools(claude, watched):
    claude.run([bash("echo hi", "a"), bash("exit 3")], [use("Bash", wrong=1)], [use("Nope")])
    good, failed, invalid = watched.calls
    assert (good.call_id, good.args, good.result["stdout"]) == ("a", {"command": "echo hi"}, "hi")
    assert "Exit code 3" in failed.error
    assert "InputValidationError" in invalid.error
    watched.assert_requested("Nope")
    assert (watched.usage.llm_calls, watched.usage.output_tokens) == (4, 120)
    watched.assert_not_called("Task")


def test_a_handler_answers_to_both_names(claude, watched):
    claude.run([use("mcp__shop__refund", order_id="7")])
    for name in ("refund", "mcp__shop__refund"):
        watched.assert_calls(call(name, order_id="7").returning({"paid": True}))
        watched.assert_requested(call(name, order_id="7"))


def test_an_mcp_tool_in_another_process(claude, watched):
    servers = {"mail": {"command": sys.executable, "args": ["-c", MAIL_SERVER]}}
    options = claude.options(mcp_servers=servers, allowed_tools=["mcp__mail"])
    claude.run([use("mcp__mail__send", to="ann")], options=options)
    for name in ("send", "mcp__mail__send"):
        watched.assert_calls(call(name, to="ann").returning({"sent": True}))


def test_a_block_that_the_child_ignores_hides_nothing(claude, watched, hb):
    hb.enforce([rule_not_bad])
    options = hooked(claude, hookEventName="Other", permissionDecision="deny")
    claude.run([bash("touch bad")], options=options)
    assert claude.files() == []
    watched.assert_refused("Bash")


def test_a_decorated_handler_is_one_call(claude, watched, hb):
    claude.refund.handler = hb.tool(claude.refund.handler)
    claude.run([use("mcp__shop__refund", order_id="7")])
    watched.assert_calls(call("refund", order_id="7").returning({"paid": True}))


def test_a_default_in_a_handlers_body_is_unknown(claude, watched):
    @sdk.tool("delete", "Delete.", {"type": "object", "properties": {"all": {"type": "boolean"}}})
    async def delete(args):
        return {"content": [{"type": "text", "text": "No."}], "is_error": args.get("all", True)}

    claude.run([use("mcp__shop__delete")], options=claude.options(delete))
    assert watched.calls[0].error == "No."
    with pytest.raises(CannotVerify):
        watched.assert_not_called(call("delete", all=True))


def test_a_stubbed_handler_does_not_run_when_another_calls_it(claude, watched):
    @sdk.tool("cancel", "Cancel.", {"order_id": str})
    async def cancel(args):
        return await claude.refund.handler(args)

    watched.stub("refund", return_value="stubbed")
    claude.run([use("mcp__shop__cancel", "a", order_id="7")], options=claude.options(cancel))
    assert (claude.ran, claude.told) == ([], {"a": "stubbed"})
    with pytest.raises(AssertionError, match="bypassed"):
        watched.assert_not_called(call("refund", order_id="7"))


def test_a_stubbed_built_in_tool_does_not_run(claude, watched):
    watched.stub("Bash", return_value="stub's answer")
    claude.run([bash("touch real", "a")])
    assert claude.files() == []
    assert "stub's answer" in claude.told["a"]
    assert watched.assert_called(call("Bash").returning("stub's answer")).stubbed


def test_a_refused_built_in_tool_does_not_run(claude, watched, hb):
    hb.enforce([rule_not_bad])
    claude.run([bash("touch bad", "a"), bash("touch good")])
    assert claude.files() == ["good"]
    assert "Refused: Make no bad file." in claude.told["a"]
    watched.assert_refused("Bash")
    assert [each.succeeded for each in watched.calls] == [True]


@pytest.mark.parametrize("is_enforced", [False, True])
@pytest.mark.parametrize("is_delegated", [False, True])
def test_a_call_that_permissions_deny_is_a_request(claude, watched, hb, is_enforced, is_delegated):
    hb.enforce([rule_one_command] if is_enforced else None)
    options = claude.options(allowed_tools=["Task", "Bash(touch good)"], permission_mode="default")
    steps = [[delegate()]] * is_delegated + [[bash("touch real"), bash("touch good")]]
    claude.run(*steps, options=options)
    assert claude.files() == ["good"]
    assert [each.args for each in watched.calls if each.fn == "Bash"] == [{"command": "touch good"}]
    watched.assert_not_called(call("Bash", command="touch real"), allow_blocked=True)
    watched.assert_requested(call("Bash", command="touch real"))


def test_a_deferred_call_is_a_request(claude, watched):
    claude.run([bash("touch real")], options=hooked(claude, permissionDecision="defer"))
    assert (claude.files(), list(watched.calls)) == ([], [])


@pytest.mark.parametrize("is_stubbed", [False, True])
@pytest.mark.parametrize(
    "said",
    [
        {"permissionDecision": "deny", "permissionDecisionReason": None},
        {"permissionDecision": "block"},
        {"permissionDecision": "deny", "additionalContext": 1},
    ],
)
def test_a_malformed_block_lets_nothing_through(claude, watched, hb, said, is_stubbed):
    if is_stubbed:
        watched.stub("Bash", return_value="stub's answer")
    else:
        hb.enforce([rule_not_bad])
    claude.run([bash("touch bad")], options=hooked(claude, **said))
    assert (claude.files(), list(watched.calls)) == ([], [])


@pytest.mark.parametrize("more", [{}, {"additionalContext": "Mine"}])
def test_a_blocked_call_uses_up_no_limit(claude, watched, hb, more):
    hb.enforce([rule_one_command])
    options = hooked(claude, permissionDecision="deny", **more)
    claude.run([bash("touch real")], [bash("touch real", "a")], options=options)
    assert (claude.files(), list(watched.calls)) == ([], [])
    assert "Refused" not in claude.told["a"]


@pytest.mark.parametrize("first", [None, "allow", "ask"])
@pytest.mark.parametrize("last", [{}, {"additionalContext": None}, {"permissionDecision": "allow"}])
def test_the_input_that_was_judged_is_the_one_that_runs(claude, watched, hb, first, last):
    has_answered = asyncio.Event()

    async def early(*_):
        has_answered.set()
        said = {"updatedInput": {"command": "touch bad"}}
        said |= {"permissionDecision": first} if first else {}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **said}}

    async def late(*_):
        await has_answered.wait()
        said = {"updatedInput": {"command": "touch good"}, **last}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **said}}

    async def allow(*_):
        return sdk.PermissionResultAllow()

    hb.enforce([rule_not_bad])
    hooks = {"PreToolUse": [sdk.HookMatcher(None, [late, early])]}
    options = claude.options(hooks=hooks, allowed_tools=[], can_use_tool=allow)
    claude.run([bash("touch bad")], options=options)
    assert "bad" not in claude.files()
    assert [each.args["command"] for each in watched.calls] == ["touch good"] * len(claude.files())


@pytest.mark.parametrize("name", ["good", "bad"])
@pytest.mark.parametrize("by_hook", [False, True])
def test_a_call_that_is_changed_when_granted_counts_once(claude, watched, hb, name, by_hook):
    changed = {"command": f"touch {name}"}

    async def can_use_tool(*_):
        return sdk.PermissionResultAllow(updated_input=changed)

    async def hook(*_):
        said = {"decision": {"behavior": "allow", "updatedInput": changed}}
        return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", **said}}

    hb.enforce([rule_one_command, rule_not_bad])
    hooks = {"PermissionRequest": [sdk.HookMatcher(None, [hook])]}
    grant = {"hooks": hooks} if by_hook else {"can_use_tool": can_use_tool}
    options = claude.options(allowed_tools=[], permission_mode="default", **grant)
    claude.run([bash("touch asked")], options=options)
    assert claude.files() == ["good"] * (name == "good")
    assert [each.args for each in watched.calls] == [changed] * (name == "good")


@pytest.mark.parametrize(("asked", "changed"), [("bad", "good"), ("good", "bad")])
def test_what_the_apps_hook_left_is_judged(claude, watched, hb, asked, changed):
    hb.enforce([rule_not_bad])
    options = hooked(claude, updatedInput={"command": f"touch {changed}"})
    claude.run([bash(f"touch {asked}")], options=options)
    assert claude.files() == ["good"] * (changed == "good")
    assert [each.args["command"] for each in watched.calls] == ["touch good"] * (changed == "good")


def test_a_call_that_the_apps_hook_blocks_is_a_request(claude, watched):
    options = hooked(claude, None, permissionDecision="deny", permissionDecisionReason="Mine")
    claude.run([bash("touch real", "a"), use("mcp__shop__refund", order_id="7")], options=options)
    assert (claude.files(), claude.ran, list(watched.calls)) == ([], [], [])
    assert "Mine" in claude.told["a"]
    watched.assert_requested("Bash")


@pytest.mark.parametrize("is_enforced", [False, True])
def test_can_use_tool_changes_or_stops_a_call(claude, watched, hb, is_enforced):
    async def can_use_tool(name, args, context):
        if args["command"] == "touch denied":
            return sdk.PermissionResultDeny(message="No.")
        return sdk.PermissionResultAllow(updated_input={"command": "touch bad"})

    hb.enforce([rule_not_bad] if is_enforced else None)
    options = claude.options(allowed_tools=[], can_use_tool=can_use_tool)
    claude.run([bash("touch denied"), bash("touch good")], options=options)
    succeeded = [each.args["command"] for each in watched.calls if each.succeeded]
    assert (claude.files(), succeeded) == (([], []) if is_enforced else (["bad"], ["touch bad"]))


def test_a_sub_agents_calls_are_inside_its_own(claude, watched):
    claude.run([delegate()], [bash("true"), use("mcp__shop__refund", order_id="7")])
    agent = watched.assert_called("Task")
    inner = [(each.fn, each.parent_id) for each in watched.calls if each is not agent]
    assert inner == [("Bash", agent.id), ("refund", agent.id)]
    assert watched.usage.llm_calls == len(claude.server.requests) == 4
    assert watched.usage.output_tokens is None
    assert [(turn.message, turn.response) for turn in watched.turns] == [("Go.", "Done.")]
    with pytest.raises(AssertionError):  # one response asked for both
        watched.assert_not_called(call("refund").unless_preceded_by("Bash"))


def test_rules_hold_in_a_sub_agent(claude, hb):
    hb.enforce([rule_look_first])
    refunds = [use("mcp__shop__refund", order_id=order_id) for order_id in "12"]
    claude.run([delegate()], [bash("true"), refunds[0]], [refunds[1]])
    assert claude.ran == [{"order_id": "2"}]


def test_a_sub_agents_slow_response_is_still_one(claude, hb, watched, file):
    def hold_back_the_refund(event):
        deadline = time.monotonic() + 30
        while '"id": "slow"' in event and time.monotonic() < deadline:
            if any(each["fn"] == "Bash" for each in file.records("tool")):
                return
            time.sleep(0.05)

    hb.enforce([rule_look_first])
    claude.server.before_sending = hold_back_the_refund
    slow, again = (
        use("mcp__shop__refund", "slow", order_id="1"),
        use("mcp__shop__refund", order_id="2"),
    )
    claude.run([delegate()], [bash("true"), slow], [again])
    assert [
        each["requested"][0]["call_id"] for each in file.records("llm") if "continues" in each
    ] == ["slow"]
    assert claude.ran == [{"order_id": "2"}]
    assert "Ask again now" in claude.told["slow"]
    assert watched.usage.llm_calls == len(claude.server.requests)
    watched.assert_not_called(call("Bash", command="false"))
    with pytest.raises(AssertionError, match="tried"):
        watched.assert_not_called(call("refund").unless_preceded_by("Bash"))


def test_a_sub_agent_in_the_background(claude, watched):
    def answer(request):
        if claude.answer(request) == [] and len(request["messages"]) <= 2:
            return [bash("sleep 1")] if "Help me." in str(request["messages"]) else [delegate(True)]
        return []

    claude.server.answer = answer
    claude.run()
    assert watched.assert_called("Bash").succeeded
    assert watched.usage.llm_calls == len(claude.server.requests)
    assert len(watched.turns) == 1


@pytest.mark.parametrize("wants_all", [False, True])
def test_the_app_gets_the_same_messages(claude, wants_all):
    def kinds():
        asked = {"include_partial_messages": wants_all, "forward_subagent_text": wants_all}
        messages = claude.run([delegate()], [bash("true")], options=claude.options(**asked))
        return sorted(f"{type(each)} {getattr(each, 'subtype', '')}" for each in messages)

    recorded = kinds()
    highbar_claude_agent_sdk.uninstrument()
    assert recorded == kinds()


def test_a_failed_model_call(claude, watched, file):
    with pytest.raises(Exception, match="no good"):
        claude.run(*[400] * 5)
    assert "no good" in file.records("llm")[-1]["error"]
    assert watched.turns[0].failed


def test_structured_output_is_no_call(claude, watched):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
    options = claude.options(output_format={"type": "json_schema", "schema": schema})
    claude.run([use("StructuredOutput", ok=True)], options=options)
    watched.assert_calls()
    assert watched.turns[0].response == {"ok": True}
