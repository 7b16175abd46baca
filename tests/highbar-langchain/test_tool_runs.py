"""Names, arguments, results and failures of tool runs."""

import asyncio
import contextlib
import datetime
import threading
import uuid
from decimal import Decimal
from importlib.metadata import version
from typing import Annotated

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    ToolException,
    tool,
)
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, interrupt
from pydantic import AfterValidator, ValidationError

import highbar
from highbar.testing import Watch
from highbar_langchain import CallbackHandler, _open_runs, instrument, uninstrument
from support.records import wait_for
from support.scripted_langchain import agent, asking, tool_calls

REPORTS_CANCELLATION = tuple(map(int, version("langchain-core").split(".")[:2])) >= (1, 8)


@tool
def search(query: str, limit: int = 5) -> list:
    """Search the shop."""
    return [query]


def as_model(built, **args):
    return built.invoke(tool_calls((built.name, args))[0])


@pytest.fixture(params=["plain", "decorated"])
def as_tool(request, hb):
    return tool if request.param == "plain" else lambda function: tool(hb.tool(function))


def test_name_is_the_tools_not_the_runs(file):
    search.invoke({"query": "mug"}, {"run_name": "my run"})
    assert file.one()["fn"] == "search"


def test_arguments_are_the_functions_whether_or_not_the_tool_was_listed(hb, file):
    namesake = tool("search", description="Another.")(lambda query: query)
    search.invoke({"query": "a", "limit": "3"})
    search.invoke("b")
    instrument(hb, tools=[search])
    search.invoke("c")
    namesake.invoke({"query": "d"})
    assert [record["args"] for record in file.records("tool")] == [
        {"query": "a", "limit": 3},
        {"query": "b", "limit": 5},
        {"query": "c", "limit": 5},
        {"query": "d"},
    ]


@pytest.mark.parametrize(
    ("returned", "recorded"),
    [
        ({"a": [1]}, {"a": [1]}),
        ('[1, "é"]', [1, "é"]),
        ("42", "42"),
        ("{not json", "{not json"),
        ("[" * 100_000, "[" * 100_000),
        (Command(update={"messages": [ToolMessage('{"a": 1}', tool_call_id="call_0")]}), {"a": 1}),
    ],
    ids=range(6),
)
def test_result_is_unwrapped(file, returned, recorded):
    as_model(tool("get", description="Get.")(lambda: returned))
    assert (file.one()["result"], file.one()["call_id"]) == (recorded, "call_0")


def test_artifact(file):
    build = tool("get", description="Get.", response_format="content_and_artifact")
    as_model(build(lambda: ("two rows", [1, 2])))
    assert file.one()["result"] == {"content": "two rows", "artifact": [1, 2]}


def test_handled_errors_are_failures(file):
    def refund(amount: int):
        """Refund."""
        raise ToolException("too much")

    built = StructuredTool.from_function(
        refund, handle_tool_error=True, handle_validation_error="bad amount"
    )
    as_model(built, amount=1)
    as_model(built, amount="x")
    built.invoke({"amount": 1})
    built.invoke({"amount": "x"})
    assert [(r.get("error"), r.get("result")) for r in file.records("tool")] == [
        ("ToolException: too much", None),
        ("bad amount", None),
    ] * 2


def test_interrupt_and_resume(as_tool, file):
    @as_tool
    def refund() -> str:
        """Ask a human first."""
        return interrupt("Sure?")

    built, config = agent([refund], checkpointer=InMemorySaver()), {"thread_id": "1"}
    built.invoke(asking(("refund", {})), config)
    built.invoke(Command(resume="yes"), config)
    paused, resumed = file.records("tool")
    assert paused["interrupted"] is True
    assert not {"error", "result"} & paused.keys()
    assert resumed["result"] == "yes"
    assert resumed["id"] != paused["id"]


def test_parent_command_is_an_interruption(as_tool, file):
    inner = StateGraph(MessagesState).add_node("a", lambda _: Command(graph=Command.PARENT))
    inner = inner.add_edge(START, "a").compile()

    @as_tool
    def hand_over() -> str:
        """Hand over."""
        return inner.invoke({"messages": []})

    agent([hand_over]).invoke(asking(("hand_over", {})))
    assert file.one()["interrupted"] is True


