"""`python -m highbar_otel`, on spans that `tests/data/otel/produce.py` had real libraries make."""

import base64
import json
import re
import subprocess
import sys

import pytest

import highbar
import highbar_otel
from support.processes import ROOT, environment

DATA = ROOT / "tests/data/otel"
WHOLE = ["strands", "strands_latest", "openinference_agents", "openinference_langchain"]
STRANDS = (DATA / "strands.json").read_bytes()
RULES = """
from highbar.testing import call

def rule_small(trace):
    trace.forbid(call("refund").where(lambda c: c.args["amount"] > 10))

def rule_other_order(trace):
    trace.forbid(call("refund", order_id="9"))

def rule_default(trace):
    trace.forbid(call("refund").where(lambda c: c.args.get("notify")))

def rule_look_first(trace):
    trace.forbid(call("refund").unless_preceded_by("get_order", same="order_id"))

def rule_tokens(trace):
    trace.assert_at_most(input_tokens=30, llm_calls=3)
"""


def python(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, env=environment(), capture_output=True, text=True)


@pytest.fixture
def convert(tmp_path):
    def convert(*files, complete=True):
        paths = [tmp_path / f"{number}.json" for number in range(len(files))]
        for path, data in zip(paths, files, strict=True):
            path.write_bytes(data)
        return python("highbar_otel", *paths, *["--complete"] * complete)

    return convert


@pytest.fixture
def check(tmp_path):
    def check(done):
        assert done.returncode == 0, done.stderr
        rules, trace = tmp_path / "rules.py", tmp_path / "trace.jsonl"
        rules.write_text(RULES)
        trace.write_text(done.stdout)
        found = records(python("highbar", "check", rules, trace, "--by=session_id", "--json"))
        assert {each["key"] for each in found} == {"s1"}
        return {each["rule"].removeprefix("rule_"): each["verdict"] for each in found}

    return check


def records(done, kind=None):
    return [x for x in map(json.loads, done.stdout.splitlines()) if kind in (None, x.get("type"))]


def span(number, attributes, parent=None, **more):
    return {
        "traceId": "a" * 32,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "startTimeUnixNano": str(number),
        "endTimeUnixNano": str(100 - number),
        "attributes": [{"key": k, "value": any_value(v)} for k, v in attributes.items()],
    } | more


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": span(0, value)["attributes"]}}
    if isinstance(value, tuple):
        return {"arrayValue": {"values": list(map(any_value, value))}}
    return {"intValue" if isinstance(value, int) else "stringValue": str(value)}


def batch(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


@pytest.mark.parametrize("name", WHOLE)
def test_a_breach_is_found_and_only_complete_spans_pass(convert, check, name):
    data = (DATA / f"{name}.json").read_bytes()
    done = convert(data)
    assert check(done) == {
        "small": "broken",
        "other_order": "held",
        "default": "unverified",
        "look_first": "unverified" if name == "openinference_langchain" else "broken",
        "tokens": "held",
    }
    results = [call["result"] for call in records(done, "tool")]
    assert results == [{"id": "1042", "total": 30}, "refunded"]
    assert [x["fn"] for each in records(done, "llm") for x in each.get("requested", ())] == [
        "get_order",
        "refund",
    ]
    sampled = check(convert(data, complete=False))
    assert sampled["small"] == "broken"
    assert "held" not in sampled.values()


def test_redacted_arguments_are_unknown(convert, check):
    verdicts = check(convert((DATA / "strands_redacted.json").read_bytes()))
    assert verdicts.pop("tokens") == "held"
    assert set(verdicts.values()) == {"unverified"}


@pytest.mark.parametrize(
    ("given", "args", "unknown"),
    [
        (None, {}, ["/args"]),
        ('{"order_id": "7', {}, ["/args"]),
        ("[7]", {}, ["/args"]),
        ('{"a/b": ["__REDACTED__"]}', {"a/b": ["__REDACTED__"]}, ["/args/a~1b/0"]),
        ({"amount": 3}, {"amount": 3}, None),
    ],
)
def test_arguments_are_never_guessed(convert, given, args, unknown):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}
    attributes |= {"gen_ai.tool.call.arguments": given} if given else {}
    done = convert(batch(span(1, attributes, status={"code": "STATUS_CODE_ERROR"})))
    (call,) = records(done, "tool")
    assert (call["args"], call.get("degraded"), call["error"]) == (args, unknown, True)


def test_a_model_call_that_two_instrumentors_saw_counts_once(convert):
    outer = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5}
    done = convert(batch(span(1, outer), span(2, {"openinference.span.kind": "LLM"}, parent=1)))
    assert [each["input_tokens"] for each in records(done, "llm")] == [5]


def test_a_conversations_id_reaches_its_whole_turn(convert):
    agent, tool = ({"gen_ai.operation.name": x} for x in ("invoke_agent", "execute_tool"))
    chat = {"gen_ai.operation.name": "chat", "gen_ai.conversation.id": "c"}
    done = convert(batch(span(1, agent), span(2, chat, 1), span(3, tool, 1, name="look")))
    assert [each["context"] for each in records(done)] == [{"session_id": "c"}] * 5


