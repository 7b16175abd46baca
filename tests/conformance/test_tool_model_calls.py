"""What is recorded of the model's response, and how it is tied to the calls that it asks for."""

import contextlib

from conformance.agent import get_order
from conformance.tool_drivers import CACHE_TOKENS, INPUT_TOKENS, MODEL, OUTPUT_TOKENS, Request

REQUESTS = [
    Request("get_order", {"order_id": "1"}, "call_kiwi"),
    Request("get_order", {"order_id": "2", "verbose": True}, "call_fig"),
]
REPORTED = {
    "model": MODEL,
    "input_tokens": INPUT_TOKENS,
    "cache_tokens": CACHE_TOKENS,
    "output_tokens": OUTPUT_TOKENS,
}


def reported(record):
    return {key: record.get(key) for key in REPORTED}


def responses_with_requests(file):
    """An agent goes on to ask the model for its final answer, which requests nothing."""
    return [record for record in file.records("llm") if "requested" in record]


def test_response_has_its_model_and_tokens(agent_with, file):
    agent_with(get_order).respond(*REQUESTS)
    assert [reported(record) for record in responses_with_requests(file)] == [REPORTED]


def test_response_with_no_request_is_recorded(agent_with, file):
    assert agent_with(get_order).respond() == []
    assert [reported(record) for record in file.records("llm")] == [REPORTED]
    assert not {"requested", "error"} & file.one("llm").keys()
    assert file.records("tool") == []


def test_requested_is_what_the_model_sent(agent_with, file):
    agent_with(get_order).respond(*REQUESTS)
    sent = [
        {"fn": "get_order", "args": {"order_id": "1"}, "call_id": "call_kiwi"},
        {"fn": "get_order", "args": {"order_id": "2", "verbose": True}, "call_id": "call_fig"},
    ]
    (response,) = responses_with_requests(file)
    assert [{k: v for k, v in x.items() if k != "alias"} for x in response["requested"]] == sent


def test_response_is_written_before_its_tools_run(agent_with, file):
    seen = []

    def peek(note: str) -> None:
        """Read the trace."""
        seen.extend(responses_with_requests(file))

    agent_with(peek).call("peek", note="hi")
    assert [record["requested"][0]["fn"] for record in seen] == ["peek"]


def test_response_belongs_to_its_turn(agent_with, hb, file):
    agent = agent_with(get_order)
    with hb.turn(test="t1"):
        agent.respond()
    turn = file.one("turn")
    tags = [(record.get("turn_id"), record.get("context")) for record in file.records("llm")]
    assert tags == [(turn["turn_id"], {"test": "t1"})]
    assert turn["usage"]["input_tokens"] == INPUT_TOKENS
    assert turn["usage"]["output_tokens"] == OUTPUT_TOKENS


def test_call_has_the_models_id(agent_with, hb, file, in_mode):
    def refund(order_id: str) -> None:
        """Fail."""
        raise LookupError(order_id)

    @hb.tool
    @in_mode
    def track(order_id: str) -> None:
        """Be seen by the decorator as well."""

    agent = agent_with(get_order, track, refund)
    agent.respond(*REQUESTS, Request("track", {"order_id": "3"}, "call_plum"))
    with contextlib.suppress(LookupError):
        agent.respond(Request("refund", {"order_id": "4"}, "call_lime"))
    with contextlib.suppress(TypeError, ValueError):  # a required argument is missing
        agent.respond(Request("get_order", {"verbose": True}, "call_pear"))
    expected = {
        "call_kiwi": "1",
        "call_fig": "2",
        "call_plum": "3",
        "call_lime": "4",
        "call_pear": None,
    }
    for kind in ("tool_start", "tool"):
        order_ids = {r.get("call_id"): r["args"].get("order_id") for r in file.records(kind)}
        assert order_ids == expected