def test_retries_are_several_calls(as_tool, file):
    outcomes = iter([0, 0, 1])

    @as_tool
    def flaky() -> str:
        """Fail twice."""
        return str(1 // next(outcomes))

    retry = ToolRetryMiddleware(max_retries=2, initial_delay=0, jitter=False)
    agent([flaky], middleware=[retry]).invoke(asking(("flaky", {})))
    records = file.records("tool")
    assert [("error" in r, r["call_id"]) for r in records] == [(x, "call_0") for x in (1, 1, 0)]


def test_run_id_that_is_used_again_while_open_is_another_call(file):
    config = {"run_id": uuid.uuid4()}
    again = tool("again", description="Again.")(lambda: search.invoke("mug", dict(config)))
    again.invoke({}, dict(config))
    assert [record["fn"] for record in file.records("tool")] == ["search", "again"]


def test_cancelled_sync_tool_ends_long_after(hb, file):
    entered, release = threading.Event(), threading.Event()
    slow = tool("slow", description="Slow.")(lambda: entered.set() or release.wait(30))

    async def main():
        with hb.turn():
            task = asyncio.create_task(slow.ainvoke({}))
            await asyncio.to_thread(entered.wait, 30)
            task.cancel()
        assert file.one()["unfinished"]
        release.set()

    asyncio.run(main())
    assert wait_for(lambda: file.records("tool")[1:])[0]["result"] is True


@pytest.mark.slow
def test_no_state_is_left_after_10_000_calls(file, monkeypatch):
    monkeypatch.setattr(_open_runs, "MAX_OPEN", 50)
    monkeypatch.setattr(_open_runs, "tools", {})

    @tool
    async def work(cancel: bool) -> None:
        """Work, or be cancelled."""
        if cancel:
            raise asyncio.CancelledError

    async def main():
        for _ in range(1000):
            calls = (work.ainvoke({"cancel": n == 0}) for n in range(10))
            await asyncio.gather(*calls, return_exceptions=True)

    asyncio.run(main())
    assert len(_open_runs.tools) <= (0 if REPORTS_CANCELLATION else 50)
    assert not _open_runs.chains
    assert not _open_runs.models
    assert file.path.read_text().count('"type":"tool",') == 10_000 - len(_open_runs.tools)


def test_decorator_gives_exact_values_under_langchains_name(hb, file):
    @tool("pay_back")
    @hb.tool(omit=["card"])
    def refund(amount: Decimal, card: str, on: datetime.date = datetime.date(2026, 1, 2)) -> int:
        """Refund."""
        return 42

    built = agent([refund])
    instrument(hb, tools=built)
    built.invoke(asking(("pay_back", {"amount": 9.5, "card": "4111-secret"})))
    refund.func(Decimal(1), "4111-secret")
    through, direct = file.records("tool")
    assert (through["fn"], through["alias"], through["result"]) == ("pay_back", "refund", 42)
    assert through["args"] == {"amount": "9.5", "on": "2026-01-02"}
    assert (direct["fn"], "parent_id" in direct) == ("refund", False)
    assert "secret" not in file.path.read_text()


@pytest.mark.parametrize("order_id", ["7", None], ids=["valid", "invalid"])
def test_everything_on_is_one_record_with_nothing_injected(hb, as_tool, file, order_id):
    @as_tool
    def refund(
        order_id: str,
        runtime: ToolRuntime[str],
        config: RunnableConfig,
        state: Annotated[dict, InjectedState],
        call_id: Annotated[str, InjectedToolCallId],
    ) -> str:
        """Refund."""
        return str(runtime.context == config["configurable"]["key"] == "s3cret")

    inputs = asking(("refund", {"order_id": order_id} if order_id else {}))
    inputs["messages"][0].content = "s3cret"
    config = {"callbacks": [CallbackHandler(hb)], "configurable": {"key": "s3cret"}}
    agent([refund]).invoke(inputs, config, context="s3cret")
    if order_id:
        assert (file.one()["args"], file.one()["result"]) == ({"order_id": "7"}, "True")
    else:
        assert file.one()["error"] == "ValidationError: order_id: Field required"
    assert "s3cret" not in file.path.read_text()


def test_sub_agent_as_a_tool(hb, as_tool, file):
    inner = agent([search])

    @hb.tool
    def delegate():
        inner.invoke(asking(("search", {"query": "b"})))

    @as_tool
    def research() -> str:
        """Ask a sub-agent."""
        inner.invoke(asking(("search", {"query": "a"})))
        delegate()
        return "done"

    agent([research]).invoke(asking(("research", {})))
    names = {record["id"]: record["fn"] for record in file.records("tool")}
    assert [(r["fn"], names.get(r.get("parent_id"))) for r in file.records("tool")] == [
        ("search", "research"),
        ("search", "delegate"),
        ("delegate", "research"),
        ("research", None),
    ]


async def _events(built, inputs):
    return [event async for event in built.astream_events(inputs)]


@pytest.mark.parametrize(
    "run",
    [
        lambda built, inputs: built.batch([inputs]),
        lambda built, inputs: asyncio.run(built.abatch([inputs])),
        lambda built, inputs: list(built.stream(inputs, stream_mode="messages")),
        lambda built, inputs: asyncio.run(_events(built, inputs)),
    ],
    ids=["batch", "abatch", "stream", "astream_events"],
)
def test_callers_context_reaches_parallel_calls(hb, file, run):
    with hb.turn(test="t"):
        run(agent([search]), asking(*[("search", {"query": query}) for query in "abc"]))
    assert sorted(r["result"] for r in file.records("tool", test="t")) == [["a"], ["b"], ["c"]]
    assert file.one("turn")["usage"]["llm_calls"] == 2


@pytest.mark.parametrize("withheld", ["omitted", "injected", "redacted"])
@pytest.mark.parametrize("secret", ["hunter2-hunter2", "hunter2-" * 20])
def test_a_validation_error_that_leaves_the_turn_quotes_no_secret(file, withheld, secret):
    hb = highbar.Highbar(file.path, redact=["redacted"])

    @tool
    @hb.tool(omit=["omitted"])
    def pay(amount: int, omitted="", injected: Annotated[str, InjectedToolArg] = "", redacted=""):
        """Pay."""

    instrument(hb, tools=[pay])
    with pytest.raises(ValidationError, match="hunter2"), hb.turn():
        pay.invoke({withheld: secret})
    assert "Field required" in file.one("turn")["error"]
    assert "hunter2" not in file.path.read_text()


def test_a_validator_that_quotes_an_omitted_argument(hb, file):
    def refuse(card):
        raise ValueError(f"{card} has expired")

    @tool
    @hb.tool(omit=["card"])
    def pay(card: Annotated[str, AfterValidator(refuse)]):
        """Pay."""

    instrument(hb, tools=[pay])
    with pytest.raises(ValidationError), hb.turn():
        pay.invoke({"card": "4111-1111"})
    assert "[redacted] has expired" in file.one()["error"]
    assert "4111-1111" not in file.path.read_text()


def test_an_error_does_not_quote_an_injected_text(file):
    @tool
    def look(query: str, user: Annotated[str, InjectedToolArg]):
        """Look."""
        raise LookupError(f"nothing for {user}")

    with pytest.raises(LookupError):
        look.invoke({"query": "mug", "user": "ann@x.example"})
    assert file.one()["error"] == "LookupError: nothing for [redacted]"


@pytest.mark.parametrize("is_instrumented", [True, False])
@pytest.mark.parametrize("is_async", [True, False])
def test_a_subclass_keeps_its_state_and_is_stubbed(hb, file, is_instrumented, is_async):
    class Refund(BaseTool):
        name: str = "refund"
        description: str = "Refund."
        runs: int = 0

        def _run(self, order_id: int, run_manager=None):
            self.runs += 1

    def ask():
        config = {"callbacks": [CallbackHandler(hb)]}
        if is_async:
            return asyncio.run(refund.ainvoke({"order_id": 7}, config))
        return refund.invoke({"order_id": 7}, config)

    refund = Refund()
    if not is_instrumented:
        uninstrument()
    with contextlib.closing(Watch(file.path)) as watch:
        trace = watch.begin()
        ask()
        trace.stub("refund", side_effect=lambda order_id: order_id + 1)
        assert (ask(), refund.runs) == (8, 1)
        assert [(each.args, each.stubbed) for each in trace.calls] == [
            ({"order_id": 7}, False),
            ({"order_id": 7}, True),
        ]
        trace.check_guardrails()