@pytest.mark.parametrize(
    "line", [STRANDS[:200], b"[1]", b'{"resourceSpans": ["\xff"]}', batch({"name": "no ids"})]
)
def test_a_damaged_line_defeats_complete(convert, check, line):
    done = convert(line + b"\n" + STRANDS)
    assert "0.json:1" in done.stderr
    verdicts = check(done)
    assert verdicts["small"] == "broken"
    assert "held" not in verdicts.values()


def test_the_files_form_changes_nothing(convert):
    lines = STRANDS.splitlines()
    one = {"resourceSpans": [x for line in lines for x in json.loads(line)["resourceSpans"]]}
    ids = re.compile(rb'(?<=Id":")[0-9a-f]{16,32}(?=")')
    expected = convert(STRANDS).stdout
    for files in [
        [b"\xef\xbb\xbf" + b"\r\n\r\n".join(lines)],
        [STRANDS.decode().encode("utf-16")],
        [json.dumps(one, indent=2).encode()],
        [b"\n".join(lines[3:][::-1]), b"", b"\n".join(lines[:5]), b'{"resourceLogs": []}'],
        [ids.sub(lambda x: base64.b64encode(bytes.fromhex(x[0].decode())), STRANDS), STRANDS],
        [ids.sub(lambda x: x[0].upper(), STRANDS)],
    ]:
        done = convert(*files)
        assert (done.stdout, done.stderr) == (expected, "")


@pytest.mark.parametrize("data", [b"hello", b'{"v":1,"type":"tool"}', b"\n\xc3\x02\xff\0\1", b"[]"])
def test_a_file_that_is_not_otlp_gets_one_line(convert, data):
    done = convert(STRANDS, data)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(r".*1\.json: not OTLP JSON.*\n", done.stderr)


def test_a_missing_or_empty_file_gets_one_line(convert, tmp_path):
    for done in (convert(b""), python("highbar_otel", tmp_path / "absent.json")):
        assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_our_own_spans_come_back_with_a_refusal_as_no_call(convert, provider, spans, complaints):
    hb = highbar.Highbar()
    highbar_otel.instrument(hb, provider, content=True)
    hb.enforce([lambda trace: trace.forbid("refund")])
    hb.record("look", {"password": "hunter2"}, result=[])
    with pytest.raises(highbar.Refused):
        hb.tool(lambda: None, name="refund")()
    assert "refused refund" in complaints.take()
    done = convert(batch(*(span(n, x.attributes) for n, x in enumerate(spans(), 1))))
    (look,), (refund,) = records(done, "tool"), records(done, "refused")
    assert (look["result"], look["degraded"], refund["fn"]) == ([], ["/args/password"], "refund")


def tool_span(number, name, more=(), parent=None, **fields):
    known = {"gen_ai.tool.name": name, "gen_ai.tool.call.arguments": "{}"}
    return span(number, known | dict(more), parent, name=f"execute_tool {name}", **fields)


def test_a_result_that_is_cut_or_says_that_it_failed(convert):
    results = ['{"notes": "lon', '{"isError": true}', "[sic] plain text"]
    spans = [tool_span(n, "read", {"gen_ai.tool.call.result": x}) for n, x in enumerate(results, 1)]
    raised = {
        "name": "exception",
        "attributes": span(0, {"exception.type": "OSError"})["attributes"],
    }
    spans.append(tool_span(4, "read", {"gen_ai.tool.call.result": "x"}, events=[raised]))
    calls = records(convert(batch(*spans)), "tool")[::-1]
    assert [each.get("degraded") for each in calls] == [["/result"], None, None, None]
    assert [bool(each.get("error")) for each in calls] == [False, True, False, True]
    assert calls[3]["unjudged"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("No", "No"),
        ('{"messages": [["user", "yes"], ["user", "No"]]}', "No"),
        ('[{"role": "user", "content": "yes"}, {"role": "user", "parts": []}]', None),
        ('{"state": "yes"}', None),
        (None, None),
    ],
)
def test_a_turn_has_its_last_message_or_an_unknown_one(convert, given, message):
    known = {"gen_ai.operation.name": "invoke_agent"} | ({"input.value": given} if given else {})
    (turn,) = records(convert(batch(span(1, known))), "turn")
    assert (turn.get("message"), "/message" in turn["degraded"]) == (message, message is None)


def test_a_call_seen_twice_counts_once_and_a_sub_agent_keeps_the_conversation(convert):
    def agent(number, session, parent=None):
        known = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": session}
        return span(number, known, parent)

    same = {"gen_ai.tool.call.id": "c1"}
    spans = [agent(1, "s1"), tool_span(2, "ask", same, 1), tool_span(3, "ask", same, 2)]
    spans += [agent(4, "its own", 3), tool_span(5, "refund", (), 4)]
    calls = records(convert(batch(*spans)), "tool")
    assert [(x["fn"], x["context"]["session_id"]) for x in calls] == [
        ("refund", "s1"),
        ("ask", "s1"),
    ]
