"""What every way of recording a tool call must do, sync and async."""

import asyncio
import contextlib
import contextvars
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import highbar
from conformance.agent import as_async, get_order, requests
from conformance.tool_drivers import Request
from highbar.archive import record_run


def test_arguments_and_structured_result(agent_with, file):
    agent_with(get_order).call("get_order", order_id="1042", verbose=True)
    record = file.one()
    assert record["fn"] == "get_order"
    assert record["args"] == {"order_id": "1042", "verbose": True}
    assert record["result"] == get_order("1042")
    assert record["started_at"] <= record["ended_at"] <= record["ts"]
    assert not {"error", "degraded", "unfinished"} & record.keys()


def test_defaults_are_filled_in(agent_with, file):
    agent_with(get_order).call("get_order", order_id="1042")
    assert file.one()["args"] == {"order_id": "1042", "verbose": False}


def test_arguments_are_as_passed(agent_with, file):
    def drain(items: list) -> int:
        """Empty a list."""
        items.clear()
        return 0

    agent_with(drain).call("drain", items=[1, 2])
    assert file.one()["args"] == {"items": [1, 2]}


def test_error(agent_with, file):
    def refund(order_id: str) -> dict:
        """Refund an order."""
        raise LookupError(f"no order {order_id}")

    with contextlib.suppress(LookupError):
        agent_with(refund).call("refund", order_id="7")
    record = file.one()
    assert record["error"] == "LookupError: no order 7"
    assert "result" not in record


def test_declared_before_use(agent_with, file):
    def refund(order_id: str) -> None:
        """Refund an order."""

    agent_with(get_order, refund).call("get_order", order_id="1")
    assert {name.removeprefix("mcp__shop__") for name in file.declared()} == {"get_order", "refund"}
    types = file.types()
    assert types.index("tools") < types.index("tool")


def test_start_is_written_before_the_tool_runs(agent_with, file):
    seen = []

    def peek(note: str) -> None:
        """Read the trace."""
        seen.extend(file.records("tool_start"))

    agent_with(peek).call("peek", note="hi")
    assert [(r["id"], r["fn"], r["args"]) for r in seen] == [
        (file.one()["id"], "peek", {"note": "hi"})
    ]


def test_each_call_is_recorded_once(agent_with, file):
    agent_with(get_order).run(*[("get_order", {"order_id": n}) for n in "112"])
    records = file.records("tool")
    assert sorted(record["args"]["order_id"] for record in records) == ["1", "1", "2"]
    assert len({record["id"] for record in records}) == 3


def test_decorated_tool_is_recorded_once(agent_with, hb, file, is_async):
    tool = hb.tool(as_async(get_order) if is_async else get_order)
    agent_with(tool).call("get_order", order_id="1042")
    assert file.one()["args"] == {"order_id": "1042", "verbose": False}
    assert file.one()["result"] == get_order("1042")


def test_context(agent_with, hb, file):
    agent = agent_with(get_order)
    with hb.turn(test="t1", user=7):
        agent.call("get_order", order_id="1")
    agent.call("get_order", order_id="2")
    inside, outside = file.records("tool")
    assert inside["context"] == {"test": "t1", "user": 7}
    assert "context" not in outside
    turns = [turn["turn_id"] for turn in file.records("turn")]
    expected = turns if agent.driver.runs_an_agent else [*turns, None]
    assert [inside["turn_id"], outside.get("turn_id")] == expected


def test_parallel_turns_keep_their_own_tags(agent_with, hb, file):
    together = threading.Barrier(4, timeout=30)

    def meet(who: str) -> str:
        """Wait for the others."""
        together.wait()
        return who

    agent = agent_with(meet)

    def handle(who):
        with hb.turn(test=who):
            agent.call("meet", who=who)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(handle, "abcd"))
    seen = [(r["context"]["test"], r["args"]["who"], r["result"]) for r in file.records("tool")]
    assert sorted(seen) == [(who, who, who) for who in "abcd"]


def test_async_calls_of_one_response_are_siblings(set_up, hb, file):
    together = threading.Barrier(2, timeout=30)  # a stack may give each call a loop of its own

    async def meet(who: str) -> str:
        """Wait for the other."""
        await asyncio.to_thread(together.wait)
        return who

    both = requests(("meet", {"who": "a"}), ("meet", {"who": "b"}))
    asyncio.run(set_up(hb, [meet]).arun(*both))
    records = file.records("tool")
    assert sorted((r["args"]["who"], r["result"]) for r in records) == [("a", "a"), ("b", "b")]
    assert not any("parent_id" in record for record in records)


def test_nested_call_names_its_parent(agent_with, file, is_async):
    inner = Request("get_order", {"order_id": "1"}, "call_inner")

    def audit() -> None:
        """Use another tool."""
        agent.driver.run(inner)

    @functools.wraps(audit)
    async def async_audit():
        await agent.driver.arun(inner)

    agent = agent_with(get_order, async_audit if is_async else audit)
    agent.call("audit")
    child, parent = file.records("tool")
    assert (parent["fn"], child["fn"]) == ("audit", "get_order")
    assert child.get("parent_id") == parent["id"]
    assert "parent_id" not in parent


def test_hung_call_is_unfinished_when_its_turn_ends(agent_with, hb, file):
    entered, release = threading.Event(), threading.Event()

    def refund(order_id: str) -> str:
        """Hang."""
        entered.set()
        release.wait(30)
        return "done"

    agent = agent_with(refund)
    with ThreadPoolExecutor(1) as pool:
        with hb.turn(test="t"):
            pool.submit(contextvars.copy_context().run, agent.call, "refund", order_id="7")
            assert entered.wait(30)
        at_end = [r for r in file.records(test="t") if r["type"] in ("tool", "turn")]
        release.set()
    assert [record["type"] for record in at_end] == ["tool", "turn"]
    hung, finished = file.records("tool")
    assert (hung["unfinished"], hung["args"]) == (True, {"order_id": "7"})
    assert hung["error"].startswith("Unfinished")
    assert "result" not in hung
    assert (finished["id"], finished["result"]) == (hung["id"], "done")


@pytest.fixture
def counted():
    def refund(order_id: str) -> None:
        """Count each run."""
        runs.append(order_id)

    runs = []
    return refund, runs


def test_tracing_off(agent_with, counted, file):
    refund, runs = counted
    agent_with(refund, hb=highbar.Highbar()).call("refund", order_id="7")
    assert runs == ["7"]
    assert file.types() == ["hello"]


def test_unwritable_file(agent_with, counted, tmp_path, complaints):
    refund, runs = counted
    agent_with(refund, hb=highbar.Highbar(tmp_path)).call("refund", order_id="7")
    assert runs == ["7"]
    assert "could not write to" in complaints.take()


@pytest.mark.parametrize("to_file", [True, False])
def test_live_recorder_hears_the_call(tool_driver, file, to_file):
    def look(at: str):
        """Look."""
        return {"saw": at}

    hb = highbar.Highbar(file.path if to_file else None)
    with contextlib.closing(tool_driver(hb, [look])) as driver, record_run(hb) as recorder:
        driver.run(Request("look", {"at": "sky"}, "call_0"))
    recording = recorder.recording()
    calls = [event for event in recording["events"] if event["type"] == "tool"]
    assert [(call["args"], call["result"]) for call in calls] == [({"at": "sky"}, {"saw": "sky"})]
    assert "look" in recording["structure"]["tools"]
    assert len(file.records("tool")) == to_file
